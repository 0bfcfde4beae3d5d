/* A latch: one thread sleeps on it until another opens it. Zeroed memory is a closed one. */
#ifndef TP_LATCH_H
#define TP_LATCH_H

#include "base.h"

/* The latch may die as soon as it is open. */
void tp_latch_open(_Atomic uint32_t *latch);

/* Waits until the latch is open and closes it again; false if the deadline passes first. */
bool tp_latch_wait(_Atomic uint32_t *latch, int64_t deadline);

/* Takes the lock off the pool, then wakes the workers, fires the notices and frees the views that became due under
 * it, so that nobody wakes only to find the lock held. */
struct pool;
void tp_pool_unlock(struct pool *pool);

#endif
