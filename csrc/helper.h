/* The process's one helper thread. It runs no task and no hook, so the workers that it makes
 * inherit nothing from a task's thread: no namespace, affinity, nice value or signal mask. */
#ifndef TP_HELPER_H
#define TP_HELPER_H

#include "base.h"

/* Something for the helper to do. link and due are guarded by the helper's lock. */
struct chore {
    struct link link;
    int64_t due;
    void (*run)(struct chore *chore);
};

/* Starts the helper unless it runs already; 0 or an errno value. It never exits. */
int tp_helper_start(void);

/* Has chore->run called once at the instant due, or earlier if it was already scheduled so. */
void tp_helper_schedule(struct chore *chore, int64_t due);

/* Returns once the chore is neither scheduled nor running, unless it is the caller. */
void tp_helper_forget(struct chore *chore);

#endif
