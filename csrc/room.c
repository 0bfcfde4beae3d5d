#include "room.h"

size_t tp_room_recount(tpool_t *executor) {
    executor->departed_seen = total(executor, COUNT_DEPARTED);
    return executor->queue_size - (executor->admitted - executor->departed_seen);
}

/* A user's notice may lead to no submit, so it does not use up the place: firing goes on to the
 * first waiter that will take it. */
void tp_room_offer(tpool_t *executor) {
    struct notices due = {0};
    lock(&executor->queue.tail_lock);
    for (const tpool_notice_t *notice; (notice = notices_trip(&executor->room, &due)) && !notice->takes_place;) {
    }
    set_hint(&executor->room_wanted, executor->room.first != NULL);
    unlock(&executor->queue.tail_lock);
    notices_fire(due);
}

int tpool_notify_room(tpool_t *executor, tpool_notice_t *notice) {
    if (!executor || !notice || !notice->fn) return EINVAL;
    lock(&executor->queue.tail_lock);
    int result = notice_is_busy(notice) ? EBUSY : load_relaxed(&executor->closing) ? ESHUTDOWN : 0;
    if (result == 0) {
        set_hint(&executor->room_wanted, true);
        tp_race_point();
        if (tp_room_recount(executor) > 0)
            result = EALREADY;
        else
            notices_arm(&executor->room, notice);
        set_hint(&executor->room_wanted, executor->room.first != NULL);
    }
    unlock(&executor->queue.tail_lock);
    return result;
}

bool tpool_cancel_notice(tpool_t *executor, tpool_notice_t *notice) {
    if (!executor || !notice) return false;
    lock(&executor->queue.tail_lock);
    bool disarmed = notices_disarm(&executor->room, notice);
    unlock(&executor->queue.tail_lock);
    return disarmed;
}
