#include "pool.h"

#define OVERDRAFT_DELAY_NS (50 * TP_MILLISECOND)
#define SHORTEST_DELAY_NS (2 * TP_MILLISECOND)

enum {
    SAMPLES_PER_DELAY = 2,
    IDLE_SHARE = 20, /* a holder is nearly idle when it used less than this fraction of the time */
};

void tp_watch_init(struct pool *pool, void (*look)(struct chore *)) {
    pool->watch = (struct pool_watch){.chore.run = look, .delay_ns = OVERDRAFT_DELAY_NS};
    list_init(&pool->watch.chore.link);
}

void tp_watch_start(struct pool *pool, int64_t now) {
    if (pool->watch.on || pool->config.no_overdraft) return;
    pool->watch.on = true;
    tp_helper_schedule(pool->thread.helper, &pool->watch.chore, now + pool->watch.delay_ns / SAMPLES_PER_DELAY);
}

static uint64_t progress_of(const struct worker *worker) {
    return load_relaxed(&worker->run.serial) + load_relaxed(&worker->block.returns);
}

/* A holder stalls while it reaches no boundary, gives up no permit and uses next to no CPU. */
void tp_watch_sample(struct pool *pool, int64_t now) {
    pool->watch.on = false;
    /* The delay shrinks only while overdrafts recur. */
    if (now - pool->watch.overdrawn_at > 2 * OVERDRAFT_DELAY_NS) pool->watch.delay_ns = OVERDRAFT_DELAY_NS;
    each_permit (permit, pool) {
        struct worker *holder = load_relaxed(&permit->holder);
        if (!holder) continue;
        if (!load_acquire(&holder->thread.os_id)) { /* a seat whose caller is on its way */
            holder->watch = (struct worker_watch){0};
            continue;
        }
        struct worker_watch last = holder->watch;
        struct worker_watch next = {now, tp_read_clock(load_relaxed(&holder->thread.cpu_clock)), progress_of(holder),
                                    0};
        if (last.sampled_at == pool->watch.sampled_at && next.progress == last.progress &&
            (next.cpu_ns - last.cpu_ns) * IDLE_SHARE < now - last.sampled_at)
            next.stalled_samples = TP_MIN(last.stalled_samples + 1, SAMPLES_PER_DELAY);
        holder->watch = next;
    }
    pool->watch.sampled_at = now;
}

static bool holders_stalled(tpool_t *executor) {
    each_permit (permit, executor->pool) {
        struct worker *holder = load_relaxed(&permit->holder);
        if (holder && holder->watch.stalled_samples < SAMPLES_PER_DELAY &&
            (!is_view(executor) || is_within(holder->view.current, executor)))
            return false;
    }
    return true;
}

static enum overdue assess(struct pool *pool, tpool_t *view) {
    if (spare_permits(pool) <= 0 && holders_stalled(&pool->root)) return OVERDUE_PERMIT;
    enum overdue overdue = OVERDUE_NO;
    each_view (level, view) {
        if (level->kind != KIND_RUNNING || level->view.used < limit_of(level)) continue;
        if (!holders_stalled(level)) return OVERDUE_NO;
        overdue = OVERDUE_SLOTS;
    }
    return overdue;
}

/* At most one a look: once that one runs, it is a holder that has not stalled. */
enum overdue tp_watch_assess(struct pool *pool, tpool_t *view, int64_t since) {
    struct pool_watch *watch = &pool->watch;
    bool due = watch->overdrawn_at != watch->sampled_at && watch->sampled_at - since >= watch->delay_ns;
    enum overdue overdue = due ? assess(pool, view) : OVERDUE_NO;
    if (overdue) {
        watch->delay_ns = TP_MAX(watch->delay_ns / 2, SHORTEST_DELAY_NS);
        watch->overdrawn_at = watch->sampled_at;
    }
    return overdue;
}
