#include "pool.h"

void tp_line_init(tpool_t *executor) {
    struct pool *pool = executor->pool;
    list_init(&executor->line.returners);
    list_init(&executor->line.suspended);
    if (is_view(executor)) return;
    list_init(&pool->line.returners);
    list_init(&pool->line.awaited);
    list_init(&pool->line.standbys);
}

static void join_line(struct pool *pool, struct link *line, struct place_in_line *place) {
    assert_locked(pool);
    place->since = tp_locked_now(pool);
    place->overdue = OVERDUE_NO;
    list_append(line, &place->link);
}

void tp_line_use_overdraft(struct pool *pool, tpool_t *view, struct place_in_line *place) {
    if (place->overdue && (spare_permits(pool) <= 0 || !tp_slots_free(view, SLOTS_RUNNING, NULL))) {
        tp_count(NULL, view ? view : &pool->root, COUNT_OVERDRAFTS, 1);
        tp_views_changed(pool);
    }
    place->overdue = OVERDUE_NO;
}

/* ---- Returners ---- */

static void readmit(struct worker *worker, enum state from) {
    worker->pool->line.returns++;
    tp_forks_unlist(worker);
    tp_permit_take(worker, from);
    tp_slots_regain(worker);
}

/* Files a returner with the outermost view whose slots it has kept, or else with its own executor; or takes it out. */
static void file(struct worker *worker, bool in) {
    tpool_t *executor = home_of(worker);
    bool keeps_slots = lacked_by(worker) != executor;
    while (keeps_slots && executor->parent != lacked_by(worker)) executor = executor->parent;
    if (in)
        list_append(keeps_slots ? &executor->line.suspended : &executor->line.returners, &worker->line.in_executor);
    else
        list_remove(&worker->line.in_executor);
    tp_view_add_returner(executor, keeps_slots, in ? 1 : -1);
}

static void queue_returner(struct worker *worker, bool suspended) {
    struct pool *pool = worker->pool;
    tp_set_state(worker, BLOCKED, RETURNING);
    worker->line.suspended = suspended;
    file(worker, true);
    join_line(pool, &pool->line.returners, &worker->line.place);
    tp_note_time(worker, worker->line.place.since);
    tp_trace(worker, TRACE_RETURN);
}

/* Whatever is free is free for the taking: dispatch has offered it to every returner in line. */
bool tp_reclaim_or_queue(struct worker *worker) {
    struct pool *pool = worker->pool;
    if (tp_slots_free(worker->view.current, SLOTS_RUNNING, NULL) && tp_permit_spare(pool) && tp_permit_reserve(pool)) {
        readmit(worker, BLOCKED);
        return true;
    }
    queue_returner(worker, false);
    tp_views_changed(pool);
    return false;
}

void tp_line_suspend(struct worker *worker) { queue_returner(worker, true); }

void tp_line_grant(struct worker *returner) {
    struct pool *pool = returner->pool;
    tp_line_use_overdraft(pool, view_or_null(lacked_by(returner)), &returner->line.place);
    list_remove(&returner->line.place.link);
    file(returner, false);
    readmit(returner, RETURNING);
    tp_count(NULL, home_of(returner), COUNT_TRANSFERS, 1);
    tp_count_wait(home_of(returner), RECLAIM_WAITS, tp_locked_now(pool) - returner->line.place.since);
    tp_trace(returner, TRACE_TRANSFER);
    tp_wake_at_unlock(returner);
}

/* ---- Awaited work ---- */

static void await(struct awaited *awaited, tpool_t *executor, tpool_group_t *group) {
    *awaited = (struct awaited){.executor = executor, .group = group};
    join_line(executor->pool, executor->pool->line.awaited.next, &awaited->place);
}

void tp_line_await_executor(struct awaited *awaited, tpool_t *executor) { await(awaited, executor, NULL); }
void tp_line_end_await_executor(struct awaited *awaited) { list_remove(&awaited->place.link); }

static bool has_queued(tpool_t *executor) {
    if (queue_length(&executor->queue) > 0) return true;
    each_permit (permit, executor->pool) {
        if (!is_view(executor) && deque_size(&permit->deque) > 0) return true;
    }
    return false;
}

tpool_t *tp_awaited_source(const struct awaited *awaited, enum slots which) {
    tpool_t *top = awaited->executor;
    if (awaited->group) return tp_group_has_unclaimed(awaited->group) && tp_slots_free(top, which, NULL) ? top : NULL;
    for (tpool_t *executor = top; executor; executor = tp_next_below(executor, top))
        if (has_queued(executor) && tp_slots_free(executor, which, NULL)) return executor;
    return NULL;
}

void tp_line_await(tpool_group_t *group, struct worker *worker, tpool_notice_t *notice, enum standby standby) {
    struct pool *pool = group->executor->pool;
    bool broadcast = group->purpose == GROUP_BROADCAST;
    if (!broadcast && group->line.waiters++ == 0) await(&group->line.awaited, group->executor, group);
    if (worker->pool != pool) return;
    worker->line.group = group;
    worker->line.notice = notice;
    worker->line.last_resort = standby == LAST_RESORT;
    list_init(&worker->line.standby);
    if (standby != NO_STANDBY && (broadcast || tp_holds_slot_for(worker, group->executor, false)))
        list_append(&pool->line.standbys, &worker->line.standby);
}

void tp_line_end_await(tpool_group_t *group, struct worker *worker) {
    if (group->purpose != GROUP_BROADCAST && --group->line.waiters == 0) list_remove(&group->line.awaited.place.link);
    if (worker->pool != group->executor->pool) return;
    list_remove(&worker->line.standby);
    worker->line.group = NULL;
}

bool tp_can_run_job(const struct worker *worker, tpool_group_t *group) {
    each_view (level, group->executor) {
        if (level->kind == KIND_IN_FLIGHT && level->view.used >= limit_of(level) && !occupies(worker, level))
            return false;
    }
    return tp_group_has_unclaimed(group);
}

/* A job that needs an in-flight slot of its waiter's may be able to run nowhere but inline. */
void tp_line_recall_standbys(struct pool *pool) {
    list_each (node, &pool->line.standbys) {
        struct worker *worker = container_of(node, struct worker, line.standby);
        tpool_group_t *group = worker->line.group;
        if (group->purpose == GROUP_BROADCAST ? !load_relaxed(&worker->inbox.has_broadcast)
                                              : !tp_can_run_job(worker, group))
            continue;
        if (worker->line.last_resort && tp_slots_free(group->executor, SLOTS_IN_FLIGHT, NULL)) continue;
        list_remove(node);
        tp_group_withdraw(group, worker->line.notice, tp_due(pool));
    }
}

bool tp_line_review(struct pool *pool) {
    pool->line.any_overdue = false;
    list_each (node, &pool->line.returners) {
        struct worker *returner = container_of(node, struct worker, line.place.link);
        struct place_in_line *place = &returner->line.place;
        place->overdue = returner->line.suspended && tp_watch_rescues(returner)
                             ? OVERDUE_PERMIT
                             : tp_watch_assess(pool, lacked_by(returner), place->since);
        pool->line.any_overdue |= place->overdue != OVERDUE_NO;
    }
    bool could_start = false;
    list_each (node, &pool->line.awaited) {
        struct awaited *awaited = container_of(node, struct awaited, place.link);
        tpool_t *source = tp_awaited_source(awaited, SLOTS_IN_FLIGHT);
        awaited->place.overdue = source ? tp_watch_assess(pool, source, awaited->place.since) : OVERDUE_NO;
        pool->line.any_overdue |= awaited->place.overdue != OVERDUE_NO;
        could_start |= source && (awaited->group || held(pool) == 0) && tp_slots_free(source, SLOTS_RUNNING, NULL);
    }
    return could_start;
}
