/* Permits: each is on the free list or has one holder. Everything here needs the pool lock. */
#ifndef TP_PERMIT_H
#define TP_PERMIT_H

#include "state.h"

struct pool_permits {
    _Atomic int made;    /* also read without the lock, like all */
    struct permit **all; /* fixed, like each element below made */
    alignas(TP_LINE) struct permit *free;
    int excused;
};

/* Makes the first permit; false if there is no memory. */
bool tp_permits_init(struct pool *pool);
void tp_permits_free(struct pool *pool);

/* Makes sure that a permit is free, whatever the limit. false if there is no memory. */
bool tp_permit_reserve(struct pool *pool);

/* Gives that permit to a worker in the state from, and takes it away again. */
void tp_permit_take(struct worker *worker, enum state from);
void tp_permit_give(struct worker *worker, enum state to);

/* An excused permit does not count against the limit, as its holder sleeps. */
void tp_permit_excuse(struct worker *holder, bool excused);

/* Needs no lock: takes the oldest entry of a permit's deque, trying until the deque is seen empty. */
bool tp_steal_entry(struct permit *permit, struct entry *entry);

#endif
