/* Who gets a free permit, and which thread wakes for it. docs/permits.md has the proof sketch. */
#ifndef TP_DISPATCH_H
#define TP_DISPATCH_H

#include "latch.h"
#include "pool.h"

/* With the pool lock held, after any change: gives free permits to returners, then to awaited
 * tasks, then to a sleeper if there is work; updates the hints; and notices a pool that has run
 * dry. Then it unlocks. This is also the final scan of a worker that goes to sleep. */
void tp_dispatch_unlock(struct pool *pool);

/* With the pool lock held: only the returners' part. true if one of them still lacks a permit. */
bool tp_dispatch_returners(struct pool *pool);

/* With the pool lock held: puts a new permit on the free list. false if there is no memory. */
bool tp_permit_add(struct pool *pool);

/* With the pool lock held, when a thread or a permit could not be made. Nothing announces that one
 * can be had again, so the helper dispatches later, which asks again if work still waits. */
void tp_back_off(struct pool *pool);

/* With the pool lock held: gives worker a permit, whatever the limit. false if there is no memory. */
bool tp_permit_take(struct worker *worker);
void tp_permit_give(struct worker *worker);

/* How long a waiter waits behind stalled holders before an overdraft, unless those recur. */
#define OVERDRAFT_DELAY_NS (50 * TP_MILLISECOND)
enum { SAMPLES_PER_DELAY = 2 };

/* With the pool lock held: appends want to the returners or the awaited, and starts the watch. */
void tp_want(struct pool *pool, struct link *list, struct want *want);

/* With the pool lock held, for a blocked worker: gives it a permit and its slots if they are free;
 * puts it in line for them; or, as it sleeps on its latch, does whichever applies and wakes it. */
bool tp_reclaim_at_once(struct worker *worker);
void tp_become_returner(struct worker *worker);
void tp_resume_locked(struct worker *worker);

/* With the lock of the waiter's pool held: ends its sleep early, so that it looks for work to run inline. */
struct waiter;
void tp_recall(struct waiter *waiter);

/* With the pool lock held: whether nothing is queued or running. */
bool tp_pool_is_idle(struct pool *pool);

/* tp_dispatch_unlock, for a caller without the lock. */
void tp_dispatch(struct pool *pool);

/* With the pool lock held, like the next. */
static inline void unlist_sleeper(struct worker *worker) {
    list_remove(&worker->place);
    if (load_relaxed(&worker->pool->doze.dozer) == worker) store_relaxed(&worker->pool->doze.dozer, NULL);
}

static inline void wake_at_unlock(struct worker *worker) {
    worker->next_wake = worker->pool->to_wake;
    worker->pool->to_wake = worker;
}

/* Call after publishing work with a sequentially consistent store or an unlock. A worker that stops
 * searching changes these two words first and then looks at every queue, so one sees the other. */
static inline void wake_for_work(struct pool *pool) {
    tp_race_point();
    if (unlikely(atomic_load(&pool->wakeable)) && atomic_load(&pool->searching) == 0) tp_dispatch(pool);
}

/* Without the lock: whether there may be work that a worker with a permit could start. */
bool tp_work_in_sight(struct pool *pool);

#endif
