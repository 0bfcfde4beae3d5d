#include "pool.h"

/* After this many permits in a row to returners, queued work gets one. */
enum { RETURNS_PER_FRESH_START = 24, ANY_CPU = -1 };

/* How long a returner may be left for a permit that comes free on its own CPU. */
#define OWN_CPU_WAIT_NS TP_MILLISECOND

static bool have_free_permit(struct pool *pool) {
    if (tp_permit_reserve(pool)) return true;
    tp_back_off(pool);
    return false;
}

/* ---- Looking for work ---- */

static bool has_fork_to_steal(struct worker *worker, bool locked) {
    if (forks_exhausted(&worker->fork)) return true;
    if (!forks_offered(&worker->fork)) return false;
    if (!locked || worker->pool->root.view.load == 0) return true;
    lock(&worker->fork.lock);
    struct fork *fork = tp_fork_peek(worker);
    bool stealable = fork ? tp_slots_free(fork->executor, SLOTS_ALL, NULL) : forks_exhausted(&worker->fork);
    unlock(&worker->fork.lock);
    return stealable;
}

/* Everywhere but in the views' queues. Without the lock, a fork in a full view counts too. */
static bool has_own_work(struct pool *pool, bool locked) {
    if (queue_length(&pool->root.queue) > 0) return true;
    each_permit (permit, pool) {
        struct worker *holder = load_acquire(&permit->holder);
        if (deque_size(&permit->deque) > 0 || (holder && has_fork_to_steal(holder, locked))) return true;
    }
    if (!locked) return atomic_load(&pool->fork.any_blocked);
    list_each (node, &pool->fork.blocked) {
        if (has_fork_to_steal(container_of(node, struct worker, fork.blocked), true)) return true;
    }
    return false;
}

bool tp_work_in_sight(struct pool *pool) { return atomic_load(&pool->view.any_ready) || has_own_work(pool, false); }

static bool has_work(struct pool *pool) { return !list_empty(&pool->root.view.ready) || has_own_work(pool, true); }

/* Whether there is work of the pool's own that only a worker could get on with, outside its queue. */
static bool has_stranded_work(struct pool *pool) {
    each_permit (permit, pool) {
        if (deque_size(&permit->deque) > 0) return true;
    }
    return !list_empty(&pool->fork.blocked);
}

/* ---- Finding a thread ---- */

/* Without a sleeper it asks for a thread, unless enough are starting. */
static struct worker *find_sleeper(struct pool *pool, int cpu, int enough) {
    struct worker *sleeper = tp_sleeper_for(pool, cpu);
    if (!sleeper && tp_threads_starting(pool) < enough) tp_thread_request(pool);
    return sleeper && have_free_permit(pool) ? sleeper : NULL;
}

static void rouse(struct worker *sleeper) {
    tp_sleeper_remove(sleeper);
    tp_permit_take(sleeper, IDLE);
    tp_wake_at_unlock(sleeper);
}

/* Wakes a sleeper for queued work: with a task from the views below from if there is one, and
 * otherwise to search. from may be NULL. If a caller's turn is next, it needs no sleeper. */
static bool start_fresh(struct pool *pool, tpool_t *from, int cpu) {
    if (!tp_thread_spare(pool, tp_thread_budget(pool))) {
        tp_count(NULL, &pool->root, COUNT_THREAD_CAP_HITS, 1);
        return false;
    }
    if (pool->config.any_thread && (from || !has_stranded_work(pool)) && tp_turn_give_next(pool, from)) return true;
    struct worker *worker = find_sleeper(pool, cpu, spare_permits(pool));
    if (!worker) return false;
    rouse(worker);
    struct work work = {.kind = WORK_ENTRY};
    if (from && tp_view_pick(from, worker, &work.entry))
        tp_hand(worker, &work);
    else
        tp_search_begin(worker);
    return true;
}

/* ---- Returners ---- */

static struct worker *returner_at(struct link *link) { return container_of(link, struct worker, line.place.link); }

static bool may_return(const struct worker *returner) {
    return returner->line.place.overdue || tp_slots_free(returner->view.current, SLOTS_RUNNING, NULL);
}

/* Queued work may lack the permit that this returner would get, or a slot of any view above it, so
 * the level to serve is drawn at random. */
static bool start_ahead_of(struct worker *returner, int cpu) {
    struct pool *pool = returner->pool;
    struct pool_dispatch *dispatch = &pool->dispatch;
    if (dispatch->returns_in_a_row < RETURNS_PER_FRESH_START || !tp_permit_spare(pool)) return false;
    tpool_t *from = returner->view.current ? returner->view.current : &pool->root;
    dispatch->random |= !dispatch->random;
    for (uint32_t up = next_random(&dispatch->random) % (uint32_t)(from->depth + 2); up > 0; up--) from = from->parent;
    bool any = has_work(pool);
    if (any && !start_fresh(pool, from, cpu)) return false;
    dispatch->returns_in_a_row = 0;
    return any;
}

/* false if the returner lacks only a permit. */
static bool serve_returner(struct worker *returner, int cpu) {
    struct pool *pool = returner->pool;
    if (!may_return(returner) || (start_ahead_of(returner, cpu) && !may_return(returner))) return true;
    if ((!tp_permit_spare(pool) && returner->line.place.overdue != OVERDUE_PERMIT) || !have_free_permit(pool))
        return false;
    pool->dispatch.returns_in_a_row += pool->dispatch.returns_in_a_row < RETURNS_PER_FRESH_START;
    tp_line_grant(returner);
    return true;
}

bool tp_dispatch_returners(struct pool *pool) {
    list_each (node, &pool->line.returners) {
        if (!serve_returner(returner_at(node), ANY_CPU)) return true;
    }
    return false;
}

/* Linux wakes a thread on the CPU where it slept, unless another is idle. When every CPU had a holder
 * none is idle yet, so a thread from elsewhere would queue behind a holder there and leave the vacated
 * CPU unused. Hence the permit goes to a thread that slept on that CPU, while the oldest returner can
 * expect one on its own soon. */
static void hand_over_in_place(struct pool *pool, int cpu) {
    struct link *returners = &pool->line.returners;
    if (list_empty(returners) || spare_permits(pool) != 1) return;
    int64_t now = pool->dispatch.vacated_at[cpu % CPU_CLASSES] = tp_now();
    const struct worker *oldest = returner_at(returners->next);
    int64_t soonest = TP_MIN(oldest->line.place.since, pool->dispatch.vacated_at[oldest->block.cpu % CPU_CLASSES]);
    if (now - soonest > OWN_CPU_WAIT_NS) return;
    struct link *node = returners->next;
    for (int i = 0; i < CANDIDATES && node != returners; i++, node = node->next) {
        if (returner_at(node)->block.cpu != cpu || !may_return(returner_at(node))) continue;
        serve_returner(returner_at(node), cpu);
        return;
    }
    const struct worker *sleeper = tp_sleeper_for(pool, cpu);
    if (sleeper && sleeper->block.cpu == cpu && has_work(pool)) start_fresh(pool, &pool->root, cpu);
}

/* ---- Awaited tasks ---- */

/* Gets the awaited job itself, past everything that is queued before it. In a serial view the order
 * stands, so there it gets the oldest entry. */
static bool take_awaited(tpool_group_t *group, struct work *work) {
    tpool_t *executor = group->executor;
    *work = (struct work){.kind = tp_serial_above(executor) ? WORK_ENTRY : WORK_JOB, .group = group};
    if (work->kind == WORK_ENTRY) return tp_queue_pop(&executor->queue, &work->entry);
    if (!tp_job_claim(group, false, NULL, &work->entry)) return false;
    if (!is_view(executor)) tp_count(NULL, executor, COUNT_SPAWNED, 1); /* its ticket may end before it does */
    return true;
}

/* Awaited tasks normally start in order like any other. They are singled out only to use the last
 * threads, or an overdraft. true if an overdue one lacks only a permit. */
static bool dispatch_awaited(struct pool *pool) {
    bool scarce = tp_short_of_threads(pool);
    if (!scarce && !pool->line.any_overdue) return false;
    list_each (node, &pool->line.awaited) {
        tpool_group_t *group = container_of(node, tpool_group_t, line.place.link);
        tpool_t *view = view_or_null(group->executor);
        for (enum overdue overdue; (overdue = group->line.place.overdue) || scarce;) {
            if (!tp_group_has_unclaimed(group) || !tp_slots_free(view, overdue ? SLOTS_IN_FLIGHT : SLOTS_ALL, NULL))
                break;
            if (!tp_thread_spare(pool, pool->config.max_threads)) break;
            if (!tp_permit_spare(pool) && overdue != OVERDUE_PERMIT) {
                if (overdue && (pool->state.workers[IDLE] || tp_threads(pool) < pool->config.max_threads)) return true;
                break;
            }
            struct worker *worker = find_sleeper(pool, ANY_CPU, 1);
            struct work work;
            if (!worker) return false;
            if (!take_awaited(group, &work)) break;
            tp_line_use_overdraft(pool, view, &group->line.place);
            rouse(worker);
            tp_slots_take(worker, view, SLOTS_ALL);
            tp_hand(worker, &work);
        }
    }
    return false;
}

/* ---- Queued work ---- */

/* Those on lease count, as they can be recalled. */
static int permits_for_queued(const struct pool *pool) {
    int limit = limit_of(&pool->root);
    return (load_relaxed(&pool->doze.dozer) ? TP_MIN(limit, TP_MAX(pool->doze.limit, 1)) : limit) -
           held_without_lease(pool);
}

static void update_wakeable(struct pool *pool) {
    int spare = permits_for_queued(pool);
    bool thread = pool->state.workers[IDLE] > 0 || (tp_threads_starting(pool) < spare && !pool->thread.backing_off);
    bool dozer_objects = load_relaxed(&pool->doze.dozer) && pool->doze.limit <= held_without_lease(pool);
    const struct worker *only = spare_permits(pool) <= 0 || dozer_objects ? tp_only_lease(pool) : NULL;
    if (load_relaxed(&pool->dispatch.wakeable_but_for) != only) atomic_store(&pool->dispatch.wakeable_but_for, only);
    set_hint(&pool->dispatch.wakeable, pool->idle.event_loop == ASLEEP_IN_EVENT_LOOP || (spare > 0 && thread));
}

static void dispatch_queued(struct pool *pool, int cpu) {
    /* The hint first and then the scan: the other half of tp_wake_for_work. */
    update_wakeable(pool);
    tp_race_point();
    /* One searcher is enough. When it finds work it dispatches again, and so wakes the next. */
    while (permits_for_queued(pool) > 0 && atomic_load(&pool->idle.searchers) == 0) {
        bool views = !list_empty(&pool->root.view.ready);
        if (!(views && pool->dispatch.views_next)) {
            bool own = has_own_work(pool, true);
            if (!own && !views) break;
            views = !own;
        }
        if (!tp_permit_spare(pool) || !start_fresh(pool, views ? &pool->root : NULL, cpu)) break;
        pool->dispatch.views_next = !views;
    }
    if (pool->idle.event_loop == ASLEEP_IN_EVENT_LOOP && (load_relaxed(&pool->root.admission.closed) || has_work(pool)))
        tp_event_loop_wake(pool);
    update_wakeable(pool);
}

/* ---- The rules together ---- */

static TP_SLOW void dispatch_unlock(struct pool *pool, int cpu) {
    if (spare_permits(pool) < 0) tp_recall_leases(pool);
    tp_notice_idle(pool);
    tp_line_recall_helpers(pool);
    if (cpu != ANY_CPU) hand_over_in_place(pool, cpu);
    bool wanted = tp_dispatch_returners(pool);
    tp_views_release_held(pool);
    if (!pool->idle.drained) {
        wanted |= dispatch_awaited(pool);
        dispatch_queued(pool, cpu);
    }
    bool over = spare_permits(pool) < 0 || !tp_thread_spare(pool, tp_thread_budget(pool) + 1);
    bool filled = held_without_lease(pool) >= pool->cpus;
    if (load_relaxed(&pool->dispatch.cpus_filled) != filled) store_relaxed(&pool->dispatch.cpus_filled, filled);
    set_hint(&pool->dispatch.yield_wanted, wanted || over || pool->idle.drained);
    tp_pool_unlock(pool);
}

void tp_dispatch_unlock(struct pool *pool) { dispatch_unlock(pool, ANY_CPU); }

void tp_hand_over_unlock(struct worker *worker) {
    struct pool *pool = worker->pool;
    dispatch_unlock(pool, pool->cpus > 1 && held(pool) + 1 >= pool->cpus ? worker->block.cpu : ANY_CPU);
}

TP_SLOW void tp_dispatch(struct pool *pool) {
    tp_pool_lock(pool);
    tp_dispatch_unlock(pool);
}

void tp_wake_for_work(struct pool *pool) {
    tp_race_point();
    if (unlikely(atomic_load(&pool->dispatch.wakeable)) && atomic_load(&pool->idle.searchers) == 0) tp_dispatch(pool);
}

/* Forks end before their caller leaves, so recalling its lease for them could gain nothing. */
void tp_wake_for_fork(struct worker *worker) {
    if (atomic_load(&worker->pool->dispatch.wakeable_but_for) != joiner_of(worker)) tp_wake_for_work(worker->pool);
}

void tp_dispatch_overdue(struct chore *chore) {
    struct pool *pool = container_of(chore, struct pool, watch.chore);
    tp_pool_lock(pool);
    tp_line_review(pool);
    tp_dispatch_unlock(pool);
}
