#include "room.h"

enum {
    SPIN_SHARE = 8,        /* a spinning submitter waits for one such share of the queue */
    RELAXES_PER_LOOK = 96, /* each look takes a line that every start writes */
};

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
    int result = notice && notice->fn ? check_handle(executor) : EINVAL;
    if (result) return result;
    lock(&executor->queue.tail_lock);
    result = notice_is_busy(notice) ? EBUSY : load_relaxed(&executor->closing) ? ESHUTDOWN : 0;
    if (result == 0) {
        bool was_wanted = atomic_exchange(&executor->room_wanted, true);
        if (!was_wanted && !load_relaxed(&executor->fences_starts) && tp_room_recount(executor) == 0 &&
            !tp_fence_others())
            atomic_store(&executor->fences_starts, true);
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

static bool disarm(tpool_t *executor, struct notices *list, tpool_notice_t *notice) {
    lock(&executor->queue.tail_lock);
    bool disarmed = notices_disarm(list, notice);
    unlock(&executor->queue.tail_lock);
    return disarmed;
}

bool tpool_cancel_notice(tpool_t *executor, tpool_notice_t *notice) {
    return !check_handle(executor) && notice && disarm(executor, &executor->room, notice);
}

bool tp_much_room_disarm(tpool_t *executor, tpool_notice_t *notice) {
    return disarm(executor, &executor->much_room, notice);
}

bool tp_room_spin(tpool_t *executor, tp_touch_fn touch) {
    struct spin spin;
    if (executor->pool->cpus < 2 || executor->queue_size < SMALL_QUEUE ||
        !spin_begin(&spin, &executor->room_spin, SPIN_NS, touch))
        return false;
    uint64_t enough = total(executor, COUNT_DEPARTED) + executor->queue_size / SPIN_SHARE;
    while (total(executor, COUNT_DEPARTED) < enough)
        if (!spin_pause(&spin, RELAXES_PER_LOOK)) return false;
    spin_paid(&spin);
    return true;
}

int tp_much_room_arm(tpool_t *executor, tpool_notice_t *notice) {
    if (executor->queue_size < SMALL_QUEUE) return EALREADY;
    lock(&executor->queue.tail_lock);
    bool waits = !load_relaxed(&executor->closing) && tp_room_recount(executor) < executor->queue_size / 2;
    if (waits) {
        notices_arm(&executor->much_room, notice);
        set_hint(&executor->much_room_wanted, true);
    }
    unlock(&executor->queue.tail_lock);
    return waits ? 0 : EALREADY;
}

/* One submitter may well fill the queue alone, so the next is woken only if it goes on emptying. */
void tp_much_room_offer(tpool_t *executor) {
    size_t half = executor->queue_size / 2;
    if (queue_length(&executor->queue) > half || !try_lock(&executor->queue.tail_lock)) return;
    struct notices due = {0};
    if (tp_room_recount(executor) >= half && executor->departed_seen - executor->departed_at_offer >= half / 2) {
        executor->departed_at_offer = executor->departed_seen;
        notices_trip(&executor->much_room, &due);
    }
    set_hint(&executor->much_room_wanted, executor->much_room.first != NULL);
    unlock(&executor->queue.tail_lock);
    notices_fire(due);
}
