/* Getting tasks into an executor. */
#ifndef TP_SUBMIT_H
#define TP_SUBMIT_H

#include "pool.h"

/* Each accepts what it can without waiting. EAGAIN: the queue is full. */
int tp_try_submit(tpool_t *executor, tpool_fn fn, void *arg, tpool_fn cancel);
int tp_try_submit_handles(tpool_t *executor, const uintptr_t *handles, size_t n, size_t *accepted);
int tp_try_submit_job(tpool_group_t *group, const tpool_task_t *task);

/* Waits for room. */
int tp_submit_job(tpool_group_t *group, const tpool_task_t *task);

#endif
