/* What the child of a fork does first; base/generation.h has the rule. */
#include "pool.h"

static void start_afresh(void) {
    struct worker *worker = tp_self;
    tp_generation++;
    tp_set_self(NULL);
    tp_driver = NULL;
    tp_helpers_reset();
    tp_cycles_reset();
    if (!worker) return;
    tp_forks_allow(worker, NULL, NULL);
    tp_forks_slow_down(worker); /* the joins on this stack end by the path that checks */
    /* A mask survives exec, and few programs expect to start with SIGTERM blocked. */
    if (!worker->pool->adopted && !worker->seat.is_seat)
        pthread_sigmask(SIG_SETMASK, &worker->pool->thread.creators_mask, NULL);
}

__attribute__((constructor)) static void watch_for_fork(void) { pthread_atfork(NULL, NULL, start_afresh); }
