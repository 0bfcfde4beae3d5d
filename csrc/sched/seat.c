#include "pool.h"

static bool swap_lease(struct worker *seat, enum lease from, enum lease to) {
    return load_relaxed(&seat->seat.lease) == from && atomic_compare_exchange_strong(&seat->seat.lease, &from, to);
}

/* Each thread begins where it last found a seat, whose lines it may still have. */
struct worker *tp_seat_claim(struct pool *pool) {
    static TP_THREAD_LOCAL int last;
    int permits = load_acquire(&pool->permits.made);
    for (int left = permits, index = last; left > 0; left--, index++) {
        if (index >= permits) index = 0;
        struct worker *seat = load_acquire(&pool->permits.all[index]->holder);
        tp_race_point();
        if (!seat || !swap_lease(seat, LEASE_VACANT, LEASE_IN_USE)) continue;
        last = index;
        return seat;
    }
    return NULL;
}

bool tp_seat_vacate(struct worker *seat) { return swap_lease(seat, LEASE_IN_USE, LEASE_VACANT); }

struct worker *tp_seat_new(struct pool *pool) {
    struct worker *seat = tp_permit_reserve(pool) ? tp_record_take(pool) : NULL;
    if (!seat) return NULL;
    seat->seat.is_seat = true;
    pool->seat.taken++;
    tp_permit_take(seat, GONE);
    return seat;
}

static void free_seat(struct worker *seat) {
    tp_permit_give(seat, GONE);
    seat->seat.is_seat = false;
    seat->pool->seat.taken--;
    tp_record_return(seat);
}

/* A lease would let the next caller pass those who wait, before dispatch could recall it. */
void tp_seat_leave(struct worker *seat) {
    struct pool *pool = seat->pool;
    tp_assert(!seat->view.current && load_relaxed(&seat->seat.lease) == NO_LEASE);
    if (load_relaxed(&pool->root.admission.closed) || load_relaxed(&pool->dispatch.yield_wanted) ||
        load_relaxed(&pool->view.any_ready) || queue_length(&pool->root.queue) > 0) {
        free_seat(seat);
        return;
    }
    pool->seat.leases++;
    store_release(&seat->seat.lease, LEASE_VACANT);
}

/* ---- Recalling ---- */

void tp_seat_end_lease(struct worker *seat) {
    if (swap_lease(seat, LEASE_IN_USE, NO_LEASE)) seat->pool->seat.leases--;
}

void tp_recall_leases(struct pool *pool) {
    assert_locked(pool);
    if (likely(pool->seat.leases == 0)) return;
    each_permit (permit, pool) {
        struct worker *seat = load_relaxed(&permit->holder);
        if (!seat || load_relaxed(&seat->seat.lease) == NO_LEASE) continue;
        tp_race_point();
        pool->seat.leases--;
        if (atomic_exchange(&seat->seat.lease, NO_LEASE) == LEASE_VACANT) free_seat(seat);
    }
    tp_assert(pool->seat.leases == 0);
}

/* Frees one vacant seat and leaves the other leases alone, if it can. false if there was no lease. */
static bool recall_some(struct pool *pool) {
    if (likely(pool->seat.leases == 0)) return false;
    each_permit (permit, pool) {
        struct worker *seat = load_relaxed(&permit->holder);
        if (!seat || !swap_lease(seat, LEASE_VACANT, NO_LEASE)) continue;
        pool->seat.leases--;
        free_seat(seat);
        return true;
    }
    tp_recall_leases(pool);
    return true;
}

bool tp_permit_spare(struct pool *pool) {
    while (spare_permits(pool) <= 0)
        if (!recall_some(pool)) return false;
    return true;
}

bool tp_thread_spare(struct pool *pool, int budget) {
    while (held(pool) + blocked(pool) >= budget)
        if (!recall_some(pool)) return false;
    return true;
}

const struct worker *tp_only_lease(struct pool *pool) {
    if (pool->seat.leases != 1) return NULL;
    each_permit (permit, pool) {
        const struct worker *seat = load_relaxed(&permit->holder);
        if (seat && load_relaxed(&seat->seat.lease) != NO_LEASE) return seat;
    }
    return NULL;
}
