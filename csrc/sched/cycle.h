/* The cycles that calls can form through serial executors. */
#ifndef TP_CYCLE_H
#define TP_CYCLE_H

#include "state.h"

struct worker_cycle {
    tpool_group_t *call; /* under the lock in cycle.c: the group of one that it waits for */
};

/* Brackets a task's wait for a group of one that it is about to submit. EDEADLK, with nothing to
 * end, if the work could start only after the caller has gone on. */
int tp_cycle_enter(struct worker *worker, tpool_group_t *call);
void tp_cycle_leave(struct worker *worker);

/* In the child of a fork. */
void tp_cycles_reset(void);

#endif
