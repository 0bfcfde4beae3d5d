/* Dozing. While the running workers keep up with a stream of tiny tasks or joins, one more would
 * only cost a wake and take their cache lines, or the producer's CPU. So a worker that runs dry then
 * becomes the dozer: nobody is woken for queued work, and it checks every DOZE_NS that the stream
 * is still tiny and still kept up with. Work thus waits at most two such periods beside a free permit.
 *
 * In the same way, while a caller submits group after group and waits for each, the dozer keeps one permit for it. */
#ifndef TP_DOZE_H
#define TP_DOZE_H

#include "state.h"

#define FIRST_DOZE_NS (50 * TP_MICROSECOND) /* short, in case the stream was only a moment */
#define DOZE_NS (300 * TP_MICROSECOND)

/* Under the pool lock. */
struct pool_doze {
    _Atomic(struct worker *) dozer; /* or NULL; also read without the lock */
    int limit;                      /* permits held without a lease, beyond which no worker is woken for queued work */
    int64_t looked_at;              /* the last look, and what it saw */
    uint64_t ended_seen, tail_seen, offers_seen;
};

struct permit_doze {
    _Atomic bool emptied; /* set by the holder, cleared by the dozer */
    uint64_t joins_seen;  /* pool lock */
};

/* Own. */
struct worker_doze {
    int64_t woke_at;
    uint64_t useless_until; /* the serial up to which its last wake was worth nothing */
};

/* With the pool lock held: whether a worker that goes to sleep, or the dozer, dozes (on); and the end of a doze. */
bool tp_doze(struct worker *worker);
bool tp_doze_again(struct worker *worker);
void tp_doze_end(struct pool *pool);

/* What a worker tells of itself: it woke; it ran dry with no CPU left to spin on; it found its deque empty. */
void tp_doze_note_wake(struct worker *worker);
void tp_doze_note_crowded(struct worker *worker);
void tp_doze_note_emptied(struct permit *permit);

#endif
