/* The line for permits. In it are returners, and the work that blocked tasks wait for. It needs the pool lock. */
#ifndef TP_LINE_H
#define TP_LINE_H

#include "view.h"
#include "watch.h"

struct place_in_line {
    struct link link;
    int64_t since;
    enum overdue overdue;
};

/* Oldest first. */
struct executor_line {
    struct link returners; /* its own tasks */
    struct link suspended; /* tasks that need only the slots above this view */
};

/* With the last threads, one chain of waits must reach its end before the next begins; hence the order of awaited. */
struct pool_line {
    struct link returners; /* oldest first */
    struct link awaited;   /* newest first */
    uint64_t returns;      /* ever */
    struct link standbys;  /* sleeping waiters that may turn out to be the only ones who can run a job */
    bool any_overdue;
};

/* A last resort is recalled only while no other task could have the slots. */
enum standby { NO_STANDBY, STANDBY, LAST_RESORT };

struct worker_line {
    struct place_in_line place; /* as a returner */
    struct link in_executor;
    bool suspended;
    struct link standby;
    bool last_resort;
    tpool_group_t *group;   /* of its own pool, that it sleeps on; or NULL */
    tpool_notice_t *notice; /* there */
};

/* Work that a blocked task waits for: a group's jobs, or else all that an executor has queued. */
struct awaited {
    struct place_in_line place;
    tpool_t *executor;
    tpool_group_t *group;
};

struct group_line {
    struct awaited awaited;
    int waiters; /* the blocked tasks that put it there */
};

void tp_line_init(tpool_t *executor);

/* Gives a blocked worker a permit and its running slots if they are free; or else makes it a returner. */
bool tp_reclaim_or_queue(struct worker *worker);

/* Makes a returner of a worker that has just lent its permit to other work. */
void tp_line_suspend(struct worker *worker);

/* Gives a returner the free permit and its running slots, and wakes it. */
void tp_line_grant(struct worker *returner);

/* A task, of any pool, sleeps with a notice on a group of this pool; and wakes. If it stands by, then the
 * notice fires early when there is something that only it can run. */
void tp_line_await(tpool_group_t *group, struct worker *worker, tpool_notice_t *notice, enum standby standby);
void tp_line_end_await(tpool_group_t *group, struct worker *worker);

/* Whether the group has a job that could start inline on the worker, as far as in-flight slots go. */
bool tp_can_run_job(const struct worker *worker, tpool_group_t *group);

/* A task sleeps until an executor has got on with its queue; and wakes. */
void tp_line_await_executor(struct awaited *awaited, tpool_t *executor);
void tp_line_end_await_executor(struct awaited *awaited);

/* Wakes each waiter that alone can run a job now. */
void tp_line_recall_standbys(struct pool *pool);

/* Counts an overdraft, if a waiter in view that now gets its permit needs one, and ends its being overdue. */
void tp_line_use_overdraft(struct pool *pool, tpool_t *view, struct place_in_line *place);

/* The executor in which a piece of the awaited work could start, as far as those slots go; or NULL. */
tpool_t *tp_awaited_source(const struct awaited *awaited, enum slots which);

/* Asks the watch who is overdue. true if awaited work could start. */
bool tp_line_review(struct pool *pool);

#endif
