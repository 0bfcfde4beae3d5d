/* The books on a pool's threads, and with the last thread, the pool's memory. worker.c has a thread's life. */
#ifndef TP_THREAD_H
#define TP_THREAD_H

#include "../base/helper.h"
#include "state.h"

enum { MOST_GROWN_THREADS = 5000 };

/* Under the pool lock unless noted. */
struct pool_thread {
    struct link records, unused;
    int last_id;
    int wanted;            /* threads that are yet to be made */
    int permanents_wanted; /* among them */
    int unconfigured;      /* of the first min_threads: not yet past their thread settings */
    int unstarted;         /* not yet past their start hook */
    int start_error;       /* their first */
    bool backing_off;      /* a thread or permit could not be made, so none is asked for until retry_at */
    int64_t retry_at, backoff_ns;
    int grown, reserve_grown; /* threads allowed beyond the default: for any work, and for awaited tasks alone */
    int ceiling;              /* that the process's limits put on all of that */
    bool denied;              /* work lacked only a thread at the last dispatch, in a pool that grows */
    uint64_t returns_seen;
    int64_t returned_at, grown_at;
    bool has_zombie;
    pthread_t zombie;        /* the latest thread to exit; each joins the one before */
    struct notices watchers; /* of those who wait for the first threads, or for the last to stop */
    struct helper *helper;   /* NULL once the pool has stopped */
    struct chore spawner;
    sigset_t creators_mask; /* fixed */
    struct lock join_lock;  /* held while the zombie is joined */
    _Atomic int holds;      /* one for all handles, one for each thread; the last frees the pool */
};

/* Set as the thread starts. */
struct worker_thread {
    struct link record, unused; /* pool lock */
    int id;
    _Atomic int os_id; /* own, like cpu_clock; 0 until it is known, -1 if the system has none */
    _Atomic(tp_cpu_clock_t) cpu_clock;
    bool permanent;
    uintptr_t host_handle; /* own: the host's for this thread, like the next two */
    sigset_t mask_without_host;
    int pinned_cpu; /* -1 if none */
};

void tp_threads_init(struct pool *pool, void (*spawn)(struct chore *));

/* Gets a new pool its helper. 0 or an errno value. */
int tp_threads_get_helper(struct pool *pool);

/* All from here to the next such comment need the pool lock. Threads, with those that are wanted or stopping. */
int tp_threads(const struct pool *pool);
int tp_threads_starting(const struct pool *pool);

/* Notes whether work lacks only a thread; and at each of the watch's looks, raises the cap if that has lasted. */
void tp_threads_deny(struct pool *pool, bool denied);
void tp_threads_grow(struct pool *pool, bool for_awaited);

/* Takes the process's limits into account: so many more threads may be made. */
void tp_threads_set_room(struct pool *pool, int room);

/* Has the helper make one more thread, if the cap allows. That thread will dispatch. */
void tp_thread_request(struct pool *pool);
void tp_threads_withdraw_requests(struct pool *pool);

/* Nothing announces that a thread or memory can be had again, so the helper dispatches later. */
void tp_back_off(struct pool *pool);

/* A record that is GONE, or NULL if there is no memory; and the return of one. */
struct worker *tp_record_take(struct pool *pool);
void tp_record_return(struct worker *worker);

/* Turns a wanted thread into a starting worker with a hold on the pool; NULL if there is none or no memory. */
struct worker *tp_thread_enlist(struct pool *pool);

/* The steps of a start, each with 0 or why it failed; and the end, whether or not it got so far. */
void tp_thread_configured(struct worker *worker, int error);
void tp_thread_started(struct worker *worker);
void tp_thread_gone(struct worker *worker, int error);

/* The list for a watcher's notice. */
struct notices *tp_threads_watchers(struct pool *pool);

/* Makes the calling thread the zombie. true, with the one before in *before, if the caller must join that. */
bool tp_become_zombie(struct pool *pool, pthread_t *before);

/* These need no lock. Gives the calling thread the name, affinity and nice value; 0 or an errno value. */
int tp_thread_apply_settings(const struct pool *pool);

/* Notes which thread the calling worker is on. */
void tp_thread_identify(struct worker *worker, int os_id, tp_cpu_clock_t cpu_clock);

/* Applies the settings that go with a permit that the calling worker has just got. */
void tp_thread_follow_permit(struct worker *worker);

/* The host comes to the calling thread, with its handle, or leaves it, with 0. */
void tp_thread_set_host(struct worker *worker, uintptr_t handle);

/* Joins the last thread of a pool that has stopped, and so all of them; and lets its helper go. */
void tp_threads_join(struct pool *pool);

void tp_pool_hold(struct pool *pool);
void tp_pool_drop(struct pool *pool);

#endif
