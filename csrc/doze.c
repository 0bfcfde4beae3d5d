#include "doze.h"

/* What is too short to be worth sharing. A join's second half has further to travel than a task. */
enum { TINY_TASK_NS = 200, TINY_TASKS_PER_JOIN = 12 };

struct pace {
    uint64_t tasks; /* ended since the last look */
    bool tiny;
};

static struct pace measure(struct pool *pool) {
    uint64_t ended = total(&pool->root, COUNT_ENDED) + TINY_TASKS_PER_JOIN * total(&pool->root, COUNT_JOINS);
    int64_t now = tp_now();
    struct pace pace = {.tasks = ended - pool->pace_seen};
    pace.tiny = pool->held > 0 && pace.tasks * TINY_TASK_NS > (uint64_t)(now - pool->paced_at) * (uint64_t)pool->held;
    pool->pace_seen = ended;
    pool->paced_at = now;
    return pace;
}

static uint64_t backlog(struct pool *pool) {
    uint64_t entries = queue_length(&pool->root.queue);
    for (int i = 0; i < load_relaxed(&pool->permit_count); i++)
        entries += (uint64_t)deque_size(&pool->permits[i]->deque);
    return entries;
}

bool tp_doze(struct worker *worker) {
    struct pool *pool = worker->pool;
    if (is_lane(pool) || pool->dozer || pool->root.load > 0 || pool->held == 0) return false;
    /* Futile wakes slow a stream down until it no longer looks tiny, so they count as well. */
    bool woke_in_vain = load_relaxed(&worker->serial) == worker->serial_at_wake;
    if (!measure(pool).tiny && !woke_in_vain) return false;
    pool->dozer = worker;
    pool->doze_limit = pool->held;
    return true;
}

bool tp_doze_again(struct worker *worker) {
    struct pool *pool = worker->pool;
    if (pool->dozer != worker) return false;
    struct pace pace = measure(pool);
    if (!pace.tiny || backlog(pool) > pace.tasks || pool->root.load > 0) pool->dozer = NULL;
    return pool->dozer;
}
