/* Giving up the permit and getting one back: in a blocking section, for a wait, or with nothing to do. */
#ifndef TP_BLOCK_H
#define TP_BLOCK_H

#include "state.h"

/* The holder's. */
struct permit_block {
    int64_t given_up_at; /* for a section or a wait, by the coarse clock */
};

/* Own. */
struct worker_block {
    int cpu;                         /* where it last went to sleep */
    int64_t slept_ns;                /* for how long it was last idle, if it is a lane's */
    bool suspended;                  /* it gave up its permit for the wait that it is in */
    bool may_keep_permit;            /* if its present section turns out not to wait */
    _Atomic uint64_t returns;        /* from sections and waits */
    _Atomic(const char *) waits_for; /* for the dump */
};

/* The two ends of an outermost blocking section. Neither is for a lane. */
void tp_block(struct worker *worker);
void tp_reclaim(struct worker *worker);

/* tp_block for the host's tasks; see tp_hand_over_lazily_unlock. */
bool tp_block_lazily(struct worker *worker);

/* With the pool lock held: lends the permit, and the running slots of from and above, and goes straight
 * into line for them. It unlocks, and returns with them. */
void tp_step_aside_unlock(struct worker *worker, tpool_t *from);

/* With the pool lock held and no running slots: takes view's, as a returner if they are not free. It unlocks. */
void tp_move_unlock(struct worker *worker, tpool_t *view);

/* Waiting for what another thread will finish. After tp_suspend the worker arms a notice that calls
 * tp_resume, which makes it a returner without waking it first, so the finisher's own permit can come
 * straight over. It ends with tp_unsuspend, telling whether its latch was opened. */
void tp_suspend(struct worker *worker, const char *waits_for);
void tp_resume(struct worker *worker);
void tp_unsuspend(struct worker *worker, bool resumed);

/* With the pool lock held: wakes a sleeper that has got a broadcast, as soon as there is a permit for it. */
void tp_call_sleeper(struct worker *worker);

/* Gives up the permit, if any, and sleeps until it is given one. false if the thread must stop,
 * because the pool has drained or the thread was idle too long. turn, unless NULL, is a ticket
 * that the worker has taken; its caller gets the permit and the slots. */
bool tp_park(struct worker *worker, struct entry *turn);

#endif
