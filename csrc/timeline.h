/* The opt-in record of what a pool's threads did. */
#ifndef TP_TIMELINE_H
#define TP_TIMELINE_H

#include "pool.h"

enum event {
    EVENT_TASK_BEGIN,
    EVENT_TASK_END,
    EVENT_STEAL,
    EVENT_BLOCK,    /* it gave up its permit */
    EVENT_RETURN,   /* it waits to get one back */
    EVENT_TRANSFER, /* the calling thread handed it one */
    EVENT_RESUME,
};

void tp_timeline_record(struct worker *worker, enum event event);

static inline void trace(struct worker *worker, enum event event) {
    if (unlikely(load_relaxed(&worker->pool->recording))) tp_timeline_record(worker, event);
}

#endif
