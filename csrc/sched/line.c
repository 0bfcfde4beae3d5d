#include "pool.h"

void tp_line_init(struct pool *pool) {
    list_init(&pool->line.returners);
    list_init(&pool->line.awaited);
    list_init(&pool->line.helpers);
}

static void join_line(struct pool *pool, struct link *line, struct place_in_line *place) {
    assert_locked(pool);
    place->since = tp_now();
    place->overdue = OVERDUE_NO;
    list_append(line, &place->link);
    tp_watch_start(pool, place->since);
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
    tp_forks_unlist(worker);
    tp_permit_take(worker, from);
    tp_slots_take(worker, worker->view.current, SLOTS_RUNNING);
}

/* Whatever is free is free for the taking: dispatch has offered it to every returner in line. */
bool tp_reclaim_or_queue(struct worker *worker) {
    struct pool *pool = worker->pool;
    if (tp_slots_free(worker->view.current, SLOTS_RUNNING, NULL) && tp_permit_spare(pool) && tp_permit_reserve(pool)) {
        readmit(worker, BLOCKED);
        return true;
    }
    tp_set_state(worker, BLOCKED, RETURNING);
    join_line(pool, &pool->line.returners, &worker->line.place);
    tp_note_time(worker, worker->line.place.since);
    if (worker->view.current) tp_views_changed(pool);
    tp_trace(worker, TRACE_RETURN);
    return false;
}

void tp_line_grant(struct worker *returner) {
    struct pool *pool = returner->pool;
    tpool_t *view = returner->view.current;
    tp_line_use_overdraft(pool, view, &returner->line.place);
    list_remove(&returner->line.place.link);
    readmit(returner, RETURNING);
    tp_count(NULL, view ? view : &pool->root, COUNT_TRANSFERS, 1);
    tp_count_wait(view ? view : &pool->root, RECLAIM_WAITS, tp_now() - returner->line.place.since);
    tp_trace(returner, TRACE_TRANSFER);
    tp_wake_at_unlock(returner);
}

/* ---- Awaited groups ---- */

void tp_line_await(tpool_group_t *group, struct worker *worker, tpool_notice_t *notice, bool helps) {
    struct pool *pool = group->executor->pool;
    bool broadcast = group->purpose == GROUP_BROADCAST;
    if (!broadcast && group->line.waiters++ == 0) join_line(pool, &pool->line.awaited, &group->line.place);
    if (!helps || !(broadcast || tp_holds_slot_for(worker, group->executor, false))) return;
    worker->line.group = group;
    worker->line.notice = notice;
    list_append(&pool->line.helpers, &worker->line.helper);
}

void tp_line_end_await(tpool_group_t *group, struct worker *worker) {
    if (group->purpose != GROUP_BROADCAST && --group->line.waiters == 0) list_remove(&group->line.place.link);
    if (worker->pool != group->executor->pool || !worker->line.group) return;
    list_remove(&worker->line.helper);
    worker->line.group = NULL;
}

/* A job that needs an in-flight slot of its waiter's may be able to run nowhere but inline. */
static bool can_help(struct worker *worker) {
    tpool_group_t *group = worker->line.group;
    if (group->purpose == GROUP_BROADCAST) return load_relaxed(&worker->inbox.has_broadcast);
    each_view (level, group->executor) {
        if (level->kind == KIND_IN_FLIGHT && level->view.used >= limit_of(level) && !occupies(worker, level))
            return false;
    }
    return tp_group_has_unclaimed(group);
}

void tp_line_recall_helpers(struct pool *pool) {
    list_each (node, &pool->line.helpers) {
        struct worker *worker = container_of(node, struct worker, line.helper);
        if (!can_help(worker)) continue;
        list_remove(node);
        tp_group_withdraw(worker->line.group, worker->line.notice, tp_due(pool));
    }
}

void tp_line_review(struct pool *pool) {
    int64_t now = tp_now();
    tp_watch_sample(pool, now);
    list_each (node, &pool->line.returners) {
        struct worker *returner = container_of(node, struct worker, line.place.link);
        returner->line.place.overdue = tp_watch_assess(pool, returner->view.current, returner->line.place.since);
    }
    pool->line.any_overdue = false;
    list_each (node, &pool->line.awaited) {
        tpool_group_t *group = container_of(node, tpool_group_t, line.place.link);
        bool could_start = tp_group_has_unclaimed(group) && tp_slots_free(group->executor, SLOTS_IN_FLIGHT, NULL);
        group->line.place.overdue =
            could_start ? tp_watch_assess(pool, group->executor, group->line.place.since) : OVERDUE_NO;
        pool->line.any_overdue |= group->line.place.overdue != OVERDUE_NO;
    }
    if (!list_empty(&pool->line.returners) || !list_empty(&pool->line.awaited)) tp_watch_start(pool, now);
}
