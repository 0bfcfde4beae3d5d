/* The tree of views: their slots, and what each of them wants. It needs the pool lock.
 *
 * A task takes the slots of its view and of all views above it in one step, and only with a permit
 * in hand. Nobody holds some of them while waiting for the rest, so nested limits cannot deadlock.
 * (A blocked task does keep its in-flight slots, but nobody waits for those with a slot in hand.) */
#ifndef TP_VIEW_H
#define TP_VIEW_H

#include "account.h"

enum slots {
    SLOTS_NONE = 0,
    SLOTS_RUNNING = 1,   /* held while the task runs */
    SLOTS_IN_FLIGHT = 2, /* held from its start to its end */
    SLOTS_ALL = SLOTS_RUNNING | SLOTS_IN_FLIGHT,
};

/* The atomic fields are also read without the lock. */
struct executor_view {
    alignas(TP_LINE) _Atomic int limit; /* a root's is its parallelism */
    _Atomic bool one_at_a_time;         /* it or an ancestor is serial */
    _Atomic bool announced;             /* the pool knows that its queue has entries */

    alignas(TP_LINE) struct link children;
    struct link sibling;
    _Atomic(tpool_t *) proxy;          /* see work/views.c; it has one handle, which is this view's */
    _Atomic int returners;             /* of its own tasks */
    int suspended;                     /* tasks at or below here that have kept their slots up to this one */
    bool has_more;                     /* work that is in no queue was seen: forks, or for the pool, deques too */
    struct link held_back;             /* in the pool's */
    int used;                          /* slots */
    int started;                       /* unfinished tasks of this very view */
    int load;                          /* started tasks and announced queues of the views at and below here */
    _Atomic(struct worker *) occupant; /* of a lane, or of an in-flight view's latest slot */
    struct notices idle;               /* of those who wait for a view's load to be 0 */
    tpool_notice_t disposal;
};

struct pool_view {
    _Atomic bool any_ready;  /* a view wants a permit, and has the slots for it */
    _Atomic bool any_ranked; /* a view has been given a priority or a weight */
    _Atomic uint32_t epoch;  /* odd; changes when a worker that stays in one view should look around */
    int announced;           /* views */
    uint32_t arrivals;       /* counts the changes that started work should look at too */
    struct link held_back;   /* views that must leave the last threads to others */
};

struct worker_view {
    _Atomic int nested_slots; /* own: in-flight ones that it took for inline work */
    tpool_t *current;         /* own: whose running slots it holds or wants; NULL for the root */
    tpool_t *lent;            /* own: the innermost executor whose running slot it has lent, while it has no permit */
    uint32_t epoch;           /* own: the pool's, if it may go on to the view's next task without the lock */
};

/* Puts a new executor in the tree; false if there is no memory. */
bool tp_view_init(tpool_t *executor, int limit, int priority, int weight);
void tp_view_set_proxy(tpool_t *view, tpool_t *proxy);
void tp_set_limit(tpool_t *executor, int limit);
void tp_occupy_lane(struct worker *worker);

/* The executor after this one in a walk of the tree below top, or NULL. */
tpool_t *tp_next_below(tpool_t *executor, const tpool_t *top);

/* view may be NULL, which has no slots. An in-flight slot that work suspended on worker holds
 * serves the work above it too; worker may be NULL. */
bool tp_slots_free(tpool_t *view, enum slots which, const struct worker *worker);

/* Makes view the worker's current one, and takes those of its slots. */
void tp_slots_take(struct worker *worker, tpool_t *view, enum slots which);

/* Gives back slots of the current view. With the in-flight ones the worker leaves it, and the unlock may free it. */
void tp_slots_give(struct worker *worker, enum slots which);

/* Gives back the running slots of from, the worker's executor or one above, and of all above that; and takes them
 * again. */
void tp_slots_lend(struct worker *worker, tpool_t *from);
void tp_slots_regain(struct worker *worker);

/* Which wants the free slots of a view can meet. */
unsigned tp_view_lets_pass(const tpool_t *view);

/* Counts a returner in or out: among an executor's own, or as suspended in a view. */
void tp_view_add_returner(tpool_t *executor, bool suspended, int change);
void tp_view_note_more(tpool_t *executor, bool has_more);

/* Lets a worker that has just taken its slots keep them for the view's next task, if it has no rival. */
void tp_view_stay(struct worker *worker);

/* Brings an executor's wants up to date with its queue and its limit. The unlock may free a view. */
void tp_view_review(tpool_t *executor);

/* Keeps a view in memory, and from being idle, between a change of +1 and one of -1. */
void tp_view_add_load(tpool_t *view, int change);

/* The list for the notice of one who waits for the view to be idle. */
struct notices *tp_view_idle_waiters(tpool_t *view);

/* Lets held-back views go on, if the pool has threads again. */
void tp_views_release_held(struct pool *pool);

/* Tells workers that stay in one view from task to task to look around at their next boundary, and
 * has dispatch nudge the others. */
void tp_views_changed(struct pool *pool);

/* The workers that may be in tasks before only awaited tasks start, and whether the blocked ones
 * leave no more of those than the pool needs to use its permits. */
int tp_thread_budget(const struct pool *pool);
bool tp_short_of_threads(const struct pool *pool);

/* The rest need no lock. The outermost executor at or above this one that runs one task at a time, or NULL. */
tpool_t *tp_serial_above(tpool_t *executor);

/* Whether the worker holds a lane or an in-flight slot that work in executor needs; with only_one,
 * the only one that there is, so that the work can run nowhere else. */
bool tp_holds_slot_for(const struct worker *worker, const tpool_t *executor, bool only_one);

#endif
