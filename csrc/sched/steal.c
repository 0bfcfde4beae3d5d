#include "pool.h"

#define FLEETING_NS TP_MICROSECOND

/* Thieves that came back to a well-stocked deque for each task would all queue for its top. */
enum { BULK_STEAL = 32 };

/* After one join has outlasted its watch, so many are taken to be like it. */
enum { UNWATCHED_STEALS = 64 };

static void take_along(struct worker *thief, int64_t staged) {
    deque_publish(&thief->permit->deque, staged);
    tp_count_held(thief->permit, COUNT_STEALS, (uint64_t)staged);
    tp_wake_for_work(thief->pool); /* they were out of sight meanwhile */
}

/* Moves more of the victim's entries to the thief's deque. */
static void steal_in_bulk(struct worker *thief, struct permit *victim) {
    struct deque *own = &thief->permit->deque;
    int64_t wanted = TP_MIN(deque_size(&victim->deque) / 2, BULK_STEAL);
    if (wanted == 0 || !thief->search.has_short_tasks || !deque_reserve(own, ENTRY_WORDS, wanted)) return;
    int64_t moved = 0;
    for (struct entry entry; moved < wanted && tp_steal_entry(victim, &entry); moved++)
        deque_stage(own, ENTRY_WORDS, moved, entry.words);
    take_along(thief, moved);
}

/* A share of the queue lies newest first, so it ends up here in the same order. */
void tp_steal_stuck_shares(struct worker *thief, int64_t since) {
    struct deque *own = &thief->permit->deque;
    each_permit (permit, thief->pool) {
        const struct worker *holder = load_acquire(&permit->holder);
        if (holder == thief || deque_size(&permit->deque) == 0 ||
            (holder && load_relaxed(&holder->state.since) >= since))
            continue;
        int64_t wanted = TP_MIN(deque_size(&permit->deque), MAX_SHARE);
        if (wanted <= 0 || !deque_reserve(own, ENTRY_WORDS, wanted)) continue;
        int64_t moved = 0;
        for (struct entry entry; moved < wanted && tp_steal_entry(permit, &entry);) {
            deque_stage(own, ENTRY_WORDS, moved++, entry.words);
            if (!(entry.flags & (ENTRY_HAS_PLACE | ENTRY_TICKET))) break; /* a task's children are better off with it */
        }
        take_along(thief, moved);
    }
}

/* Takes the victim's oldest fork. One in a view needs its slots, and so the pool lock; without that, *in_view tells. */
static bool take_fork(struct worker *thief, struct worker *victim, struct work *work, bool *in_view) {
    lock(&victim->fork.lock);
    struct fork *fork = tp_fork_peek(victim);
    tpool_t *view = fork ? view_or_null(fork->executor) : NULL;
    if (in_view) *in_view = view;
    bool stolen = fork && (in_view ? !view : tp_slots_free(view, SLOTS_ALL, NULL));
    if (stolen) *work = tp_fork_take(victim, thief);
    unlock(&victim->fork.lock);
    if (stolen) tp_slots_take(thief, view, SLOTS_ALL);
    return stolen;
}

/* An outermost join may be over sooner than its second half could travel to another CPU and back,
 * so the thief watches it for about that long first. */
static bool is_fleeting(struct worker *thief, struct permit *permit, struct worker *victim) {
    if (load_relaxed(&victim->fork.top) > 0 || thief->steal.unwatched-- > 0) return false;
    uint64_t joins = load_relaxed(&permit->count.of[COUNT_JOINS]);
    for (int64_t until = tp_now() + FLEETING_NS; tp_now() < until;) tp_cpu_relax();
    bool fleeting = load_relaxed(&permit->count.of[COUNT_JOINS]) != joins;
    thief->steal.unwatched = fleeting ? 0 : UNWATCHED_STEALS;
    return fleeting;
}

static bool steal_fork(struct worker *thief, struct permit *permit, struct work *work, bool force) {
    struct worker *victim = load_acquire(&permit->holder);
    if (!victim) return false;
    if (force && forks_exhausted(&victim->fork)) tp_forks_force(victim);
    if (!forks_stealable(&victim->fork) || is_fleeting(thief, permit, victim)) return false;
    tp_race_point();
    bool in_view;
    bool stolen = take_fork(thief, victim, work, &in_view);
    if (!in_view) return stolen;
    tp_pool_lock(thief->pool);
    stolen = take_fork(thief, victim, work, NULL);
    tp_dispatch_unlock(thief->pool);
    return stolen;
}

bool tp_steal_from_blocked(struct worker *thief, struct work *work) {
    struct pool *pool = thief->pool;
    if (!atomic_load(&pool->fork.any_blocked)) return false;
    bool stolen = false;
    tp_pool_lock(pool);
    list_each (node, &pool->fork.blocked) {
        struct worker *victim = container_of(node, struct worker, fork.blocked);
        stolen = take_fork(thief, victim, work, NULL);
        if (!forks_offered(&victim->fork)) tp_forks_unlist(victim);
        if (stolen) break;
    }
    (stolen ? tp_dispatch_unlock : tp_pool_unlock)(pool);
    return stolen;
}

bool tp_steal(struct worker *thief, struct work *work, uint32_t start, bool force) {
    struct pool *pool = thief->pool;
    uint32_t permits = (uint32_t)atomic_load(&pool->permits.made);
    for (uint32_t left = permits, index = start % permits; left > 0;
         left--, index = index + 1 < permits ? index + 1 : 0) {
        struct permit *permit = pool->permits.all[index];
        if (permit == thief->permit) continue;
        if (tp_steal_entry(permit, &work->entry)) {
            /* A detour takes just one, or the entries would only wait here instead. */
            if (deque_size(&thief->permit->deque) == 0) steal_in_bulk(thief, permit);
            tp_count_held(thief->permit, COUNT_STEALS, 1);
            tp_trace(thief, TRACE_STEAL);
            return true;
        }
        if (steal_fork(thief, permit, work, force)) return true;
    }
    return tp_steal_from_blocked(thief, work);
}
