/* The life of a worker's thread. */
#ifndef TP_WORKER_H
#define TP_WORKER_H

#include "../base/helper.h"
#include "../base/driver.h"
#include "count.h"

/* The helper's chore: makes a thread that is wanted. */
void tp_spawn(struct chore *chore);

/* Makes the calling thread the one wanted thread of a lane, and applies its settings. If that
 * succeeds, the thread must call tp_leave, with or without serving first. */
int tp_adopt(struct pool *pool);

/* Ends the work that it last returned, if any, counting it under last_as. Then runs C tasks until
 * the next step is the host's, or the thread must stop. */
tp_step_t tp_serve(struct worker *worker, enum counter last_as);

/* Runs the hooks, and between them serves. started, unless NULL, is called after the start hook, and
 * may fail. Returns why the thread could not begin, or 0. */
int tp_live(struct worker *worker, int (*started)(void *arg), void *arg);

/* Counts the calling thread out. error is why it never served, if it did not. */
void tp_leave(struct worker *worker, int error, bool joinable);

#endif
