#include "job.h"

struct tpool_group *tp_group_new(tpool_t *executor, enum purpose purpose) {
    struct tpool_group *group = malloc(sizeof *group);
    if (!group) return NULL;
    *group = (struct tpool_group){.refs = 1, .purpose = purpose, .executor = executor};
    list_init(&group->unclaimed);
    list_init(&group->waiters);
    list_init(&group->want.link);
    return group;
}

void tp_group_unlock_release(struct tpool_group *group) {
    bool last = --group->refs == 0;
    unlock(&group->lock);
    if (last) free(group);
}

int tp_job_add(struct tpool_group *group, const tpool_task_t *task, struct job **added) {
    const struct worker *submitter = task_worker();
    lock(&group->lock);
    int error = group->refusal;
    struct job *job = error ? NULL : group->first_used ? malloc(sizeof *job) : &group->first;
    if (job) {
        *job = (struct job){.task = *task, .group = group, .submitter = submitter};
        if (submitter) job->serial = load_relaxed(&submitter->serial);
        list_append(&group->unclaimed, &job->link);
        group->first_used = true;
        group->refs++;
        add_owned(&group->unclaimed_count, 1); /* first: a waiter that sees the job must see that it may claim it */
        add_owned(&group->unfinished, 1);
    }
    unlock(&group->lock);
    *added = job;
    return job || error ? error : ENOMEM;
}

static void claim(struct job *job, const struct worker *runner, tpool_task_t *task) {
    list_remove(&job->link);
    store_relaxed(&job->claimed, true);
    add_owned(&job->group->unclaimed_count, -1);
    job->group->runner = runner;
    *task = job->task;
}

bool tp_job_redeem(struct job *job, const struct worker *runner, tpool_task_t *task) {
    struct tpool_group *group = job->group;
    struct job *allocated = job == &group->first ? NULL : job;
    lock(&group->lock);
    bool won = !load_relaxed(&job->claimed);
    if (won) {
        claim(job, runner, task);
        unlock(&group->lock);
    } else {
        count(group->executor, COUNT_STALE, -1);
        tp_group_unlock_release(group);
    }
    free(allocated);
    return won;
}

bool tp_job_claim(struct tpool_group *group, bool newest, const struct worker *runner, tpool_task_t *task) {
    lock(&group->lock);
    bool found = !list_empty(&group->unclaimed);
    if (found) {
        claim(container_of(newest ? group->unclaimed.prev : group->unclaimed.next, struct job, link), runner, task);
        count(group->executor, COUNT_STALE, 1);
        group->refs++;
    }
    unlock(&group->lock);
    return found;
}
