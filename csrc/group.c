#include "group.h"

#include "dispatch.h"
#include "doze.h"
#include "run.h"
#include "scope.h"
#include "slots.h"
#include "submit.h"
#include "worker.h"

tpool_group_t *tpool_group_create(tpool_t *executor) {
    int error = check_handle(executor);
    tpool_group_t *group = !error ? tp_group_new(executor, GROUP_OF_MANY) : NULL;
    if (group)
        tpool_retain(executor);
    else
        errno = error ? error : ENOMEM;
    return group;
}

void tp_group_drop(struct tpool_group *group) {
    lock(&group->lock);
    tp_group_unlock_release(group);
}

void tpool_group_release(tpool_group_t *group) {
    if (!group || is_inherited(group->executor->pool)) return;
    tpool_t *executor = group->executor;
    tp_group_drop(group);
    tpool_release(executor);
}

int tpool_group_submit(tpool_group_t *group, const tpool_task_t *task) {
    return group && task && task->fn ? tp_submit_job(group, task) : EINVAL;
}

/* ---- Stale tickets ---- */

/* Pops the newest entry if it is a stale ticket or one of group's. */
static bool pop_ticket(struct worker *worker, const struct tpool_group *group, struct entry *entry) {
    struct deque *deque = &worker->permit->deque;
    bool popped = deque_pop(deque, ENTRY_WORDS, entry->words);
    if (popped && !is_stale_or_of(entry, group)) {
        deque_push(deque, ENTRY_WORDS, entry->words); /* into the room that the pop made */
        wake_for_work(worker->pool);
        return false;
    }
    if (deque_size(deque) == 0) note_emptied(worker->permit);
    return popped;
}

static void sweep_queue(tpool_t *executor) {
    struct pool *pool = executor->pool;
    bool swept = false;
    for (struct entry entry; tp_queue_take_if(&executor->queue, true, is_stale_or_of, NULL, &entry); swept = true)
        tp_entry_cancel(executor, &entry);
    if (!swept || !(is_view(executor) || atomic_load(&pool->idle_wanted))) return;
    lock(&pool->lock);
    if (is_view(executor)) tp_view_review(executor);
    tp_dispatch_unlock(pool);
}

/* Drops the newest tickets while they are stale. Otherwise a task that submits and waits in a loop
 * would pile them up, and cancelled tasks would keep their places in the queue. */
static void sweep(tpool_t *executor, struct worker *worker) {
    if (worker && worker->permit && executor->kind == KIND_POOL)
        for (struct entry stale; pop_ticket(worker, NULL, &stale);) tp_entry_cancel(executor, &stale);
    else
        sweep_queue(executor);
}

void tpool_group_cancel(tpool_group_t *group) {
    if (!group || is_inherited(group->executor->pool)) return;
    lock(&group->lock);
    group->refusal = ECANCELED;
    unlock(&group->lock);
    /* The last job ends only after the sweep, so that its waiter finds the places free. */
    tpool_task_t task;
    for (bool more = tp_job_claim(group, true, NULL, &task); more;) {
        tpool_task_t claimed = task;
        more = tp_job_claim(group, true, NULL, &task);
        if (!more) sweep(group->executor, inside_worker(group->executor));
        tp_task_cancel(group->executor, &claimed);
        tp_job_finish(group, ECANCELED);
    }
}

/* ---- Waiting ---- */

int tp_group_check(struct tpool_group *group) {
    const struct worker *worker = inside_worker(group->executor);
    if (!worker || !occupies_serial(worker, group->executor)) return 0;
    bool anothers = false;
    lock(&group->lock);
    list_each (node, &group->unclaimed) {
        const struct job *job = container_of(node, struct job, link);
        anothers |= job->submitter != worker || job->serial != load_relaxed(&worker->serial);
    }
    unlock(&group->lock);
    return anothers ? EDEADLK : 0;
}

/* In a serial view that the waiter does not occupy, its job may start only when it is next. */
static bool start_in_order(struct tpool_group *group, struct worker *worker, struct entry *entry) {
    while (tp_queue_take_if(&group->executor->queue, false, is_stale_or_of, group, entry))
        if (start_entry(worker, group->executor, entry)) return true;
    return false;
}

static bool start_claimed(struct tpool_group *group, struct worker *worker, struct entry *entry) {
    tpool_t *executor = group->executor;
    while (executor->kind == KIND_POOL && pop_ticket(worker, group, entry))
        if (start_entry(worker, executor, entry)) return true;
    /* In a pool the newest job has the warmest data. Elsewhere the order is worth more. */
    while (tp_job_claim(group, executor->kind == KIND_POOL, worker, &entry->task)) {
        if (executor->kind != KIND_POOL) sweep_queue(executor);
        if (!load_relaxed(&executor->cancelling)) {
            worker->run = (struct run){.counted = true, .group = group};
            begin_run(worker, executor);
            return true;
        }
        tp_task_cancel(executor, &entry->task);
        tp_job_finish(group, ESHUTDOWN);
    }
    return false;
}

/* A task that waits for a broadcast must run its own mail, and other broadcasts' too, or two tasks
 * that broadcast at once would wait for each other. */
static bool start_mail(struct worker *worker, struct entry *entry) {
    while (tp_take_mail(worker, entry))
        if (start_entry(worker, &worker->pool->root, entry)) return true;
    return false;
}

static bool start_inline(struct tpool_group *group, struct worker *worker, struct scope *scope, tpool_task_t *task) {
    bool broadcast = group->purpose == GROUP_BROADCAST;
    if (broadcast ? !load_relaxed(&worker->mail) : load_relaxed(&group->unclaimed_count) == 0) return false;
    bool in_order = serial_above(group->executor) && !lends_slot(worker, group->executor);
    if (tp_scope_enter(worker, group->executor, scope, false) != 0) return false;
    struct entry entry;
    bool started = broadcast  ? start_mail(worker, &entry)
                   : in_order ? start_in_order(group, worker, &entry)
                              : start_claimed(group, worker, &entry);
    if (started)
        *task = entry.task;
    else
        tp_scope_leave(worker);
    return started;
}

/* Tells the group's pool that a task is blocked on it. helps: the task may run the jobs inline. */
static void begin_awaiting(struct waiter *waiter, bool helps) {
    struct tpool_group *group = waiter->group;
    struct worker *worker = waiter->worker;
    struct pool *pool = group->executor->pool;
    lock(&pool->lock);
    if (group->purpose != GROUP_BROADCAST) {
        if (group->awaiting++ == 0) tp_want(pool, &pool->awaited, &group->want);
        if (helps && lends_slot(worker, group->executor)) list_append(&pool->lenders, &waiter->lending);
    } else if (helps) {
        worker->mail_waiter = waiter;
        if (load_relaxed(&worker->mail)) tp_recall(waiter);
    }
    tp_dispatch_unlock(pool);
}

static void end_awaiting(struct waiter *waiter) {
    struct tpool_group *group = waiter->group;
    struct pool *pool = group->executor->pool;
    lock(&pool->lock);
    if (waiter->worker->pool == pool) waiter->worker->mail_waiter = NULL;
    if (group->purpose != GROUP_BROADCAST && --group->awaiting == 0) list_remove(&group->want.link);
    list_remove(&waiter->lending);
    tp_dispatch_unlock(pool);
}

static bool is_set(const _Atomic uint32_t *interrupt) { return interrupt && atomic_load(interrupt); }

static void sleep_on_group(struct tpool_group *group, struct worker *worker, bool helps,
                           const _Atomic uint32_t *interrupt) {
    struct pool *pool = group->executor->pool;
    struct waiter waiter = {.group = group, .worker = worker};
    list_init(&waiter.link);
    list_init(&waiter.lending);
    bool awaited =
        worker && !is_lane(pool) && (group->purpose != GROUP_OF_ONE || load_relaxed(&group->unclaimed_count) > 0);
    if (worker) tp_suspend(worker, "a task");
    if (awaited) begin_awaiting(&waiter, helps);

    tp_race_point();
    lock(&group->lock);
    bool told = load_relaxed(&group->unfinished) > 0 && !is_set(interrupt) && !waiter.recalled;
    if (told) list_append(&group->waiters, &waiter.link);
    unlock(&group->lock);

    if (worker)
        tp_await_resume(worker, told);
    else if (told)
        tp_latch_wait(&waiter.latch, INT64_MAX);
    if (awaited) end_awaiting(&waiter);
}

bool tp_group_spin(struct tpool_group *group, struct worker *worker, tp_touch_fn touch) {
    struct pool *pool = group->executor->pool;
    if (pool->cpus < 2) return false;
    /* The waiter's permit may be just what a returner or the awaited job lacks. */
    if (worker && (load_relaxed(&worker->pool->yield_wanted) ||
                   (worker->pool == pool && load_relaxed(&group->unclaimed_count) > 0)))
        return false;
    return spin_until(worker ? &worker->wait_spin : &group->executor->caller_spin, &group->unfinished, 0, touch);
}

int tp_group_await(struct tpool_group *group, struct worker *worker, struct scope *scope,
                   const _Atomic uint32_t *interrupt, tpool_task_t *task) {
    bool inside = scope && worker && worker->pool == group->executor->pool;
    while (load_acquire(&group->unfinished) > 0) {
        if (inside && start_inline(group, worker, scope, task)) return EINPROGRESS;
        if (is_set(interrupt)) return EINTR;
        if (!tp_group_spin(group, worker, touch_of(worker))) sleep_on_group(group, worker, inside, interrupt);
    }
    return 0;
}

void tp_group_interrupt(struct tpool_group *group) {
    lock(&group->lock);
    group->refs++;
    tp_group_wake_release(group);
}

int tpool_group_wait(tpool_group_t *group) {
    int error = group ? check_handle(group->executor) : EINVAL;
    if (!error) error = tp_group_check(group);
    if (error) return error;
    struct worker *worker = task_worker();
    struct scope scope;
    for (tpool_task_t task; tp_group_await(group, worker, &scope, NULL, &task) == EINPROGRESS;) {
        if (task.fn)
            task.fn(task.arg);
        else /* the host's broadcast, in the mail of a C task's worker */
            worker->pool->host->run((uintptr_t)task.arg);
        if (is_inherited(worker->pool)) return ESHUTDOWN;
        tp_scope_finish(worker, COUNT_COMPLETED);
    }
    lock(&group->lock);
    int outcome = group->outcome;
    unlock(&group->lock);
    return outcome;
}
