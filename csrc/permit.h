/* Permit transfer: a running task gives up its permit and its running slots, and gets them back. */
#ifndef TP_PERMIT_H
#define TP_PERMIT_H

#include "pool.h"

/* The two ends of an outermost blocking section. Neither is for a lane. */
void tp_block(struct worker *worker);
void tp_reclaim(struct worker *worker);

/* Their halves, for callers that change worker->view in between under one hold of the pool lock.
 * tp_reclaim_unlock ends with the lock released and the permit in hand. */
void tp_block_locked(struct worker *worker);
void tp_reclaim_unlock(struct worker *worker);

/* Applies the settings that go with a permit that the worker has just got. */
void tp_adopt_permit(struct worker *worker);

/* Waiting for work that another thread will finish. After tp_suspend the worker tells the finisher
 * of itself, if there is still time, and passes whether it did to tp_await_resume. tp_resume then
 * makes it a returner without waking it first, so the finisher's own permit can come straight over. */
void tp_suspend(struct worker *worker, const char *waits_for);
void tp_await_resume(struct worker *worker, bool told);
void tp_resume(struct worker *worker);

/* Sleeps on a latch, as a blocking section if the caller is a task. false at the deadline. */
bool tp_wait_blocking(_Atomic uint32_t *latch, int64_t deadline, const char *waits_for);

static inline void set_executor(struct worker *worker, tpool_t *executor) {
    store_relaxed(&worker->executor, executor);
    /* No thief could take such a fork, and it would hide the newer ones. */
    worker->fork_executor = executor && !load_relaxed(&executor->one_at_a_time) ? executor : NULL;
}

static inline void close_sections(struct worker *worker) {
    if (likely(worker->run.blocking_depth == 0)) return;
    worker->run.blocking_depth = 0;
    tp_reclaim(worker);
}

#endif
