/* The cursor of a parallel loop, which the host's loops use too. */
#ifndef TP_LOOP_H
#define TP_LOOP_H

#include "../tpool.h"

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

#endif
