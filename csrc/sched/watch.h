/* The watch that keeps the cap from deadlocking. A task may block while it holds a lock, and every
 * permit then go to tasks that sleep on that lock. While anyone is in line, the helper thread samples
 * the holders' CPU clocks to detect this, and one waiter may then exceed the limit. It needs the pool lock. */
#ifndef TP_WATCH_H
#define TP_WATCH_H

#include "../base/helper.h"
#include "state.h"

/* Which limits a waiter may exceed, because their holders have stalled. */
enum overdue { OVERDUE_NO, OVERDUE_SLOTS, OVERDUE_PERMIT };

struct pool_watch {
    struct chore chore;
    int64_t due;      /* of the next look; 0 if there is none */
    int64_t delay_ns; /* for which a waiter waits behind stalled holders */
    int64_t sampled_at, overdrawn_at;
};

/* Of a holder. */
struct sample {
    int64_t sampled_at, cpu_ns;
    uint64_t progress;
    int64_t stalled_ns;
};

struct worker_watch {
    struct sample last;
    const struct worker *sleeper; /* the holder for whose sake it was rescued, as it was then; or NULL */
    struct sample sleepers;
    uint64_t rescued_in; /* its own serial */
};

void tp_watch_init(struct pool *pool, void (*look)(struct chore *));

/* Makes sure that the next look is scheduled. */
void tp_watch_start(struct pool *pool, int64_t now);

/* Begins a look. The caller must then start the watch again if anyone is still in line. */
void tp_watch_sample(struct pool *pool, int64_t now);

/* How far one who has waited since then for view's running slots and a permit may overdraw. */
enum overdue tp_watch_assess(struct pool *pool, tpool_t *view, int64_t since);

/* Whether a suspended task is to overdraw now, as a holder may be asleep on a lock of its; and whether
 * it must then not be suspended again, as that holder still is. */
bool tp_watch_rescues(struct worker *suspended);
bool tp_watch_shields(struct worker *worker);

#endif
