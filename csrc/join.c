#include "join.h"

#include "run.h"
#include "scope.h"

enum { RELAXES_PER_LOOK = 4 };

bool tp_join_take_back_slow(struct worker *worker, size_t index) {
    if (is_inherited(worker->pool)) return false;
    bool kept = tp_fork_pop_public(worker, index);
    /* Blocking made every fork public, so a half that left a section open always gets here. */
    close_sections(worker);
    if (kept && index == 0) add_owned(&worker->permit->counts[COUNT_JOINS], 1);
    return kept;
}

/* Until the fork is done, whatever its thief has forked is a part of it, so the owner may help
 * with that and still never runs an unrelated task ("leapfrogging", Wagner and Calder, 1993). */
static bool help_thief(struct worker *worker, struct fork *awaited, struct scope *scope, bool runs_host_tasks,
                       tpool_task_t *task) {
    struct worker *thief = awaited->thief;
    if (!scope || !forks_stealable(&thief->forks)) return false;
    tpool_t *executor = load_relaxed(&worker->executor);
    tp_scope_enter(worker, executor, scope, false);
    lock(&thief->forks.lock);
    const struct fork *part = tp_fork_peek(thief);
    bool helps = part && !load_acquire(&awaited->done) && part->executor == executor && (part->fn || runs_host_tasks);
    if (helps) *task = tp_fork_take(thief, worker);
    unlock(&thief->forks.lock);
    if (helps)
        begin_run(worker, executor);
    else
        tp_scope_leave(worker);
    return helps;
}

static void sleep_on_fork(struct worker *worker, struct fork *fork) {
    tp_suspend(worker, "the other half of a join");
    tp_race_point();
    lock(&worker->forks.lock);
    bool told = fork->awaited = !load_relaxed(&fork->done);
    unlock(&worker->forks.lock);
    tp_await_resume(worker, told);
}

bool tp_join_await(struct worker *worker, struct scope *scope, bool runs_host_tasks, tpool_task_t *task) {
    size_t index = load_relaxed(&worker->forks.bottom) - 1;
    struct fork *fork = &worker->forks.stack[index];
    struct pool *pool = worker->pool;
    struct spin spin = {0};
    bool spinning = pool->cpus > 1 && spin_begin(&spin, &worker->wait_spin, SPIN_NS, touch_of(worker));
    while (!load_acquire(&fork->done)) {
        if (help_thief(worker, fork, scope, runs_host_tasks, task)) return true;
        spinning = spinning && !load_relaxed(&pool->yield_wanted) && spin_pause(&spin, RELAXES_PER_LOOK);
        if (!spinning) sleep_on_fork(worker, fork);
    }
    if (spinning) spin_paid(&spin);
    tp_fork_forget(worker, index);
    return false;
}

static TP_SLOW int await_stolen(struct worker *worker) {
    struct scope scope;
    for (tpool_task_t task; !is_inherited(worker->pool);) {
        if (!tp_join_await(worker, &scope, false, &task)) return 0;
        task.fn(task.arg);
        if (!is_inherited(worker->pool)) tp_scope_finish(worker, COUNT_COMPLETED);
    }
    return ESHUTDOWN;
}

struct halves {
    tpool_t *executor;
    tpool_task_t a, b;
};

static void join_inside(void *arg) {
    const struct halves *halves = arg;
    struct worker *worker = tp_self;
    struct forks *forks = &worker->forks;
    if (worker->fork_executor && (load_relaxed(&forks->bottom) < forks->capacity || tp_forks_grow(worker))) {
        tpool_join(halves->executor, halves->a.fn, halves->a.arg, halves->b.fn, halves->b.arg);
    } else { /* in a serial executor, or without memory */
        halves->a.fn(halves->a.arg);
        if (is_inherited(worker->pool)) return;
        close_sections(worker);
        halves->b.fn(halves->b.arg);
    }
}

static TP_SLOW int join_slow(tpool_t *executor, tpool_fn a, void *a_arg, tpool_fn b, void *b_arg) {
    if (!executor || !a || !b) return EINVAL;
    struct halves halves = {executor, {.fn = a, .arg = a_arg}, {.fn = b, .arg = b_arg}};
    if (!runs_in(tp_self, executor)) return tpool_do(executor, join_inside, &halves);
    join_inside(&halves);
    return check_handle(executor);
}

int tpool_join(tpool_t *executor, tpool_fn a, void *a_arg, tpool_fn b, void *b_arg) {
    struct worker *worker = tp_self;
    if (unlikely(!worker || worker->fork_executor != executor || !executor || !a || !b))
        return join_slow(executor, a, a_arg, b, b_arg);
    size_t index = load_relaxed(&worker->forks.bottom);
    if (unlikely(index == worker->forks.capacity)) return join_slow(executor, a, a_arg, b, b_arg);

    join_fork(worker, index, b, b_arg, executor);
    a(a_arg);
    if (unlikely(!join_take_back(worker, index))) return await_stolen(worker);
    b(b_arg);
    return 0;
}
