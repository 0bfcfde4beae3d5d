/* A worker's loop: what it runs next. */
#ifndef TP_WORKER_H
#define TP_WORKER_H

#include "pool.h"

#include <unistd.h>

/* Ends the task that it last returned, if any, counting it under last_as. Then runs C tasks until
 * the next one is the host's, and returns its handle; or 0 when the thread must stop. */
uintptr_t tp_serve(struct worker *worker, enum counter last_as);

/* Runs a C task on this worker. */
static inline void run_native(struct worker *worker, const tpool_task_t *task) {
    const tp_host_t *host = worker->pool->host;
    if (unlikely(host && host->native)) host->native(true);
    task->fn(task->arg);
    /* The task forked and the child has returned from it. No host survives that. */
    if (is_inherited(worker->pool) && host) _exit(0);
    if (unlikely(host && host->native)) host->native(false);
}

/* Takes the ticket of the worker's oldest broadcast; false if it has none. */
bool tp_take_mail(struct worker *worker, struct entry *ticket);

#endif
