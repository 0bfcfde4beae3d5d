/* A parallel loop is a cursor that any number of workers advance. Each of them first forks an
 * invitation to the next, so whatever is left of the loop is always open to a free permit, even
 * while a chunk blocks; and if none is free, the loop costs one fork. */
#include "loop.h"

#include "work.h"

/* A chunk aims to take this long: short enough to notice a cancellation, and long enough that two CPUs
 * seldom work on neighbouring indices, whose lines their prefetchers would fight over. */
#define CHUNK_NS (1000.0F * TP_MICROSECOND)

/* Near the end chunks shrink, so that all finish together, but not below this. */
#define SMALLEST_CHUNK_NS (1.0F * TP_MICROSECOND)

/* After a chunk this long, the rest of the loop is worth a wake. */
#define WORTH_SHARING_NS (4 * TP_MICROSECOND)

enum {
    MAX_GROWTH = 16,       /* from one chunk to the next; the first is a single index */
    SHARES_PER_PERMIT = 2, /* a chunk is one such share of what is left, or if that is too quick, of the whole */
};

tp_loop_t tp_loop_make(const tpool_t *executor, size_t n) {
    int permits = INT32_MAX;
    for (; executor; executor = executor->parent) permits = TP_MIN(permits, limit_of(executor));
    return (tp_loop_t){.n = n, .permits = (size_t)permits};
}

static void end_doze(struct pool *pool) {
    if (!load_relaxed(&pool->doze.dozer)) return;
    tp_pool_lock(pool);
    tp_doze_end(pool);
    tp_dispatch_unlock(pool);
}

struct plan {
    size_t size;
    int64_t timed_from; /* 0: the rest of the loop is too quick to be worth timing */
};

TP_INLINE struct plan plan_chunk(const tp_loop_t *loop, tp_chunk_t last, size_t left) {
    if (last.hi == last.lo) return (struct plan){1, tp_now()};
    if (!last.claimed_at) return (struct plan){last.hi - last.lo, 0};
    int64_t now = tp_now();
    if (now - last.claimed_at > WORTH_SHARING_NS) end_doze(tp_self->pool);

    float size = (float)(last.hi - last.lo);
    float per_ns = size / (float)TP_MAX(now - last.claimed_at, 1);
    float shares = SHARES_PER_PERMIT * (float)loop->permits;
    float largest = (float)loop->n / shares;
    float smallest = per_ns * SMALLEST_CHUNK_NS;
    float paced = TP_MIN(per_ns * CHUNK_NS, size * MAX_GROWTH);
    if (largest <= TP_MIN(smallest, paced)) return (struct plan){TP_MAX((size_t)largest, 1), 0};
    size_t next = (size_t)TP_MIN(paced, TP_MAX((float)left / shares, smallest));
    return (struct plan){TP_MAX(next, 1), now};
}

/* The cursor is a plain size_t because the host's language has no _Atomic. It orders nothing. */
TP_INLINE tp_chunk_t claim(tp_loop_t *loop, tp_chunk_t last) {
    size_t lo = __atomic_load_n(&loop->next, __ATOMIC_RELAXED);
    if (lo == loop->n) return (tp_chunk_t){0};
    struct plan plan = plan_chunk(loop, last, loop->n - lo);
    size_t hi;
    do {
        hi = lo + TP_MIN(plan.size, loop->n - lo);
    } while (!__atomic_compare_exchange_n(&loop->next, &lo, hi, true, __ATOMIC_RELAXED, __ATOMIC_RELAXED));
    return (tp_chunk_t){.lo = lo, .hi = hi, .claimed_at = plan.timed_from};
}

tp_chunk_t tp_loop_claim(tp_loop_t *loop, tp_chunk_t last) { return claim(loop, last); }

struct native_loop {
    alignas(TP_LINE) tp_loop_t loop;
    tpool_t *executor;
    void (*body)(size_t lo, size_t hi, void *arg);
    void *arg;
};

static void run_chunks(void *arg) {
    struct native_loop *native = arg;
    for (tp_chunk_t chunk = {0}; chunk = claim(&native->loop, chunk), chunk.lo < chunk.hi;) {
        native->body(chunk.lo, chunk.hi, native->arg);
        if (is_inherited(native->executor->pool)) return;
    }
}

static void take_part(void *arg) {
    struct native_loop *native = arg;
    if (__atomic_load_n(&native->loop.next, __ATOMIC_RELAXED) < native->loop.n)
        tpool_join(native->executor, run_chunks, native, take_part, native);
}

int tpool_for(tpool_t *executor, size_t n, void (*body)(size_t lo, size_t hi, void *arg), void *arg) {
    if (!executor || !body) return EINVAL;
    struct native_loop native = {tp_loop_make(executor, n), executor, body, arg};
    return tpool_join(executor, run_chunks, &native, take_part, &native);
}
