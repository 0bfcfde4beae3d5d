/* Calls (tpool_do), and the cycles that they can form through serial executors. */
#ifndef TP_CALL_H
#define TP_CALL_H

#include "job.h"

/* Brackets a task's wait for a group of one that it is about to submit. EDEADLK, with nothing to
 * end, if the work could start only after the caller has gone on. */
int tp_call_begin(struct worker *worker, struct tpool_group *call);
void tp_call_end(struct worker *worker);

/* In the child of a fork. */
void tp_calls_reset(void);

#endif
