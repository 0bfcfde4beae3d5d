#include "pool.h"

#define PERIOD_NS (5 * TP_MILLISECOND)
#define SHORTEST_PERIOD_NS (400 * TP_MICROSECOND)
#define LONGEST_PERIOD_NS TP_SECOND

/* For how long holders must have stalled. */
#define OVERDRAFT_DELAY_NS                                                                                             \
    (50 * TP_MILLISECOND) /* all, for a returner or a task's wait; it halves while that recurs                         \
                           */
#define SHORTEST_DELAY_NS (2 * TP_MILLISECOND)
#define SUSPENDED_DELAY_NS (20 * TP_MILLISECOND) /* any, for a suspended task */
#define DETECTION_DELAY_NS (10 * TP_MILLISECOND) /* all, for any work; while that recurs, one period */
#define LONE_SLEEP_NS (100 * TP_MILLISECOND)     /* one, for any work */
#define RECURRENCE_NS (100 * TP_MILLISECOND)     /* within which a stall counts as recurring */

#define LONGEST_STRETCH_NS (800 * TP_MILLISECOND)

enum {
    QUEUEINGS_PER_STRETCH = 3,
    IDLE_SHARE = 20,   /* a holder is nearly idle when it used less than this fraction of the time */
    STILL_PERIODS = 4, /* a watch that only keeps figures looks this often in the time that all has stood still */
};

void tp_watch_init(struct pool *pool, void (*look)(struct chore *)) {
    pool->watch = (struct pool_watch){.chore.run = look, .delay_ns = OVERDRAFT_DELAY_NS};
    list_init(&pool->watch.chore.link);
}

static bool detects(const struct pool *pool) { return pool->config.detect_blocking && !pool->config.no_overdraft; }

static bool excuses_recur(struct pool *pool) {
    return pool->watch.excused_at && tp_locked_now(pool) - pool->watch.excused_at < RECURRENCE_NS;
}

static int64_t period_of(struct pool *pool) {
    const struct pool_watch *watch = &pool->watch;
    if (excuses_recur(pool)) return SHORTEST_PERIOD_NS;
    bool in_line = !list_empty(&pool->line.returners) || !list_empty(&pool->line.awaited);
    if (in_line && !pool->config.no_overdraft) return TP_MIN(PERIOD_NS, watch->delay_ns / 2);
    if (!watch->changed_at || pool->thread.denied || (detects(pool) && spare_permits(pool) <= 0)) return PERIOD_NS;
    return TP_MIN(TP_MAX((watch->sampled_at - watch->changed_at) / STILL_PERIODS, PERIOD_NS), LONGEST_PERIOD_NS);
}

/* It goes on for one more look than it must, so that brief spells of load do not each wake the helper. */
void tp_watch_keep(struct pool *pool, bool wanted) {
    struct pool_watch *watch = &pool->watch;
    bool in_time = watch->due && watch->due - TP_MAX(watch->sampled_at, watch->changed_at) <= 2 * PERIOD_NS;
    watch->was_wanted |= wanted && watch->due;
    if (likely(in_time) || !(wanted || watch->was_wanted)) return;
    int64_t now = tp_locked_now(pool);
    if (watch->due || now - watch->sampled_at > PERIOD_NS) watch->changed_at = now; /* it is not the look that asks */
    watch->was_wanted = false;
    watch->due = now + period_of(pool);
    tp_helper_schedule(pool->thread.helper, &watch->chore, watch->due);
}

/* ---- Samples ---- */

static int64_t cpu_time_of(const struct worker *worker) { return tp_cpu_time(load_relaxed(&worker->thread.cpu_clock)); }

static bool has_stalled_for(const struct worker *holder, int64_t delay_ns) {
    return holder->watch.last.stalled_ns >= delay_ns + holder->pool->watch.stretch_ns;
}

/* true if the holder has stalled since the last sample. */
static bool sample(struct worker *holder, int64_t now) {
    int os_id = load_acquire(&holder->thread.os_id); /* 0 in a seat whose caller is on its way */
    struct sample last = holder->watch.last;
    struct sample next = {now, os_id ? cpu_time_of(holder) : 0, progress_of(holder), 0};
    bool stalled = os_id && executor_of(holder) && last.sampled_at == holder->pool->watch.sampled_at &&
                   next.progress == last.progress && (next.cpu_ns - last.cpu_ns) * IDLE_SHARE < now - last.sampled_at &&
                   ((last.stalled_ns && next.cpu_ns == last.cpu_ns) || !tp_thread_runnable(os_id));
    if (stalled) next.stalled_ns = last.stalled_ns + now - last.sampled_at;
    holder->watch.last = next;
    return stalled;
}

/* A thread that waits for one of the host's CPUs looks asleep. Once the helper has itself been through
 * that queue, so has nearly every thread that was in it before; for the rest, the delays stretch. */
static void confirm_with_host(struct pool *pool) {
    int64_t began_at = tp_locked_now(pool);
    tp_pool_unlock(pool);
    pool->host->queue_for_cpu();
    tp_pool_lock(pool);
    int64_t queued_ns = tp_locked_now(pool) - began_at;
    pool->watch.stretch_ns =
        TP_MIN(TP_MAX(QUEUEINGS_PER_STRETCH * queued_ns, pool->watch.stretch_ns / 2), LONGEST_STRETCH_NS);
    each_permit (permit, pool) {
        struct worker *holder = load_relaxed(&permit->holder);
        struct sample *last = holder ? &holder->watch.last : NULL;
        if (last && last->stalled_ns &&
            (last->sampled_at != pool->watch.sampled_at || progress_of(holder) != last->progress ||
             cpu_time_of(holder) != last->cpu_ns))
            *last = (struct sample){0}; /* or the next sample would take this long wait for a stall */
    }
}

static bool others_wait_for_slots(const struct worker *holder) {
    each_view (level, holder->accounts.charged) {
        if (level->accounts.ready > 0) return true;
    }
    return false;
}

void tp_watch_sample(struct pool *pool, bool work_waits) {
    struct pool_watch *watch = &pool->watch;
    int64_t now = tp_locked_now(pool);
    int64_t ns = now - watch->sampled_at;
    if (now - watch->overdrawn_at > RECURRENCE_NS) watch->delay_ns = OVERDRAFT_DELAY_NS;
    bool any_stalled = false;
    each_permit (permit, pool) {
        struct worker *holder = load_relaxed(&permit->holder);
        if (holder && sample(holder, now)) any_stalled = true;
    }
    watch->sampled_at = now;
    if (any_stalled && pool->host && (work_waits || pool->root.view.load > 0 || !list_empty(&pool->line.awaited)))
        confirm_with_host(pool);
    watch->due = 0;
    each_permit (permit, pool) {
        struct worker *holder = load_relaxed(&permit->holder);
        if (!holder) continue;
        if (!holder->watch.last.stalled_ns || holder->watch.last.sampled_at != now) {
            holder->watch.last.stalled_ns = 0;
            watch->changed_at = now;
            tp_permit_excuse(holder, false);
        } else if (work_waits || others_wait_for_slots(holder)) {
            tp_count(NULL, holder->accounts.charged, COUNT_ASLEEP_NS, (uint64_t)ns);
        }
    }
}

bool tp_watch_all_stalled(struct pool *pool) {
    each_permit (permit, pool) {
        const struct worker *holder = load_relaxed(&permit->holder);
        if (holder && (!holder->watch.last.stalled_ns || holder->watch.last.progress != progress_of(holder)))
            return false;
    }
    return true;
}

/* ---- Overdrafts for any work ---- */

void tp_watch_excuse(struct pool *pool) {
    if (!detects(pool)) return;
    int64_t delay_ns = excuses_recur(pool) ? 1 : DETECTION_DELAY_NS;
    bool all = true;
    each_permit (permit, pool) {
        const struct worker *holder = load_relaxed(&permit->holder);
        all &= !holder || has_stalled_for(holder, delay_ns);
    }
    each_permit (permit, pool) {
        struct worker *holder = load_relaxed(&permit->holder);
        if (!holder || load_relaxed(&permit->excused) || load_relaxed(&holder->seat.lease) != NO_LEASE) continue;
        if (!all && (!has_stalled_for(holder, LONE_SLEEP_NS) || pool->permits.excused >= limit_of(&pool->root)))
            continue;
        tp_permit_excuse(holder, true);
        tp_count(NULL, holder->accounts.charged, COUNT_OVERDRAFTS, 1);
        if (all) pool->watch.excused_at = tp_locked_now(pool);
    }
}

/* ---- Overdrafts for those in line ---- */

/* A slot that a suspended task has kept has no holder, and has not stalled. */
static bool holders_stalled(tpool_t *executor) {
    int holders = 0;
    each_permit (permit, executor->pool) {
        struct worker *holder = load_relaxed(&permit->holder);
        if (!holder || !is_within(holder->accounts.charged, executor)) continue;
        if (!has_stalled_for(holder, executor->pool->watch.delay_ns)) return false;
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
    bool due = !pool->config.no_overdraft && watch->overdrawn_at != watch->sampled_at &&
               watch->sampled_at - since >= watch->delay_ns;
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
    if (pool->config.no_overdraft || pool->watch.overdrawn_at == pool->watch.sampled_at ||
        spare_permits(pool) <= -limit_of(&pool->root))
        return false;
    each_permit (permit, pool) {
        const struct worker *holder = load_relaxed(&permit->holder);
        if (!holder || !executor_of(holder) || !has_stalled_for(holder, SUSPENDED_DELAY_NS)) continue;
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
    bool others_could_run = !list_empty(&worker->pool->line.returners) || spare_permits(worker->pool) >= 0;
    if (sleeper &&
        (watch->rescued_in != load_relaxed(&worker->run.serial) ||
         (others_could_run && tp_locked_now(worker->pool) - watch->sleepers.sampled_at > SUSPENDED_DELAY_NS) ||
         sleeper->state.now != HOLDING || progress_of(sleeper) != watch->sleepers.progress ||
         cpu_time_of(sleeper) - watch->sleepers.cpu_ns > SLICE_NS))
        watch->sleeper = NULL;
    return watch->sleeper;
}
