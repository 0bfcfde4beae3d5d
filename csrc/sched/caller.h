/* How an outside caller becomes a task of an any-thread pool, and stops being one. */
#ifndef TP_CALLER_H
#define TP_CALLER_H

#include "state.h"

/* Whether nested waits have used half of the stack that the calling worker had for them. */
bool tp_stack_is_low(const struct worker *worker);

/* Whether the calling thread may take a seat at executor. The host's threads always have stack enough. */
bool tp_may_sit(const tpool_t *executor, bool is_hosts);

/* Takes a seat with executor's slots, if all that is free now; 0, EBUSY or ESHUTDOWN. fresh is as for
 * tp_scope_enter. The caller is then tp_self, and runs nothing until tp_begin. */
int tp_sit(tpool_t *executor, bool fresh);

/* Takes the seat that a turn has brought. */
void tp_sit_in(struct worker *seat);

/* Leaves the seat, once what was begun has finished. */
void tp_stand_up(struct worker *seat);

#endif
