#include "thread.h"

#include "dispatch.h"
#include "fork.h"
#include "park.h"
#include "submit.h"
#include "worker.h"

static void free_worker(struct worker *worker) {
    for (struct scope *scope = worker->spare_scopes, *next; scope; scope = next) {
        next = scope->outer;
        free(scope);
    }
    free(worker->forks.stack);
    free(worker);
}

static void dismiss_helper(struct pool *pool, bool joins) {
    lock(&pool->lock);
    struct helper *helper = pool->helper;
    pool->helper = NULL;
    unlock(&pool->lock);
    if (!helper) return;
    tp_helper_forget(helper, &pool->watch);
    tp_helper_forget(helper, &pool->spawner);
    tp_helper_release(helper, joins);
}

void tp_pool_drop(struct pool *pool) {
    if (atomic_fetch_sub(&pool->holds, 1) != 1) return;
    dismiss_helper(pool, false);
    if (pool->has_zombie) pthread_detach(pool->zombie);
    list_each (node, &pool->workers) free_worker(container_of(node, struct worker, all));
    for (int i = 0; i < load_relaxed(&pool->permit_count); i++) {
        tp_deque_free(&pool->permits[i]->deque);
        free(pool->permits[i]);
    }
    free((void *)pool->permits);
    free(pool->root.queue.ring);
    free(pool->timeline);
    free(pool->cpu_list);
    free(pool);
}

/* With the pool lock held. */
static struct worker *new_record(struct pool *pool) {
    struct worker *worker = tp_alloc_lines(sizeof *worker);
    if (!worker) return NULL;
    worker->pool = pool;
    worker->id = ++pool->records;
    worker->random = (uint32_t)worker->id * 2654435761U; /* odd, so never 0 */
    list_init(&worker->place);
    list_init(&worker->stranded);
    list_init(&worker->want.link);
    list_append(&pool->workers, &worker->all);
    tp_forks_reset(worker);
    return worker;
}

static void end_configuring(struct pool *pool, bool permanent, int error) {
    if (!permanent) return;
    if (!pool->start_error) pool->start_error = error;
    if (--pool->unconfigured == 0) notices_trip_all(&pool->configured, &pool->due);
}

/* With the pool lock held. worker is NULL if the thread got no record. */
static void count_out(struct pool *pool, struct worker *worker, bool permanent, int error) {
    if (!worker || worker->state == STATE_STARTING) tp_thread_arrived(pool, permanent, error);
    pool->threads--;
    if (!worker) return;
    worker->state = STATE_GONE;
    list_append(&pool->unused, &worker->place);
}

/* With the pool lock held: turns a wanted thread into a record with a hold on the pool. */
static struct worker *enlist(struct pool *pool) {
    bool permanent = pool->permanents_wanted > 0;
    pool->permanents_wanted -= permanent;
    pool->wanted--;
    struct worker *worker =
        list_empty(&pool->unused) ? new_record(pool) : container_of(pool->unused.next, struct worker, place);
    if (!worker) {
        end_configuring(pool, permanent, ENOMEM);
        count_out(pool, NULL, permanent, ENOMEM);
        return NULL;
    }
    list_remove(&worker->place);
    worker->state = STATE_STARTING;
    worker->permanent = permanent;
    worker->thread_id = 0;
    worker->pinned_cpu = -1;
    worker->has_long_tasks = true;
    worker->may_hold_host = false;
    store_relaxed(&worker->since, tp_coarse_now());
    atomic_fetch_add(&pool->holds, 1);
    return worker;
}

int tp_thread_apply_settings(const struct pool *pool) {
    const tpool_config_t *config = &pool->config;
    /* The main thread's name is the process's, so an adopted thread's changes only on request. */
    if (config->name || !pool->adopted) tp_set_thread_name(config->name ? config->name : "tpool");
    int error = config->cpu_count ? tp_set_thread_cpus(config->cpus, config->cpu_count) : 0;
    return error || !config->nice ? error : tp_set_thread_nice(config->nice);
}

static int configure(struct worker *worker) {
    struct pool *pool = worker->pool;
    tp_self = worker;
    int error = pthread_getcpuclockid(pthread_self(), &worker->cpu_clock);
    if (!error && !pool->host_configures) error = tp_thread_apply_settings(pool);
    if (is_lane(pool)) store_release(&pool->root.occupant, worker);

    int thread_id = tp_thread_id();
    lock(&pool->lock);
    worker->thread_id = thread_id;
    end_configuring(pool, worker->permanent, error);
    tp_pool_unlock(pool);
    return error;
}

/* The helper is the calling thread's clone, unless tasks run here and may have changed the thread. */
static int get_helper(struct pool *pool) {
    if (!tp_self) {
        pthread_sigmask(SIG_SETMASK, NULL, &pool->creators_mask);
        enum helper_use use = is_lane(pool) ? HELPER_OF_LANES : HELPER_OF_POOL;
        return tp_helper_get(pool->host && !pool->adopted ? HELPER_OF_HOST : use, &pool->helper);
    }
    pool->creators_mask = tp_self->pool->creators_mask;
    pool->helper = tp_helper_retain(tp_self->pool->helper);
    return 0;
}

int tp_thread_adopt(struct pool *pool) {
    pool->adopted = true;
    int error = get_helper(pool);
    if (error) return error;
    lock(&pool->lock);
    struct worker *worker = enlist(pool);
    tp_pool_unlock(pool);
    return worker ? configure(worker) : ENOMEM;
}

int tp_thread_serve(struct worker *worker, const tpool_task_t *first) {
    const tpool_config_t *config = &worker->pool->config;
    int error = config->on_start ? config->on_start(config->hook_arg) : 0;
    if (is_inherited(worker->pool)) return ESHUTDOWN;
    if (error) return error;
    if (first) error = tp_try_submit(&worker->pool->root, first->fn, first->arg, NULL);
    if (!error) tp_serve(worker, COUNT_COMPLETED);
    if (is_inherited(worker->pool)) return ESHUTDOWN;
    if (config->on_stop) config->on_stop(config->hook_arg);
    return error;
}

void tp_thread_leave(struct worker *worker, int error, bool joinable) {
    struct pool *pool = worker->pool;
    tp_self = NULL;
    lock(&pool->lock);
    count_out(pool, worker, worker->permanent, error);
    bool had_zombie = joinable && pool->has_zombie;
    pthread_t zombie = pool->zombie;
    if (joinable) {
        pool->zombie = pthread_self();
        pool->has_zombie = true;
    }
    tp_dispatch_unlock(pool);
    if (had_zombie) pthread_join(zombie, NULL);
    tp_pool_drop(pool);
}

void tp_threads_join(struct pool *pool) {
    lock(&pool->join_lock);
    lock(&pool->lock);
    bool had_zombie = pool->has_zombie;
    pool->has_zombie = false;
    unlock(&pool->lock);
    if (had_zombie) pthread_join(pool->zombie, NULL);
    dismiss_helper(pool, true);
    unlock(&pool->join_lock);
}

/* A worker leaves asynchronous signals to the program, which may be waiting for them on a signalfd.
 * A fault's signal would kill the process if it were blocked, and a profiler's is meant for the
 * thread that uses the CPU. */
static void set_signal_mask(const sigset_t *creators) {
    static const int faults[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP, SIGSYS, SIGABRT};
    sigset_t mask;
    sigfillset(&mask);
    for (size_t i = 0; i < sizeof faults / sizeof *faults; i++) sigdelset(&mask, faults[i]);
    if (!sigismember(creators, SIGPROF)) sigdelset(&mask, SIGPROF);
    if (!sigismember(creators, SIGVTALRM)) sigdelset(&mask, SIGVTALRM);
    pthread_sigmask(SIG_SETMASK, &mask, NULL);
}

static void *thread_main(void *arg) {
    struct worker *worker = arg;
    struct pool *pool = worker->pool;
    int error = configure(worker);
    if (!error && pool->host) {
        error = pool->host->reside(pool->host_pool);
    } else if (!error) {
        set_signal_mask(&pool->creators_mask);
        error = tp_thread_serve(worker, NULL);
    }
    if (is_inherited(pool)) _exit(0); /* a child has returned from the task that forked it */
    tp_thread_leave(worker, error, true);
    return NULL;
}

/* One thread a run, so that one pool's burst does not hold up the helper's other chores. */
void tp_spawner_run(struct chore *chore) {
    struct pool *pool = container_of(chore, struct pool, spawner);
    lock(&pool->lock);
    if (pool->backing_off && tp_now() >= pool->retry_at) pool->backing_off = false;
    struct worker *worker = pool->wanted > 0 ? enlist(pool) : NULL;
    if (pool->wanted > 0 || pool->backing_off)
        tp_helper_schedule(pool->helper, chore, pool->wanted > 0 ? 0 : pool->retry_at);
    tp_dispatch_unlock(pool);

    pthread_t thread;
    int error = worker ? tp_start_thread(&thread, pool->config.stack_size, thread_main, worker) : 0;
    if (!error) return;
    lock(&pool->lock);
    end_configuring(pool, worker->permanent, error);
    count_out(pool, worker, worker->permanent, error);
    tp_dispatch_unlock(pool);
    tp_pool_drop(pool);
}

int tp_threads_start(struct pool *pool) {
    int error = get_helper(pool);
    if (error) return error;
    /* The first thread comes sooner from here. A lane's must, as its helper may be another lane's. */
    if (tp_self)
        tp_helper_schedule(pool->helper, &pool->spawner, 0);
    else
        tp_spawner_run(&pool->spawner);
    return 0;
}
