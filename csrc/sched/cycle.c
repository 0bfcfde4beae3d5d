#include "pool.h"

/* Most waits are over by then, and one search serves all that began meanwhile. */
#define SEARCH_DELAY_NS (5 * TP_MILLISECOND)

/* While the lock is held no task leaves the list, so their stacks stand still and a cycle that is found is real. */
static struct {
    struct lock lock;
    struct link sleepers; /* newest first */
} waits = {.sleepers = {&waits.sleepers, &waits.sleepers}};

void tp_cycles_reset(void) {
    waits.lock = (struct lock){0};
    list_init(&waits.sleepers);
}

static struct worker *waiter_at(struct link *link) { return container_of(link, struct worker, cycle.link); }

/* ---- What a task holds up ---- */

static bool keeps_slot(const tpool_t *executor) {
    return executor->kind == KIND_IN_FLIGHT || executor->kind == KIND_LANE;
}

static void count_scope(const struct scope *scope, int change) {
    if (scope->ending.group) scope->ending.group->cycle.tasks += change;
    for (tpool_t *level = scope->executor; level; level = level->parent) {
        if (keeps_slot(level) && !level->cycle.counted) level->cycle.tasks += change;
        level->cycle.counted = true;
    }
}

static void forget_scope(const struct scope *scope) {
    for (tpool_t *level = scope->executor; level; level = level->parent) level->cycle.counted = false;
}

/* A task holds one slot of a view however many of its scopes are in it. */
static void set_stuck(struct worker *worker, bool stuck) {
    const struct scope top = {worker->run.scopes, executor_of(worker), worker->run.ending, 0};
    worker->cycle.stuck = stuck;
    worker->cycle.visits = 0;
    for (const struct scope *scope = &top; scope; scope = scope->outer) count_scope(scope, stuck ? 1 : -1);
    for (const struct scope *scope = &top; scope; scope = scope->outer) forget_scope(scope);
}

static bool runs_job_of(const struct worker *worker, const tpool_group_t *group) {
    const struct scope top = {worker->run.scopes, executor_of(worker), worker->run.ending, 0};
    for (const struct scope *scope = &top; scope; scope = scope->outer)
        if (scope->ending.group == group) return true;
    return false;
}

/* ---- What holds a task up ---- */

/* The executor whose slots an unstarted job of the group, or the full queue, lacks, and stuck tasks have all of; or
 * NULL. */
static const tpool_t *jammed_for(const struct worker *waiter) {
    tpool_group_t *group = waiter->cycle.on.group;
    for (const tpool_t *level = group ? group->executor : waiter->cycle.on.room_in; level; level = level->parent)
        if (keeps_slot(level) && level->cycle.tasks >= limit_of(level) && !occupies(waiter, level))
            return !group || tp_group_has_unclaimed(group) ? level : NULL;
    return NULL;
}

static bool is_held_up(struct worker *waiter) {
    const struct dependency *on = &waiter->cycle.on;
    if (on->fork) return on->fork->thief->cycle.stuck && tp_fork_is_awaited(waiter, on->fork);
    if (on->room_in) return jammed_for(waiter) && tp_room_is_awaited(on->room_in, on->notice);
    return (on->group->cycle.tasks > 0 || jammed_for(waiter)) && tp_group_is_armed(on->group, on->notice);
}

/* One of the stuck tasks that a stuck one waits for; NULL if that has just changed. */
static struct worker *obstacle(const struct worker *waiter) {
    const struct dependency *on = &waiter->cycle.on;
    if (on->fork) return on->fork->thief;
    const tpool_t *jammed = on->group && on->group->cycle.tasks > 0 ? NULL : jammed_for(waiter);
    if (!jammed && !on->group) return NULL;
    list_each (node, &waits.sleepers) {
        struct worker *other = waiter_at(node);
        if (other->cycle.stuck && (jammed ? occupies(other, jammed) : runs_job_of(other, on->group))) return other;
    }
    return NULL;
}

/* ---- The search ---- */

/* Takes all to be stuck, and frees those that wait for a free one until there are no more. */
static void find_the_stuck(void) {
    list_each (node, &waits.sleepers) set_stuck(waiter_at(node), true);
    for (bool freed = true; freed;) {
        freed = false;
        list_each (node, &waits.sleepers) {
            if (!waiter_at(node)->cycle.stuck || is_held_up(waiter_at(node))) continue;
            set_stuck(waiter_at(node), false);
            freed = true;
        }
    }
}

static bool may_fail(const struct worker *waiter) {
    const struct dependency *on = &waiter->cycle.on;
    return on->failing == MAY_FAIL || (on->failing == FAILS_UNTIL_STARTED && on->group->cycle.tasks == 0);
}

static bool wake_early(const struct dependency *on, struct notices *due) {
    if (on->group) return tp_group_withdraw(on->group, on->notice, due);
    bool disarmed = tpool_cancel_notice(on->room_in, on->notice);
    if (disarmed) notices_append(due, on->notice);
    return disarmed;
}

/* Follows the waits from a stuck task into a cycle, and fails one there if it can. Each task is left
 * once on the way in and once on the way round, whatever changes meanwhile. */
static bool break_cycle_from(struct worker *at, struct notices *due) {
    for (; at && at->cycle.visits == 0; at = obstacle(at)) at->cycle.visits++;
    for (; at && at->cycle.visits == 1; at = obstacle(at)) {
        at->cycle.visits++;
        if (may_fail(at) && wake_early(&at->cycle.on, due)) return at->cycle.failed = true;
    }
    return false;
}

static void search_for_cycles(struct chore *chore) {
    struct notices due = {0};
    lock(&waits.lock);
    container_of(chore, struct pool, cycle.chore)->cycle.scheduled = false;
    for (bool broke = true; broke;) {
        broke = false;
        find_the_stuck();
        list_each (node, &waits.sleepers) {
            if (broke || !waiter_at(node)->cycle.stuck || waiter_at(node)->cycle.visits) continue;
            broke = break_cycle_from(waiter_at(node), &due);
            list_each (seen, &waits.sleepers)
                waiter_at(seen)->cycle.visits =
                    waiter_at(seen)->cycle.visits ? 2 : 0; /* no later walk takes these for a cycle */
        }
        list_each (node, &waits.sleepers) {
            struct worker *waiter = waiter_at(node);
            if (!waiter->cycle.stuck) continue;
            /* It waits behind a cycle that a deadline will end, and may then be left in one of its own. */
            if (!broke && waiter->cycle.on.failing != NEVER_FAILS)
                tp_helper_schedule(waiter->pool->thread.helper, &waiter->pool->cycle.chore,
                                   tp_deadline(10 * SEARCH_DELAY_NS));
            set_stuck(waiter, false);
        }
    }
    unlock(&waits.lock);
    notices_fire(due);
}

void tp_cycles_init(struct pool *pool) {
    pool->cycle.chore.run = search_for_cycles;
    list_init(&pool->cycle.chore.link);
}

/* The pool has its helper for as long as it has a task. */
void tp_cycle_enter(struct worker *worker, struct dependency on) {
    struct pool *pool = worker->pool;
    lock(&waits.lock);
    worker->cycle.on = on;
    worker->cycle.failed = false;
    list_append(waits.sleepers.next, &worker->cycle.link);
    bool schedules = !pool->cycle.scheduled;
    pool->cycle.scheduled = true;
    unlock(&waits.lock);
    if (schedules) tp_cycles_search_soon(pool);
}

void tp_cycles_search_soon(struct pool *pool) {
    tp_helper_schedule(pool->thread.helper, &pool->cycle.chore, tp_deadline(SEARCH_DELAY_NS));
}

bool tp_cycle_leave(struct worker *worker) {
    lock(&waits.lock);
    list_remove(&worker->cycle.link);
    unlock(&waits.lock);
    return worker->cycle.failed;
}
