#include "pool.h"

#define OVERDRAFT_DELAY_NS (50 * TP_MILLISECOND)
#define SUSPENDED_DELAY_NS (20 * TP_MILLISECOND)
#define SHORTEST_DELAY_NS (2 * TP_MILLISECOND)

enum {
    SAMPLES_PER_DELAY = 2,
    SAMPLES_PER_SUSPENDED_DELAY = 5,
    IDLE_SHARE = 20, /* a holder is nearly idle when it used less than this fraction of the time */
};

void tp_watch_init(struct pool *pool, void (*look)(struct chore *)) {
    pool->watch = (struct pool_watch){.chore.run = look, .delay_ns = OVERDRAFT_DELAY_NS};
    list_init(&pool->watch.chore.link);
}

void tp_watch_start(struct pool *pool, int64_t now) {
    int64_t period = pool->watch.delay_ns / SAMPLES_PER_DELAY;
    if (pool->line.suspended > 0) period = TP_MIN(period, SUSPENDED_DELAY_NS / SAMPLES_PER_SUSPENDED_DELAY);
    if ((pool->watch.due && pool->watch.due <= now + period) || pool->config.no_overdraft) return;
    pool->watch.due = now + period;
    tp_helper_schedule(pool->thread.helper, &pool->watch.chore, pool->watch.due);
}

static int64_t cpu_time_of(const struct worker *worker) {
    return tp_read_clock(load_relaxed(&worker->thread.cpu_clock));
}

/* A holder stalls while it reaches no boundary, gives up no permit and uses next to no CPU. */
void tp_watch_sample(struct pool *pool, int64_t now) {
    pool->watch.due = 0;
    /* The delay shrinks only while overdrafts recur. */
    if (now - pool->watch.overdrawn_at > 2 * OVERDRAFT_DELAY_NS) pool->watch.delay_ns = OVERDRAFT_DELAY_NS;
    each_permit (permit, pool) {
        struct worker *holder = load_relaxed(&permit->holder);
        if (!holder) continue;
        if (!load_acquire(&holder->thread.os_id)) { /* a seat whose caller is on its way */
            holder->watch.last = (struct sample){0};
            continue;
        }
        struct sample last = holder->watch.last;
        struct sample next = {now, cpu_time_of(holder), progress_of(holder), 0};
        if (last.sampled_at == pool->watch.sampled_at && next.progress == last.progress &&
            (next.cpu_ns - last.cpu_ns) * IDLE_SHARE < now - last.sampled_at)
            next.stalled_ns = last.stalled_ns + now - last.sampled_at;
        holder->watch.last = next;
    }
    pool->watch.sampled_at = now;
}

/* A slot that a suspended task has kept has no holder, and has not stalled. */
static bool holders_stalled(tpool_t *executor) {
    int holders = 0;
    each_permit (permit, executor->pool) {
        struct worker *holder = load_relaxed(&permit->holder);
        if (!holder || !is_within(holder->share.charged, executor)) continue;
        if (holder->watch.last.stalled_ns < executor->pool->watch.delay_ns) return false;
        holders++;
    }
    return !is_view(executor) || holders >= executor->view.used;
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

/* ---- Suspended tasks ---- */

bool tp_watch_rescues(struct worker *suspended) {
    struct pool *pool = suspended->pool;
    if (pool->watch.overdrawn_at == pool->watch.sampled_at || spare_permits(pool) <= -limit_of(&pool->root))
        return false;
    each_permit (permit, pool) {
        const struct worker *holder = load_relaxed(&permit->holder);
        if (!holder || !executor_of(holder) || holder->watch.last.stalled_ns < SUSPENDED_DELAY_NS) continue;
        suspended->watch.sleeper = holder;
        suspended->watch.sleepers = holder->watch.last;
        suspended->watch.rescued_in = load_relaxed(&suspended->run.serial);
        pool->watch.overdrawn_at = pool->watch.sampled_at;
        return true;
    }
    return false;
}

bool tp_watch_shields(struct worker *worker) {
    struct worker_watch *watch = &worker->watch;
    const struct worker *sleeper = watch->sleeper;
    if (sleeper &&
        (watch->rescued_in != load_relaxed(&worker->run.serial) || sleeper->state.now != HOLDING ||
         progress_of(sleeper) != watch->sleepers.progress || cpu_time_of(sleeper) - watch->sleepers.cpu_ns > SLICE_NS))
        watch->sleeper = NULL;
    return watch->sleeper;
}
