/* Work that is meant for one worker alone: what dispatch picked as it woke the worker, and broadcasts. */
#ifndef TP_INBOX_H
#define TP_INBOX_H

#include "state.h"

struct worker_inbox {
    _Atomic bool has_broadcast; /* written under the pool lock */
    bool has_handed;            /* own, like handed */
    struct work handed;
    struct queue broadcasts; /* under the pool lock */
};

/* With the pool lock held, like the next: gives work to a worker that is being woken. */
void tp_hand(struct worker *worker, const struct work *work);

/* Adds a job of group for this worker; 0 or an errno value. */
int tp_post_broadcast(struct worker *worker, tpool_group_t *group, const tpool_task_t *task);

bool tp_take_handed(struct worker *worker, struct work *work);
bool tp_take_broadcast(struct worker *worker, struct work *work);

#endif
