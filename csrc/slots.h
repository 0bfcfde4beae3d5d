/* The slots of views, and whose turn it is among them. Everything here needs the pool lock.
 *
 * A task takes the slots of its view and of all views above it in one step, and only with a permit
 * in hand. Nobody holds some of them while waiting for the rest, so nested limits cannot deadlock.
 * (A blocked task does keep its in-flight slots, but nobody waits for those with a slot in hand.) */
#ifndef TP_SLOTS_H
#define TP_SLOTS_H

#include "pool.h"

enum slots {
    SLOTS_RUNNING = 1,   /* held while the task runs */
    SLOTS_IN_FLIGHT = 2, /* held from its start to its end */
    SLOTS_ALL = SLOTS_RUNNING | SLOTS_IN_FLIGHT,
};

/* view may be NULL, which has no slots. An in-flight slot that work suspended on worker holds
 * serves the work above it too; worker may be NULL. */
bool tp_slots_free(tpool_t *view, enum slots which, const struct worker *worker);
void tp_slots_take(tpool_t *view, enum slots which, struct worker *worker);

/* Giving back the last in-flight slots may discard the view, which the unlock then frees. */
void tp_slots_give(tpool_t *view, enum slots which, struct worker *worker);

/* Picks the next task below from, by turns, and gives worker its slots. false if none may start. */
bool tp_slots_pick(tpool_t *from, struct worker *worker, struct entry *entry);

/* Brings a view's turn up to date with its queue and its limit. It may discard the view. */
void tp_view_review(tpool_t *view);

/* Keeps a view in memory, and from being idle, between a change of +1 and one of -1. */
void tp_view_add_load(tpool_t *view, int change);

/* Lets held-back views go on, if the pool has threads again. */
void tp_views_release_held(struct pool *pool);

/* Tells workers that stay in one view from task to task to look around at their next boundary. */
static inline void views_changed(struct pool *pool) { add_owned(&pool->view_epoch, 2); }

/* Whether the blocked tasks leave no more threads than the pool needs to use its permits. */
static inline bool short_of_threads(const struct pool *pool) {
    return pool->blocked >= pool->budget - limit_of(&pool->root);
}

/* Whether this very executor runs one task at a time, in order. From here on, no lock is needed. */
static inline bool is_serial(const tpool_t *executor) {
    return executor->kind == KIND_LANE || (executor->kind == KIND_IN_FLIGHT && limit_of(executor) == 1);
}

/* The outermost serial executor at or above this one, or NULL. */
static inline tpool_t *serial_above(tpool_t *executor) {
    tpool_t *outermost = NULL;
    for (; executor; executor = executor->parent)
        if (is_serial(executor)) outermost = executor;
    return outermost;
}

/* Whether the worker holds a lane or an in-flight slot that work in executor needs. */
static inline bool lends_slot(const struct worker *worker, const tpool_t *executor) {
    for (; executor; executor = executor->parent)
        if ((executor->kind == KIND_LANE || executor->kind == KIND_IN_FLIGHT) && occupies(worker, executor))
            return true;
    return false;
}

/* Whether that is the only one, so that the work can run nowhere else. */
static inline bool occupies_serial(const struct worker *worker, const tpool_t *executor) {
    for (; executor; executor = executor->parent)
        if (is_serial(executor) && occupies(worker, executor)) return true;
    return false;
}

#endif
