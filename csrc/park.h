/* A worker with nothing to do, or one that must give up its permit, sleeps here. */
#ifndef TP_PARK_H
#define TP_PARK_H

#include "pool.h"

/* Gives up the permit, if any, and sleeps until it is given one. false if the thread must stop,
 * because the pool has drained or the thread was idle too long. */
bool tp_park(struct worker *worker);

/* A lane with an event loop keeps its permit, and runs pool->nap between these two calls.
 * tp_nap_begin is false if the lane is closed and has nothing left. */
bool tp_nap_begin(struct worker *worker);
void tp_nap_end(struct worker *worker);

/* With the pool lock held: ends the start of a thread, with 0 or the reason that it failed. */
void tp_thread_arrived(struct pool *pool, bool permanent, int error);

/* With the pool lock held: makes a worker that is not in a task get a permit for its mail. */
void tp_call_for_mail(struct worker *worker);

#endif
