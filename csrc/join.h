/* The steps of a join, for tpool_join and for the host, which runs the halves in its own frames. */
#ifndef TP_JOIN_H
#define TP_JOIN_H

#include "dispatch.h"
#include "fork.h"

/* Forks on worker->fork_executor, at the present bottom, which is below capacity. */
TP_INLINE void join_fork(struct worker *worker, size_t index, tpool_fn fn, void *arg, tpool_t *executor) {
    if (likely(!fork_push(&worker->forks, index, fn, arg, executor))) return;
    tp_fork_publish(worker);
    wake_for_work(worker->pool);
}

/* Whether the caller, which may be no worker, is a task of this very executor with its permit in hand. */
static inline bool runs_in(const struct worker *worker, const tpool_t *executor) {
    return worker && load_relaxed(&worker->executor) == executor && worker->run.blocking_depth == 0;
}

bool tp_join_take_back_slow(struct worker *worker, size_t index);

/* true if the fork was not stolen, so that the owner runs it. Otherwise call tp_join_await. */
TP_INLINE bool join_take_back(struct worker *worker, size_t index) {
    return likely(!fork_pop(&worker->forks, index)) || tp_join_take_back_slow(worker, index);
}

/* One step of the wait for the newest fork, which was stolen. false: it is done. true: the caller
 * must run task, a part of it that is begun above scope, and call tp_scope_finish.
 * scope may be NULL, and then nothing runs inline. */
bool tp_join_await(struct worker *worker, struct scope *scope, bool runs_host_tasks, tpool_task_t *task);

#endif
