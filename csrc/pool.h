/* The scheduler's nouns: executor, pool, permit and worker. Each field says what guards it;
 * "pool lock" is pool->lock, "own" is the worker's own thread, and "fixed" is set before sharing.
 *
 * Lock order: the pool lock; a queue's tail; its head; a group or a worker's forks. */
#ifndef TP_POOL_H
#define TP_POOL_H

#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <time.h>

#include "chaselev.h"
#include "helper.h"
#include "host.h"
#include "notice.h"
#include "process.h"
#include "queue.h"
#include "spin.h"

/* Each permit has a set that only its holder writes, so that workers share no line per task. Each
 * executor has one for everything else. A figure is the sum over all sets. */
enum counter {
    COUNT_SPAWNED,  /* entries of the pool itself that did not come through its queue */
    COUNT_ENDED,    /* entries of the pool itself that ran or were dropped */
    COUNT_DEPARTED, /* outside entries that gave up their place */
    COUNT_STALE,    /* queued tickets whose job is gone; a single set may wrap below zero */
    COUNT_COMPLETED,
    COUNT_CANCELLED,
    COUNT_STEALS,
    COUNT_JOINS, /* outermost ones that nobody helped with */
    COUNTERS
};

struct histogram {
    _Atomic uint64_t buckets[TPOOL_HISTOGRAM_BUCKETS];
    _Atomic uint64_t sum_ns;
};

enum kind { KIND_POOL, KIND_LANE, KIND_RUNNING, KIND_IN_FLIGHT };

/* An executor. Views form a tree whose root is a pool; a lane is a root without views. */
struct tpool {
    /* Read per task, rarely written. */
    struct pool *pool; /* fixed, like the next four */
    tpool_t *parent;
    enum kind kind;
    int depth;
    size_t queue_size;
    _Atomic int limit;             /* written under the pool lock; a root's is its parallelism */
    _Atomic bool one_at_a_time;    /* written under the pool lock: it or an ancestor is serial */
    _Atomic bool sealed;           /* written under the pool lock: this very executor was closed */
    _Atomic bool closing;          /* written under it and tail_lock: it or an ancestor was */
    _Atomic bool cancelling;       /* likewise: a shutdown's deadline has passed */
    _Atomic bool announced;        /* written under the pool lock: the pool knows of this view's queue */
    _Atomic bool fences_starts;    /* room.h */
    _Atomic bool much_room_wanted; /* written under tail_lock: much_room has notices */
    _Atomic bool room_wanted;      /* written under tail_lock: room has notices */

    /* The bound on the queue; all under tail_lock. */
    alignas(TP_LINE) uint64_t admitted; /* outside entries, ever */
    uint64_t departed_seen;             /* a past sum of COUNT_DEPARTED */
    struct notices room, much_room;
    uint64_t departed_at_offer; /* when much_room last fired */
    struct spin_record room_spin, idle_spin;
    struct spin_record caller_spin; /* of callers from outside that wait for a result */

    struct queue queue;
    alignas(TP_LINE) _Atomic uint64_t counts[COUNTERS];

    /* The tree and its slots; all under the pool lock. */
    alignas(TP_LINE) struct link children;
    struct link sibling;
    struct link ready;     /* turns that could start a task if this executor has a slot free */
    struct link turn;      /* in the parent's ready */
    struct link own_turn;  /* in ready, for this view's own queue */
    struct link held_back; /* in pool->held_back */
    int used;              /* slots */
    int started;           /* unfinished tasks of this very view */
    int load;              /* started tasks and announced queues of the views at and below here */
    struct notices idle;
    tpool_t *next_unused;
    uint64_t completed_below, cancelled_below; /* by views that are gone */
    uint64_t transfers, overdrafts;            /* at and below here */
    _Atomic(struct worker *) occupant;         /* of a lane, or of an in-flight view's latest slot */

    _Atomic int refs; /* handles; a view's drop under the pool lock, and count in its root's too */
    struct histogram queue_wait, reclaim_wait; /* at and below here */
};

/* The right to run task code, and the tasks that go with it. It lives as long as its pool. */
struct permit {
    struct deque deque;                                 /* owned by the holder */
    alignas(TP_LINE) _Atomic uint64_t counts[COUNTERS]; /* written by the holder */
    int64_t until_fair_turn;                            /* the holder's, like the next two */
    unsigned fair_turns;
    uint64_t spawned_at_round;
    _Atomic bool emptied;                             /* set by the holder, cleared by the dozer */
    alignas(TP_LINE) _Atomic(struct worker *) holder; /* written under the pool lock */
    uint64_t joins_seen;                              /* pool lock: by the dozer */
    struct permit *next_free;                         /* pool lock */
    int index;                                        /* fixed */
};

/* Which limits a waiter may exceed, because their holders have stalled. */
enum overdue { OVERDUE_NO, OVERDUE_SLOTS, OVERDUE_PERMIT };

/* A returner's or an awaited task's place in line; under the pool lock. */
struct want {
    struct link link;
    int64_t since;
    enum overdue overdue;
};

/* The second half of a join. */
struct fork {
    tpool_fn fn; /* NULL for the host's */
    void *arg;
    tpool_t *executor;
    struct worker *thief; /* written under the forks' lock, like done */
    _Atomic bool done;
    bool awaited; /* forks' lock: the owner sleeps until it is done */
};

/* A worker's stack of forks; fork.h has the protocol. */
struct forks {
    _Atomic size_t bottom;     /* written by the owner */
    _Atomic size_t slow_below; /* written under lock: the owner's steps below this index synchronise */
    size_t capacity;           /* written by the owner under lock, like stack */
    struct fork *stack;
    _Atomic size_t top;   /* written under lock: all below are stolen */
    _Atomic size_t split; /* written under lock: all below may be stolen */
    struct lock lock;
};

/* What a worker has to do when a piece of work ends. */
struct run {
    bool counted;              /* it is a task, not a stolen fork or a lane's sleep */
    bool ends_entry;           /* the pool counts it as outstanding */
    int blocking_depth;        /* of open blocking sections */
    struct tpool_group *group; /* to tell, if it is a job */
    struct worker *victim;     /* to tell, if it is a stolen fork */
    size_t fork_index;
};

/* A piece of work that is suspended while another runs inline above it. */
struct scope {
    struct scope *outer;
    tpool_t *executor;
    struct run run;
};

/* What a worker knows of how much its help has been worth; see doze.h. */
struct usefulness {
    int64_t woke_at;
    uint64_t futile_until; /* the serial up to which it was worth nothing */
    int crumbs;            /* tasks that it had to look for, since crumbs_at */
    int64_t crumbs_at;
    uint64_t others_seen; /* tasks that the other workers had ended by then */
};

/* Under the pool lock; see doze.h. */
struct doze {
    _Atomic(struct worker *) dozer; /* or NULL; also read without the lock */
    int limit;                      /* held permits beyond which no worker is woken for queued work */
    int64_t looked_at;              /* the last look, and what it saw */
    uint64_t ended_seen, tail_seen;
};

enum state { STATE_GONE, STATE_STARTING, STATE_IDLE, STATE_HOLDING, STATE_BLOCKED, STATE_RETURNING, STATE_STOPPING };

/* One thread of a pool. The record lives as long as the pool and is reused, so a thief may hold a
 * pointer to it at any time.
 *
 * Fields marked "lent" are the worker's own, except that while it waits on its latch they belong
 * to whoever holds the pool lock. */
struct worker {
    struct forks forks;

    alignas(TP_LINE) tpool_t *fork_executor; /* own: executor, while a join on it may just fork */
    struct pool *pool;                       /* fixed */
    struct permit *permit;                   /* lent */
    tpool_t *view;                           /* lent: whose running slots it holds or wants */
    _Atomic(tpool_t *) executor;             /* written by own: of the work that runs; else NULL */
    struct run run;                          /* own */
    struct scope *scopes;                    /* own: innermost first */
    _Atomic uint64_t serial;                 /* written by own: counts boundaries */
    _Atomic int64_t since;                   /* about when the present task or state began */
    _Atomic(struct job *) mail;              /* written under the pool lock: broadcasts to run */
    bool searching;                          /* lent: counted in pool->searching */
    bool napped;                             /* own: its last work was a lane's sleep */
    bool has_long_tasks;                     /* own: its last few dozen took a clock tick or more */
    bool may_hold_host;                      /* own: it ran the host's code last, so sleep through the host */
    int cpu;                                 /* lent: where it last went to sleep */
    bool wants_permit;                       /* lent: it waits for work and gave up its permit for that */
    uint32_t view_epoch;                     /* lent: see pool->view_epoch; 0 if it must not stay */
    uint32_t random;                         /* own */
    struct usefulness usefulness;            /* own */
    struct spin_record search_spin, handoff_spin, wait_spin;
    int64_t gather_until; /* own, like the next two; see search.c */
    int64_t fair_turn_at;
    uint64_t pushed_seen;

    /* Work that was picked for it; lent. */
    bool handed;
    struct entry handed_entry;
    struct tpool_group *handed_group; /* if the entry is a job that is already claimed */

    _Atomic uint32_t latch;   /* opened once for each time it is taken off a list */
    struct worker *next_wake; /* pool lock, then the waker's */

    /* Under the pool lock. */
    enum state state;
    struct link all;            /* in pool->workers */
    struct link place;          /* in pool->sleepers or pool->unused */
    struct link stranded;       /* in pool->stranded */
    struct want want;           /* in pool->returners */
    struct waiter *mail_waiter; /* its wait for a broadcast, which new mail must interrupt */
    int64_t cpu_seen;           /* the overdraft watch's last sample; -1 if none */
    uint64_t serial_seen;
    int stalled_samples;

    /* Set as the thread starts. */
    int id, thread_id;
    int pinned_cpu; /* own; -1 if none */
    bool permanent;
    clockid_t cpu_clock;

    _Atomic(const char *) waits_for;       /* written by own, for the dump */
    _Atomic(const struct worker *) joiner; /* written by own: whose task the fork that it stole is part of */
    struct tpool_group *call;              /* calls lock (call.c): the tpool_do that it waits for */
    uintptr_t host_worker;                 /* own: the host's handle for this thread */
    sigset_t outer_signal_mask;            /* own: from before the host came */
    struct scope *spare_scopes;            /* own: for the host, which has no C frame to keep them in */
};

enum { CPU_CLASSES = 64 };

/* The threads and permits behind a root executor. */
struct pool {
    tpool_t root;

    /* Hints that are read per task without the lock, and written under it only on a change. */
    alignas(TP_LINE) _Atomic bool yield_wanted; /* the next worker at a boundary gives up its permit */
    _Atomic bool wakeable;                      /* new work could get a permit and a thread */
    _Atomic bool cpus_filled;                   /* there is a holder for every CPU */
    _Atomic bool views_ready;                   /* root.ready is not empty */
    _Atomic bool any_stranded;                  /* stranded is not empty */
    _Atomic bool idle_wanted;                   /* someone waits for the pool to run dry */
    _Atomic bool recording;                     /* a timeline */
    _Atomic uint32_t view_epoch; /* odd; changes when a worker that stays in one view should look around */
    _Atomic int permit_count;    /* of permits, whose elements are fixed */
    struct permit **permits;
    const tp_host_t *host; /* fixed, like the next two; NULL in a C-only pool */
    uintptr_t host_pool;
    int cpus;
    unsigned generation;        /* fixed: tp_generation at its creation */
    _Atomic bool private_forks; /* tp_fence_others works */

    alignas(TP_LINE) _Atomic int searching; /* workers that hold a permit and will look everywhere */

    /* Under the pool lock. */
    alignas(TP_LINE) struct lock lock;
    int held;    /* permits; above the limit after an overdraft or a resize */
    int blocked; /* workers that are blocked or returning */
    int budget;  /* held + blocked beyond which only awaited tasks start */
    struct permit *free_permits;
    struct link sleepers;   /* latest last */
    struct link returners;  /* oldest first */
    struct link awaited;    /* groups that a blocked task waits for; oldest first */
    struct link lenders;    /* waiters that hold an in-flight slot which their jobs need */
    struct link stranded;   /* blocked workers that have forks */
    struct link held_back;  /* views that must leave the last threads to others */
    struct worker *to_wake; /* by the next unlock, like the next two */
    tpool_t *to_free;
    struct notices due;
    struct doze doze;
    int returns_in_a_row;
    int vacated_cpu;                 /* by a worker that gives up its permit in this hold of the lock; else -1 */
    int64_t vacated_at[CPU_CLASSES]; /* when that last happened, by CPU modulo the size */
    uint32_t random;
    bool views_next;  /* whether a view or the pool's own work gets the next free permit */
    bool any_overdue; /* among awaited */
    bool in_loop;     /* a lane is in its event loop's sleep */
    bool napping;     /* and has not been told to wake */
    bool drained;     /* closed, with nothing left to run */

    /* Threads; under the pool lock. */
    struct link workers, unused;
    int threads;      /* including those that are wanted, starting or stopping */
    int wanted;       /* not yet made */
    int starting;     /* wanted, or made and not yet ready */
    int unconfigured; /* of the first min_threads: not yet past their thread settings */
    int unstarted;    /* of the first min_threads: not yet past their start hook */
    int start_error;  /* their first */
    int permanents_wanted;
    int records;
    bool backing_off; /* a thread failed to start, so none is asked for until retry_at */
    int64_t retry_at, backoff_ns;
    bool has_zombie;
    pthread_t zombie; /* the latest thread to exit; each joins the one before */
    struct notices configured, started, stopped;
    uint64_t thread_cap_hits;
    struct helper *helper; /* NULL once the pool has stopped */
    struct chore spawner;

    /* The overdraft watch; under the pool lock. */
    struct chore watch;
    bool watching;
    int64_t overdraft_delay_ns, sampled_at, overdue_at;

    struct lock join_lock;     /* held while the zombie is joined */
    _Atomic int holds;         /* one for all handles, one for each thread; the last frees the pool */
    struct lock timeline_lock; /* innermost */
    struct timeline *timeline;

    /* Fixed. */
    tpool_config_t config; /* with defaults filled in, and its pointers aimed below */
    tpool_task_t nap;      /* a lane's sleep, if config.wake is set */
    bool adopted;          /* a lane on its caller's thread */
    bool host_configures;  /* see tp_host_options_t */
    char name[16];
    int *cpu_list;
    sigset_t creators_mask; /* of signals */
};

/* The calling thread's worker, or NULL. */
extern TP_THREAD_LOCAL struct worker *tp_self;

/* The calling thread has woken one of the host's waiters, which the host will run in this thread's
 * stead, if it sleeps, or else only after waking another thread. */
extern TP_THREAD_LOCAL bool tp_woke_host;

static inline bool take_woke_host(void) {
    bool woke = tp_woke_host;
    tp_woke_host = false;
    return woke;
}

static inline bool is_inherited(const struct pool *pool) { return unlikely(pool->generation != tp_generation); }

/* Why no call may use this handle, or 0. */
static inline int check_handle(const tpool_t *executor) {
    return !executor ? EINVAL : is_inherited(executor->pool) ? ESHUTDOWN : 0;
}

static inline bool is_view(const tpool_t *executor) { return executor->parent != NULL; }
static inline bool is_lane(const struct pool *pool) { return pool->root.kind == KIND_LANE; }
static inline int limit_of(const tpool_t *executor) { return load_relaxed(&executor->limit); }
static inline tpool_t *view_or_null(tpool_t *executor) { return is_view(executor) ? executor : NULL; }

/* Visits a view and the views above it; nothing for a root or NULL. */
#define each_view(view, innermost)                                                                                     \
    for (tpool_t * (view) = (innermost); (view) && (view)->parent; (view) = (view)->parent)

static inline bool is_within(const tpool_t *executor, const tpool_t *ancestor) {
    while (executor && executor->depth > ancestor->depth) executor = executor->parent;
    return executor == ancestor;
}

/* The executor after this one in a walk of the tree below top, or NULL. Under the pool lock. */
static inline tpool_t *next_below(tpool_t *executor, const tpool_t *top) {
    if (!list_empty(&executor->children)) return container_of(executor->children.next, tpool_t, sibling);
    for (; executor != top; executor = executor->parent)
        if (executor->sibling.next != &executor->parent->children)
            return container_of(executor->sibling.next, tpool_t, sibling);
    return NULL;
}

/* The caller's worker if the caller is a task of any executor, else NULL. Hooks are not tasks. */
static inline struct worker *task_worker(void) {
    struct worker *worker = tp_self;
    return worker && load_relaxed(&worker->executor) ? worker : NULL;
}

/* The same, if that makes the caller inside executor. */
static inline struct worker *inside_worker(const tpool_t *executor) {
    struct worker *worker = task_worker();
    return worker && worker->pool == executor->pool ? worker : NULL;
}

/* Whether the caller is a thread of executor's pool that is in no task, as in a hook. */
static inline bool in_hook_of(const tpool_t *executor) {
    return tp_self && tp_self->pool == executor->pool && !task_worker();
}

/* What a worker, which may be NULL, must call now and then while it spins; or NULL. */
static inline tp_touch_fn touch_of(const struct worker *worker) {
    return worker && worker->may_hold_host ? worker->pool->host->touch : NULL;
}

/* Whether work that is suspended on this worker is within executor. */
static inline bool suspended_within(const struct worker *worker, const tpool_t *executor) {
    for (const struct scope *scope = worker->scopes; scope; scope = scope->outer)
        if (is_within(scope->executor, executor)) return true;
    return false;
}

/* Whether any work on this worker's stack is. */
static inline bool occupies(const struct worker *worker, const tpool_t *executor) {
    return is_within(load_relaxed(&worker->executor), executor) || suspended_within(worker, executor);
}

/* Adds to a figure of executor, in the caller's permit where that is possible. */
static inline void count(tpool_t *executor, enum counter counter, uint64_t n) {
    struct worker *worker = tp_self;
    if (worker && &worker->pool->root == executor && worker->permit)
        add_owned(&worker->permit->counts[counter], n);
    else
        atomic_fetch_add(&executor->counts[counter], n);
}

/* A figure of this very executor, without the views below it. */
static inline uint64_t total(tpool_t *executor, enum counter counter) {
    uint64_t sum = atomic_load(&executor->counts[counter]);
    int permits = is_view(executor) ? 0 : atomic_load(&executor->pool->permit_count);
    for (int i = 0; i < permits; i++) sum += atomic_load(&executor->pool->permits[i]->counts[counter]);
    return sum;
}

static inline void histogram_add(struct histogram *histogram, int64_t ns) {
    uint64_t whole_us = ns > 0 ? (uint64_t)(ns - 1) / TP_MICROSECOND : 0;
    int bucket = whole_us ? 64 - __builtin_clzll(whole_us) : 0;
    atomic_fetch_add(&histogram->buckets[TP_MIN(bucket, TPOOL_HISTOGRAM_BUCKETS - 1)], 1);
    atomic_fetch_add(&histogram->sum_ns, (uint64_t)TP_MAX(ns, 0));
}

/* Marsaglia's xorshift; the state must not be 0. */
static inline uint32_t next_random(uint32_t *state) {
    *state ^= *state << 13;
    *state ^= *state >> 17;
    return *state ^= *state << 5;
}

/* Sets a hint without dirtying its line when it is right already. A stale true only costs its reader a
 * look under the lock, so only setting one needs the full order. */
static inline void set_hint(_Atomic bool *hint, bool value) {
    if (load_relaxed(hint) == value) return;
    if (value)
        atomic_store(hint, true);
    else
        store_release(hint, false);
}

#endif
