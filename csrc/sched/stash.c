#include "pool.h"

enum { STASH = 32 };

void tp_stash_allow(struct worker *worker) {
    tpool_t *view = worker->view.current;
    struct queue *queue = &view->queue;
    int width = TP_MIN(limit_of(view), limit_of(&worker->pool->root));
    bool others_could_start = spare_permits(worker->pool) > 0 && view->view.used < limit_of(view);
    uint64_t room = (uint64_t)TP_MAX(width, view->accounts.own.running) * STASH;
    worker->permit->stash.allowed =
        worker->search.has_short_tasks && width > 1 && !others_could_start &&
        !load_relaxed(&view->view.one_at_a_time) &&
        (queue->set_aside >= room || (queue_length(queue) > STASH && tp_queue_set_aside(queue, room)));
}

bool tp_stash_pop(struct worker *worker, struct entry *entry) {
    struct permit_stash *stash = &worker->permit->stash;
    struct queue *queue = &worker->view.current->queue;
    if (!stash->allowed) return tp_queue_pop(queue, entry);
    return deque_pop(&stash->deque, ENTRY_WORDS, entry->words) ||
           (worker->search.has_short_tasks ? tp_queue_pop_share(queue, entry, &stash->deque, 1, STASH)
                                           : tp_queue_pop(queue, entry));
}

/* A share lies newest first, so each goes in front of the one before. */
bool tp_stash_return(struct worker *holder) {
    struct deque *deque = &holder->permit->stash.deque;
    assert_locked(holder->pool);
    if (likely(deque_size(deque) == 0)) return false;
    tp_queue_take_back(&holder->view.current->queue, deque);
    return true;
}

bool tp_stash_end(struct worker *worker) {
    worker->permit->stash.allowed = false;
    return tp_stash_return(worker);
}
