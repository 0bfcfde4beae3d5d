#include "scope.h"

#include "dispatch.h"
#include "run.h"
#include "slots.h"

/* A closing pool lets its tasks finish what they began. A view that was closed itself does so only
 * for its own tasks, or the rest of the pool could keep it from ever draining. */
bool tp_admits_inside(const tpool_t *executor, const struct worker *worker) {
    for (const tpool_t *view = executor; is_view(view); view = view->parent)
        if (load_relaxed(&view->sealed) && !occupies(worker, view)) return false;
    return !load_relaxed(&executor->cancelling);
}

/* With the pool lock held and no running slots. Work that borrows the waiter's slot may be able to
 * run nowhere else, so it passes queues and waits for running slots. Other work does neither. */
static bool may_enter(const struct worker *worker, tpool_t *view, bool fresh) {
    if (!tp_slots_free(view, SLOTS_IN_FLIGHT, worker)) return false;
    if (lends_slot(worker, view)) return true;
    const tpool_t *serial = serial_above(view);
    return tp_slots_free(view, SLOTS_RUNNING, NULL) && !(fresh && serial && serial->load > 0);
}

/* With the pool lock held and no running slots: takes view's, as a returner if they are not free. */
static void move_unlock(struct worker *worker, tpool_t *view) {
    if (tp_slots_free(view, SLOTS_RUNNING, NULL)) {
        worker->view = view;
        tp_slots_take(view, SLOTS_RUNNING, worker);
        tp_dispatch_unlock(worker->pool);
        return;
    }
    worker->view = NULL;
    tp_block_locked(worker);
    worker->view = view;
    tp_reclaim_unlock(worker);
}

static int enter_other(struct worker *worker, tpool_t *executor, bool fresh) {
    struct pool *pool = worker->pool;
    tpool_t *view = view_or_null(executor);
    lock(&pool->lock);
    tp_slots_give(worker->view, SLOTS_RUNNING, worker);
    int error = 0;
    /* A task is a task of every executor above its own too, and its joins there must not fail. */
    if (!is_within(worker->scopes->executor, executor))
        error = fresh && !tp_admits_inside(executor, worker) ? ESHUTDOWN : may_enter(worker, view, fresh) ? 0 : EBUSY;
    if (error) {
        tp_slots_take(worker->view, SLOTS_RUNNING, worker);
        tp_pool_unlock(pool);
        return error;
    }
    tp_slots_take(view, SLOTS_IN_FLIGHT, worker);
    move_unlock(worker, view);
    return 0;
}

static void resume_suspended(struct worker *worker) {
    struct scope *scope = worker->scopes;
    worker->scopes = scope->outer;
    worker->run = scope->run;
    set_executor(worker, scope->executor);
    if (worker->run.blocking_depth > 0) tp_block(worker);
}

int tp_scope_enter(struct worker *worker, tpool_t *executor, struct scope *scope, bool fresh) {
    if (worker->run.blocking_depth > 0) tp_reclaim(worker);
    *scope = (struct scope){.outer = worker->scopes, .executor = load_relaxed(&worker->executor), .run = worker->run};
    worker->scopes = scope;
    int error = executor == scope->executor ? 0 : enter_other(worker, executor, fresh);
    if (error) {
        resume_suspended(worker);
        return error;
    }
    worker->run = (struct run){.counted = true};
    set_executor(worker, NULL);
    return 0;
}

void tp_scope_leave(struct worker *worker) {
    tpool_t *outer_view = view_or_null(worker->scopes->executor);
    if (worker->view != outer_view) {
        lock(&worker->pool->lock);
        tp_slots_give(worker->view, SLOTS_ALL, worker);
        move_unlock(worker, outer_view);
    }
    resume_suspended(worker);
}

void tp_scope_finish(struct worker *worker, enum counter as) {
    finish_run(worker, as);
    tp_scope_leave(worker);
}
