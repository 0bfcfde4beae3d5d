/* The bound on outside tasks. A task keeps its place until it starts, even after a worker has
 * moved it from the queue to a deque, so places are counted rather than read off the ring. */
#ifndef TP_ROOM_H
#define TP_ROOM_H

#include "pool.h"

/* With tail_lock held: recounts the free places. */
size_t tp_room_recount(tpool_t *executor);

/* With tail_lock held: how many of wanted places are free. */
static inline size_t room_for(tpool_t *executor, size_t wanted) {
    size_t room = executor->queue_size - (executor->admitted - executor->departed_seen);
    if (unlikely(room < wanted)) room = tp_room_recount(executor);
    return TP_MIN(room, wanted);
}

/* Fires the notices that one free place is owed. */
void tp_room_offer(tpool_t *executor);

/* Frees one place. permit is the caller's if executor is its root, else NULL. The count and then
 * room_wanted here, room_wanted and then the count in a waiter: so one of them sees the other. */
static inline void free_place(tpool_t *executor, struct permit *permit) {
    if (permit)
        atomic_store(&permit->counts[COUNT_DEPARTED], load_relaxed(&permit->counts[COUNT_DEPARTED]) + 1);
    else
        atomic_fetch_add(&executor->counts[COUNT_DEPARTED], 1);
    tp_race_point();
    if (unlikely(atomic_load(&executor->room_wanted))) tp_room_offer(executor);
}

#endif
