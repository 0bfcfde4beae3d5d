#include "broadcast.h"

#include "dispatch.h"
#include "group.h"
#include "park.h"

/* A thread that is still starting may fail to, and then would never read its mail. */
static bool is_live(const struct worker *worker) {
    return worker->state != STATE_GONE && worker->state != STATE_STARTING && worker->state != STATE_STOPPING;
}

static void deliver(struct worker *worker, struct job *job) {
    count(&worker->pool->root, COUNT_SPAWNED, 1);
    struct job *last = load_relaxed(&worker->mail);
    while (last && last->next_mail) last = last->next_mail;
    if (last)
        last->next_mail = job;
    else
        store_relaxed(&worker->mail, job);

    if (worker->state == STATE_IDLE)
        tp_call_for_mail(worker);
    else if (worker->mail_waiter)
        tp_recall(worker->mail_waiter);
}

int tp_broadcast_post(struct tpool_group *group, const tpool_task_t *task, size_t *posted) {
    tpool_t *root = group->executor;
    struct pool *pool = root->pool;
    *posted = 0;
    lock(&pool->lock);
    int error = load_relaxed(inside_worker(root) ? &root->cancelling : &root->closing) ? ESHUTDOWN : 0;
    list_each (node, &pool->workers) {
        struct worker *worker = container_of(node, struct worker, all);
        if (!is_live(worker)) continue;
        struct job *job;
        if (error || (error = tp_job_add(group, task, &job))) break;
        deliver(worker, job);
        ++*posted;
    }
    tp_dispatch_unlock(pool);
    return error;
}

int tpool_broadcast(tpool_t *pool, tpool_fn fn, void *arg) {
    if (!pool || !fn || is_view(pool)) return EINVAL;
    if (is_inherited(pool->pool)) return ESHUTDOWN;
    if (pool->kind == KIND_LANE) return tpool_do(pool, fn, arg);
    struct tpool_group *group = tp_group_new(pool, GROUP_BROADCAST);
    if (!group) return ENOMEM;
    size_t posted;
    int error = tp_broadcast_post(group, &(tpool_task_t){.fn = fn, .arg = arg}, &posted);
    int outcome = tpool_group_wait(group);
    if (is_inherited(pool->pool)) return ESHUTDOWN;
    tp_group_drop(group);
    return error ? error : outcome;
}
