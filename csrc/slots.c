#include "slots.h"

/* A view floods the pool when it has more than one in this many of its spare threads. */
enum { FLOOD_SHARE = 4 };

static bool needs_slot(const tpool_t *view, enum slots which, const struct worker *worker) {
    if (view->kind == KIND_RUNNING) return which & SLOTS_RUNNING;
    return (which & SLOTS_IN_FLIGHT) && !(worker && suspended_within(worker, view));
}

bool tp_slots_free(tpool_t *view, enum slots which, const struct worker *worker) {
    each_view (level, view) {
        if (level->used >= limit_of(level) && needs_slot(level, which, worker)) return false;
    }
    return true;
}

static void set_listed(struct link *list, struct link *node, bool listed) {
    if (!listed)
        list_remove(node);
    else if (!list_linked(node))
        list_append(list, node);
}

/* Without this, one view's blocked tasks could take every thread and stall the rest of the pool. */
static bool must_hold_back(const tpool_t *view) {
    const struct pool *pool = view->pool;
    int permits = limit_of(&pool->root);
    return short_of_threads(pool) && view->started > permits && view->started * FLOOD_SHARE >= pool->budget - permits;
}

static void update_turns(tpool_t *view) {
    struct pool *pool = view->pool;
    bool queued = load_relaxed(&view->announced);
    bool held = queued && must_hold_back(view);
    if (held && !list_linked(&view->held_back)) pool->thread_cap_hits++;
    set_listed(&pool->held_back, &view->held_back, held);
    set_listed(&view->ready, &view->own_turn, queued && !held);
    each_view (level, view) {
        set_listed(&level->parent->ready, &level->turn, level->used < limit_of(level) && !list_empty(&level->ready));
    }
    set_hint(&pool->views_ready, !list_empty(&pool->root.ready));
}

void tp_views_release_held(struct pool *pool) {
    if (list_empty(&pool->held_back) || short_of_threads(pool)) return;
    list_each (node, &pool->held_back) update_turns(container_of(node, tpool_t, held_back));
    views_changed(pool);
}

static void discard_unused(tpool_t *view) {
    while (is_view(view) && atomic_load(&view->refs) == 0 && view->load == 0 && list_empty(&view->children)) {
        tpool_t *parent = view->parent;
        parent->completed_below += view->completed_below + total(view, COUNT_COMPLETED);
        parent->cancelled_below += view->cancelled_below + total(view, COUNT_CANCELLED);
        list_remove(&view->sibling);
        view->next_unused = view->pool->to_free;
        view->pool->to_free = view;
        view = parent;
    }
}

void tp_view_add_load(tpool_t *view, int change) {
    view->pool->root.load += change;
    each_view (level, view) {
        level->load += change;
        if (level->load == 0) notices_trip_all(&level->idle, &view->pool->due);
    }
    discard_unused(view);
}

/* Returns the change in load. A producer pushes, unlocks and reads announced; this clears
 * announced and then reads the queue. So a push is never left unannounced. */
static int update_announced(tpool_t *view) {
    bool was = load_relaxed(&view->announced);
    bool queued = queue_length(&view->queue) > 0;
    if (was && !queued) {
        tp_race_point();
        atomic_store(&view->announced, false);
        tp_race_point();
        queued = queue_length(&view->queue) > 0;
    }
    set_hint(&view->announced, queued);
    if (queued && !was) views_changed(view->pool);
    return queued - was;
}

void tp_view_review(tpool_t *view) {
    int change = update_announced(view);
    update_turns(view);
    tp_view_add_load(view, change);
}

void tp_slots_take(tpool_t *view, enum slots which, struct worker *worker) {
    if (!view) return;
    each_view (level, view) {
        if (!needs_slot(level, which, worker)) continue;
        level->used++;
        if (level->kind == KIND_IN_FLIGHT) store_release(&level->occupant, worker);
    }
    int starts = (which & SLOTS_IN_FLIGHT) != 0;
    view->started += starts;
    update_turns(view);
    tp_view_add_load(view, starts);
}

void tp_slots_give(tpool_t *view, enum slots which, struct worker *worker) {
    if (!view) return;
    each_view (level, view) {
        if (!needs_slot(level, which, worker)) continue;
        level->used--;
        if (load_relaxed(&level->occupant) == worker) store_release(&level->occupant, NULL);
    }
    int ends = (which & SLOTS_IN_FLIGHT) != 0;
    view->started -= ends;
    /* A worker that stays in a view takes its tasks without this lock, so the queue may be empty. */
    int change = update_announced(view) - ends;
    update_turns(view);
    if (view->load + change == 0) tp_queue_trim(&view->queue);
    tp_view_add_load(view, change);
}

/* Descends to the view whose turn it is, moving each turn that it uses to the back. */
static tpool_t *take_turn(tpool_t *executor, bool *rivals) {
    for (;;) {
        struct link *turn = executor->ready.next;
        *rivals |= turn != executor->ready.prev;
        list_remove(turn);
        list_append(&executor->ready, turn);
        if (turn == &executor->own_turn) return executor;
        executor = container_of(turn, tpool_t, turn);
    }
}

bool tp_slots_pick(tpool_t *from, struct worker *worker, struct entry *entry) {
    struct pool *pool = from->pool;
    while (!list_empty(&from->ready) && tp_slots_free(from, SLOTS_ALL, NULL)) {
        bool rivals = is_view(from) || !list_empty(&pool->returners);
        tpool_t *view = take_turn(from, &rivals);
        if (!tp_queue_pop(&view->queue, entry)) {
            tp_view_review(view);
            continue;
        }
        tp_slots_take(view, SLOTS_ALL, worker);
        tp_view_review(view);
        worker->view = view;
        worker->view_epoch = rivals ? 0 : load_relaxed(&pool->view_epoch);
        return true;
    }
    return false;
}
