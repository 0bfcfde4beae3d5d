/* What the files of this folder share. */
#ifndef TP_OS_COMMON_H
#define TP_OS_COMMON_H

#include "os.h"

/* macOS's CLOCK_MONOTONIC counts whole microseconds, and unlike its timed waits goes on while the machine sleeps. */
#ifdef __APPLE__
#define TP_CLOCK CLOCK_UPTIME_RAW
#else
#define TP_CLOCK CLOCK_MONOTONIC
#endif

static inline int64_t read_clock(clockid_t clock) {
    struct timespec now = {0}; /* which stays if the clock's thread has ended */
    clock_gettime(clock, &now);
    return now.tv_sec * TP_SECOND + now.tv_nsec;
}

/* pthread_create, with the caller's floating-point mode passed on. */
int tp_create_thread(pthread_t *thread, const pthread_attr_t *attributes, void *(*run)(void *), void *arg);

/* Gives the calling thread the process's affinity. */
void tp_take_process_cpus(void);

/* The soft limit on a resource; UINT64_MAX if there is none. */
uint64_t tp_limit_on(int resource);

/* tp_room_for_threads, for a process that may have most threads, and has so many and so many bytes mapped. */
int tp_room_within(int64_t most, int64_t threads, uint64_t mapped, size_t stack_size);

#endif
