#include "pool.h"

void tp_yield_reset(struct worker *worker) { worker->yield.nudges = load_relaxed(&worker->pool->dispatch.nudges); }

bool tp_is_nudged(struct worker *worker) {
    if (likely(worker->yield.nudges == load_relaxed(&worker->pool->dispatch.nudges))) return false;
    tp_yield_reset(worker);
    return true;
}

/* ---- Suspending ---- */

static tpool_t *common_ancestor(tpool_t *a, const tpool_t *b) {
    while (!is_within(b, a)) a = a->parent;
    return a;
}

/* The nearest view above own that has waiters, and is full even without the slot just given back. Nobody
 * is next there until a task that overdrew it, or that runs above a lowered limit, steps aside. */
static tpool_t *overfull_above(const tpool_t *own) {
    each_view (level, own->parent) {
        if (tp_account_wants(level) && !tp_view_lets_pass(level)) return level;
    }
    return NULL;
}

/* Stands in line for a moment, to see who below top would get the worker's permit and slots. */
static tpool_t *who_is_next(struct worker *worker, tpool_t *top) {
    tpool_t *own = executor_of(worker);
    tp_slots_give(worker, SLOTS_RUNNING);
    tp_view_add_returner(own, false, 1);
    tpool_t *next = (is_view(top) ? tp_next_pick_below(top) : tp_next_pick(worker->pool, WANTS_ANY)).executor;
    if (next && next == own) tp_account_served(own, &own->accounts.own); /* or it would never spend what it is owed */
    tp_view_add_returner(own, false, -1);
    if (!next && !is_view(top)) next = overfull_above(own);
    tp_slots_take(worker, worker->view.current, SLOTS_RUNNING);
    return next;
}

/* A task that kept its slots gets the permit that was meant for their view, so it then asks who is next in there. */
static TP_SLOW void make_way(struct worker *worker, bool own_too) {
    struct pool *pool = worker->pool;
    tpool_t *own = executor_of(worker);
    int callers_errno = errno;
    for (tpool_t *top = &pool->root; top; own_too = false) {
        tp_pool_lock(pool);
        own_too |= spare_permits(pool) < 0 && !list_empty(&pool->line.returners); /* an overdraft goes round them */
        tpool_t *next = tp_watch_shields(worker) ? NULL : who_is_next(worker, top);
        if (!next || (next == own && !own_too)) {
            tp_dispatch_unlock(pool);
            break;
        }
        if (next == own) tp_start_fresh_next(own);
        tpool_t *from = common_ancestor(own, next);
        tp_step_aside_unlock(worker, from);
        for (top = own; top && top->parent != from;) top = top->parent;
        if (top == own) top = NULL;
    }
    tp_yield_reset(worker);
    errno = callers_errno;
}

/* On a plain pool of one permit, a program may count on no two tasks being under way at once. */
void tp_make_way(struct worker *worker) {
    struct pool *pool = worker->pool;
    if (pool->config.no_overdraft || !load_relaxed(&pool->dispatch.contested)) return;
    if (limit_of(&pool->root) > 1 || load_relaxed(&pool->view.any_ranked)) make_way(worker, false);
}

/* Whether work of the worker's own executor waits for a permit or a slot. */
static bool own_work_waits(struct worker *worker) {
    struct pool *pool = worker->pool;
    tpool_t *own = executor_of(worker);
    if (load_relaxed(&pool->dispatch.yield_wanted)) return true;
    if (is_view(own)) return load_relaxed(&own->view.announced) || load_relaxed(&own->view.returners) > 0;
    return !load_relaxed(&pool->dispatch.wakeable) &&
           (queue_length(&own->queue) > 0 || deque_size(&worker->permit->deque) > 0);
}

/* Tasks of one executor alternate by the slice, or each yield would cost a switch of threads. */
static bool slice_is_over(struct worker *worker) {
    int64_t now = tp_now();
    uint64_t progress = progress_of(worker);
    if (worker->yield.progress != progress) worker->yield.slice_since = now;
    worker->yield.progress = progress;
    if (now - worker->yield.slice_since < SLICE_NS) return false;
    worker->yield.slice_since = now;
    return true;
}

void tpool_yield(void) {
    struct worker *worker = task_worker();
    if (!worker || is_lane(worker->pool) || worker->run.ending.open_sections > 0) return;
    bool own_too = own_work_waits(worker) && slice_is_over(worker);
    if (tp_is_nudged(worker) || own_too) make_way(worker, own_too);
}

/* ---- Giving a fork back ---- */

bool tp_should_give_back(struct worker *worker, bool nudged) {
    return worker->run.ending.victim && !worker->run.scopes && load_relaxed(&worker->fork.top) == 0 &&
           (nudged || own_work_waits(worker)) &&
           load_relaxed(&worker->run.ending.victim->fork.top) == worker->run.ending.fork_index + 1;
}

TP_SLOW bool tp_give_back(struct worker *worker) {
    struct pool *pool = worker->pool;
    tp_pool_lock(pool);
    bool given = tp_fork_give_back(worker, worker->run.ending.victim, worker->run.ending.fork_index);
    if (given) tp_disown_fork(worker);
    if (given) tp_view_note_more(executor_of(worker), true);
    tp_dispatch_unlock(pool);
    return given;
}
