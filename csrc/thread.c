#include "thread.h"

#include <limits.h>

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

void tp_pool_drop(struct pool *pool) {
    if (atomic_fetch_sub(&pool->holds, 1) != 1) return;
    tp_helper_forget(&pool->watch);
    tp_helper_forget(&pool->spawner);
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

int tp_thread_adopt(struct pool *pool) {
    pool->adopted = true;
    lock(&pool->lock);
    struct worker *worker = enlist(pool);
    tp_pool_unlock(pool);
    return worker ? configure(worker) : ENOMEM;
}

int tp_thread_serve(struct worker *worker, const tpool_task_t *first) {
    const tpool_config_t *config = &worker->pool->config;
    int error = config->on_start ? config->on_start(config->hook_arg) : 0;
    if (error) return error;
    if (first) error = tp_try_submit(&worker->pool->root, first->fn, first->arg, NULL);
    if (!error) tp_serve(worker, COUNT_COMPLETED);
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
    unlock(&pool->join_lock);
}

static void *thread_main(void *arg) {
    struct worker *worker = arg;
    struct pool *pool = worker->pool;
    int error = configure(worker);
    if (!error && pool->host) {
        error = pool->host->reside(pool->host_pool);
    } else if (!error) {
        pthread_sigmask(SIG_SETMASK, &pool->signal_mask, NULL);
        error = tp_thread_serve(worker, NULL);
    }
    tp_thread_leave(worker, error, true);
    return NULL;
}

static int create_thread(struct worker *worker) {
    pthread_attr_t attributes;
    int error = pthread_attr_init(&attributes);
    if (error) return error;
    pthread_t thread;
    size_t smallest = (size_t)PTHREAD_STACK_MIN; /* above ours on some targets */
    error = pthread_attr_setstacksize(&attributes, TP_MAX(worker->pool->config.stack_size, smallest));
    if (!error) error = pthread_create(&thread, &attributes, thread_main, worker);
    pthread_attr_destroy(&attributes);
    return error;
}

/* One thread a run, so that one pool's burst does not hold up the helper's other chores. */
void tp_spawner_run(struct chore *chore) {
    struct pool *pool = container_of(chore, struct pool, spawner);
    lock(&pool->lock);
    if (pool->backing_off && tp_now() >= pool->retry_at) pool->backing_off = false;
    struct worker *worker = pool->wanted > 0 ? enlist(pool) : NULL;
    if (pool->wanted > 0 || pool->backing_off) tp_helper_schedule(chore, pool->wanted > 0 ? 0 : pool->retry_at);
    tp_dispatch_unlock(pool);

    int error = worker ? create_thread(worker) : 0;
    if (!error) return;
    lock(&pool->lock);
    end_configuring(pool, worker->permanent, error);
    count_out(pool, worker, worker->permanent, error);
    tp_dispatch_unlock(pool);
    tp_pool_drop(pool);
}
