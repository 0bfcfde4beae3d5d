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

/* Below this size a queue turns over too fast for a submitter to wait for much of it. */
enum { SMALL_QUEUE = 256 };

/* Spins briefly on a full queue; true if a good part of it has become free. */
bool tp_room_spin(tpool_t *executor, tp_touch_fn touch);

/* Arms a notice for half the queue to be free: 0, or EALREADY if the caller should just try again. It
 * may never fire, so the caller waits for it only briefly. */
int tp_much_room_arm(tpool_t *executor, tpool_notice_t *notice);
bool tp_much_room_disarm(tpool_t *executor, tpool_notice_t *notice);
void tp_much_room_offer(tpool_t *executor);

/* Workers call this every few dozen tasks. */
static inline void offer_much_room(tpool_t *executor) {
    if (unlikely(load_relaxed(&executor->much_room_wanted))) tp_much_room_offer(executor);
}

/* Frees one place. permit is the caller's if executor is its root, else NULL. The count and then
 * room_wanted here, room_wanted and then the count in a waiter: so one of them sees the other. Where
 * such waiters are rare, they pay for the fence of both sides. */
static inline void free_place(tpool_t *executor, struct permit *permit) {
    if (permit && likely(!load_relaxed(&executor->fences_starts))) {
        add_owned(&permit->counts[COUNT_DEPARTED], 1);
        atomic_signal_fence(memory_order_seq_cst); /* pairs with tp_fence_others */
    } else {
        atomic_fetch_add(permit ? &permit->counts[COUNT_DEPARTED] : &executor->counts[COUNT_DEPARTED], 1);
    }
    tp_race_point();
    if (unlikely(atomic_load(&executor->room_wanted))) tp_room_offer(executor);
}

#endif
