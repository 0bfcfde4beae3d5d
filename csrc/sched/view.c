#include "pool.h"

enum {
    FLOOD_SHARE = 4, /* a view floods the pool when it has more than one in this many of its spare threads */
    /* Of the threads beyond the permits, a quarter are kept for awaited tasks, and at most this many. */
    RESERVE_SHARE = 4,
    MAX_RESERVE = 8,
};

/* ---- The tree ---- */

static bool is_serial(const tpool_t *executor) {
    return executor->kind == KIND_LANE || (executor->kind == KIND_IN_FLIGHT && limit_of(executor) == 1);
}

tpool_t *tp_serial_above(tpool_t *executor) {
    tpool_t *outermost = NULL;
    for (; executor && load_relaxed(&executor->view.one_at_a_time); executor = executor->parent)
        if (is_serial(executor)) outermost = executor;
    return outermost;
}

bool tp_holds_slot_for(const struct worker *worker, const tpool_t *executor, bool only_one) {
    for (; executor; executor = executor->parent)
        if ((is_serial(executor) || (!only_one && executor->kind == KIND_IN_FLIGHT)) && occupies(worker, executor))
            return true;
    return false;
}

tpool_t *tp_next_below(tpool_t *executor, const tpool_t *top) {
    assert_locked(top->pool);
    struct link *next = executor->view.children.next;
    for (; next == &executor->view.children; executor = executor->parent) {
        if (executor == top) return NULL;
        next = executor->view.sibling.next;
    }
    return container_of(next, tpool_t, view.sibling);
}

void tp_set_limit(tpool_t *executor, int limit) {
    store_relaxed(&executor->view.limit, limit);
    for (tpool_t *below = executor; below; below = tp_next_below(below, executor))
        store_relaxed(&below->view.one_at_a_time,
                      is_serial(below) || (is_view(below) && load_relaxed(&below->parent->view.one_at_a_time)));
}

void tp_view_init(tpool_t *executor, int limit) {
    struct executor_view *view = &executor->view;
    struct link *links[] = {&view->children,   &view->sibling,   &view->ready,
                            &view->in_parents, &view->own_queue, &view->held_back};
    for (size_t i = 0; i < sizeof links / sizeof links[0]; i++) list_init(links[i]);
    tp_set_limit(executor, limit);
    if (is_view(executor)) {
        list_append(&executor->parent->view.children, &view->sibling);
    } else {
        list_init(&executor->pool->view.held_back);
        atomic_init(&executor->pool->view.epoch, 1);
    }
}

void tp_occupy_lane(struct worker *worker) { store_release(&worker->pool->root.view.occupant, worker); }

static void free_view(void *arg) {
    tpool_t *view = arg;
    free(view->queue.ring);
    free(view);
}

void tp_view_add_load(tpool_t *view, int change) {
    struct pool *pool = view->pool;
    pool->root.view.load += change;
    each_view (level, view) {
        level->view.load += change;
        tp_assert(level->view.load >= 0);
        if (level->view.load > 0) continue;
        notices_trip_all(&level->view.idle, tp_due(pool));
        if (atomic_load(&level->handles) > 0 || !list_empty(&level->view.children)) continue;
        tp_count_bequeath(level);
        list_remove(&level->view.sibling);
        level->view.disposal = (tpool_notice_t){.fn = free_view, .arg = level};
        tp_fire_at_unlock(pool, &level->view.disposal);
    }
}

/* ---- Readiness ---- */

void tp_views_changed(struct pool *pool) {
    assert_locked(pool);
    add_owned(&pool->view.epoch, 2);
}

int tp_thread_budget(const struct pool *pool) {
    int spare = pool->config.max_threads - limit_of(&pool->root);
    return pool->config.max_threads - (spare < 2 ? 0 : TP_MIN(TP_MAX(spare / RESERVE_SHARE, 1), MAX_RESERVE));
}

bool tp_short_of_threads(const struct pool *pool) {
    return blocked(pool) >= tp_thread_budget(pool) - limit_of(&pool->root);
}

/* Without this, one view's blocked tasks could take every thread and stall the rest of the pool. */
static bool must_hold_back(const tpool_t *view) {
    const struct pool *pool = view->pool;
    int permits = limit_of(&pool->root);
    return view->view.started > permits && tp_short_of_threads(pool) &&
           view->view.started * FLOOD_SHARE >= tp_thread_budget(pool) - permits;
}

static void update_readiness(tpool_t *view) {
    struct pool *pool = view->pool;
    assert_locked(pool);
    bool queued = load_relaxed(&view->view.announced);
    bool held_back = queued && must_hold_back(view);
    if (held_back && !list_linked(&view->view.held_back)) tp_count(NULL, &pool->root, COUNT_THREAD_CAP_HITS, 1);
    list_include(&pool->view.held_back, &view->view.held_back, held_back);
    list_include(&view->view.ready, &view->view.own_queue, queued && !held_back);
    each_view (level, view) {
        list_include(&level->parent->view.ready, &level->view.in_parents,
                     level->view.used < limit_of(level) && !list_empty(&level->view.ready));
    }
    set_hint(&pool->view.any_ready, !list_empty(&pool->root.view.ready));
}

void tp_views_release_held(struct pool *pool) {
    if (list_empty(&pool->view.held_back) || tp_short_of_threads(pool)) return;
    list_each (node, &pool->view.held_back) update_readiness(container_of(node, tpool_t, view.held_back));
    tp_views_changed(pool);
}

/* Returns the change in load. A producer pushes, unlocks and reads announced; this clears
 * announced and then reads the queue. So a push is never left unannounced. */
static int update_announced(tpool_t *view) {
    bool was = load_relaxed(&view->view.announced);
    bool queued = queue_length(&view->queue) > 0;
    if (was && !queued) {
        tp_race_point();
        atomic_store(&view->view.announced, false);
        tp_race_point();
        queued = queue_length(&view->queue) > 0;
    }
    set_hint(&view->view.announced, queued);
    if (queued && !was) tp_views_changed(view->pool);
    return queued - was;
}

static void review(tpool_t *view, int started) {
    view->view.started += started;
    int change = update_announced(view) + started;
    update_readiness(view);
    if (view->view.load + change == 0) tp_queue_trim(&view->queue);
    tp_view_add_load(view, change);
}

void tp_view_review(tpool_t *view) { review(view, 0); }

/* ---- Slots ---- */

static bool needs_slot(const tpool_t *view, enum slots which, const struct worker *worker) {
    if (view->kind == KIND_RUNNING) return which & SLOTS_RUNNING;
    return (which & SLOTS_IN_FLIGHT) && !(worker && suspended_within(worker, view));
}

bool tp_slots_free(tpool_t *view, enum slots which, const struct worker *worker) {
    each_view (level, view) {
        if (level->view.used >= limit_of(level) && needs_slot(level, which, worker)) return false;
    }
    return true;
}

void tp_slots_take(struct worker *worker, tpool_t *view, enum slots which) {
    worker->view.current = view;
    if (!view) return;
    if (which & SLOTS_IN_FLIGHT) worker->view.epoch = 0;
    each_view (level, view) {
        if (!needs_slot(level, which, worker)) continue;
        level->view.used++;
        if (level->kind == KIND_IN_FLIGHT) store_release(&level->view.occupant, worker);
    }
    review(view, which & SLOTS_IN_FLIGHT ? 1 : 0);
}

void tp_slots_give(struct worker *worker, enum slots which) {
    tpool_t *view = worker->view.current;
    if (!view) return;
    if (which & SLOTS_IN_FLIGHT) worker->view.current = NULL;
    each_view (level, view) {
        if (!needs_slot(level, which, worker)) continue;
        tp_assert(level->view.used > 0);
        level->view.used--;
        if (load_relaxed(&level->view.occupant) == worker) store_release(&level->view.occupant, NULL);
    }
    review(view, which & SLOTS_IN_FLIGHT ? -1 : 0);
}

tpool_t *tp_view_next(tpool_t *from) {
    if (list_empty(&from->view.ready) || !tp_slots_free(from, SLOTS_ALL, NULL)) return NULL;
    while (from->view.ready.next != &from->view.own_queue)
        from = container_of(from->view.ready.next, tpool_t, view.in_parents);
    return from;
}

void tp_view_rotate(tpool_t *view, const tpool_t *from) {
    for (; view != from->parent; view = view->parent) {
        struct link *first = view->view.ready.next;
        list_remove(first);
        list_append(&view->view.ready, first);
    }
}

void tp_view_stay(struct worker *worker) {
    struct pool *pool = worker->pool;
    bool rivals = pool->state.workers[RETURNING] > 0;
    for (const tpool_t *level = worker->view.current, *below = NULL; level; below = level, level = level->parent) {
        const struct link *own = below ? &below->view.in_parents : &level->view.own_queue;
        const struct link *ready = &level->view.ready;
        rivals |= !list_empty(ready) && (ready->next != own || ready->prev != own);
    }
    worker->view.epoch = rivals ? 0 : load_relaxed(&pool->view.epoch);
}

bool tp_view_pick(tpool_t *from, struct worker *worker, struct entry *entry) {
    for (tpool_t *view; (view = tp_view_next(from));) {
        tp_view_rotate(view, from);
        if (tp_queue_pop(&view->queue, entry)) {
            tp_slots_take(worker, view, SLOTS_ALL);
            tp_view_stay(worker);
            return true;
        }
        tp_view_review(view);
    }
    return false;
}
