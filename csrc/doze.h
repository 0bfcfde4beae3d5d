/* Dozing. While the running workers keep up with a stream of tiny tasks or joins, one more would
 * only cost a wake and take their cache lines, or the producer's CPU. So a worker that runs dry then
 * becomes the dozer: nobody is woken for queued work, and it checks every DOZE_NS that the stream
 * is still tiny and still kept up with. Work thus waits at most two such periods beside a free permit. */
#ifndef TP_DOZE_H
#define TP_DOZE_H

#include "pool.h"

#define DOZE_NS (250 * TP_MICROSECOND)

/* Both with the pool lock held: whether a worker that goes to sleep, or the dozer, dozes (on). */
bool tp_doze(struct worker *worker);
bool tp_doze_again(struct worker *worker);

#endif
