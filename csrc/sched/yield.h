/* How work that has started makes way for other work, in the middle of a task. */
#ifndef TP_YIELD_H
#define TP_YIELD_H

#include "state.h"

/* Own. */
struct worker_yield {
    uint32_t nudges;     /* the pool's, at its last look */
    uint64_t progress;   /* its own, when it began to count a slice at a yield; */
    int64_t slice_since; /* and when that was */
};

/* Forgets earlier nudges, as the worker has just been given its work. */
void tp_yield_reset(struct worker *worker);

/* At a chunk or a fork, with a permit: true if the worker has been nudged since it last asked. */
bool tp_is_nudged(struct worker *worker);

/* Then: suspends the task, if another executor is next and the pool allows that. */
void tp_make_way(struct worker *worker);

/* Whether the worker runs a stolen fork that it could give back, and other work waits for its permit. */
bool tp_should_give_back(struct worker *worker, bool nudged);

/* Gives that fork back, with none of the worker's own left; false if it is too late. Whoever takes it
 * next runs it from the start. */
bool tp_give_back(struct worker *worker);

#endif
