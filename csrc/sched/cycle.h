/* Cycles of waits. Each task that sleeps on a group, a stolen fork or a full queue, in any pool or lane, is on one
 * list. Soon after one joins it, a helper looks for a set of them that wait only for each other, and
 * fails one wait. All is under the lock in cycle.c, which comes before every other. */
#ifndef TP_CYCLE_H
#define TP_CYCLE_H

#include "../base/helper.h"
#include "state.h"

struct pool_cycle {
    struct chore chore;
    bool scheduled;
};

/* What a sleeping task waits for. */
struct dependency {
    tpool_group_t *group; /* one of these three */
    const struct fork *fork;
    tpool_t *room_in;
    tpool_notice_t *notice;
    enum { NEVER_FAILS, FAILS_UNTIL_STARTED, MAY_FAIL } failing;
};

struct worker_cycle {
    struct link link;
    struct dependency on;
    bool stuck, failed;
    int visits;
};

/* During a search: the stuck tasks that have one of a group's jobs on their stacks, or hold an executor's slot. */
struct stuck_count {
    int tasks;
    bool counted; /* for the task at hand */
};

void tp_cycles_init(struct pool *pool);

/* Bracket a sleep, once its notice is armed. tp_cycle_leave tells whether the wait is to fail. */
void tp_cycle_enter(struct worker *worker, struct dependency on);
bool tp_cycle_leave(struct worker *worker);

/* With the pool lock held, after a change that may close a cycle without any new wait. */
void tp_cycles_search_soon(struct pool *pool);

/* In the child of a fork. */
void tp_cycles_reset(void);

#endif
