#include "host.h"

#include "bag.h"
#include "broadcast.h"
#include "call.h"
#include "close.h"
#include "create.h"
#include "event.h"
#include "group.h"
#include "join.h"
#include "run.h"
#include "scope.h"
#include "slots.h"
#include "submit.h"
#include "thread.h"
#include "worker.h"

/* The host's memory has no _Atomic types, but the same representation. */
static const _Atomic uint32_t *as_atomic(const uint32_t *word) { return (const _Atomic uint32_t *)word; }

static void wake_loop(void *arg) {
    const struct pool *pool = arg;
    pool->host->wake(pool->host_pool);
}

tp_host_made_t tp_host_create(const tpool_config_t *config, tp_host_options_t options) {
    if (options.adopt && tp_self) return (tp_host_made_t){.result = EBUSY};
    struct pool *pool = tp_pool_new(config, sizeof *config, options.lane ? KIND_LANE : KIND_POOL);
    if (!pool) return (tp_host_made_t){.result = errno};
    pool->host = options.host;
    pool->host_pool = options.host_pool;
    pool->host_configures = options.configures;
    pool->cpus = TP_MIN(pool->cpus, options.cpus);
    if (options.sleep) {
        pool->nap = host_task(options.sleep);
        pool->config.wake = wake_loop;
        pool->config.hook_arg = pool;
    }
    int error = options.adopt ? tp_thread_adopt(pool) : tp_pool_start(pool, false);
    if (error && options.adopt && tp_self) tp_host_abandon();
    return (tp_host_made_t){error, &pool->root};
}

void tp_host_abandon(void) { tp_thread_leave(tp_self, ECANCELED, false); }

void tp_host_exit(int error) {
    tp_thread_leave(tp_self, error, TP_EXITED_THREAD_IS_JOINABLE);
    tp_exit_thread_at_once();
}

int tp_host_start_error(tpool_t *pool) { return tp_pool_start_error(pool->pool); }

static enum counter counter_for(unsigned last) { return last & TP_WAS_CANCELLED ? COUNT_CANCELLED : COUNT_COMPLETED; }

uintptr_t tp_host_next(unsigned last) {
    struct worker *worker = tp_self;
    worker->may_hold_host = true;
    if (last & TP_WOKE_HOST) tp_woke_host = true;
    return tp_serve(worker, counter_for(last));
}

/* The host handles signals on every thread. They are open only while the host's frame is there: without it, the host
 * would treat the thread as foreign, and let a signal that it ignores kill the process. */
int tp_host_arrive(uintptr_t handle) {
    struct worker *worker = tp_self;
    worker->host_worker = handle;
    pthread_sigmask(SIG_SETMASK, &worker->pool->creators_mask, &worker->outer_signal_mask);
    return worker->pool->host_configures ? tp_thread_apply_settings(worker->pool) : 0;
}

void tp_host_depart(void) {
    tp_self->host_worker = 0;
    pthread_sigmask(SIG_SETMASK, &tp_self->outer_signal_mask, NULL);
}

uintptr_t tp_host_worker(void) { return tp_self ? tp_self->host_worker : 0; }

/* NULL if there is no memory. */
static struct scope *borrow_scope(struct worker *worker) {
    struct scope *scope = worker->spare_scopes;
    if (!scope) return malloc(sizeof *scope);
    worker->spare_scopes = scope->outer;
    return scope;
}

static void return_scope(struct worker *worker, struct scope *scope) {
    if (!scope) return;
    scope->outer = worker->spare_scopes;
    worker->spare_scopes = scope;
}

void tp_host_leave(unsigned last) {
    struct worker *worker = tp_self;
    struct scope *scope = worker->scopes;
    tp_scope_finish(worker, counter_for(last));
    return_scope(worker, scope);
}

/* A C task among the awaited work runs here, and only the host's go back to it. */
static bool ran_native(struct worker *worker, const tpool_task_t *task) {
    if (!task->fn) return false;
    run_native(worker, task);
    tp_scope_finish(worker, COUNT_COMPLETED);
    return true;
}

int tp_host_submit(tpool_t *executor, uintptr_t handle) {
    return tp_try_submit(executor, NULL, host_task(handle).arg, NULL);
}

tp_host_step_t tp_host_submit_batch(tpool_t *executor, const uintptr_t *handles, size_t n) {
    size_t accepted;
    int result = tp_try_submit_handles(executor, handles, n, &accepted);
    return (tp_host_step_t){result, accepted};
}

static int call_inline(struct worker *worker, tpool_t *executor) {
    struct scope *scope = borrow_scope(worker);
    int error = scope ? tp_scope_enter(worker, executor, scope, true) : ENOMEM;
    if (error) {
        return_scope(worker, scope);
        return error;
    }
    begin_run(worker, executor);
    return EINPROGRESS;
}

int tp_host_call(tpool_t *executor, uintptr_t handle, const uint32_t *done) {
    struct worker *worker = task_worker();
    if (worker) return worker->pool == executor->pool ? call_inline(worker, executor) : EBUSY;
    if (in_hook_of(executor)) return EDEADLK;
    int error = tp_host_submit(executor, handle);
    if (!take_woke_host() && !error && executor->pool->cpus > 1)
        spin_until(&executor->caller_spin, as_atomic(done), 1, executor->pool->host->touch);
    return error;
}

tpool_group_t *tp_host_group(tpool_t *executor, bool of_many) {
    return tp_group_new(executor, of_many ? GROUP_OF_MANY : GROUP_OF_ONE);
}

int tp_host_group_submit(tpool_group_t *group, uintptr_t handle) {
    tpool_task_t task = host_task(handle);
    return tp_try_submit_job(group, &task);
}

tp_host_post_t tp_host_broadcast(tpool_t *pool, uintptr_t handle) {
    if (in_hook_of(pool)) return (tp_host_post_t){.result = EDEADLK};
    tp_host_post_t post = {.result = ENOMEM, .group = tp_group_new(pool, GROUP_BROADCAST)};
    tpool_task_t task = host_task(handle);
    if (post.group) post.result = tp_broadcast_post(post.group, &task, &post.posted);
    return post;
}

void tp_host_group_drop(tpool_group_t *group) { tp_group_drop(group); }
void tp_host_group_interrupt(tpool_group_t *group) { tp_group_interrupt(group); }

tp_host_step_t tp_host_group_await(tpool_group_t *group, unsigned how, const uint32_t *interrupt) {
    struct worker *worker = task_worker();
    if (!worker) {
        bool finished = !take_woke_host() && tp_group_spin(group, NULL, group->executor->pool->host->touch);
        return (tp_host_step_t){.result = finished ? 0 : EXDEV};
    }
    if ((how & TP_FIRST_STEP) && tp_group_check(group)) return (tp_host_step_t){.result = EDEADLK};
    bool helps = !(how & TP_MAY_GIVE_UP) || group->purpose == GROUP_BROADCAST || lends_slot(worker, group->executor);
    struct scope *scope = helps ? borrow_scope(worker) : NULL;
    tpool_task_t task = {0};
    int result;
    do {
        result = tp_group_await(group, worker, scope, as_atomic(interrupt), &task);
    } while (result == EINPROGRESS && ran_native(worker, &task));
    if (result != EINPROGRESS) return_scope(worker, scope);
    return (tp_host_step_t){result, (uintptr_t)task.arg};
}

int tp_host_call_begin(tpool_group_t *call) {
    struct worker *worker = task_worker();
    return worker ? tp_call_begin(worker, call) : 0;
}

void tp_host_call_end(void) {
    struct worker *worker = task_worker();
    if (worker) tp_call_end(worker);
}

enum tp_fork tp_host_fork(tpool_t *executor, uintptr_t handle) {
    struct worker *worker = tp_self;
    if (unlikely(!worker || worker->fork_executor != executor))
        return runs_in(worker, executor) ? TP_SERIAL : TP_ELSEWHERE;
    size_t index = load_relaxed(&worker->forks.bottom);
    if (unlikely(index == worker->forks.capacity) && !tp_forks_grow(worker)) return TP_SERIAL;
    join_fork(worker, index, NULL, host_task(handle).arg, executor);
    return TP_FORKED;
}

tp_host_step_t tp_host_join(bool first) {
    struct worker *worker = tp_self;
    if (first && join_take_back(worker, load_relaxed(&worker->forks.bottom) - 1))
        return (tp_host_step_t){.result = EAGAIN};
    struct scope *scope = borrow_scope(worker);
    for (tpool_task_t task; tp_join_await(worker, scope, true, &task);)
        if (!ran_native(worker, &task)) return (tp_host_step_t){EINPROGRESS, (uintptr_t)task.arg};
    return_scope(worker, scope);
    return (tp_host_step_t){0};
}

int tp_host_bag_add(tpool_bag_t *bag, uintptr_t handle) { return tpool_bag_add(bag, host_task(handle).arg); }

uintptr_t tp_host_bag_get(tpool_bag_t *bag, bool take) {
    void *item;
    return (take ? tpool_bag_take(bag, &item) : tpool_bag_peek(bag, &item)) ? (uintptr_t)item : 0;
}

tp_host_items_t tp_host_bag_get_all(tpool_bag_t *bag, bool take) {
    tp_host_items_t all = {0};
    all.result = (take ? tp_bag_drain : tpool_bag_snapshot)(bag, &all.items, &all.count);
    return all;
}

struct tp_host_notice {
    tpool_notice_t notice;
    tpool_t *executor;
    const tp_host_t *host;
    enum tp_event event;
    uintptr_t handle;
};

static void notify_host(void *arg) {
    const struct tp_host_notice *notice = arg;
    tp_woke_host = true;
    notice->host->notify(notice->handle);
}

tp_host_notice_t *tp_host_arm(tpool_t *executor, enum tp_event event, uintptr_t handle) {
    if (tp_event_spin(executor, event, executor->pool->host->touch)) {
        errno = EALREADY;
        return NULL;
    }
    struct tp_host_notice *notice = malloc(sizeof *notice);
    int error = ENOMEM;
    if (notice) {
        *notice =
            (struct tp_host_notice){{.fn = notify_host, .arg = notice}, executor, executor->pool->host, event, handle};
        error = tp_event_arm(executor, event, &notice->notice);
    }
    if (!error) return notice;
    free(notice);
    errno = error;
    return NULL;
}

bool tp_host_disarm(tp_host_notice_t *notice) {
    return tp_event_disarm(notice->executor, notice->event, &notice->notice);
}

int tp_host_may_wait(const tpool_t *executor) { return tp_check_may_wait(executor); }
void tp_host_cancel_queued(tpool_t *executor) { tp_cancel_queued(executor); }
