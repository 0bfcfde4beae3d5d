/* Who gets a free permit, and which thread wakes for it. docs/permits.md has the proof sketch. */
#ifndef TP_DISPATCH_H
#define TP_DISPATCH_H

#include "../base/helper.h"
#include "state.h"

enum { CPU_CLASSES = 64 };

struct pool_dispatch {
    /* Hints that are read per task without the lock, and written under it only on a change. */
    alignas(TP_LINE) _Atomic bool yield_wanted;      /* the next worker at a boundary gives up its permit */
    _Atomic bool wakeable;                           /* new work could get a permit and a thread */
    _Atomic bool cpus_filled;                        /* there is a holder for every CPU */
    _Atomic(const struct worker *) wakeable_but_for; /* the seat whose lease alone makes it wakeable, or NULL */

    /* Under the pool lock. */
    alignas(TP_LINE) int returns_in_a_row;
    bool views_next; /* whether a view or the pool's own work gets the next free permit */
    uint32_t random;
    int64_t vacated_at[CPU_CLASSES]; /* when a permit last came free on a CPU, by its number modulo the size */
};

/* With the pool lock held, after any change: gives free permits to returners, then to awaited
 * tasks, then to a sleeper if there is work; updates the hints; and notices a pool that has run
 * dry. Then it unlocks. This is also the final scan of a worker that goes to sleep. */
void tp_dispatch_unlock(struct pool *pool);

/* The same, by a worker that has just given up its permit and so vacates its CPU. */
void tp_hand_over_unlock(struct worker *worker);

/* tp_dispatch_unlock, for a caller without the lock. */
void tp_dispatch(struct pool *pool);

/* With the pool lock held: only the returners' part. true if one of them still lacks a permit. */
bool tp_dispatch_returners(struct pool *pool);

/* Call after publishing work with a sequentially consistent store or an unlock. A worker that stops
 * searching changes the words that this reads, and then looks at every queue, so one sees the other. */
void tp_wake_for_work(struct pool *pool);
void tp_wake_for_fork(struct worker *worker);

/* Without the lock: whether there may be work that a worker with a permit could start. */
bool tp_work_in_sight(struct pool *pool);

/* The helper's chore that looks for overdrafts. */
void tp_dispatch_overdue(struct chore *chore);

#endif
