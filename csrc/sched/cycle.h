/* Tasks that wait for each other. Each task that sleeps in a wait of this library, in any pool or lane, is on
 * one list. Soon after one joins it, the helper looks there for a task that must lend its in-flight slot, and
 * then for a cycle, in which it fails one wait. All is under the lock in cycle.c, which comes before every other. */
#ifndef TP_CYCLE_H
#define TP_CYCLE_H

#include "../base/helper.h"
#include "state.h"

struct pool_cycle {
    struct chore chore;
    bool scheduled;
    int64_t lent_at;
};

/* What a sleeping task waits for. */
struct dependency {
    enum {
        ON_NOTHING,
        ON_FORK,
        ON_ALL_JOBS, /* of group */
        ON_ANY_JOB,
        ON_ROOM, /* in executor */
        ON_IDLENESS,
    } kind;
    enum failing {
        NEVER_FAILS,
        HAS_DEADLINE,        /* so the cycle ends by itself */
        FAILS_LAST,          /* in a cycle that nothing else can end */
        FAILS_UNTIL_STARTED, /* a call */
        MAY_FAIL,
    } failing;
    const struct fork *fork;
    tpool_group_t *group;
    tpool_t *executor;
    struct notices *list; /* under the pool lock, that a wait for idleness is on */
    tpool_notice_t *notice;
};

enum verdict { NO_VERDICT, MUST_FAIL, MUST_LEND };

struct worker_cycle {
    struct link link;
    struct dependency on;
    enum verdict verdict;
    uint64_t sleeps; /* that have ended */
    struct worker *borrower;
    uint64_t borrowers_sleeps;

    /* During a search. */
    bool stuck;
    uint64_t walk;         /* the last that came by */
    struct worker *owners; /* who wait for a fork that it stole */
    struct worker *next_waiter, *next_pending;
};

/* During a search: the stuck tasks that have one of a group's jobs on their stacks, or work of an executor. */
struct stuck_count {
    int tasks;
    bool counted;           /* for the task at hand */
    struct worker *waiters; /* of a group */
};

void tp_cycles_init(struct pool *pool);

/* Bracket a sleep, once its notice is armed. */
void tp_cycle_enter(struct worker *worker, struct dependency on);
enum verdict tp_cycle_leave(struct worker *worker);

/* After MUST_LEND: the group whose job the worker is to run, or NULL if nobody waits for that any more. It
 * stays until the unlock. */
tpool_group_t *tp_borrower_lock(const struct worker *worker);
void tp_borrower_unlock(void);

/* With the pool lock held, after a change that may close a cycle without any new wait. */
void tp_cycles_search_soon(struct pool *pool);

/* In the child of a fork. */
void tp_cycles_reset(void);

#endif
