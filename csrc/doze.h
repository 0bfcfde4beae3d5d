/* Dozing. While the running workers keep up with a stream of tiny tasks or joins, one more would
 * only cost a wake and take their cache lines, or the producer's CPU. So a worker that runs dry then
 * becomes the dozer: nobody is woken for queued work, and it checks every DOZE_NS that the stream
 * is still tiny and still kept up with. Work thus waits at most two such periods beside a free permit. */
#ifndef TP_DOZE_H
#define TP_DOZE_H

#include "pool.h"

#define FIRST_DOZE_NS (50 * TP_MICROSECOND) /* short, in case the stream was only a moment */
#define DOZE_NS (300 * TP_MICROSECOND)

/* Both with the pool lock held: whether a worker that goes to sleep, or the dozer, dozes (on). */
bool tp_doze(struct worker *worker);
bool tp_doze_again(struct worker *worker);

/* For a worker that has to look for each task: whether those are so small, and the other workers so
 * much quicker, that it had better park. */
bool tp_lives_on_crumbs(struct worker *worker);

/* For a worker that runs dry with no CPU left to spin on. */
void tp_note_crowded(struct worker *worker);

/* For a worker that finds its work to be long after all. */
void tp_end_doze(struct pool *pool);

/* The holder calls this when it finds its deque empty. */
static inline void note_emptied(struct permit *permit) {
    if (!load_relaxed(&permit->emptied)) store_relaxed(&permit->emptied, true);
}

#endif
