/* Jobs: tasks that someone may wait for or cancel.
 *
 * An entry cannot be taken out of the middle of a queue or a deque. So a job sits in its group's
 * list, and the queue gets a ticket for it. Whoever takes the job off that list has claimed it:
 * the ticket's worker, a waiter that runs it inline, or a cancel. A ticket that lost is stale and
 * is dropped when its turn comes. The job's memory goes with the ticket. */
#ifndef TP_JOB_H
#define TP_JOB_H

#include "pool.h"

struct job {
    struct link link;     /* group lock: in group->unclaimed */
    _Atomic bool claimed; /* written under the group lock */
    tpool_task_t task;    /* fixed, like the next three */
    struct tpool_group *group;
    const struct worker *submitter; /* with serial, names the task that submitted it */
    uint64_t serial;
    struct job *next_mail; /* pool lock: a broadcast's tickets wait in their workers' mail */
};

enum purpose {
    GROUP_OF_ONE, /* a future or a tpool_do */
    GROUP_OF_MANY,
    GROUP_BROADCAST, /* each job is for one worker alone */
};

/* A thread that sleeps until a group is finished. */
struct waiter {
    struct link link;    /* group lock: in group->waiters */
    bool recalled;       /* group lock */
    struct link lending; /* pool lock: in pool->lenders */
    struct waiter *next_woken;
    struct tpool_group *group;
    struct worker *worker;  /* if it is a task, which sleeps on its own latch */
    _Atomic uint32_t latch; /* otherwise */
};

/* Under lock unless noted. */
struct tpool_group {
    struct lock lock;
    _Atomic uint32_t unfinished;      /* written under lock */
    _Atomic uint32_t unclaimed_count; /* likewise */
    uint32_t refs;                    /* its handle, each ticket, and each job that runs without one */
    int refusal;                      /* ECANCELED once cancelled */
    int outcome;                      /* why a job was first cancelled */
    bool first_used;
    enum purpose purpose; /* fixed */
    tpool_t *executor;    /* fixed; kept alive by a ticket or by the handle's owner */
    struct link unclaimed;
    struct link waiters;
    const struct worker *runner; /* of the latest job to start */

    struct want want; /* pool lock: in pool->awaited */
    int awaiting;     /* pool lock: the blocked tasks that put it there */

    struct job first; /* saves a group of one its second allocation */
};

/* NULL if there is no memory. */
struct tpool_group *tp_group_new(tpool_t *executor, enum purpose purpose);

/* Drops a reference and the lock; the last one frees the group. */
void tp_group_unlock_release(struct tpool_group *group);

/* Adds a job, whose ticket the caller must then queue; 0, ECANCELED or ENOMEM. */
int tp_job_add(struct tpool_group *group, const tpool_task_t *task, struct job **added);

/* Uses up a ticket. true, with the task and a reference to the group, if that claimed the job. */
bool tp_job_redeem(struct job *job, const struct worker *runner, tpool_task_t *task);

/* Claims the oldest or the newest job without its ticket. Gives the task and a reference. */
bool tp_job_claim(struct tpool_group *group, bool newest, const struct worker *runner, tpool_task_t *task);

static inline struct entry job_ticket(struct job *job) {
    return (struct entry){.task = {.arg = job}, .flags = ENTRY_TICKET};
}

static inline struct job *ticket_job(const struct entry *ticket) { return ticket->task.arg; }

/* Whether entry is a stale ticket or one of group's; group may be NULL. */
static inline bool is_stale_or_of(const struct entry *entry, const struct tpool_group *group) {
    return (entry->flags & ENTRY_TICKET) &&
           (load_relaxed(&ticket_job(entry)->claimed) || ticket_job(entry)->group == group);
}

#endif
