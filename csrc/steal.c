#include "steal.h"

#include "dispatch.h"
#include "fork.h"
#include "slots.h"
#include "timeline.h"

#define FLEETING_NS (2 * TP_MICROSECOND)

/* With the pool lock held, which a fork in a view needs for its slots. */
static bool steal_fork_locked(struct worker *thief, struct worker *victim, struct entry *entry) {
    lock(&victim->forks.lock);
    struct fork *fork = tp_fork_peek(victim);
    tpool_t *view = fork ? view_or_null(fork->executor) : NULL;
    bool stolen = fork && tp_slots_free(view, SLOTS_ALL, NULL);
    if (stolen) {
        entry->task = tp_fork_take(victim, thief);
        tp_slots_take(view, SLOTS_ALL, thief);
        thief->view = view;
        thief->view_epoch = 0;
    }
    unlock(&victim->forks.lock);
    return stolen;
}

/* An outermost join may be over sooner than its second half could travel to another CPU and back,
 * so the thief watches it for about that long first. */
static bool is_fleeting(struct permit *permit, struct worker *victim) {
    if (load_relaxed(&victim->forks.top) > 0) return false;
    uint64_t joins = load_relaxed(&permit->counts[COUNT_JOINS]);
    for (int64_t until = tp_now() + FLEETING_NS; tp_now() < until;) tp_cpu_relax();
    return load_relaxed(&permit->counts[COUNT_JOINS]) != joins;
}

static bool steal_fork(struct worker *thief, struct permit *permit, struct entry *entry, bool force) {
    struct worker *victim = load_acquire(&permit->holder);
    if (!victim) return false;
    if (force && forks_exhausted(&victim->forks)) tp_forks_force(victim);
    if (!forks_stealable(&victim->forks) || is_fleeting(permit, victim)) return false;

    tp_race_point();
    lock(&victim->forks.lock);
    struct fork *fork = tp_fork_peek(victim);
    bool in_view = fork && is_view(fork->executor);
    if (fork && !in_view) entry->task = tp_fork_take(victim, thief);
    unlock(&victim->forks.lock);
    if (!in_view) return fork != NULL;

    lock(&thief->pool->lock);
    bool stolen = steal_fork_locked(thief, victim, entry);
    tp_pool_unlock(thief->pool);
    return stolen;
}

static bool steal_stranded(struct worker *thief, struct entry *entry) {
    struct pool *pool = thief->pool;
    if (!atomic_load(&pool->any_stranded)) return false;
    bool stolen = false;
    lock(&pool->lock);
    list_each (node, &pool->stranded) {
        struct worker *victim = container_of(node, struct worker, stranded);
        stolen = steal_fork_locked(thief, victim, entry);
        if (!forks_offered(&victim->forks)) list_remove(node);
        if (stolen) break;
    }
    set_hint(&pool->any_stranded, !list_empty(&pool->stranded));
    tp_pool_unlock(pool);
    return stolen;
}

/* Thieves that came back to a well-stocked deque for each task would all queue for its top. */
enum { BULK_STEAL = 32 };

/* Moves more of the victim's entries to the thief's deque, and returns how many. */
static int64_t steal_in_bulk(struct worker *thief, struct permit *victim) {
    struct deque *own = &thief->permit->deque;
    if (deque_size(&victim->deque) < INT64_C(4) * BULK_STEAL || !deque_reserve(own, ENTRY_WORDS, BULK_STEAL)) return 0;
    int64_t moved = 0;
    for (struct entry entry; moved < BULK_STEAL && steal_entry(victim, &entry); moved++)
        deque_stage(own, ENTRY_WORDS, moved, entry.words);
    deque_publish(own, moved);
    wake_for_work(thief->pool); /* they were out of sight meanwhile */
    return moved;
}

enum found tp_steal(struct worker *thief, struct entry *entry, bool force) {
    struct pool *pool = thief->pool;
    int permits = atomic_load(&pool->permit_count);
    int index = (int)(next_random(&thief->random) % (uint32_t)permits);
    for (int left = permits; left > 0; left--, index = index + 1 < permits ? index + 1 : 0) {
        struct permit *permit = pool->permits[index];
        if (permit == thief->permit) continue;
        if (steal_entry(permit, entry)) {
            /* A fair turn takes just one, or the entries would only wait here instead. */
            int64_t more = deque_size(&thief->permit->deque) == 0 ? steal_in_bulk(thief, permit) : 0;
            add_owned(&thief->permit->counts[COUNT_STEALS], 1 + (uint64_t)more);
            trace(thief, EVENT_STEAL);
            return FOUND_ENTRY;
        }
        if (steal_fork(thief, permit, entry, force)) return FOUND_CLAIMED;
    }
    return steal_stranded(thief, entry) ? FOUND_CLAIMED : FOUND_NOTHING;
}
