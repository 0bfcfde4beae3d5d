/* How a piece of work begins and ends on a worker, or is dropped before it begins. */
#ifndef TP_RUN_H
#define TP_RUN_H

#include "job.h"
#include "permit.h"
#include "room.h"
#include "timeline.h"

/* Cancels an entry of executor that nobody else can reach any more. */
void tp_entry_cancel(tpool_t *executor, const struct entry *entry);

/* Counts a task as cancelled and calls its cancel function. */
void tp_task_cancel(tpool_t *executor, const tpool_task_t *task);

/* Ends a claimed job and drops its reference. outcome is 0, or why it was cancelled. */
void tp_job_finish(struct tpool_group *group, int outcome);

/* Wakes the group's waiters, which then look again. It unlocks the group and drops a reference. */
void tp_group_wake_release(struct tpool_group *group);

bool tp_start_slow(struct worker *worker, tpool_t *executor, struct entry *entry);
void tp_finish_slow(struct worker *worker);

static inline void begin_run(struct worker *worker, tpool_t *executor) {
    set_executor(worker, executor);
    trace(worker, EVENT_TASK_BEGIN);
}

/* Makes an entry the worker's work, with the executor's slots in hand; entry->task is then what to run. false if
 * nothing is to run, because it was cancelled or stale. */
TP_INLINE bool start_entry(struct worker *worker, tpool_t *executor, struct entry *entry) {
    if (entry->flags & ENTRY_OUTSIDE) free_place(executor, is_view(executor) ? NULL : worker->permit);
    worker->run = (struct run){.counted = true, .ends_entry = !is_view(executor)};
    if (unlikely(entry->flags > ENTRY_OUTSIDE || load_relaxed(&executor->cancelling)))
        return tp_start_slow(worker, executor, entry);
    begin_run(worker, executor);
    return true;
}

/* Ends the worker's work. The worker keeps its permit and slots. */
TP_INLINE void finish_run(struct worker *worker, enum counter as) {
    close_sections(worker);
    trace(worker, EVENT_TASK_END);
    tpool_t *executor = load_relaxed(&worker->executor);
    _Atomic uint64_t *counts = worker->permit->counts;
    if (likely(worker->run.counted)) {
        if (is_view(executor))
            atomic_fetch_add(&executor->counts[as], 1);
        else
            add_owned(&counts[as], 1);
    }
    store_relaxed(&worker->executor, NULL);
    worker->fork_executor = NULL;
    if (unlikely(worker->run.group || worker->run.victim)) tp_finish_slow(worker);
    if (worker->run.ends_entry) add_owned(&counts[COUNT_ENDED], 1);
}

#endif
