#include "os.h"

#include <dlfcn.h>
#include <sched.h>
#include <sys/auxv.h>
#include <sys/eventfd.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

/* From the kernel's ABI; musl's toolchain comes without the kernel's headers. */
enum {
    FUTEX_WAKE_PRIVATE = 128 | 1,
    FUTEX_WAIT_BITSET_PRIVATE = 128 | 9, /* the form of wait that takes a deadline */
    MEMBARRIER_PRIVATE_EXPEDITED = 1 << 3,
    MEMBARRIER_REGISTER_PRIVATE_EXPEDITED = 1 << 4,
};

int64_t tp_coarse_now(void) { return tp_read_clock(CLOCK_MONOTONIC_COARSE); }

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

static int cpus_of(pid_t thread) {
    cpu_set_t set;
    return sched_getaffinity(thread, sizeof set, &set) == 0 ? CPU_COUNT(&set) : (int)sysconf(_SC_NPROCESSORS_ONLN);
}

int tp_affinity_cpus(void) { return cpus_of(0); }
int tp_process_cpus(void) { return cpus_of(getpid()); }

/* Only what differs is set, as a seccomp filter may forbid the calls. */
void tp_take_process_state(void) {
    cpu_set_t own;
    cpu_set_t process;
    if (sched_getaffinity(0, sizeof own, &own) == 0 && sched_getaffinity(getpid(), sizeof process, &process) == 0 &&
        !CPU_EQUAL(&own, &process))
        sched_setaffinity(0, sizeof process, &process);
    int nice = getpriority(PRIO_PROCESS, (id_t)getpid());
    if (nice != getpriority(PRIO_PROCESS, (id_t)tp_thread_id())) tp_set_thread_nice(nice);
    tp_reset_float_mode();
}

uintptr_t tp_stack_end(void) {
    pthread_attr_t attributes;
    void *end = NULL;
    size_t size = 0;
    if (pthread_getattr_np(pthread_self(), &attributes) != 0) return 0;
    pthread_attr_getstack(&attributes, &end, &size);
    pthread_attr_destroy(&attributes);
    /* The first stack, which has the auxiliary data, grows on demand, and musl reports only how far it has. */
    uintptr_t top = (uintptr_t)end + size;
    struct rlimit limit;
    bool is_first = getauxval(AT_RANDOM) - (uintptr_t)end < size + (size_t)getpagesize();
    return is_first && getrlimit(RLIMIT_STACK, &limit) == 0 ? top - TP_MIN(top, limit.rlim_cur) : (uintptr_t)end;
}

/* Weak, and dlopen by its name, so that a static program needs no loader and links without a warning. */
#pragma weak dladdr
#pragma weak dlsym

void tp_stay_loaded(void) {
    static const char here;
    Dl_info module;
    if (!dladdr || !dlsym || !dladdr(&here, &module)) return;
    __typeof__(dlopen) *open_module;
    *(void **)&open_module = dlsym(RTLD_DEFAULT, "dlopen");
    if (open_module) open_module(module.dli_fname, RTLD_LAZY | RTLD_NOLOAD | RTLD_NODELETE);
}

int tp_current_cpu(void) { return sched_getcpu(); }

void tp_exit_thread_at_once(void) {
    /* musl has the kernel clear a lock at a thread's exit, and only its own way out takes that lock. */
    syscall(SYS_set_tid_address, NULL);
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

bool tp_open_doorbell(int ends[2]) {
    ends[0] = ends[1] = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    return ends[0] >= 0;
}
