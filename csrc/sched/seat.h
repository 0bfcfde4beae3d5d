/* Seats. An outside caller of an any-thread pool works as a task, in a worker record that has no
 * thread of its own: a seat. When the caller leaves, the seat keeps its permit on a lease, so that
 * the next caller needs no lock. Whoever lacks a permit recalls the leases:
 *
 *     NO_LEASE  --leave-->  VACANT  <--one swap each way-->  IN_USE
 *        ^                    | recall: the permit is free      | recall: the caller will
 *        +--------------------+---------------------------------+ leave under the lock
 */
#ifndef TP_SEAT_H
#define TP_SEAT_H

#include "state.h"

enum lease { NO_LEASE, LEASE_VACANT, LEASE_IN_USE };

/* Under the pool lock. */
struct pool_seat {
    int taken;  /* records that are seats */
    int leases; /* among them */
};

struct worker_seat {
    bool is_seat; /* pool lock; its caller may read it without */
    _Atomic(enum lease) lease;
};

/* Without the lock: takes a vacant seat, or returns NULL; and leaves one, unless it has no lease. */
struct worker *tp_seat_claim(struct pool *pool);
bool tp_seat_vacate(struct worker *seat);

/* The rest need the pool lock. A new seat with the free permit; NULL if there is no memory. */
struct worker *tp_seat_new(struct pool *pool);

/* Leaves a seat that has no lease. It gets one, unless its permit is wanted. */
void tp_seat_leave(struct worker *seat);

/* Ends the lease of the caller's own seat, if it has one. */
void tp_seat_end_lease(struct worker *seat);

/* Whether a permit is free within the limit; and whether one more task may have a thread. Both
 * recall what leases they must. */
bool tp_permit_spare(struct pool *pool);
bool tp_thread_spare(struct pool *pool, int budget);

void tp_recall_leases(struct pool *pool);

/* The seat that has the pool's only lease, or NULL. */
const struct worker *tp_only_lease(struct pool *pool);

#endif
