#include "call.h"

#include "group.h"
#include "run.h"
#include "scope.h"
#include "slots.h"
#include "submit.h"

/* Guards every worker's call. While it is held no call begins or ends, so a worker that is found
 * in an unfinished call stays where it is, and a cycle that is found is real. */
static struct lock calls_lock;

void tp_calls_reset(void) { calls_lock = (struct lock){0}; }

/* The worker that must go on before waiter's call can finish, or NULL if no single one must. A
 * call whose task has forked the half that caller runs waits for caller itself. */
static const struct worker *obstacle(const struct worker *waiter, const struct worker *caller) {
    struct tpool_group *call = waiter->call;
    if (!call) return NULL;
    lock(&call->lock);
    const struct worker *runner = call->runner;
    bool over = call->first_used && load_relaxed(&call->unfinished) == 0;
    unlock(&call->lock);
    if (over || runner == waiter) return NULL;
    if (runner) return runner == load_relaxed(&caller->joiner) ? caller : runner;
    tpool_t *serial = serial_above(call->executor);
    const struct worker *occupant = serial ? load_acquire(&serial->occupant) : NULL;
    return occupant == waiter ? NULL : occupant; /* it will run the work under its own slot */
}

int tp_call_begin(struct worker *worker, struct tpool_group *call) {
    lock(&calls_lock);
    worker->call = call;
    const struct worker *next = obstacle(worker, worker);
    /* The bound is for a cycle that a resize closed among other workers. */
    for (int steps = 0; next && next != worker && steps < TPOOL_MAX_THREADS; steps++) next = obstacle(next, worker);
    if (next == worker) worker->call = NULL;
    unlock(&calls_lock);
    return next == worker ? EDEADLK : 0;
}

void tp_call_end(struct worker *worker) {
    lock(&calls_lock);
    worker->call = NULL;
    unlock(&calls_lock);
}

static int submit_and_wait(tpool_t *executor, tpool_fn fn, void *arg) {
    struct tpool_group *call = tp_group_new(executor, GROUP_OF_ONE);
    if (!call) return ENOMEM;
    struct worker *worker = task_worker();
    int error = worker ? tp_call_begin(worker, call) : 0;
    if (!error) {
        error = tp_submit_job(call, &(tpool_task_t){.fn = fn, .arg = arg});
        if (!error) error = tpool_group_wait(call);
        if (is_inherited(executor->pool)) return ESHUTDOWN;
        if (worker) tp_call_end(worker);
    }
    tp_group_drop(call);
    return error;
}

int tpool_do(tpool_t *executor, tpool_fn fn, void *arg) {
    int error = fn ? check_handle(executor) : EINVAL;
    if (error) return error;
    struct worker *worker = inside_worker(executor);
    if (!worker) return in_hook_of(executor) ? EDEADLK : submit_and_wait(executor, fn, arg);
    struct scope scope;
    error = tp_scope_enter(worker, executor, &scope, true);
    if (error) return error == EBUSY ? submit_and_wait(executor, fn, arg) : error;
    begin_run(worker, executor);
    fn(arg);
    if (is_inherited(executor->pool)) return ESHUTDOWN;
    tp_scope_finish(worker, COUNT_COMPLETED);
    return 0;
}
