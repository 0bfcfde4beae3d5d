#include "os.h"

#include <errno.h>
#include <limits.h>
#include <pthread.h>
#include <stdio.h>
#include <time.h>
#include <unistd.h>

static int64_t read_clock(clockid_t clock) {
    struct timespec now;
    clock_gettime(clock, &now);
    return now.tv_sec * TP_SECOND + now.tv_nsec;
}

static struct timespec to_timespec(int64_t ns) {
    return (struct timespec){.tv_sec = ns / TP_SECOND, .tv_nsec = ns % TP_SECOND};
}

int64_t tp_now(void) { return read_clock(CLOCK_MONOTONIC); }

int64_t tp_deadline(int64_t timeout_ns) {
    int64_t deadline;
    if (timeout_ns == INT64_MAX || __builtin_add_overflow(tp_now(), timeout_ns, &deadline)) return INT64_MAX;
    return deadline;
}

static int online_cpus(void) {
    long online = sysconf(_SC_NPROCESSORS_ONLN);
    return online > 0 ? (int)online : 1;
}

#if defined(__linux__) && !defined(TPOOL_POSIX)

#include <sched.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>

/* From the kernel's ABI; musl's toolchain comes without the kernel's headers. */
enum {
    FUTEX_WAKE_PRIVATE = 128 | 1,
    FUTEX_WAIT_BITSET_PRIVATE = 128 | 9, /* the form of wait that takes a deadline */
    MEMBARRIER_PRIVATE_EXPEDITED = 1 << 3,
    MEMBARRIER_REGISTER_PRIVATE_EXPEDITED = 1 << 4,
};

int64_t tp_coarse_now(void) { return read_clock(CLOCK_MONOTONIC_COARSE); }

void tp_futex_wait(_Atomic uint32_t *word, uint32_t expected, int64_t deadline) {
    struct timespec until = to_timespec(deadline);
    syscall(SYS_futex, word, FUTEX_WAIT_BITSET_PRIVATE, expected, deadline == INT64_MAX ? NULL : &until, NULL,
            UINT32_MAX);
}

void tp_futex_wake(_Atomic uint32_t *word) { syscall(SYS_futex, word, FUTEX_WAKE_PRIVATE, 1); }

bool tp_can_fence_others(void) { return syscall(SYS_membarrier, MEMBARRIER_REGISTER_PRIVATE_EXPEDITED, 0, 0) == 0; }

/* Registering takes milliseconds once a process has a second thread, and no time before. */
__attribute__((constructor)) static void register_early(void) { (void)tp_can_fence_others(); }

bool tp_fence_others(void) { return syscall(SYS_membarrier, MEMBARRIER_PRIVATE_EXPEDITED, 0, 0) == 0; }

int tp_affinity_cpus(void) {
    cpu_set_t set;
    return sched_getaffinity(0, sizeof set, &set) == 0 ? CPU_COUNT(&set) : online_cpus();
}

int tp_current_cpu(void) { return sched_getcpu(); }

void tp_exit_thread_at_once(void) {
    /* musl has the kernel clear a lock at a thread's exit, and only its own way out takes that lock. */
    if (!TP_EXITED_THREAD_IS_JOINABLE) syscall(SYS_set_tid_address, NULL);
    for (;;) syscall(SYS_exit, 0);
}

void tp_set_thread_name(const char *name) { prctl(PR_SET_NAME, name); }

int tp_set_thread_cpus(const int *cpus, size_t count) {
    cpu_set_t wanted;
    cpu_set_t given;
    CPU_ZERO(&wanted);
    for (size_t i = 0; i < count; i++) CPU_SET(cpus[i], &wanted);
    if (sched_setaffinity(0, sizeof wanted, &wanted) != 0 || sched_getaffinity(0, sizeof given, &given) != 0)
        return errno;
    /* The kernel silently drops the CPUs that are absent or outside the cpuset. */
    return CPU_EQUAL(&wanted, &given) ? 0 : EINVAL;
}

int tp_set_thread_nice(int nice) { return setpriority(PRIO_PROCESS, (id_t)tp_thread_id(), nice) == 0 ? 0 : errno; }

int tp_thread_id(void) { return (int)syscall(SYS_gettid); }

/* Reads the first line of directory/name; an unreadable file gives an empty one. */
static void read_line(const char *directory, const char *name, char *line, int size) {
    char path[PATH_MAX];
    line[0] = '\0';
    if (snprintf(path, sizeof path, "%s/%s", directory, name) >= (int)sizeof path) return;
    FILE *file = fopen(path, "re");
    if (!file) return;
    if (!fgets(line, size, file)) line[0] = '\0';
    (void)fclose(file);
}

bool tp_thread_asleep(int id) {
    char directory[48];
    char line[128];
    (void)snprintf(directory, sizeof directory, "/proc/self/task/%d", id);
    read_line(directory, "stat", line, sizeof line);
    const char *name_end = strrchr(line, ')');
    return name_end && name_end[1] && (name_end[2] == 'S' || name_end[2] == 'D');
}

/* The quota set on one cgroup. Version 2 has "QUOTA PERIOD" or "max PERIOD" in one file; version 1
 * has two files, and -1 for no quota. */
static int group_quota(const char *directory, bool v2) {
    char line[64];
    char *rest = line;
    read_line(directory, v2 ? "cpu.max" : "cpu.cfs_quota_us", line, sizeof line);
    long long quota = strtoll(line, &rest, 10);
    if (quota <= 0) return INT_MAX;
    if (!v2) read_line(directory, "cpu.cfs_period_us", rest = line, sizeof line);
    long long period = strtoll(rest, NULL, 10);
    return period > 0 ? (int)TP_MIN((quota - 1) / period + 1, INT_MAX) : INT_MAX;
}

static bool lists_cpu(char *controllers) {
    for (const char *name; (name = strsep(&controllers, ","));)
        if (strcmp(name, "cpu") == 0) return true;
    return false;
}

static FILE *open_proc(const char *root, const char *name) {
    char path[PATH_MAX];
    (void)snprintf(path, sizeof path, "%s/proc/self/%s", root, name);
    return fopen(path, "re");
}

/* mountinfo writes a space, a tab, a newline or a backslash in a path as a backslash and three octal digits. */
static char *unescape(char *path) {
    char *to = path;
    for (const char *from = path; *from; to++) {
        bool escaped = from[0] == '\\' && strspn(from + 1, "01234567") >= 3;
        *to = (char)(escaped ? (from[1] - '0') << 6 | (from[2] - '0') << 3 | (from[3] - '0') : from[0]);
        from += escaped ? 4 : 1;
    }
    *to = '\0';
    return path;
}

static char *field_after(char **rest, int skipped) {
    while (skipped-- > 0) strsep(rest, " ");
    return strsep(rest, " \n");
}

/* The tightest quota on the cgroup at group and on its ancestors, as far as one mount shows them. A
 * line is "ID PARENT DEVICE SUBTREE MOUNT OPTIONS... - TYPE SOURCE OPTIONS". */
static int mount_quota(const char *root, const char *group, bool v2, char *line) {
    char *tail = strstr(line, " - ");
    char *subtree = field_after(&line, 3);
    char *mount = field_after(&line, 0);
    const char *type = field_after(&tail, 2);
    char *options = field_after(&tail, 1);
    if (!mount || !options) return INT_MAX;
    if (v2 ? strcmp(type, "cgroup2") != 0 : strcmp(type, "cgroup") != 0 || !lists_cpu(options)) return INT_MAX;
    size_t shown = strcmp(unescape(subtree), "/") == 0 ? 0 : strlen(subtree);
    if (strncmp(group, subtree, shown) != 0 || (group[shown] != '/' && group[shown] != '\0')) return INT_MAX;

    char directory[PATH_MAX];
    if (snprintf(directory, sizeof directory, "%s%s%s", root, unescape(mount), group + shown) >= PATH_MAX)
        return INT_MAX;
    char *below_mount = directory + strlen(root) + strlen(mount);
    int cpus = INT_MAX;
    for (char *end = strchr(below_mount, '\0'); end; end = strrchr(below_mount, '/')) {
        *end = '\0';
        int quota = group_quota(directory, v2);
        cpus = TP_MIN(cpus, quota);
    }
    return cpus;
}

static int hierarchy_quota(const char *root, const char *group, bool v2) {
    FILE *mounts = open_proc(root, "mountinfo");
    if (!mounts) return INT_MAX;
    int cpus = INT_MAX;
    for (char line[4 * PATH_MAX]; fgets(line, sizeof line, mounts);) {
        int quota = mount_quota(root, group, v2, line);
        cpus = TP_MIN(cpus, quota);
    }
    (void)fclose(mounts);
    return cpus;
}

int tp_quota_cpus(const char *root) {
    FILE *groups = open_proc(root, "cgroup");
    if (!groups) return INT_MAX;
    int cpus = INT_MAX;
    for (char line[PATH_MAX]; fgets(line, sizeof line, groups);) { /* ID:CONTROLLERS:PATH */
        char *rest = line;
        strsep(&rest, ":");
        char *controllers = strsep(&rest, ":");
        if (!rest) continue;
        bool v2 = controllers[0] == '\0';
        int quota = v2 || lists_cpu(controllers) ? hierarchy_quota(root, strsep(&rest, "\n"), v2) : INT_MAX;
        cpus = TP_MIN(cpus, quota);
    }
    (void)fclose(groups);
    return cpus;
}

#else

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
int tp_affinity_cpus(void) { return online_cpus(); }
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

#endif
