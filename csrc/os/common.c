/* What POSIX gives every system. */
#include "os.h"

#include <limits.h>
#include <signal.h>
#include <time.h>
#include <unistd.h>

int64_t tp_read_clock(clockid_t clock) {
    struct timespec now = {0}; /* which stays if the clock's thread has ended */
    clock_gettime(clock, &now);
    return now.tv_sec * TP_SECOND + now.tv_nsec;
}

int64_t tp_now(void) { return tp_read_clock(CLOCK_MONOTONIC); }

int64_t tp_deadline(int64_t timeout_ns) {
    int64_t deadline;
    if (timeout_ns == INT64_MAX || __builtin_add_overflow(tp_now(), timeout_ns, &deadline)) return INT64_MAX;
    return deadline;
}

void tp_block_every_signal(sigset_t *old) {
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, old);
}

int tp_start_thread(pthread_t *thread, size_t stack_size, void *(*run)(void *), void *arg) {
    pthread_attr_t attributes;
    int error = pthread_attr_init(&attributes);
    if (error) return error;
    size_t smallest = (size_t)PTHREAD_STACK_MIN; /* above ours on some targets */
    if (stack_size) error = pthread_attr_setstacksize(&attributes, TP_MAX(stack_size, smallest));
    sigset_t callers;
    tp_block_every_signal(&callers);
    if (!error) error = pthread_create(thread, &attributes, run, arg);
    pthread_sigmask(SIG_SETMASK, &callers, NULL);
    pthread_attr_destroy(&attributes);
    return error;
}

/* A worker leaves asynchronous signals to the program, which may be waiting for them on a signalfd.
 * A fault's signal would kill the process if it were blocked, and a profiler's is meant for the
 * thread that uses the CPU. */
void tp_set_worker_signals(const sigset_t *creators) {
    static const int faults[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP, SIGSYS, SIGABRT};
    sigset_t mask;
    sigfillset(&mask);
    for (size_t i = 0; i < sizeof faults / sizeof *faults; i++) sigdelset(&mask, faults[i]);
    if (!sigismember(creators, SIGPROF)) sigdelset(&mask, SIGPROF);
    if (!sigismember(creators, SIGVTALRM)) sigdelset(&mask, SIGVTALRM);
    pthread_sigmask(SIG_SETMASK, &mask, NULL);
}
