#include "pool.h"

static void read_histogram(tpool_histogram_t *out, struct histogram *histogram) {
    for (int i = 0; i < TPOOL_HISTOGRAM_BUCKETS; i++) out->buckets[i] = load_relaxed(&histogram->buckets[i]);
    out->sum_ns = load_relaxed(&histogram->sum_ns);
}

static void count_tasks(tpool_t *top, tpool_stats_t *stats) {
    struct pool *pool = top->pool;
    int64_t queued = 0;
    for (tpool_t *executor = top; executor; executor = next_below(executor, top)) {
        queued += (int64_t)(queue_length(&executor->queue) - total(executor, COUNT_STALE));
        stats->completed += executor->completed_below + total(executor, COUNT_COMPLETED);
        stats->cancelled += executor->cancelled_below + total(executor, COUNT_CANCELLED);
    }
    for (int i = 0; !is_view(top) && i < load_relaxed(&pool->permit_count); i++)
        queued += deque_size(&pool->permits[i]->deque);
    stats->queued = (size_t)TP_MAX(queued, 0);
}

static void count_workers(tpool_t *top, tpool_stats_t *stats) {
    struct pool *pool = top->pool;
    list_each (node, &pool->workers) {
        struct worker *worker = container_of(node, struct worker, all);
        if (!is_within(load_relaxed(&worker->executor), top)) continue;
        stats->running += worker->state == STATE_HOLDING && !pool->in_loop;
        stats->blocked += worker->state == STATE_BLOCKED;
        stats->returning += worker->state == STATE_RETURNING;
    }
}

int tpool_stats_sized(tpool_t *executor, tpool_stats_t *stats, size_t size) {
    int error = stats ? check_handle(executor) : EINVAL;
    if (error) return error;
    struct pool *pool = executor->pool;
    lock(&pool->lock);
    tpool_stats_t all = {
        .threads = pool->threads - pool->wanted,
        .steals = total(&pool->root, COUNT_STEALS),
        .transfers = executor->transfers,
        .overdrafts = executor->overdrafts,
        .thread_cap_hits = pool->thread_cap_hits,
    };
    count_tasks(executor, &all);
    count_workers(executor, &all);
    unlock(&pool->lock);
    read_histogram(&all.queue_wait, &executor->queue_wait);
    read_histogram(&all.reclaim_wait, &executor->reclaim_wait);
    memset(stats, 0, size);
    memcpy(stats, &all, TP_MIN(size, sizeof all));
    return 0;
}
