#include "latch.h"

#include "pool.h"

TP_THREAD_LOCAL struct worker *tp_self;

enum { LATCH_CLOSED, LATCH_OPEN, LATCH_SLEPT_ON };

void tp_latch_open(_Atomic uint32_t *latch) {
    if (atomic_exchange(latch, LATCH_OPEN) == LATCH_SLEPT_ON) tp_futex_wake(latch);
}

static void sleep_on(_Atomic uint32_t *latch, int64_t deadline) {
    struct worker *worker = tp_self;
    if (worker && worker->may_hold_host && worker->pool->host->futex_wait) {
        int64_t timeout_ns = deadline == INT64_MAX ? INT64_MAX : deadline - tp_now();
        worker->pool->host->futex_wait((uint32_t *)latch, LATCH_SLEPT_ON, TP_MAX(timeout_ns, 0));
    } else {
        tp_futex_wait(latch, LATCH_SLEPT_ON, deadline);
    }
}

bool tp_latch_wait(_Atomic uint32_t *latch, int64_t deadline) {
    for (;;) {
        uint32_t state = LATCH_CLOSED;
        atomic_compare_exchange_strong(latch, &state, LATCH_SLEPT_ON);
        if (state == LATCH_OPEN) break;
        if (deadline != INT64_MAX && tp_now() >= deadline) return false;
        sleep_on(latch, deadline);
    }
    store_relaxed(latch, LATCH_CLOSED);
    return true;
}

void tp_pool_unlock(struct pool *pool) {
    struct worker *to_wake = pool->to_wake;
    struct notices due = pool->due;
    pool->to_wake = NULL;
    pool->due = (struct notices){0};
    unlock(&pool->lock);
    for (struct worker *worker = to_wake, *next; worker; worker = next) {
        next = worker->next_wake; /* once open, the worker may join another list */
        tp_latch_open(&worker->latch);
    }
    notices_fire(due);
}
