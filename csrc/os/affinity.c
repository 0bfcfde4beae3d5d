/* Which CPUs a thread may run on. Linux and FreeBSD differ only in the two calls. */
#include "common.h"

#include <sched.h>
#include <unistd.h>

enum whose { OF_THREAD, OF_PROCESS };

#ifdef __FreeBSD__
#include <sys/cpuset.h>

typedef cpuset_t cpus_t;

/* A process's set is the union of its threads'. */
static bool get_cpus(enum whose whose, cpus_t *set) {
    return cpuset_getaffinity(CPU_LEVEL_WHICH, whose == OF_THREAD ? CPU_WHICH_TID : CPU_WHICH_PID, -1, sizeof *set,
                              set) == 0;
}

static bool set_cpus(const cpus_t *set) {
    return cpuset_setaffinity(CPU_LEVEL_WHICH, CPU_WHICH_TID, -1, sizeof *set, set) == 0;
}
#else
typedef cpu_set_t cpus_t;

static bool get_cpus(enum whose whose, cpus_t *set) {
    return sched_getaffinity(whose == OF_THREAD ? 0 : getpid(), sizeof *set, set) == 0;
}

static bool set_cpus(const cpus_t *set) { return sched_setaffinity(0, sizeof *set, set) == 0; }
#endif

static int count_cpus(enum whose whose) {
    cpus_t set;
    return get_cpus(whose, &set) ? (int)CPU_COUNT(&set) : (int)sysconf(_SC_NPROCESSORS_ONLN);
}

int tp_affinity_cpus(void) { return count_cpus(OF_THREAD); }
int tp_process_cpus(void) { return count_cpus(OF_PROCESS); }
int tp_current_cpu(void) { return sched_getcpu(); }

/* It is set only if it differs, as a seccomp filter may forbid the call. */
void tp_take_process_cpus(void) {
    cpus_t own;
    cpus_t process;
    if (get_cpus(OF_THREAD, &own) && get_cpus(OF_PROCESS, &process) && !CPU_EQUAL(&own, &process)) set_cpus(&process);
}

int tp_set_thread_cpus(const int *cpus, size_t count) {
    cpus_t wanted;
    cpus_t given;
    CPU_ZERO(&wanted);
    for (size_t i = 0; i < count; i++) {
        if (cpus[i] >= CPU_SETSIZE) return EINVAL;
        CPU_SET(cpus[i], &wanted);
    }
    /* EDEADLK is FreeBSD's word for a set that leaves the thread no CPU. */
    if (!set_cpus(&wanted) || !get_cpus(OF_THREAD, &given)) return errno == EDEADLK ? EINVAL : errno;
    /* The kernel silently drops the CPUs that are absent or outside the cpuset. */
    return CPU_EQUAL(&wanted, &given) ? 0 : EINVAL;
}
