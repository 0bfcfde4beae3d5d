#include "dispatch.h"

#include "fork.h"
#include "job.h"
#include "slots.h"
#include "timeline.h"

/* After this many permits in a row to returners, queued work gets one. */
enum { RETURNS_PER_FRESH_START = 24 };

#define FIRST_BACKOFF_NS TP_MILLISECOND
#define LAST_BACKOFF_NS (500 * TP_MILLISECOND)

static int spare_permits(const struct pool *pool) { return limit_of(&pool->root) - pool->held; }

bool tp_permit_add(struct pool *pool) {
    struct permit *permit = tp_alloc_lines(sizeof *permit);
    if (!permit) return false;
    permit->index = load_relaxed(&pool->permit_count);
    pool->permits[permit->index] = permit;
    atomic_store(&pool->permit_count, permit->index + 1);
    permit->next_free = pool->free_permits;
    pool->free_permits = permit;
    return true;
}

void tp_back_off(struct pool *pool) {
    if (pool->backing_off) return;
    pool->backing_off = true;
    pool->backoff_ns = TP_MIN(TP_MAX(2 * pool->backoff_ns, FIRST_BACKOFF_NS), LAST_BACKOFF_NS);
    pool->retry_at = tp_now() + pool->backoff_ns;
    tp_helper_schedule(pool->helper, &pool->spawner, pool->retry_at);
}

static bool have_free_permit(struct pool *pool) {
    if (pool->free_permits || tp_permit_add(pool)) return true;
    tp_back_off(pool);
    return false;
}

bool tp_permit_take(struct worker *worker) {
    struct pool *pool = worker->pool;
    if (!have_free_permit(pool)) return false;
    struct permit *permit = pool->free_permits;
    pool->free_permits = permit->next_free;
    pool->held++;
    store_release(&permit->holder, worker);
    worker->permit = permit;
    worker->state = STATE_HOLDING;
    worker->cpu_seen = -1;
    worker->stalled_samples = 0;
    return true;
}

void tp_permit_give(struct worker *worker) {
    struct pool *pool = worker->pool;
    struct permit *permit = worker->permit;
    worker->permit = NULL;
    store_release(&permit->holder, NULL);
    permit->next_free = pool->free_permits;
    pool->free_permits = permit;
    pool->held--;
    worker->cpu = tp_current_cpu();
    if (worker->cpu < 0 || pool->cpus < 2 || pool->held + 1 < pool->cpus) return;
    pool->vacated_cpu = worker->cpu;
}

/* ---- Looking for work ---- */

static bool has_fork_to_steal(struct worker *worker, bool locked) {
    if (forks_exhausted(&worker->forks)) return true;
    if (!forks_offered(&worker->forks)) return false;
    if (!locked || worker->pool->root.load == 0) return true;
    lock(&worker->forks.lock);
    struct fork *fork = tp_fork_peek(worker);
    bool stealable = fork ? tp_slots_free(fork->executor, SLOTS_ALL, NULL) : forks_exhausted(&worker->forks);
    unlock(&worker->forks.lock);
    return stealable;
}

/* Everywhere but in the views' queues. Without the lock, a fork in a full view counts too. */
static bool has_own_work(struct pool *pool, bool locked) {
    if (queue_length(&pool->root.queue) > 0) return true;
    int permits = atomic_load(&pool->permit_count);
    for (int i = 0; i < permits; i++) {
        struct worker *holder = load_acquire(&pool->permits[i]->holder);
        if (deque_size(&pool->permits[i]->deque) > 0 || (holder && has_fork_to_steal(holder, locked))) return true;
    }
    if (!locked) return atomic_load(&pool->any_stranded);
    list_each (node, &pool->stranded) {
        if (has_fork_to_steal(container_of(node, struct worker, stranded), true)) return true;
    }
    return false;
}

bool tp_work_in_sight(struct pool *pool) { return atomic_load(&pool->views_ready) || has_own_work(pool, false); }

static bool has_work(struct pool *pool) { return !list_empty(&pool->root.ready) || has_own_work(pool, true); }

/* ---- Finding a thread ---- */

/* Linux wakes a thread on the CPU where it slept, unless another is idle. When every CPU had a holder
 * none is idle yet, so a thread from elsewhere would queue behind a holder there and leave the vacated
 * CPU unused. Hence a permit goes to a thread that slept on that CPU, if one is near the front. */
enum { CANDIDATES = 16 };

/* How long a returner may be left for a permit that comes free on its own CPU. */
#define OWN_CPU_WAIT_NS TP_MILLISECOND

static struct worker *nearest_sleeper(struct pool *pool) {
    struct link *node = pool->sleepers.prev;
    for (int i = 0; pool->vacated_cpu >= 0 && i < CANDIDATES && node != &pool->sleepers; i++, node = node->prev)
        if (container_of(node, struct worker, place)->cpu == pool->vacated_cpu)
            return container_of(node, struct worker, place);
    return container_of(pool->sleepers.prev, struct worker, place);
}

/* The latest sleeper, whose cache is warmest and which leaves the others to retire. Without one,
 * it asks for a thread, unless enough are starting; that thread will dispatch again. */
static struct worker *find_sleeper(struct pool *pool, int enough) {
    if (!list_empty(&pool->sleepers)) return have_free_permit(pool) ? nearest_sleeper(pool) : NULL;
    if (pool->starting >= enough || pool->backing_off) return NULL;
    if (pool->threads >= pool->config.max_threads) {
        pool->thread_cap_hits++;
        return NULL;
    }
    pool->threads++;
    pool->starting++;
    pool->wanted++;
    tp_helper_schedule(pool->helper, &pool->spawner, 0);
    return NULL;
}

static void rouse(struct worker *sleeper) {
    unlist_sleeper(sleeper);
    tp_permit_take(sleeper);
    wake_at_unlock(sleeper);
}

/* Wakes a sleeper for queued work: with a task from the views below from if there is one, and
 * otherwise to search. from may be NULL. */
static bool start_fresh(struct pool *pool, tpool_t *from) {
    if (pool->held + pool->blocked >= pool->budget) {
        pool->thread_cap_hits++;
        return false;
    }
    struct worker *worker = find_sleeper(pool, spare_permits(pool));
    if (!worker) return false;
    rouse(worker);
    worker->handed = from && tp_slots_pick(from, worker, &worker->handed_entry);
    if (!worker->handed) {
        worker->searching = true;
        atomic_fetch_add(&pool->searching, 1);
    }
    return true;
}

/* ---- Returners ---- */

void tp_want(struct pool *pool, struct link *list, struct want *want) {
    want->since = tp_now();
    want->overdue = OVERDUE_NO;
    list_append(list, &want->link);
    if (pool->watching || pool->config.no_overdraft) return;
    pool->watching = true;
    tp_helper_schedule(pool->helper, &pool->watch, want->since + pool->overdraft_delay_ns / SAMPLES_PER_DELAY);
}

void tp_become_returner(struct worker *worker) {
    struct pool *pool = worker->pool;
    worker->state = STATE_RETURNING;
    tp_want(pool, &pool->returners, &worker->want);
    store_relaxed(&worker->since, worker->want.since);
    if (worker->view) views_changed(pool);
    trace(worker, EVENT_RETURN);
}

/* Whatever is free is free for the taking: dispatch has offered it to every returner in line. */
bool tp_reclaim_at_once(struct worker *worker) {
    struct pool *pool = worker->pool;
    if (pool->held >= limit_of(&pool->root) || !tp_slots_free(worker->view, SLOTS_RUNNING, NULL) ||
        !tp_permit_take(worker))
        return false;
    pool->blocked--;
    list_remove(&worker->stranded);
    tp_slots_take(worker->view, SLOTS_RUNNING, worker);
    return true;
}

static void count_overdraft(struct pool *pool, tpool_t *view, enum overdue overdue) {
    if (overdue == OVERDUE_NO || (spare_permits(pool) > 0 && tp_slots_free(view, SLOTS_RUNNING, NULL))) return;
    pool->root.overdrafts++;
    each_view (level, view) level->overdrafts++;
    views_changed(pool);
}

static void grant(struct worker *returner) {
    struct pool *pool = returner->pool;
    count_overdraft(pool, returner->view, returner->want.overdue);
    list_remove(&returner->want.link);
    list_remove(&returner->stranded);
    pool->blocked--;
    tp_permit_take(returner);
    tp_slots_take(returner->view, SLOTS_RUNNING, returner);

    int64_t waited_ns = tp_now() - returner->want.since;
    for (tpool_t *level = returner->view ? returner->view : &pool->root; level; level = level->parent) {
        level->transfers++;
        histogram_add(&level->reclaim_wait, waited_ns);
    }
    trace(returner, EVENT_TRANSFER);
    wake_at_unlock(returner);
}

/* Queued work may lack the permit that this returner would get, or a slot of any view above it, so
 * the level to serve is drawn at random. */
static bool start_ahead_of(struct worker *returner) {
    struct pool *pool = returner->pool;
    if (pool->returns_in_a_row < RETURNS_PER_FRESH_START || spare_permits(pool) <= 0) return false;
    if (!has_work(pool)) {
        pool->returns_in_a_row = 0;
        return false;
    }
    tpool_t *from = returner->view ? returner->view : &pool->root;
    for (uint32_t up = next_random(&pool->random) % (uint32_t)(from->depth + 2); up > 0; up--) from = from->parent;
    if (!start_fresh(pool, from)) return false;
    pool->returns_in_a_row = 0;
    return true;
}

static bool may_return(const struct worker *returner) {
    return returner->want.overdue != OVERDUE_NO || tp_slots_free(returner->view, SLOTS_RUNNING, NULL);
}

/* Gives the permit that was just freed to a thread of the same CPU, unless the oldest returner is due. */
static void hand_over_in_place(struct pool *pool) {
    if (pool->vacated_cpu < 0 || list_empty(&pool->returners) || spare_permits(pool) != 1) return;
    int64_t now = pool->vacated_at[pool->vacated_cpu % CPU_CLASSES] = tp_now();
    struct worker *oldest = container_of(pool->returners.next, struct worker, want.link);
    if (now - oldest->want.since > OWN_CPU_WAIT_NS || oldest->cpu < 0 ||
        now - pool->vacated_at[oldest->cpu % CPU_CLASSES] > OWN_CPU_WAIT_NS)
        return;
    struct link *node = pool->returners.next;
    for (int i = 0; i < CANDIDATES && node != &pool->returners; i++, node = node->next) {
        struct worker *returner = container_of(node, struct worker, want.link);
        if (returner->cpu != pool->vacated_cpu || !may_return(returner)) continue;
        if (start_ahead_of(returner)) return;
        pool->returns_in_a_row += pool->returns_in_a_row < RETURNS_PER_FRESH_START;
        grant(returner);
        return;
    }
    if (!list_empty(&pool->sleepers) && nearest_sleeper(pool)->cpu == pool->vacated_cpu && has_work(pool))
        start_fresh(pool, &pool->root);
}

bool tp_dispatch_returners(struct pool *pool) {
    hand_over_in_place(pool);
    list_each (node, &pool->returners) {
        struct worker *returner = container_of(node, struct worker, want.link);
        if (!may_return(returner) || (start_ahead_of(returner) && !may_return(returner))) continue;
        if ((spare_permits(pool) <= 0 && returner->want.overdue != OVERDUE_PERMIT) || !have_free_permit(pool))
            return true;
        pool->returns_in_a_row += pool->returns_in_a_row < RETURNS_PER_FRESH_START;
        grant(returner);
    }
    return false;
}

void tp_resume_locked(struct worker *worker) {
    if (!worker->wants_permit || tp_reclaim_at_once(worker))
        wake_at_unlock(worker);
    else
        tp_become_returner(worker);
}

/* ---- Awaited tasks ---- */

void tp_recall(struct waiter *waiter) {
    lock(&waiter->group->lock);
    bool asleep = list_linked(&waiter->link);
    list_remove(&waiter->link);
    waiter->recalled = true;
    unlock(&waiter->group->lock);
    if (asleep) tp_resume_locked(waiter->worker);
}

static bool can_lend(const struct waiter *waiter) {
    each_view (level, waiter->group->executor) {
        if (level->kind == KIND_IN_FLIGHT && level->used >= limit_of(level) && !occupies(waiter->worker, level))
            return false;
    }
    return load_relaxed(&waiter->group->unclaimed_count) > 0;
}

/* A job that needs an in-flight slot of its waiter's may be able to run nowhere but inline. */
static void recall_lenders(struct pool *pool) {
    list_each (node, &pool->lenders) {
        struct waiter *waiter = container_of(node, struct waiter, lending);
        if (!can_lend(waiter)) continue;
        list_remove(node);
        tp_recall(waiter);
    }
}

/* Hands sleeper the awaited job itself, past everything that is queued before it. In a serial view
 * the order stands, so there it gets the oldest entry. */
static bool hand_awaited(struct tpool_group *group, struct worker *sleeper) {
    tpool_t *executor = group->executor;
    if (serial_above(executor)) return tp_queue_pop(&executor->queue, &sleeper->handed_entry);
    sleeper->handed_entry = (struct entry){0};
    if (!tp_job_claim(group, false, sleeper, &sleeper->handed_entry.task)) return false;
    sleeper->handed_group = group;
    if (!is_view(executor)) count(executor, COUNT_SPAWNED, 1); /* its ticket may end before it does */
    return true;
}

/* Awaited tasks normally wait their turn like any other. They are singled out only to use the last
 * threads, or an overdraft. true if an overdue one lacks only a permit. */
static bool dispatch_awaited(struct pool *pool) {
    bool scarce = short_of_threads(pool);
    if (!scarce && !pool->any_overdue) return false;
    list_each (node, &pool->awaited) {
        struct tpool_group *group = container_of(node, struct tpool_group, want.link);
        tpool_t *view = view_or_null(group->executor);
        while ((scarce || group->want.overdue) && load_relaxed(&group->unclaimed_count) > 0 &&
               tp_slots_free(view, group->want.overdue ? SLOTS_IN_FLIGHT : SLOTS_ALL, NULL)) {
            enum overdue overdue = group->want.overdue;
            if (spare_permits(pool) <= 0 && overdue != OVERDUE_PERMIT) {
                if (overdue && (!list_empty(&pool->sleepers) || pool->threads < pool->config.max_threads)) return true;
                break;
            }
            struct worker *worker = find_sleeper(pool, 1);
            if (!worker) return false;
            if (!hand_awaited(group, worker)) break;
            count_overdraft(pool, view, overdue);
            group->want.overdue = OVERDUE_NO;
            rouse(worker);
            tp_slots_take(view, SLOTS_ALL, worker);
            worker->view = view;
            worker->view_epoch = 0;
            worker->handed = true;
        }
    }
    pool->any_overdue = false;
    return false;
}

/* ---- Queued work ---- */

static int permits_for_queued(const struct pool *pool) {
    return load_relaxed(&pool->doze.dozer) ? TP_MIN(spare_permits(pool), pool->doze.limit - pool->held)
                                           : spare_permits(pool);
}

static void update_wakeable(struct pool *pool) {
    int spare = permits_for_queued(pool);
    bool thread = !list_empty(&pool->sleepers) || (pool->starting < spare && !pool->backing_off);
    set_hint(&pool->wakeable, pool->napping || (spare > 0 && thread));
}

static void dispatch_queued(struct pool *pool) {
    /* The hint first and then the scan: the other half of wake_for_work. */
    update_wakeable(pool);
    tp_race_point();
    /* One searcher is enough. When it finds work it dispatches again, and so wakes the next. */
    while (permits_for_queued(pool) > 0 && atomic_load(&pool->searching) == 0) {
        bool views = !list_empty(&pool->root.ready);
        if (!(views && pool->views_next)) {
            bool own = has_own_work(pool, true);
            if (!own && !views) break;
            views = !own;
        }
        if (!start_fresh(pool, views ? &pool->root : NULL)) break;
        pool->views_next = !views;
    }
    update_wakeable(pool);
}

/* ---- Running dry ---- */

/* Both sums only grow, and an entry is counted in before it can end. Reading the ends first thus
 * makes equality mean that nothing was outstanding at an instant in between. */
bool tp_pool_is_idle(struct pool *pool) {
    tpool_t *root = &pool->root;
    if (root->load > 0) return false;
    uint64_t ended = total(root, COUNT_ENDED);
    return ended == total(root, COUNT_SPAWNED) + atomic_load(&root->queue.pushed);
}

static void notice_idle(struct pool *pool) {
    if (!load_relaxed(&pool->idle_wanted) || !tp_pool_is_idle(pool)) return;
    notices_trip_all(&pool->root.idle, &pool->due);
    bool sealed = load_relaxed(&pool->root.sealed);
    if (sealed && pool->in_loop) return; /* the event loop may yet submit from inside */
    set_hint(&pool->idle_wanted, false);
    if (!sealed) return;
    pool->drained = true;
    pool->threads -= pool->wanted;
    pool->starting -= pool->wanted;
    pool->wanted = 0;
    list_each (node, &pool->sleepers) {
        struct worker *sleeper = container_of(node, struct worker, place);
        unlist_sleeper(sleeper);
        wake_at_unlock(sleeper);
    }
}

void tp_dispatch_unlock(struct pool *pool) {
    notice_idle(pool);
    recall_lenders(pool);
    bool wanted = tp_dispatch_returners(pool);
    set_hint(&pool->any_stranded, !list_empty(&pool->stranded)); /* before searching is read */
    tp_views_release_held(pool);
    if (!pool->drained) {
        wanted |= dispatch_awaited(pool);
        dispatch_queued(pool);
    } else if (pool->threads == 0) {
        notices_trip_all(&pool->stopped, &pool->due);
    }
    if (pool->napping && (load_relaxed(&pool->root.sealed) || has_work(pool))) {
        pool->napping = false;
        update_wakeable(pool);
        /* Under the lock, so that the call cannot come after the lane has stopped. */
        pool->config.wake(pool->config.hook_arg);
    }
    bool over = spare_permits(pool) < 0 || pool->held + pool->blocked > pool->budget;
    if (load_relaxed(&pool->cpus_filled) != (pool->held >= pool->cpus))
        store_relaxed(&pool->cpus_filled, pool->held >= pool->cpus);
    pool->vacated_cpu = -1;
    set_hint(&pool->yield_wanted, wanted || over || pool->drained);
    tp_pool_unlock(pool);
}

void tp_dispatch(struct pool *pool) {
    lock(&pool->lock);
    tp_dispatch_unlock(pool);
}
