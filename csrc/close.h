/* Waiting for an executor, closing it, and cancelling what it holds. */
#ifndef TP_CLOSE_H
#define TP_CLOSE_H

#include "pool.h"

/* EDEADLK if the executor cannot run dry while the caller waits, EINVAL if it is NULL, else 0. */
int tp_check_may_wait(const tpool_t *executor);

/* Cancels what has not started at or below a closed executor, and refuses inside submits. */
void tp_cancel_queued(tpool_t *executor);

#endif
