/* Who gets a free permit, and which thread wakes for it. docs/permits.md has the proof sketch. */
#ifndef TP_DISPATCH_H
#define TP_DISPATCH_H

#include "../base/helper.h"
#include "state.h"

enum { CPU_CLASSES = 64 };

struct pool_dispatch {
    /* Hints that are read per task without the lock, and written under it only on a change. */
    alignas(TP_LINE) _Atomic bool yield_wanted; /* the next worker at a boundary gives up its permit */
    _Atomic int32_t wakeable;                   /* new work could get a permit and a thread; a word, for the host */
    _Atomic bool cpus_filled;                   /* there is a holder for every CPU */
    _Atomic bool cpus_taken;                    /* in a host's pool: likewise, with the leases */
    _Atomic(const struct worker *) wakeable_but_for; /* the seat whose lease alone makes it wakeable, or NULL */
    _Atomic bool contested;                          /* work of one executor waits while another's runs or waits */
    _Atomic uint32_t nudges;                         /* changes when started work should see whether to make way */

    /* Under the pool lock. */
    alignas(TP_LINE) struct chore slicer; /* nudges at the end of each slice */
    bool slicing;                         /* it is scheduled */
    bool permit_needed;                   /* for an overdraft's repayment, an overdue waiter or the pool's end */
    uint32_t arrivals_seen;               /* at the last nudge */
    int64_t vacated_at[CPU_CLASSES];      /* when a permit last came free on a CPU, by its number modulo the size */
};

struct worker_dispatch {
    bool postponed; /* pool lock: the host has yet to call tp_dispatch_postponed for this record */
};

void tp_dispatch_init(struct pool *pool);

/* With the pool lock held, after any change: gives free permits to the picks in their order, and if
 * threads are scarce to awaited tasks before other fresh work; updates the hints; and notices a pool
 * that has run dry. Then it unlocks. This is also the final scan of a worker that goes to sleep. */
void tp_dispatch_unlock(struct pool *pool);

/* The same, by a worker that has just given up its permit and so vacates its CPU. */
void tp_hand_over_unlock(struct worker *worker);

/* The same, unless the next task would have to wait for this one's CPU of the host's. Then the permit stays free
 * until the host has a CPU, so a section that turns out not to wait gets it back. true if the caller must have the
 * host call tp_dispatch_postponed at that time. */
bool tp_hand_over_lazily_unlock(struct worker *worker);
void tp_dispatch_postponed(struct worker *worker);

/* tp_dispatch_unlock, for a caller without the lock. */
void tp_dispatch(struct pool *pool);

/* With the pool lock held: whether a worker at a boundary must give up its permit, whatever pick is next. */
bool tp_permit_is_needed(const struct pool *pool);

/* Call after publishing work with a sequentially consistent store or an unlock. A worker that stops
 * searching changes the words that this reads, and then looks at every queue, so one sees the other. */
void tp_wake_for_work(struct pool *pool);
void tp_wake_for_fork(struct worker *worker);

/* The helper's chore that is the watch's look. */
void tp_dispatch_overdue(struct chore *chore);

#endif
