#include "create.h"

#include "dispatch.h"
#include "event.h"
#include "overdraft.h"
#include "room.h"
#include "scope.h"
#include "slots.h"
#include "thread.h"

#define DEFAULT_IDLE_TIMEOUT_NS (10 * TP_SECOND)

enum {
    DEFAULT_QUEUE_SIZE = 4096,
    DEFAULT_SPARE_THREADS = 512,
    DEFAULT_STACK_SIZE = 8 << 20,
    MIN_NICE = -20,
    MAX_NICE = 19,
    /* Of the threads beyond the permits, a quarter are kept for awaited tasks, and at most this many. */
    RESERVE_SHARE = 4,
    MAX_RESERVE = 8,
};

int tpool_version(void) { return TPOOL_VERSION; }

static void *fail(int error) {
    errno = error;
    return NULL;
}

static bool valid_queue_size(size_t size) { return size <= TPOOL_MAX_QUEUE_SIZE || size == TPOOL_UNBOUNDED; }

static bool valid_thread_settings(const tpool_config_t *config) {
    if (config->cpu_count > TPOOL_MAX_CPUS || (config->cpu_count ? !config->cpus : config->cpu_per_permit))
        return false;
    for (size_t i = 0; i < config->cpu_count; i++)
        if (config->cpus[i] < 0 || config->cpus[i] >= TPOOL_MAX_CPUS) return false;
    return config->stack_size >= TPOOL_MIN_STACK_SIZE && config->stack_size <= TPOOL_MAX_STACK_SIZE &&
           config->nice >= MIN_NICE && config->nice <= MAX_NICE;
}

/* An executor's thread passes on what that executor was made with, not what its tasks have done to it. */
static int creators_cpus(void) { return tp_self ? tp_self->pool->cpus : tp_affinity_cpus(); }

/* Reads a config of any version, fills in the defaults and checks it. */
static bool resolve(tpool_config_t *config, const tpool_config_t *given, size_t size, enum kind kind) {
    *config = (tpool_config_t){0};
    if (given) memcpy(config, given, TP_MIN(size, sizeof *config));
    for (size_t i = sizeof *config; given && i < size; i++)
        if (((const char *)given)[i]) return false; /* a setting that this library does not know */

    if (!config->parallelism && kind == KIND_POOL) {
        int quota = tp_quota_cpus("");
        int affinity = creators_cpus();
        config->parallelism = TP_MIN(quota, affinity);
    }
    if (!config->parallelism) config->parallelism = 1;
    if (config->parallelism < 0 || config->parallelism > TPOOL_MAX_PARALLELISM) return false;
    if (!config->min_threads) config->min_threads = 1;
    if (!config->max_threads)
        config->max_threads =
            kind == KIND_LANE ? 1 : TP_MAX(config->parallelism + DEFAULT_SPARE_THREADS, config->min_threads);
    if (!config->queue_size) config->queue_size = DEFAULT_QUEUE_SIZE;
    if (!config->idle_timeout_ns) config->idle_timeout_ns = DEFAULT_IDLE_TIMEOUT_NS;
    if (!config->stack_size) config->stack_size = DEFAULT_STACK_SIZE;

    if (kind == KIND_LANE ? config->max_threads != 1 || !config->sleep != !config->wake : config->sleep || config->wake)
        return false;
    return config->min_threads > 0 && config->max_threads >= TP_MAX(config->parallelism, config->min_threads) &&
           config->max_threads <= TPOOL_MAX_THREADS && valid_queue_size(config->queue_size) &&
           config->idle_timeout_ns > 0 && valid_thread_settings(config);
}

static void init_executor(tpool_t *executor, struct pool *pool, enum kind kind, size_t queue_size) {
    executor->pool = pool;
    executor->kind = kind;
    executor->queue_size = queue_size;
    /* Starts in a view are counted with a locked instruction anyway. */
    atomic_init(&executor->fences_starts,
                executor != &pool->root || queue_size < SMALL_QUEUE || !load_relaxed(&pool->private_forks));
    atomic_init(&executor->one_at_a_time, kind == KIND_LANE);
    list_init(&executor->children);
    list_init(&executor->sibling);
    list_init(&executor->ready);
    list_init(&executor->turn);
    list_init(&executor->own_turn);
    list_init(&executor->held_back);
}

/* With the pool lock held. */
static void set_view_limit(tpool_t *view, int n) {
    store_relaxed(&view->limit, n);
    for (tpool_t *below = view; below; below = next_below(below, view))
        store_relaxed(&below->one_at_a_time, is_serial(below) || load_relaxed(&below->parent->one_at_a_time));
}

static void set_parallelism(struct pool *pool, int permits) {
    int spare = pool->config.max_threads - permits;
    int reserve = spare < 2 ? 0 : TP_MIN(TP_MAX(spare / RESERVE_SHARE, 1), MAX_RESERVE);
    pool->budget = pool->config.max_threads - reserve;
    store_relaxed(&pool->root.limit, permits);
}

static void init_pool(struct pool *pool, const tpool_config_t *config, enum kind kind) {
    pool->config = *config;
    pool->config.cpus = pool->cpu_list;
    if (config->name) pool->config.name = strncpy(pool->name, config->name, sizeof pool->name - 1);
    pool->nap = (tpool_task_t){.fn = config->sleep, .arg = config->hook_arg};
    pool->generation = tp_generation;
    pool->vacated_cpu = -1;
    pool->cpus = creators_cpus();
    atomic_init(&pool->private_forks, tp_can_fence_others());
    pool->random = 1;
    pool->threads = pool->wanted = pool->permanents_wanted = config->min_threads;
    pool->starting = pool->unconfigured = pool->unstarted = config->min_threads;
    pool->spawner.run = tp_spawner_run;
    pool->watch.run = tp_watch_run;
    pool->overdraft_delay_ns = OVERDRAFT_DELAY_NS;
    atomic_init(&pool->view_epoch, 1);
    init_executor(&pool->root, pool, kind, config->queue_size);
    set_parallelism(pool, config->parallelism);
    struct link *lists[] = {&pool->sleepers, &pool->returners, &pool->awaited, &pool->stranded,     &pool->held_back,
                            &pool->lenders,  &pool->workers,   &pool->unused,  &pool->spawner.link, &pool->watch.link};
    for (size_t i = 0; i < sizeof lists / sizeof lists[0]; i++) list_init(lists[i]);
    tpool_retain(&pool->root);
}

struct pool *tp_pool_new(const tpool_config_t *given, size_t size, enum kind kind) {
    tpool_config_t config;
    if (!resolve(&config, given, size, kind)) return fail(EINVAL);
    struct pool *pool = tp_alloc_lines(sizeof *pool);
    if (!pool) return fail(ENOMEM);

    /* A permit is made only for a thread that has none, so there are never more than threads. */
    pool->permits = (struct permit **)malloc((size_t)config.max_threads * sizeof(struct permit *));
    pool->cpu_list = config.cpu_count ? malloc(config.cpu_count * sizeof(int)) : NULL;
    if (pool->cpu_list) memcpy(pool->cpu_list, config.cpus, config.cpu_count * sizeof(int));
    init_pool(pool, &config, kind);
    if (pool->permits && (pool->cpu_list || !config.cpu_count) && tp_permit_add(pool)) return pool;
    tp_pool_drop(pool);
    return fail(ENOMEM);
}

int tp_pool_start_error(struct pool *pool) {
    lock(&pool->lock);
    int error = pool->start_error;
    unlock(&pool->lock);
    return error;
}

int tp_pool_start(struct pool *pool, bool through_hooks) {
    int error = tp_threads_start(pool);
    if (error) return error;
    tp_event_wait(&pool->root, through_hooks ? TP_STARTED : TP_CONFIGURED, INT64_MAX);
    return tp_pool_start_error(pool);
}

static tpool_t *create(const tpool_config_t *config, size_t size, enum kind kind) {
    struct pool *pool = tp_pool_new(config, size, kind);
    if (!pool) return NULL;
    int error = tp_pool_start(pool, true);
    if (!error) return &pool->root;
    tpool_destroy(&pool->root);
    return fail(error);
}

tpool_t *tpool_create_sized(const tpool_config_t *config, size_t size) { return create(config, size, KIND_POOL); }
tpool_t *tpool_lane_create_sized(const tpool_config_t *config, size_t size) { return create(config, size, KIND_LANE); }
tpool_t *tpool_create(int parallelism) { return tpool_create_with(&(tpool_config_t){.parallelism = parallelism}); }

struct first_task {
    void (*fn)(tpool_t *lane, void *arg);
    tpool_t *lane;
    void *arg;
};

static void run_first_task(void *arg) {
    const struct first_task *first = arg;
    first->fn(first->lane, first->arg);
}

int tpool_lane_run_sized(const tpool_config_t *config, size_t size, void (*first)(tpool_t *lane, void *arg),
                         void *arg) {
    if (!first) return EINVAL;
    if (tp_self) return EBUSY;
    struct pool *pool = tp_pool_new(config, size, KIND_LANE);
    if (!pool) return errno;
    struct first_task task = {first, &pool->root, arg};
    int error = tp_thread_adopt(pool);
    if (!error) error = tp_thread_serve(tp_self, &(tpool_task_t){.fn = run_first_task, .arg = &task});
    if (tp_self) tp_thread_leave(tp_self, error, false);
    tpool_release(&pool->root);
    return error;
}

tpool_t *tpool_limit(tpool_t *parent, tpool_limit_t kind, int n, size_t queue_size) {
    int error = check_handle(parent);
    if (error) return fail(error);
    if (is_lane(parent->pool) || parent->depth >= TPOOL_MAX_VIEW_DEPTH || n <= 0 || !valid_queue_size(queue_size) ||
        (kind != TPOOL_LIMIT_RUNNING && kind != TPOOL_LIMIT_IN_FLIGHT))
        return fail(EINVAL);
    tpool_t *view = tp_alloc_lines(sizeof *view);
    if (!view) return fail(ENOMEM);
    struct pool *pool = parent->pool;
    init_executor(view, pool, kind == TPOOL_LIMIT_RUNNING ? KIND_RUNNING : KIND_IN_FLIGHT,
                  queue_size ? queue_size : parent->queue_size);
    view->parent = parent;
    view->depth = parent->depth + 1;

    const struct worker *inside = inside_worker(parent);
    lock(&pool->lock);
    bool closing = load_relaxed(&parent->closing);
    bool refused = closing && !(inside && tp_admits_inside(parent, inside));
    if (!refused) {
        atomic_init(&view->closing, closing);
        set_view_limit(view, n);
        list_append(&parent->children, &view->sibling);
        tpool_retain(view);
    }
    unlock(&pool->lock);
    if (!refused) return view;
    free(view);
    return fail(ESHUTDOWN);
}

tpool_t *tpool_limit_running(tpool_t *parent, int n) { return tpool_limit(parent, TPOOL_LIMIT_RUNNING, n, 0); }
tpool_t *tpool_limit_in_flight(tpool_t *parent, int n) { return tpool_limit(parent, TPOOL_LIMIT_IN_FLIGHT, n, 0); }

int tpool_resize(tpool_t *executor, int n) {
    int error = n > 0 ? check_handle(executor) : EINVAL;
    if (error) return error;
    struct pool *pool = executor->pool;
    if (!is_view(executor) && n > TP_MIN(pool->config.max_threads, TPOOL_MAX_PARALLELISM)) return EINVAL;
    lock(&pool->lock);
    error = load_relaxed(&executor->closing) ? ESHUTDOWN : 0;
    if (!error && is_view(executor)) {
        set_view_limit(executor, n);
        tp_view_review(executor);
    } else if (!error) {
        set_parallelism(pool, n);
    }
    views_changed(pool);
    tp_dispatch_unlock(pool);
    return error;
}

bool tpool_current(const tpool_t *executor) {
    const struct worker *worker = executor ? task_worker() : NULL;
    return worker && is_within(load_relaxed(&worker->executor), executor);
}
