#include "submit.h"

#include "dispatch.h"
#include "event.h"
#include "job.h"
#include "room.h"
#include "scope.h"
#include "slots.h"

enum {
    SAMPLE_EVERY = 256,  /* tasks, for the histogram of queue waits */
    PREFETCH_AHEAD = 16, /* entries: the next lock waits for stores, so their lines must be here by then */
};

/* What to submit: tasks, or else the host's handles. With a group, each task becomes a job. */
struct batch {
    const tpool_task_t *tasks;
    const uintptr_t *handles;
    tpool_group_t *group;
    size_t n;
    bool check_fns;
};

/* position counts the entries that went the same way before. */
TP_INLINE int make_entry(struct batch batch, size_t i, uintptr_t flags, uint64_t position, struct entry *entry) {
    if (unlikely(position % SAMPLE_EVERY == 0)) flags |= (uintptr_t)tp_now() << ENTRY_TIME_SHIFT;
    if (batch.group) {
        struct job *job;
        int error = tp_job_add(batch.group, &batch.tasks[i], &job);
        if (error) return error;
        *entry = job_ticket(job);
        entry->flags |= flags;
        return 0;
    }
    if (batch.check_fns && unlikely(!batch.tasks[i].fn)) return EINVAL;
    entry->task = batch.handles ? host_task(batch.handles[i]) : batch.tasks[i];
    entry->flags = flags;
    return 0;
}

TP_INLINE int push_to_deque(struct worker *worker, struct batch batch, size_t *accepted) {
    struct permit *permit = worker->permit;
    if (unlikely(load_relaxed(&worker->pool->root.cancelling))) return ESHUTDOWN;
    if (!deque_reserve(&permit->deque, ENTRY_WORDS, (int64_t)batch.n)) return ENOMEM;
    uint64_t position = load_relaxed(&permit->counts[COUNT_SPAWNED]);
    int error = 0;
    size_t n = 0;
    for (struct entry entry; n < batch.n && !(error = make_entry(batch, n, 0, position + n, &entry)); n++)
        deque_stage(&permit->deque, ENTRY_WORDS, (int64_t)n, entry.words);
    add_owned(&permit->counts[COUNT_SPAWNED], n);
    deque_publish(&permit->deque, (int64_t)n);
    wake_for_work(worker->pool);
    *accepted = n;
    return error;
}

static TP_SLOW void announce(tpool_t *view) {
    lock(&view->pool->lock);
    tp_view_review(view);
    tp_dispatch_unlock(view->pool);
}

/* inside is the submitter's worker, or NULL for an outside submit. */
TP_INLINE int push_to_queue(tpool_t *executor, const struct worker *inside, struct batch batch, size_t *accepted) {
    if (is_inherited(executor->pool)) return ESHUTDOWN;
    struct queue *queue = &executor->queue;
    size_t n = 0;
    int error = 0;
    lock(&queue->tail_lock);
    size_t room = inside ? batch.n : room_for(executor, batch.n);
    if (unlikely(load_relaxed(&executor->closing)) && !(inside && tp_admits_inside(executor, inside))) {
        error = ESHUTDOWN;
    } else if (!queue_reserve(queue, room)) {
        error = ENOMEM;
    } else {
        uint64_t tail = load_relaxed(&queue->tail);
        for (; n < room; n++) {
            tp_prefetch_write(queue_slot(queue, tail + n + PREFETCH_AHEAD));
            error = make_entry(batch, n, inside ? 0 : ENTRY_OUTSIDE, tail + n, queue_slot(queue, tail + n));
            if (error) break;
        }
        if (!inside) executor->admitted += n;
        queue_publish(queue, n);
    }
    unlock(&queue->tail_lock);

    /* The caller may have been woken for a place that it now leaves to the next in line. */
    if (unlikely(error) && atomic_load(&executor->room_wanted)) tp_room_offer(executor);
    *accepted = n;
    if (n > 0 && !is_view(executor))
        wake_for_work(executor->pool);
    else if (n > 0 && !atomic_load(&executor->announced))
        announce(executor);
    return error || n == batch.n ? error : EAGAIN;
}

TP_INLINE int push(tpool_t *executor, struct batch batch, size_t *accepted) {
    struct worker *inside = inside_worker(executor);
    *accepted = 0;
    if (inside && executor->kind == KIND_POOL && inside->permit) return push_to_deque(inside, batch, accepted);
    return push_to_queue(executor, inside, batch, accepted);
}

int tp_try_submit(tpool_t *executor, tpool_fn fn, void *arg, tpool_fn cancel) {
    size_t accepted;
    return push(executor, (struct batch){.tasks = &(tpool_task_t){fn, arg, cancel}, .n = 1}, &accepted);
}

int tp_try_submit_handles(tpool_t *executor, const uintptr_t *handles, size_t n, size_t *accepted) {
    return push(executor, (struct batch){.handles = handles, .n = n}, accepted);
}

int tp_try_submit_job(tpool_group_t *group, const tpool_task_t *task) {
    size_t accepted;
    return push(group->executor, (struct batch){.tasks = task, .group = group, .n = 1}, &accepted);
}

int tp_submit_job(tpool_group_t *group, const tpool_task_t *task) {
    int error = tp_try_submit_job(group, task);
    for (bool patient = true; error == EAGAIN && !(error = tp_room_wait(group->executor, &patient, INT64_MAX));)
        error = tp_try_submit_job(group, task);
    return error;
}

static TP_SLOW int submit_when_room(tpool_t *executor, tpool_task_t task, int64_t timeout_ns) {
    int64_t deadline = tp_deadline(timeout_ns);
    int error = EAGAIN;
    for (bool patient = true; error == EAGAIN && !(error = tp_room_wait(executor, &patient, deadline));)
        error = tp_try_submit(executor, task.fn, task.arg, task.cancel);
    return error;
}

int tpool_try_submit(tpool_t *executor, tpool_fn fn, void *arg) {
    return executor && fn ? tp_try_submit(executor, fn, arg, NULL) : EINVAL;
}

int tpool_submit(tpool_t *executor, tpool_fn fn, void *arg) {
    int error = tpool_try_submit(executor, fn, arg);
    return likely(error != EAGAIN) ? error : submit_when_room(executor, (tpool_task_t){fn, arg, NULL}, TPOOL_FOREVER);
}

int tpool_submit_timed(tpool_t *executor, const tpool_task_t *task, int64_t timeout_ns) {
    if (!executor || !task || !task->fn || timeout_ns < 0) return EINVAL;
    int error = tp_try_submit(executor, task->fn, task->arg, task->cancel);
    return error != EAGAIN || timeout_ns == 0 ? error : submit_when_room(executor, *task, timeout_ns);
}

int tpool_submit_batch(tpool_t *executor, const tpool_task_t *tasks, size_t n, size_t *accepted) {
    int error = executor && (tasks || n == 0) && n <= PTRDIFF_MAX / sizeof(struct entry) / 4 ? 0 : EINVAL;
    size_t done = 0;
    for (bool patient = true; !error && done < n;) {
        size_t more;
        error = push(executor, (struct batch){.tasks = tasks + done, .n = n - done, .check_fns = true}, &more);
        done += more;
        patient |= more > 0;
        if (error == EAGAIN) error = tp_room_wait(executor, &patient, INT64_MAX);
    }
    if (accepted) *accepted = done;
    return error;
}
