/* Taking work from other permits and workers. */
#ifndef TP_STEAL_H
#define TP_STEAL_H

#include "state.h"

/* Own. */
struct worker_steal {
    int unwatched; /* outermost joins that it will steal from without watching them first */
};

/* One pass over every victim, from the one at start on. With force, private forks too. */
bool tp_steal(struct worker *thief, struct work *work, uint32_t start, bool force);

/* Only the forks of workers that have no permit. */
bool tp_steal_from_blocked(struct worker *thief, struct work *work);

/* Moves to the thief's deque what others took from the queue along with a task that they have been in since before
 * then. */
void tp_steal_stuck_shares(struct worker *thief, int64_t since);

#endif
