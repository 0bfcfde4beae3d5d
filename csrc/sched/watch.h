/* The watch that keeps the cap from stalling the pool. A task may sleep with its permit, by mistake or
 * on a lock whose owner waits for a permit. While work may be waiting, the helper thread samples the
 * holders to detect this, and decides who may exceed a limit. It needs the pool lock. */
#ifndef TP_WATCH_H
#define TP_WATCH_H

#include "../base/helper.h"
#include "state.h"

/* Which limits a waiter may exceed, because their holders have stalled. */
enum overdue { OVERDUE_NO, OVERDUE_SLOTS, OVERDUE_PERMIT };

struct pool_watch {
    struct chore chore;
    int64_t due;        /* of the next look; 0 if there is none */
    bool was_wanted;    /* since the last */
    int64_t delay_ns;   /* for which a waiter waits behind stalled holders */
    int64_t stretch_ns; /* added to each delay while the host is short of CPUs */
    int64_t sampled_at, changed_at, overdrawn_at, excused_at;
};

/* Of a holder. It stalls while it sleeps, reaches no boundary, gives up no permit and uses next to no CPU. */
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

/* Makes sure that the next look is scheduled, if that is wanted now or was since the last one. */
void tp_watch_keep(struct pool *pool, bool wanted);

/* Begins a look, and may release the lock meanwhile. work_waits is for a permit. */
void tp_watch_sample(struct pool *pool, bool work_waits);

/* In a pool that detects blocking, with work that waits for a permit: stops counting the permits of sleepers. */
void tp_watch_excuse(struct pool *pool);

/* Whether every holder had stalled at the last look, and has reached no boundary since. */
bool tp_watch_all_stalled(struct pool *pool);

/* How far one who has waited since then for view's running slots and a permit may overdraw. */
enum overdue tp_watch_assess(struct pool *pool, tpool_t *view, int64_t since);

/* Whether a suspended task is to overdraw now, as a holder may be asleep on a lock of its; and whether
 * it must then not be suspended again, as that holder still is. Where another could use its permit, that lapses. */
bool tp_watch_rescues(struct worker *suspended);
bool tp_watch_shields(struct worker *worker);

#endif
