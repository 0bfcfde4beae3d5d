#include "doze.h"

#include "dispatch.h"
#include "fork.h"

/* What is too short to be worth sharing. A join's second half has further to travel than a task. */
enum { TINY_TASK_NS = 200, TINY_TASKS_PER_JOIN = 12 };

/* Whether the holders have been ending tiny work since the last look. */
static bool pace_is_tiny(struct pool *pool) {
    uint64_t ended = total(&pool->root, COUNT_ENDED) + TINY_TASKS_PER_JOIN * total(&pool->root, COUNT_JOINS);
    int64_t now = tp_now();
    bool tiny =
        (ended - pool->doze.ended_seen) * TINY_TASK_NS > (uint64_t)(now - pool->doze.looked_at) * (uint64_t)pool->held;
    pool->doze.ended_seen = ended;
    pool->doze.looked_at = now;
    return tiny;
}

/* Whether all that was waiting at the last look has been taken since. The pace cannot tell: the few
 * tasks at the top of a deque may be the roots of millions. */
static bool kept_up(struct pool *pool) {
    struct queue *queue = &pool->root.queue;
    bool kept = pool->root.load == 0 && list_empty(&pool->stranded) &&
                (queue_length(queue) == 0 || load_relaxed(&queue->head) >= pool->doze.tail_seen);
    pool->doze.tail_seen = load_relaxed(&queue->tail);
    for (int i = 0; i < load_relaxed(&pool->permit_count); i++) {
        struct permit *permit = pool->permits[i];
        struct worker *holder = load_relaxed(&permit->holder);
        uint64_t joins = load_relaxed(&permit->counts[COUNT_JOINS]);
        bool has_forks = holder && (forks_offered(&holder->forks) || forks_exhausted(&holder->forks));
        bool emptied = atomic_exchange(&permit->emptied, false);
        if ((has_forks && joins == permit->joins_seen) || (!emptied && deque_size(&permit->deque) > 0)) kept = false;
        permit->joins_seen = joins;
    }
    return kept;
}

bool tp_doze(struct worker *worker) {
    struct pool *pool = worker->pool;
    if (is_lane(pool) || pool->root.load > 0 || pool->held == 0) return false;
    /* Futile help slows a stream down until it no longer looks tiny, so that counts as well. */
    bool futile = load_relaxed(&worker->serial) == worker->usefulness.futile_until;
    if (load_relaxed(&pool->doze.dozer)) {
        if (futile) pool->doze.limit = TP_MIN(pool->doze.limit, pool->held);
        return false;
    }
    if (!pace_is_tiny(pool) && !futile) return false;
    kept_up(pool);
    store_relaxed(&pool->doze.dozer, worker);
    pool->doze.limit = pool->held;
    return true;
}

bool tp_doze_again(struct worker *worker) {
    struct pool *pool = worker->pool;
    if (load_relaxed(&pool->doze.dozer) != worker) return false;
    if (pool->held == 0 || !pace_is_tiny(pool) || !kept_up(pool)) store_relaxed(&pool->doze.dozer, NULL);
    return load_relaxed(&pool->doze.dozer);
}

void tp_end_doze(struct pool *pool) {
    if (!load_relaxed(&pool->doze.dozer)) return;
    lock(&pool->lock);
    store_relaxed(&pool->doze.dozer, NULL);
    tp_dispatch_unlock(pool);
}

enum { CRUMBS_PER_LOOK = 32, CRUMB_NS = 1000, SHORT_STINT_NS = 10000 };

void tp_note_crowded(struct worker *worker) {
    if (tp_now() - worker->usefulness.woke_at < SHORT_STINT_NS)
        worker->usefulness.futile_until = load_relaxed(&worker->serial);
}

bool tp_lives_on_crumbs(struct worker *worker) {
    if (++worker->usefulness.crumbs < CRUMBS_PER_LOOK) return false;
    int64_t now = tp_now();
    uint64_t serial = load_relaxed(&worker->serial);
    uint64_t others = total(&worker->pool->root, COUNT_ENDED) - load_relaxed(&worker->permit->counts[COUNT_ENDED]);
    bool futile = now - worker->usefulness.crumbs_at < (int64_t)CRUMBS_PER_LOOK * CRUMB_NS &&
                  others - worker->usefulness.others_seen >= CRUMBS_PER_LOOK;
    worker->usefulness.crumbs = 0;
    worker->usefulness.crumbs_at = now;
    worker->usefulness.others_seen = others;
    if (futile) worker->usefulness.futile_until = serial;
    return futile;
}
