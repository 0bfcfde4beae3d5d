#include "event.h"

#include "dispatch.h"
#include "permit.h"
#include "room.h"

/* With the pool lock held, like has_happened. */
static struct notices *notices_of(tpool_t *executor, enum tp_event event) {
    struct pool *pool = executor->pool;
    if (event == TP_CONFIGURED) return &pool->configured;
    if (event == TP_STARTED) return &pool->started;
    return event == TP_STOPPED && !is_view(executor) ? &pool->stopped : &executor->idle;
}

static bool has_happened(tpool_t *executor, enum tp_event event) {
    struct pool *pool = executor->pool;
    if (event == TP_CONFIGURED) return pool->unconfigured == 0;
    if (event == TP_STARTED) return pool->unstarted == 0;
    if (is_view(executor)) return executor->load == 0;
    return event == TP_STOPPED ? pool->drained && pool->threads == 0 : tp_pool_is_idle(pool);
}

int tp_event_arm(tpool_t *executor, enum tp_event event, tpool_notice_t *notice) {
    if (event == TP_MUCH_ROOM) return tp_much_room_arm(executor, notice);
    if (event == TP_ROOM) {
        notice->takes_place = true;
        return tpool_notify_room(executor, notice);
    }
    struct pool *pool = executor->pool;
    lock(&pool->lock);
    if (has_happened(executor, event)) {
        unlock(&pool->lock);
        return EALREADY;
    }
    notices_arm(notices_of(executor, event), notice);
    if (event == TP_IDLE && !is_view(executor)) set_hint(&pool->idle_wanted, true);
    tp_dispatch_unlock(pool);
    return 0;
}

bool tp_event_disarm(tpool_t *executor, enum tp_event event, tpool_notice_t *notice) {
    if (event == TP_MUCH_ROOM) return tp_much_room_disarm(executor, notice);
    if (event == TP_ROOM) return tpool_cancel_notice(executor, notice);
    lock(&executor->pool->lock);
    bool disarmed = notices_disarm(notices_of(executor, event), notice);
    unlock(&executor->pool->lock);
    return disarmed;
}

bool tp_event_spin(tpool_t *executor, enum tp_event event, tp_touch_fn touch) {
    if (task_worker() || take_woke_host()) return false;
    return event == TP_MUCH_ROOM && tp_room_spin(executor, touch);
}

static void open_latch(void *latch) { tp_latch_open(latch); }

int tp_event_wait(tpool_t *executor, enum tp_event event, int64_t deadline) {
    if (tp_event_spin(executor, event, NULL)) return 0;
    _Atomic uint32_t latch = 0;
    tpool_notice_t notice = {.fn = open_latch, .arg = (void *)&latch};
    int result = tp_event_arm(executor, event, &notice);
    if (result) return result == EALREADY ? 0 : result;
    if (event == TP_IDLE && !task_worker() && executor->pool->cpus > 1 &&
        spin_until(&executor->idle_spin, &latch, TP_LATCH_OPEN, NULL))
        return 0;
    if (tp_wait_blocking(&latch, deadline, event <= TP_ROOM ? "room in a queue" : "another executor")) return 0;
    if (tp_event_disarm(executor, event, &notice)) return ETIMEDOUT;
    tp_latch_wait(&latch, INT64_MAX); /* the notice must outlive its firing */
    return 0;
}

int tp_room_wait(tpool_t *executor, bool *patient, int64_t deadline) {
    if (!*patient) return tp_event_wait(executor, TP_ROOM, deadline);
    *patient = false;
    int64_t patience = tp_deadline(TP_PATIENCE_NS);
    tp_event_wait(executor, TP_MUCH_ROOM, TP_MIN(deadline, patience));
    return 0;
}
