#include "queue.h"

enum {
    FIRST_CAPACITY = 8,
    KEPT_CAPACITY = 4096, /* an empty queue keeps a ring up to this size */
};

bool tp_queue_grow(struct queue *queue, uint64_t extra) {
    uint64_t tail = load_relaxed(&queue->tail);
    /* Acquire pairs with a consumer's store: it has read the slots before they are reused. */
    queue->head_seen = load_acquire(&queue->head);
    uint64_t needed = tail + extra - queue->head_seen;
    if (needed <= queue->capacity) return true;

    uint64_t capacity = FIRST_CAPACITY;
    while (capacity < needed) capacity *= 2;
    struct entry *ring = aligned_alloc(TP_LINE, capacity * sizeof *ring);
    if (!ring) return false;

    lock(&queue->head_lock);
    for (uint64_t i = load_relaxed(&queue->head); i < tail; i++) ring[i & (capacity - 1)] = *queue_slot(queue, i);
    struct entry *old = queue->ring;
    queue->ring = ring;
    queue->capacity = capacity;
    unlock(&queue->head_lock);
    free(old);
    return true;
}

bool tp_queue_pop(struct queue *queue, struct entry *entry) {
    lock(&queue->head_lock);
    bool found = queue_available(queue, 1) > 0;
    if (found) {
        *entry = *queue_slot(queue, load_relaxed(&queue->head));
        add_owned(&queue->head, 1);
    }
    unlock(&queue->head_lock);
    return found;
}

bool tp_queue_take_if(struct queue *queue, bool newest, bool (*test)(const struct entry *, const tpool_group_t *),
                      const tpool_group_t *group, struct entry *entry) {
    if (queue_length(queue) == 0) return false;
    lock(&queue->tail_lock);
    lock(&queue->head_lock);
    uint64_t head = load_relaxed(&queue->head);
    uint64_t tail = load_relaxed(&queue->tail);
    uint64_t index = newest ? tail - 1 : head;
    bool found = head < tail && test(queue_slot(queue, index), group);
    if (found) {
        *entry = *queue_slot(queue, index);
        add_owned(newest ? &queue->tail : &queue->head, newest ? -1 : 1);
        queue->tail_seen = load_relaxed(&queue->tail);
    }
    unlock(&queue->head_lock);
    unlock(&queue->tail_lock);
    return found;
}

void tp_queue_trim(struct queue *queue) {
    lock(&queue->head_lock);
    /* Only a try, as this is against the lock order; a queue with a producer is not idle anyway. */
    if (queue->capacity > KEPT_CAPACITY && try_lock(&queue->tail_lock)) {
        if (load_relaxed(&queue->tail) == load_relaxed(&queue->head)) {
            free(queue->ring);
            queue->ring = NULL;
            queue->capacity = 0;
        }
        unlock(&queue->tail_lock);
    }
    unlock(&queue->head_lock);
}
