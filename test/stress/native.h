#include "tpool.h"

struct native_task {
    tpool_t *executor;
    bool broadcasts;
    int runs;
    int failure; /* an errno value; EPROTO for a wrong result */
};

void run_native_task(void *arg);

/* The calling thread's own counters, which start at zero. */
enum { THREAD_COUNTERS = 32 };
int32_t *thread_counters(void);

/* What malloc has handed out; 0 where that cannot be told. */
long heap_kib(void);
