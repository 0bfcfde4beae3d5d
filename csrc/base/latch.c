#include "latch.h"

TP_THREAD_LOCAL const tp_driver_t *tp_driver;

static TP_THREAD_LOCAL bool woke_host;

bool tp_latch_woke_host(void) {
    bool woke = woke_host;
    woke_host = false;
    return woke;
}

bool tp_latch_unbolt(struct latch *latch) {
    uint32_t state = atomic_exchange(&latch->state, TP_LATCH_OPEN);
    tp_assert(state != TP_LATCH_OPEN);
    if (state == TP_LATCH_ON_FUTEX) tp_futex_wake(&latch->state);
    return state == TP_LATCH_PARKED;
}

void tp_latch_wake_host(struct latch *latch) {
    woke_host = true;
    latch->driver->wake(latch->sleeper);
}

void tp_latch_open(struct latch *latch) {
    if (tp_latch_unbolt(latch)) tp_latch_wake_host(latch);
}

static bool lie_down(struct latch *latch, uintptr_t sleeper, uint32_t how) {
    uint32_t state = TP_LATCH_CLOSED;
    latch->driver = tp_driver;
    latch->sleeper = sleeper;
    return atomic_compare_exchange_strong(&latch->state, &state, how) || state != TP_LATCH_OPEN;
}

bool tp_latch_park(struct latch *latch, uintptr_t sleeper) { return lie_down(latch, sleeper, TP_LATCH_PARKED); }

bool tp_latch_wait(struct latch *latch, uintptr_t sleeper, int64_t deadline) {
    while (lie_down(latch, sleeper, TP_LATCH_ON_FUTEX)) {
        int64_t timeout_ns = deadline == INT64_MAX ? INT64_MAX : deadline - tp_now();
        if (timeout_ns <= 0) return false;
        if (tp_driver)
            tp_driver->sleep(sleeper, (uint32_t *)&latch->state, timeout_ns);
        else
            tp_futex_wait(&latch->state, TP_LATCH_ON_FUTEX, deadline);
    }
    store_relaxed(&latch->state, TP_LATCH_CLOSED);
    return true;
}
