#include "close.h"

#include "dispatch.h"
#include "event.h"
#include "run.h"
#include "slots.h"
#include "steal.h"
#include "thread.h"

int tp_check_may_wait(const tpool_t *executor) {
    int error = check_handle(executor);
    if (error) return error;
    const struct worker *worker = inside_worker(executor);
    if (in_hook_of(executor) || (worker && occupies(worker, executor))) return EDEADLK;
    if (!worker || !occupies_serial(worker, executor)) return 0;
    lock(&executor->pool->lock);
    bool needs_callers_slot = executor->load > 0;
    unlock(&executor->pool->lock);
    return needs_callers_slot ? EDEADLK : 0;
}

int tpool_wait(tpool_t *executor) {
    int error = tp_check_may_wait(executor);
    return error ? error : tp_event_wait(executor, TP_IDLE, INT64_MAX);
}

/* With the pool lock held. Passing through each tail_lock settles every submit in progress: it has
 * either pushed, or will see the flags. */
static void refuse_submits(tpool_t *top, bool inside_too) {
    for (tpool_t *executor = top; executor; executor = next_below(executor, top)) {
        lock(&executor->queue.tail_lock);
        store_relaxed(&executor->closing, true);
        if (inside_too) store_relaxed(&executor->cancelling, true);
        notices_trip_all(&executor->room, &top->pool->due);
        notices_trip_all(&executor->much_room, &top->pool->due);
        unlock(&executor->queue.tail_lock);
        /* One that has pushed may not have announced it yet, and the view must not look idle. */
        if (is_view(executor) && !load_relaxed(&executor->announced) && queue_length(&executor->queue) > 0)
            tp_view_review(executor);
    }
}

int tpool_begin_close(tpool_t *executor) {
    int error = check_handle(executor);
    if (error) return error;
    struct pool *pool = executor->pool;
    lock(&pool->lock);
    if (!load_relaxed(&executor->sealed)) {
        store_relaxed(&executor->sealed, true);
        refuse_submits(executor, false);
        if (!is_view(executor)) set_hint(&pool->idle_wanted, true);
    }
    tp_dispatch_unlock(pool);
    return 0;
}

static void cancel_entries(tpool_t *executor) {
    struct pool *pool = executor->pool;
    struct entry entry;
    while (tp_queue_pop(&executor->queue, &entry)) tp_entry_cancel(executor, &entry);
    for (int i = 0; !is_view(executor) && i < atomic_load(&pool->permit_count); i++)
        while (steal_entry(pool->permits[i], &entry)) tp_entry_cancel(executor, &entry);
}

/* An entry that this misses, because a worker has it in hand, is cancelled by that worker. */
void tp_cancel_queued(tpool_t *executor) {
    struct pool *pool = executor->pool;
    lock(&pool->lock);
    refuse_submits(executor, true);
    /* Cancel functions run without the lock. The load keeps the walk's view in the tree meanwhile,
     * and keeps it from being idle until they have run. */
    tp_view_add_load(executor, 1);
    for (tpool_t *at = executor, *next; at; at = next) {
        tp_pool_unlock(pool);
        cancel_entries(at);
        lock(&pool->lock);
        next = next_below(at, executor);
        if (next) tp_view_add_load(next, 1);
        if (is_view(at)) tp_view_review(at);
        tp_view_add_load(at, -1);
    }
    tp_dispatch_unlock(pool);
}

int tpool_shutdown(tpool_t *executor, int64_t timeout_ns) {
    int error = timeout_ns < 0 ? EINVAL : tp_check_may_wait(executor);
    if (error) return error;
    tpool_begin_close(executor);
    error = tp_event_wait(executor, TP_STOPPED, tp_deadline(timeout_ns));
    if (error)
        tp_cancel_queued(executor);
    else if (!is_view(executor))
        tp_threads_join(executor->pool);
    return error;
}

int tpool_close(tpool_t *executor) { return tpool_shutdown(executor, TPOOL_FOREVER); }

int tpool_destroy(tpool_t *executor) {
    int error = tpool_close(executor);
    if (!error) tpool_release(executor);
    return error;
}

/* A view's handle counts as one of its root too, so the pool stays open for it. A task may retain
 * its executor after the last handle is gone, hence the hold. */
tpool_t *tpool_retain(tpool_t *executor) {
    if (!executor) return NULL;
    struct pool *pool = executor->pool;
    if (is_view(executor)) atomic_fetch_add(&executor->refs, 1);
    if (atomic_fetch_add(&pool->root.refs, 1) == 0) atomic_fetch_add(&pool->holds, 1);
    return executor;
}

void tpool_release(tpool_t *executor) {
    if (check_handle(executor)) return;
    struct pool *pool = executor->pool;
    if (is_view(executor)) {
        lock(&pool->lock);
        atomic_fetch_sub(&executor->refs, 1);
        tp_view_add_load(executor, 0); /* frees it, unless its tasks or the views below still need it */
        tp_pool_unlock(pool);
    }
    if (atomic_fetch_sub(&pool->root.refs, 1) != 1) return;
    tpool_begin_close(&pool->root);
    tp_pool_drop(pool);
}
