/* The back end for systems other than Linux. */
#include "os.h"

#include <fcntl.h>
#include <limits.h>
#include <unistd.h>

/* A futex is a condition variable chosen by the word's address. */
enum { BUCKETS = 251 };

static struct bucket {
    pthread_mutex_t mutex;
    pthread_cond_t changed;
} buckets[BUCKETS];

static void init_buckets(void) {
    pthread_condattr_t monotonic;
    pthread_condattr_init(&monotonic);
    pthread_condattr_setclock(&monotonic, CLOCK_MONOTONIC);
    for (int i = 0; i < BUCKETS; i++) {
        pthread_mutex_init(&buckets[i].mutex, NULL);
        pthread_cond_init(&buckets[i].changed, &monotonic);
    }
    pthread_condattr_destroy(&monotonic);
}

static void init_buckets_in_each_process(void) {
    init_buckets();
    pthread_atfork(NULL, NULL, init_buckets);
}

static struct bucket *lock_bucket(const _Atomic uint32_t *word) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, init_buckets_in_each_process);
    struct bucket *bucket = &buckets[(uintptr_t)word % BUCKETS];
    pthread_mutex_lock(&bucket->mutex);
    return bucket;
}

void tp_futex_wait(_Atomic uint32_t *word, uint32_t expected, int64_t deadline) {
    struct bucket *bucket = lock_bucket(word);
    if (atomic_load(word) == expected) {
        struct timespec until = to_timespec(deadline);
        if (deadline == INT64_MAX)
            pthread_cond_wait(&bucket->changed, &bucket->mutex);
        else
            pthread_cond_timedwait(&bucket->changed, &bucket->mutex, &until);
    }
    pthread_mutex_unlock(&bucket->mutex);
}

void tp_futex_wake(_Atomic uint32_t *word) {
    struct bucket *bucket = lock_bucket(word);
    pthread_cond_broadcast(&bucket->changed);
    pthread_mutex_unlock(&bucket->mutex);
}

int64_t tp_coarse_now(void) { return tp_now(); }
bool tp_can_fence_others(void) { return false; }
bool tp_fence_others(void) { return false; }
int tp_current_cpu(void) { return -1; }
int tp_affinity_cpus(void) { return (int)sysconf(_SC_NPROCESSORS_ONLN); }
int tp_process_cpus(void) { return tp_affinity_cpus(); }
void tp_take_process_state(void) { tp_reset_float_mode(); }
uintptr_t tp_stack_end(void) { return 0; }
void tp_stay_loaded(void) {}
int tp_thread_id(void) { return 0; }
void tp_set_thread_name(const char *name) { (void)name; }

int tp_quota_cpus(const char *root) {
    (void)root;
    return INT_MAX;
}

int tp_set_thread_cpus(const int *cpus, size_t count) {
    (void)cpus;
    (void)count;
    return ENOTSUP;
}

int tp_set_thread_nice(int nice) {
    (void)nice;
    return ENOTSUP;
}

void tp_exit_thread_at_once(void) { pthread_exit(NULL); }

bool tp_thread_asleep(int id) {
    (void)id;
    return false;
}

bool tp_thread_runnable(int id) {
    (void)id;
    return false;
}

int tp_room_for_threads(size_t stack_size) {
    (void)stack_size;
    return INT_MAX;
}

bool tp_open_doorbell(int ends[2]) {
    if (pipe(ends) != 0) return false;
    for (int i = 0; i < 2; i++) {
        fcntl(ends[i], F_SETFD, FD_CLOEXEC);
        fcntl(ends[i], F_SETFL, O_NONBLOCK);
    }
    return true;
}
