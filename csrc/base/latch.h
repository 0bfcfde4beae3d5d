/* A latch: one thread sleeps on it until another opens it. Zeroed memory is a closed one. */
#ifndef TP_LATCH_H
#define TP_LATCH_H

#include "driver.h"
#include "../os/os.h"

/* The calling thread's, or NULL. */
extern TP_THREAD_LOCAL const tp_driver_t *tp_driver;

struct latch {
    _Atomic uint32_t state;
    const tp_driver_t *driver; /* to wake sleeper with; both are set before the state is TP_LATCH_PARKED */
    uintptr_t sleeper;
};

/* The latch may die as soon as it is open. */
void tp_latch_open(struct latch *latch);

/* The same in two steps. If the first is true, the sleeper is the host's, and stays parked until the second. */
bool tp_latch_unbolt(struct latch *latch);
void tp_latch_wake_host(struct latch *latch);

/* Waits until the latch is open and closes it again; false if the deadline passes first. sleeper is
 * the driver's handle for the calling thread, or 0. */
bool tp_latch_wait(struct latch *latch, uintptr_t sleeper, int64_t deadline);

/* Leaves the waiting to the host, whose sleeper the opener will wake. false if the latch is open. */
bool tp_latch_park(struct latch *latch, uintptr_t sleeper);

/* Whether the calling thread has woken one of the host's since it last asked. */
bool tp_latch_woke_host(void);

static inline bool latch_is_open(const struct latch *latch) { return load_acquire(&latch->state) == TP_LATCH_OPEN; }

/* Closes a latch that is open, or that nobody will open. */
static inline void latch_close(struct latch *latch) { atomic_exchange(&latch->state, TP_LATCH_CLOSED); }

#endif
