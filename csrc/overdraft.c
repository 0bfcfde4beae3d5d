#include "overdraft.h"

#include "dispatch.h"
#include "job.h"
#include "slots.h"

#define SHORTEST_DELAY_NS (2 * TP_MILLISECOND)

enum {
    IDLE_SHARE = 20, /* a holder is nearly idle when it used less than this fraction of the time */
};

static struct worker *holder_of(struct pool *pool, int index) { return load_relaxed(&pool->permits[index]->holder); }

/* A holder stalls while it reaches no boundary and uses next to no CPU. */
static void sample_holders(struct pool *pool, int64_t now) {
    for (int i = 0; i < load_relaxed(&pool->permit_count); i++) {
        struct worker *holder = holder_of(pool, i);
        struct timespec clock;
        if (!holder || clock_gettime(holder->cpu_clock, &clock) != 0) continue;
        int64_t cpu = clock.tv_sec * TP_SECOND + clock.tv_nsec;
        uint64_t serial = load_relaxed(&holder->serial);
        bool stalled = holder->cpu_seen >= 0 && serial == holder->serial_seen &&
                       (cpu - holder->cpu_seen) * IDLE_SHARE < now - pool->sampled_at;
        holder->stalled_samples = stalled ? TP_MIN(holder->stalled_samples + 1, SAMPLES_PER_DELAY) : 0;
        holder->cpu_seen = cpu;
        holder->serial_seen = serial;
    }
    pool->sampled_at = now;
}

static bool holders_stalled(tpool_t *executor) {
    struct pool *pool = executor->pool;
    for (int i = 0; i < load_relaxed(&pool->permit_count); i++) {
        struct worker *holder = holder_of(pool, i);
        if (holder && holder->stalled_samples < SAMPLES_PER_DELAY &&
            (!is_view(executor) || is_within(holder->view, executor)))
            return false;
    }
    return true;
}

/* How far a waiter for view's running slots and a permit may overdraw. */
static enum overdue assess(struct pool *pool, tpool_t *view) {
    if (pool->held >= limit_of(&pool->root) && holders_stalled(&pool->root)) return OVERDUE_PERMIT;
    enum overdue overdue = OVERDUE_NO;
    each_view (level, view) {
        if (level->kind != KIND_RUNNING || level->used < limit_of(level)) continue;
        if (!holders_stalled(level)) return OVERDUE_NO;
        overdue = OVERDUE_SLOTS;
    }
    return overdue;
}

/* Marks at most one waiter: once it runs, it is a holder that has not stalled. */
static bool mark_overdue(struct pool *pool, int64_t now) {
    bool marked = false;
    list_each (node, &pool->returners) {
        struct worker *returner = container_of(node, struct worker, want.link);
        bool due = !marked && now - returner->want.since >= pool->overdraft_delay_ns;
        returner->want.overdue = due ? assess(pool, returner->view) : OVERDUE_NO;
        marked |= returner->want.overdue != OVERDUE_NO;
    }
    list_each (node, &pool->awaited) {
        struct tpool_group *group = container_of(node, struct tpool_group, want.link);
        bool due = !marked && now - group->want.since >= pool->overdraft_delay_ns &&
                   load_relaxed(&group->unclaimed_count) > 0 && tp_slots_free(group->executor, SLOTS_IN_FLIGHT, NULL);
        group->want.overdue = due ? assess(pool, group->executor) : OVERDUE_NO;
        if (group->want.overdue) marked = pool->any_overdue = true;
    }
    return marked;
}

void tp_watch_run(struct chore *chore) {
    struct pool *pool = container_of(chore, struct pool, watch);
    lock(&pool->lock);
    int64_t now = tp_now();
    /* The delay shrinks only while overdrafts recur. */
    if (now - pool->overdue_at > 2 * OVERDRAFT_DELAY_NS) pool->overdraft_delay_ns = OVERDRAFT_DELAY_NS;
    sample_holders(pool, now);
    if (mark_overdue(pool, now)) {
        pool->overdraft_delay_ns = TP_MAX(pool->overdraft_delay_ns / 2, SHORTEST_DELAY_NS);
        pool->overdue_at = now;
    }
    pool->watching = !list_empty(&pool->returners) || !list_empty(&pool->awaited);
    if (pool->watching) tp_helper_schedule(pool->helper, chore, now + pool->overdraft_delay_ns / SAMPLES_PER_DELAY);
    tp_dispatch_unlock(pool);
}
