/* A helper is a thread that makes a pool's later threads and keeps its timers. A new thread inherits
 * much from the one that makes it: affinity, priority, floating-point mode, namespaces, seccomp
 * filters. A helper runs no task and no hook, so it passes on just what its own creator had. */
#ifndef TP_HELPER_H
#define TP_HELPER_H

#include "list.h"

struct helper;

/* Something for a helper to do. link and due are guarded by the helper's lock. */
struct chore {
    struct link link;
    int64_t due;
    void (*run)(struct chore *chore);
};

enum helper_use {
    HELPER_OF_LANES, /* shared: a lane needs one only for the executors that its tasks make */
    HELPER_OF_HOST,  /* shared, and kept for good: the host makes executors on threads that are all alike */
    HELPER_OF_POOL,  /* always new */
};

/* Gives a reference to a helper, which the calling thread starts if need be. 0 or an errno value. */
int tp_helper_get(enum helper_use use, struct helper **helper);
struct helper *tp_helper_retain(struct helper *helper);

/* The last release ends the thread, and waits for that if it is told to and can. */
void tp_helper_release(struct helper *helper, bool joins);

/* Has chore->run called once at the instant due, or earlier if it was already scheduled so. A NULL
 * helper does nothing. */
void tp_helper_schedule(struct helper *helper, struct chore *chore, int64_t due);

/* Returns once the chore is neither scheduled nor running, unless it is the caller. */
void tp_helper_forget(struct helper *helper, struct chore *chore);

/* In the child of a fork, which has none of the parent's helpers. */
void tp_helpers_reset(void);

#endif
