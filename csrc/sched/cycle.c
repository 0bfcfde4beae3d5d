#include "pool.h"

/* While it is held no call begins or ends, so a worker that is found in an unfinished call stays
 * where it is, and a cycle that is found is real. */
static struct lock calls_lock;

void tp_cycles_reset(void) { calls_lock = (struct lock){0}; }

/* The worker that must go on before waiter's call can finish, or NULL if no single one must. A
 * call whose task has forked the half that caller runs waits for caller itself. */
static const struct worker *obstacle(const struct worker *waiter, const struct worker *caller) {
    tpool_group_t *call = waiter->cycle.call;
    if (!call) return NULL;
    const struct worker *runner = load_acquire(&call->runner);
    bool over = load_acquire(&call->used) && group_is_finished(call);
    if (over || runner == waiter) return NULL;
    if (runner) return runner == load_relaxed(&caller->fork.joiner) ? caller : runner;
    tpool_t *serial = tp_serial_above(call->executor);
    const struct worker *occupant = serial ? load_acquire(&serial->view.occupant) : NULL;
    return occupant == waiter ? NULL : occupant; /* it will run the work under its own slot */
}

int tp_cycle_enter(struct worker *worker, tpool_group_t *call) {
    lock(&calls_lock);
    worker->cycle.call = call;
    const struct worker *next = obstacle(worker, worker);
    /* The bound is for a cycle that a resize closed among other workers. */
    for (int steps = 0; next && next != worker && steps < TPOOL_MAX_THREADS; steps++) next = obstacle(next, worker);
    if (next == worker) worker->cycle.call = NULL;
    unlock(&calls_lock);
    return next == worker ? EDEADLK : 0;
}

void tp_cycle_leave(struct worker *worker) {
    lock(&calls_lock);
    worker->cycle.call = NULL;
    unlock(&calls_lock);
}
