#include "run.h"

#include "latch.h"

void tp_group_wake_release(struct tpool_group *group) {
    struct waiter *woken = NULL;
    list_each (node, &group->waiters) {
        struct waiter *waiter = container_of(node, struct waiter, link);
        list_remove(node);
        waiter->next_woken = woken;
        woken = waiter;
    }
    tp_group_unlock_release(group);
    for (struct waiter *waiter = woken, *next; waiter; waiter = next) {
        next = waiter->next_woken; /* a waiter dies when it wakes */
        if (waiter->worker)
            tp_resume(waiter->worker);
        else
            tp_latch_open(&waiter->latch);
    }
}

void tp_job_finish(struct tpool_group *group, int outcome) {
    lock(&group->lock);
    if (!group->outcome) group->outcome = outcome;
    add_owned(&group->unfinished, -1);
    if (load_relaxed(&group->unfinished) == 0)
        tp_group_wake_release(group);
    else
        tp_group_unlock_release(group);
}

void tp_task_cancel(tpool_t *executor, const tpool_task_t *task) {
    count(executor, COUNT_CANCELLED, 1);
    if (!task->fn)
        executor->pool->host->cancel((uintptr_t)task->arg);
    else if (task->cancel)
        task->cancel(task->arg);
}

/* The entry's place is free already. */
static void drop(tpool_t *executor, const struct entry *entry) {
    if (entry->flags & ENTRY_TICKET) {
        struct tpool_group *group = ticket_job(entry)->group;
        tpool_task_t task;
        if (tp_job_redeem(ticket_job(entry), NULL, &task)) {
            tp_task_cancel(executor, &task);
            tp_job_finish(group, ESHUTDOWN);
        }
    } else {
        tp_task_cancel(executor, &entry->task);
    }
    if (!is_view(executor)) count(executor, COUNT_ENDED, 1);
}

void tp_entry_cancel(tpool_t *executor, const struct entry *entry) {
    if (entry->flags & ENTRY_OUTSIDE) free_place(executor, NULL);
    drop(executor, entry);
}

bool tp_start_slow(struct worker *worker, tpool_t *executor, struct entry *entry) {
    if (load_relaxed(&executor->cancelling)) {
        drop(executor, entry);
        return false;
    }

    if (entry->flags & ENTRY_TICKET) {
        worker->run.group = ticket_job(entry)->group;
        if (!tp_job_redeem(ticket_job(entry), worker, &entry->task)) {
            if (!is_view(executor)) count(executor, COUNT_ENDED, 1);
            return false;
        }
    }
    int64_t submitted_at = (int64_t)(entry->flags >> ENTRY_TIME_SHIFT);
    if (submitted_at) {
        int64_t waited_ns = tp_now() - submitted_at;
        for (tpool_t *level = executor; level; level = level->parent) histogram_add(&level->queue_wait, waited_ns);
    }
    begin_run(worker, executor);
    return true;
}

static void finish_fork(struct worker *victim, size_t index) {
    lock(&victim->forks.lock);
    struct fork *fork = &victim->forks.stack[index];
    bool awaited = fork->awaited;
    store_release(&fork->done, true);
    unlock(&victim->forks.lock);
    if (awaited) tp_resume(victim);
}

void tp_finish_slow(struct worker *worker) {
    if (worker->run.group) {
        tp_job_finish(worker->run.group, 0);
        return;
    }
    if (!worker->scopes) store_relaxed(&worker->joiner, NULL);
    finish_fork(worker->run.victim, worker->run.fork_index);
}
