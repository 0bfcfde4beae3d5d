#include "pool.h"

#include <unistd.h>

static void set_executor(struct worker *worker, tpool_t *executor) {
    store_relaxed(&worker->run.executor, executor);
    /* In a serial executor no thief could take a fork, and it would hide the newer ones. */
    tp_forks_allow(worker, executor && !load_relaxed(&executor->view.one_at_a_time) ? executor->stands_for : NULL,
                   executor);
}

/* ---- Cancelling ---- */

static void cancel_task(tpool_t *executor, const struct entry *entry) {
    if (entry->flags & ENTRY_HAS_PLACE) tp_free_place(NULL, executor);
    tp_count(tp_self, executor, COUNT_CANCELLED, 1);
    if (!entry->task.fn)
        executor->pool->host->cancel((uintptr_t)entry->task.arg);
    else if (entry->task.cancel)
        entry->task.cancel(entry->task.arg);
}

TP_SLOW void tp_cancel_job(tpool_group_t *group, const struct entry *entry, int why) {
    cancel_task(group->executor, entry);
    tp_job_finish(group, why);
}

TP_SLOW void tp_cancel_entry(tpool_t *executor, struct entry *entry) {
    tpool_group_t *group;
    if (!(entry->flags & ENTRY_TICKET))
        cancel_task(executor, entry);
    else if ((group = tp_job_redeem(entry, executor, tp_self)))
        tp_cancel_job(group, entry, ESHUTDOWN);
    if (!is_view(executor)) tp_count(tp_self, executor, COUNT_ENDED, 1);
}

/* ---- Beginning and ending ---- */

/* For all but a plain entry. false if nothing is to run. */
static TP_SLOW bool prepare(struct worker *worker, tpool_t *executor, struct work *work) {
    struct ending *ending = &worker->run.ending;
    struct entry *entry = &work->entry;
    if (work->kind >= WORK_CALL) {
        tp_job_settle_unless(worker, NULL);
        *ending = (struct ending){.is_task = work->kind == WORK_CALL};
        if (work->kind != WORK_FORK) return true;
        ending->victim = work->victim;
        ending->fork_index = work->fork_index;
        return true;
    }
    bool stale = false;
    if (work->kind == WORK_JOB) {
        ending->group = work->group;
        ending->ends_entry &=
            !worker->run.scopes && !worker->seat.is_seat; /* dispatch counted the job that it handed over */
    } else if (entry->flags & ENTRY_TICKET) {
        stale = !(ending->group = tp_job_redeem_later(entry, executor, worker));
    }
    tp_job_settle_unless(worker, ending->group);
    if (stale || load_relaxed(&executor->admission.cancelling)) {
        if (!stale) cancel_task(executor, entry);
        if (ending->group) tp_job_finish(ending->group, ESHUTDOWN);
        tp_count_held(worker->permit, COUNT_ENDED, ending->ends_entry);
        return false;
    }
    tp_count_queue_wait(executor, entry);
    return true;
}

bool tp_begin(struct worker *worker, tpool_t *executor, struct work *work) {
    tp_assert(worker->permit && !executor_of(worker) && worker->view.current == view_or_null(executor));
    if (!worker->run.scopes) add_owned(&worker->run.serial, 1);
    worker->run.ending = (struct ending){.is_task = true, .ends_entry = !is_view(executor)};
    bool plain = work->kind == WORK_ENTRY && work->entry.flags <= ENTRY_HAS_PLACE && !worker->job.group &&
                 !load_relaxed(&executor->admission.cancelling);
    if (unlikely(!plain) && !prepare(worker, executor, work)) return false;
    tpool_t *place = NULL;
    if (work->entry.flags & ENTRY_HAS_PLACE)
        place = plain || !worker->run.ending.group ? executor : worker->run.ending.group->executor;
    if (unlikely(executor->admission.places_are_slots)) place = tp_keep_places(worker, executor, place);
    if (place) tp_free_place(worker, place);
    set_executor(worker, executor);
    tp_trace(worker, TRACE_TASK_BEGIN);
    return true;
}

void tp_disown_fork(struct worker *worker) { worker->run.ending.victim = NULL; }

void tp_run_native(struct worker *worker, const tpool_task_t *task) {
    const tp_driver_t *host = worker->pool->host;
    if (unlikely(host && host->native)) host->native(true);
    task->fn(task->arg);
    /* The task forked and the child has returned from it. No host survives that. */
    if (is_inherited(worker->pool) && host) _exit(0);
    if (unlikely(host && host->native)) host->native(false);
}

static TP_SLOW void tell_waiter(struct worker *worker) {
    const struct ending *ending = &worker->run.ending;
    if (ending->group)
        tp_job_finish_later(ending->group, worker);
    else
        tp_fork_finish(worker, ending->victim, ending->fork_index);
}

void tp_finish(struct worker *worker, enum counter as) {
    const struct ending *ending = &worker->run.ending;
    tp_close_sections(worker);
    tp_trace(worker, TRACE_TASK_END);
    tpool_t *executor = executor_of(worker);
    if (likely(ending->is_task)) tp_count(worker, executor, as, 1);
    if (unlikely(executor->admission.places_are_slots)) tp_free_kept_places(worker, executor);
    set_executor(worker, NULL);
    if (unlikely(ending->group || ending->victim)) tell_waiter(worker);
    if (ending->ends_entry) tp_count_held(worker->permit, COUNT_ENDED, 1);
}

/* ---- Blocking sections ---- */

struct worker *tp_open_section(void) {
    struct worker *worker = task_worker();
    if (!worker || is_lane(worker->pool) || worker->run.ending.open_sections++ > 0) return NULL;
    tp_forks_allow(worker, NULL, NULL);
    return worker;
}

void tp_close_sections(struct worker *worker) {
    if (likely(worker->run.ending.open_sections == 0)) return;
    worker->run.ending.open_sections = 0;
    tp_reclaim(worker);
    set_executor(worker, executor_of(worker));
}

void tpool_blocking_begin(void) {
    struct worker *worker = tp_open_section();
    if (!worker) return;
    int callers_errno = errno;
    tp_block(worker);
    errno = callers_errno;
}

void tpool_blocking_end(void) {
    struct worker *worker = task_worker();
    if (!worker || worker->run.ending.open_sections == 0) return;
    int callers_errno = errno;
    if (worker->run.ending.open_sections == 1)
        tp_close_sections(worker);
    else
        worker->run.ending.open_sections--;
    errno = callers_errno;
}

/* ---- Inline work ---- */

/* With the pool lock held and no running slots. Work that borrows the waiter's slot may be able to
 * run nowhere else, so it passes queues and waits for running slots. Other work does neither. */
static bool may_enter(const struct worker *worker, tpool_t *view, bool fresh) {
    if (!tp_slots_free(view, SLOTS_IN_FLIGHT, worker)) return false;
    if (tp_holds_slot_for(worker, view, false)) return true;
    return tp_slots_free(view, SLOTS_RUNNING, NULL) && tp_may_overtake(view, fresh);
}

static int enter_other(struct worker *worker, tpool_t *executor, bool fresh) {
    tpool_t *view = view_or_null(executor);
    tp_pool_lock(worker->pool);
    tp_slots_give(worker, SLOTS_RUNNING);
    int error = 0;
    /* A task is a task of every executor above its own too, and its joins there must not fail. */
    if (!is_within(worker->run.scopes->executor, executor->stands_for))
        error = fresh && tp_refuses(executor, worker) ? ESHUTDOWN : may_enter(worker, view, fresh) ? 0 : EBUSY;
    if (error) {
        tp_slots_take(worker, worker->view.current, SLOTS_RUNNING);
        tp_dispatch_unlock(worker->pool);
        return error;
    }
    tp_slots_take(worker, view, SLOTS_IN_FLIGHT);
    tp_forks_set_floor(worker, load_relaxed(&worker->fork.bottom));
    tp_move_unlock(worker, view);
    return 0;
}

static void resume_suspended(struct worker *worker) {
    struct scope *scope = worker->run.scopes;
    worker->run.scopes = scope->outer;
    worker->run.ending = scope->ending;
    set_executor(worker, scope->executor);
    if (scope->ending.open_sections == 0) return;
    tp_forks_allow(worker, NULL, NULL);
    tp_block(worker);
}

int tp_scope_enter(struct worker *worker, tpool_t *executor, struct scope *scope, bool fresh) {
    if (worker->run.ending.open_sections > 0) tp_reclaim(worker);
    *scope = (struct scope){worker->run.scopes, executor_of(worker), worker->run.ending, worker->fork.floor};
    worker->run.scopes = scope;
    int error = executor == scope->executor ? 0 : enter_other(worker, executor, fresh);
    if (error)
        resume_suspended(worker);
    else
        set_executor(worker, NULL);
    return error;
}

void tp_scope_leave(struct worker *worker) {
    tp_job_settle_unless(worker, NULL);
    tpool_t *outer_view = view_or_null(worker->run.scopes->executor);
    if (worker->view.current != outer_view) {
        tp_pool_lock(worker->pool);
        tp_slots_give(worker, SLOTS_ALL);
        tp_forks_set_floor(worker, worker->run.scopes->fork_floor);
        tp_move_unlock(worker, outer_view);
    }
    resume_suspended(worker);
}
