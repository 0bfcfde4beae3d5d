#include "latch.h"

#include "pool.h"

TP_THREAD_LOCAL struct worker *tp_self;
TP_THREAD_LOCAL bool tp_woke_host;

void tp_latch_open(_Atomic uint32_t *latch) {
    uint32_t state = atomic_exchange(latch, TP_LATCH_OPEN);
    if (state == TP_LATCH_SLEPT_ON) tp_futex_wake(latch);
    if (state != TP_LATCH_IN_HOST) return;
    /* Only a worker's own latch gets here, and that worker stays asleep until it is notified. */
    const struct worker *sleeper = container_of(latch, struct worker, latch);
    tp_woke_host = true;
    sleeper->pool->host->notify(sleeper->host_worker);
}

static void sleep_on(_Atomic uint32_t *latch, int64_t deadline) {
    struct worker *worker = tp_self;
    if (!worker || !worker->may_hold_host) {
        tp_futex_wait(latch, TP_LATCH_SLEPT_ON, deadline);
        return;
    }
    int64_t timeout_ns = deadline == INT64_MAX ? INT64_MAX : deadline - tp_now();
    worker->pool->host->sleep(latch == &worker->latch ? worker->host_worker : 0, (uint32_t *)latch,
                              TP_MAX(timeout_ns, 0));
}

bool tp_latch_wait(_Atomic uint32_t *latch, int64_t deadline) {
    for (;;) {
        uint32_t state = TP_LATCH_CLOSED;
        atomic_compare_exchange_strong(latch, &state, TP_LATCH_SLEPT_ON);
        if (state == TP_LATCH_OPEN) break;
        if (deadline != INT64_MAX && tp_now() >= deadline) return false;
        sleep_on(latch, deadline);
    }
    store_relaxed(latch, TP_LATCH_CLOSED);
    return true;
}

void tp_pool_unlock(struct pool *pool) {
    struct worker *to_wake = pool->to_wake;
    struct notices due = pool->due;
    tpool_t *to_free = pool->to_free;
    pool->to_wake = NULL;
    pool->to_free = NULL;
    pool->due = (struct notices){0};
    unlock(&pool->lock);
    for (struct worker *worker = to_wake, *next; worker; worker = next) {
        next = worker->next_wake; /* once open, the worker may join another list */
        tp_latch_open(&worker->latch);
    }
    notices_fire(due);
    for (tpool_t *view = to_free, *next; view; view = next) {
        next = view->next_unused;
        free(view->queue.ring);
        free(view);
    }
}
