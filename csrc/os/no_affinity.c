/* For a system that does not let a thread choose its CPUs. */
#include "common.h"

#include <unistd.h>

int tp_affinity_cpus(void) { return (int)sysconf(_SC_NPROCESSORS_ONLN); }
int tp_process_cpus(void) { return tp_affinity_cpus(); }
int tp_current_cpu(void) { return -1; }
void tp_take_process_cpus(void) {}

int tp_set_thread_cpus(const int *cpus, size_t count) {
    (void)cpus;
    (void)count;
    return ENOTSUP;
}
