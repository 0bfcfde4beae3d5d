#include "process.h"

#include "call.h"

unsigned tp_generation;

static void start_afresh(void) {
    struct worker *worker = tp_self;
    tp_generation++;
    tp_self = NULL;
    tp_helpers_reset();
    tp_calls_reset();
    if (!worker) return;
    store_relaxed(&worker->forks.slow_below, SIZE_MAX); /* the joins on this stack end by the path that checks */
    /* A mask survives exec, and few programs expect to start with SIGTERM blocked. */
    if (!worker->pool->adopted) pthread_sigmask(SIG_SETMASK, &worker->pool->creators_mask, NULL);
}

__attribute__((constructor)) static void watch_for_fork(void) { pthread_atfork(NULL, NULL, start_afresh); }
