#include "permit.h"

#include "dispatch.h"
#include "fork.h"
#include "slots.h"
#include "timeline.h"

void tp_adopt_permit(struct worker *worker) {
    const tpool_config_t *config = &worker->pool->config;
    if (!config->cpu_per_permit) return;
    int cpu = config->cpus[(size_t)worker->permit->index % config->cpu_count];
    /* The set was valid when the thread started. If the CPU has gone since, the thread stays put. */
    if (cpu != worker->pinned_cpu && tp_set_thread_cpus(&cpu, 1) == 0) worker->pinned_cpu = cpu;
}

void tp_block_locked(struct worker *worker) {
    struct pool *pool = worker->pool;
    worker->fork_executor = NULL;
    worker->state = STATE_BLOCKED;
    pool->blocked++;
    /* The deque goes with the permit. The forks cannot, as they point into this thread's stack. */
    if (tp_forks_expose(worker)) list_append(&pool->stranded, &worker->stranded);
    tp_permit_give(worker);
    tp_slots_give(worker->view, SLOTS_RUNNING, worker);
}

void tp_block(struct worker *worker) {
    trace(worker, EVENT_BLOCK);
    store_relaxed(&worker->since, tp_coarse_now());
    lock(&worker->pool->lock);
    tp_block_locked(worker);
    tp_dispatch_unlock(worker->pool);
}

static void run_again(struct worker *worker) {
    set_executor(worker, load_relaxed(&worker->executor));
    store_relaxed(&worker->since, tp_coarse_now());
    tp_adopt_permit(worker);
    trace(worker, EVENT_RESUME);
}

void tp_reclaim_unlock(struct worker *worker) {
    worker->cpu = tp_current_cpu();
    bool reclaimed = tp_reclaim_at_once(worker);
    if (!reclaimed) tp_become_returner(worker);
    tp_dispatch_unlock(worker->pool);
    if (!reclaimed) tp_latch_wait(&worker->latch, INT64_MAX);
    run_again(worker);
}

void tp_reclaim(struct worker *worker) {
    lock(&worker->pool->lock);
    tp_reclaim_unlock(worker);
}

void tpool_blocking_begin(void) {
    struct worker *worker = task_worker();
    if (!worker || is_lane(worker->pool) || worker->run.blocking_depth++ > 0) return;
    int callers_errno = errno;
    tp_block(worker);
    errno = callers_errno;
}

void tpool_blocking_end(void) {
    struct worker *worker = task_worker();
    if (!worker || worker->run.blocking_depth == 0 || --worker->run.blocking_depth > 0) return;
    int callers_errno = errno;
    tp_reclaim(worker);
    errno = callers_errno;
}

void tp_suspend(struct worker *worker, const char *waits_for) {
    store_relaxed(&worker->waits_for, waits_for);
    worker->wants_permit = !is_lane(worker->pool) && worker->run.blocking_depth == 0;
    if (worker->wants_permit) tp_block(worker);
}

void tp_await_resume(struct worker *worker, bool told) {
    if (told) tp_latch_wait(&worker->latch, INT64_MAX);
    store_relaxed(&worker->waits_for, NULL);
    if (!worker->wants_permit) return;
    if (told)
        run_again(worker);
    else
        tp_reclaim(worker);
}

void tp_resume(struct worker *worker) {
    struct pool *pool = worker->pool;
    if (!worker->wants_permit) {
        tp_latch_open(&worker->latch);
        return;
    }
    lock(&pool->lock);
    tp_resume_locked(worker);
    tp_dispatch_unlock(pool);
}

bool tp_wait_blocking(_Atomic uint32_t *latch, int64_t deadline, const char *waits_for) {
    struct worker *worker = task_worker();
    if (worker) tp_suspend(worker, waits_for);
    bool opened = tp_latch_wait(latch, deadline);
    if (worker) tp_await_resume(worker, false);
    return opened;
}
