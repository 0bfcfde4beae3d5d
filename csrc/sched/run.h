/* How a piece of work begins and ends on a worker, or is dropped before it begins.
 *
 * Work may also run inline, above the task that waits for it. To the views this looks as if the waiter
 * blocked and the work started on the same thread: the worker swaps the waiter's running slots for
 * the work's. The in-flight slots that the waiter holds serve the work too. The permit stays. */
#ifndef TP_RUN_H
#define TP_RUN_H

#include "count.h"
#include "inbox.h"

/* What a worker has to do when a piece of work ends. */
struct ending {
    bool is_task;          /* so it is counted; not a stolen fork or an event loop */
    bool ends_entry;       /* the pool counts it as outstanding */
    int open_sections;     /* blocking ones */
    tpool_group_t *group;  /* to tell, if it is a job */
    struct worker *victim; /* to tell, if it is a stolen fork */
    size_t fork_index;
};

/* A piece of work that is suspended while another runs inline above it. */
struct scope {
    struct scope *outer;
    tpool_t *executor;
    struct ending ending;
    size_t fork_floor;
};

/* Written by the worker's own thread. */
struct worker_run {
    _Atomic(tpool_t *) executor; /* of the work that runs; else NULL */
    struct ending ending;
    struct scope *scopes;    /* innermost first */
    _Atomic uint64_t serial; /* counts the pieces of work that did not run inline */
};

/* Begins work in executor, with its slots in hand; work->entry.task is then what to run. false if
 * nothing is to run, because it was cancelled or stale. */
bool tp_begin(struct worker *worker, tpool_t *executor, struct work *work);

/* Ends the worker's work, counting it under as. The worker keeps its permit and slots. */
void tp_finish(struct worker *worker, enum counter as);

/* The stolen fork that the worker runs has been given back, so its end is to tell nobody. */
void tp_disown_fork(struct worker *worker);

/* Runs a task that is not the host's. */
void tp_run_native(struct worker *worker, const tpool_task_t *task);

/* Ends the blocking sections that the present work has left open. */
void tp_close_sections(struct worker *worker);

/* Counts one more section of the caller's. If it is a task's outermost, this returns the worker, which must block. */
struct worker *tp_open_section(void);

/* Cancels an entry of executor that nobody else can reach any more, or a claimed job of group. */
void tp_cancel_entry(tpool_t *executor, struct entry *entry);
void tp_cancel_job(tpool_group_t *group, const struct entry *entry, int why);

/* Suspends the worker's work in scope and takes executor's slots; the worker then runs nothing,
 * until tp_begin. fresh work has not been accepted yet, so it may be refused with ESHUTDOWN, and may
 * not pass the queue of a serial view. EBUSY: it cannot run here now. */
int tp_scope_enter(struct worker *worker, tpool_t *executor, struct scope *scope, bool fresh);

/* Goes back to the suspended work, once what was begun has finished. */
void tp_scope_leave(struct worker *worker);

#endif
