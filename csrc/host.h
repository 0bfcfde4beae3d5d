/* The seam for a host: a runtime, Go here, that runs its own tasks in its own frames. It is not
 * part of the public API.
 *
 * The host names its tasks by nonzero handles, and C never calls one: wherever the C API would run a
 * task, the call here returns its handle instead. So no C frame lies above a panic. And wherever
 * the C API would put an outside caller to sleep, the call here leaves the waiting to the host. */
#ifndef TP_HOST_H
#define TP_HOST_H

#include "tpool.h"

enum { TP_LATCH_CLOSED, TP_LATCH_OPEN, TP_LATCH_SLEPT_ON, TP_LATCH_IN_HOST };

/* The host's side. */
typedef struct tp_host {
    /* Called once on each new thread. It calls tp_host_next until 0, or returns why it cannot start. */
    int (*reside)(uintptr_t host_pool);
    void (*run)(uintptr_t handle); /* only where a C task leaves no way to return the handle */
    void (*cancel)(uintptr_t handle);
    void (*notify)(uintptr_t handle);
    void (*wake)(uintptr_t host_pool); /* a lane's event loop */
    /* Sleeps while *latch is TP_LATCH_SLEPT_ON, on a thread that has run host code. It may return
     * early. It either uses futex(2), or swaps in TP_LATCH_IN_HOST and waits for a notify of the
     * worker's handle. */
    void (*sleep)(uintptr_t worker, uint32_t *latch, int64_t timeout_ns);
    /* Does nothing. A spinning thread calls it so that the host does not take it for a sleeping one. */
    void (*touch)(void);
    void (*native)(bool entering); /* around each C task; may be NULL */
} tp_host_t;

typedef struct {
    const tp_host_t *host;
    uintptr_t host_pool;
    uintptr_t sleep; /* the handle of a lane's event loop, or 0 */
    int cpus;        /* on which host code can run at once */
    bool lane;
    /* The threads get their settings only in tp_host_arrive, when the host can no longer clone its own
     * threads from them. A refusal then comes from tp_host_start_error rather than from this call. */
    bool configures;
    bool adopt; /* the caller is the lane's thread; it resides by itself and calls tp_host_abandon */
} tp_host_options_t;

typedef struct {
    int result;
    tpool_t *pool; /* even after a failure, if there is one to close */
} tp_host_made_t;

/* Returns once the first threads run, without waiting for any host code. */
tp_host_made_t tp_host_create(const tpool_config_t *config, tp_host_options_t options);
void tp_host_abandon(void);

/* The first error of the first threads, once they have started. */
int tp_host_start_error(tpool_t *pool);

/* A result, and a handle or count that goes with it. */
typedef struct {
    int result;
    uintptr_t value;
} tp_host_step_t;

/* ---- On a worker ---- */

enum { TP_WAS_CANCELLED = 1, TP_WOKE_HOST = 2 }; /* about the task that ends */

/* Ends the last task and returns the next, or 0 when the thread must stop. */
uintptr_t tp_host_next(unsigned last);

/* Ends a task that a call below gave the host to run inline. */
void tp_host_leave(unsigned last);

/* The first and last calls of reside; 0 or an errno value. The handle is the host's for this thread. */
int tp_host_arrive(uintptr_t handle);
void tp_host_depart(void);

/* Ends the thread, for a reside that cannot return; error is what it would have returned. */
_Noreturn void tp_host_exit(int error);

/* That handle, or 0 off the host's workers. */
uintptr_t tp_host_worker(void);

/* ---- Submitting; none of these waits for room ---- */

int tp_host_submit(tpool_t *executor, uintptr_t handle);
tp_host_step_t tp_host_submit_batch(tpool_t *executor, const uintptr_t *handles, size_t n);

/* A call. In a task: EINPROGRESS if the host is to run it inline, else EBUSY, and it must use a
 * group. From outside: submits it and spins briefly until *done is 1. */
int tp_host_call(tpool_t *executor, uintptr_t handle, const uint32_t *done);

/* ---- Groups ---- */

/* The host must keep a group's executor alive while it calls these. */
typedef struct {
    int result;
    size_t posted;
    tpool_group_t *group;
} tp_host_post_t;

tpool_group_t *tp_host_group(tpool_t *executor, bool of_many);
int tp_host_group_submit(tpool_group_t *group, uintptr_t handle);
tp_host_post_t tp_host_broadcast(tpool_t *pool, uintptr_t handle);
void tp_host_group_drop(tpool_group_t *group);

/* One step of a wait. 0: finished. EINPROGRESS: run the handle inline. EDEADLK. EINTR: *interrupt is
 * set, which tp_host_group_interrupt must follow. EXDEV: the caller is no task, and waits by itself.
 * A waiter that may give up runs nothing inline, unless the work needs the slot that it holds. */
enum { TP_FIRST_STEP = 1, TP_MAY_GIVE_UP = 2 };
tp_host_step_t tp_host_group_await(tpool_group_t *group, unsigned how, const uint32_t *interrupt);
void tp_host_group_interrupt(tpool_group_t *group);

/* Brackets a call through a group. Both do nothing off a task; EDEADLK needs no end. */
int tp_host_call_begin(tpool_group_t *call);
void tp_host_call_end(void);

/* ---- Joins ---- */

enum tp_fork {
    TP_FORKED,   /* run the first half, then tp_host_join */
    TP_SERIAL,   /* run both halves */
    TP_ELSEWHERE /* make a call to the executor, and fork from there */
};

enum tp_fork tp_host_fork(tpool_t *executor, uintptr_t handle);

/* One step of ending the newest fork. EAGAIN: it was not stolen, so run it. EINPROGRESS: run the
 * handle inline, and call again with first false. 0: its thief is done. */
tp_host_step_t tp_host_join(bool first);

/* ---- Loops ---- */

typedef struct {
    size_t next; /* atomic */
    size_t n, permits;
} tp_loop_t;

typedef struct {
    size_t lo, hi;
    int64_t claimed_at;
} tp_chunk_t;

tp_loop_t tp_loop_make(const tpool_t *executor, size_t n);

/* A task's next chunk, given its last, which is zeroed at first. An empty one if none is left. */
tp_chunk_t tp_loop_claim(tp_loop_t *loop, tp_chunk_t last);

/* ---- Bags of handles; results come by value, so that nothing of the host's escapes ---- */

int tp_host_bag_add(tpool_bag_t *bag, uintptr_t handle);

/* Takes an item, or only peeks at one. 0 if there is none. */
uintptr_t tp_host_bag_get(tpool_bag_t *bag, bool take);

typedef struct {
    int result;
    void **items; /* for the host to free */
    size_t count;
} tp_host_items_t;

/* Takes every item, or only copies them. */
tp_host_items_t tp_host_bag_get_all(tpool_bag_t *bag, bool take);

/* ---- Waiting for an executor ---- */

/* A submitter that finds the queue full waits for TP_MUCH_ROOM, but only for TP_PATIENCE_NS, and
 * tries again before it waits for TP_ROOM. So it wakes once for many places if they free quickly. */
#define TP_PATIENCE_NS 1000000

enum tp_event { TP_MUCH_ROOM, TP_ROOM, TP_IDLE, TP_STOPPED, TP_CONFIGURED, TP_STARTED };

typedef struct tp_host_notice tp_host_notice_t;

/* NULL with errno EALREADY (no need to wait), ESHUTDOWN or ENOMEM. Otherwise host->notify gets the
 * handle, unless tp_host_disarm returns true; after either, the host frees the notice. */
tp_host_notice_t *tp_host_arm(tpool_t *executor, enum tp_event event, uintptr_t handle);
bool tp_host_disarm(tp_host_notice_t *notice);

int tp_host_may_wait(const tpool_t *executor);
void tp_host_cancel_queued(tpool_t *executor);

#endif
