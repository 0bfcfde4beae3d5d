/* A caller that finds no permit waits its turn. It queues a job like any other, so the bound, the
 * order, the views and a cancel apply. But instead of running, that job gives the caller a seat. */
#ifndef TP_TURN_H
#define TP_TURN_H

#include "state.h"

/* The job's argument, in the caller's memory. Its group is a GROUP_TURN. */
struct turn {
    struct worker *seat; /* once the job has ended well */
    tpool_group_t *group;
    int outcome;
    tpool_notice_t notice;
};

/* With the pool lock held and a permit free: uses up the ticket of a turn in executor.
 * The seat takes the executor's slots even if they are not free. The caller keeps the place until it begins. */
void tp_turn_give(tpool_t *executor, struct entry *ticket);

/* Takes the next entry of the executor's queue, if it is a turn. */
bool tp_turn_take(tpool_t *executor, struct entry *ticket);

#endif
