/* Running work inline, above the task that waits for it.
 *
 * To the views this looks as if the waiter blocked and the work started on the same thread: the
 * worker swaps the waiter's running slots for the work's. The in-flight slots that the waiter
 * holds serve the work too. The permit stays. */
#ifndef TP_SCOPE_H
#define TP_SCOPE_H

#include "pool.h"

/* Suspends the worker's work in scope and takes executor's slots; the worker then runs nothing,
 * until begin_run or start_entry. fresh work has not been accepted yet, so it may be refused with
 * ESHUTDOWN, and may not pass the queue of a serial view. EBUSY: it cannot run here now. */
int tp_scope_enter(struct worker *worker, tpool_t *executor, struct scope *scope, bool fresh);

/* Ends the work that ran inline, counting it under as, and goes back to the suspended work. */
void tp_scope_finish(struct worker *worker, enum counter as);

/* Goes back when nothing was begun after all. */
void tp_scope_leave(struct worker *worker);

/* Whether the worker may submit to executor, which is closing. */
bool tp_admits_inside(const tpool_t *executor, const struct worker *worker);

#endif
