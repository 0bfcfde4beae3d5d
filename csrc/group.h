/* Waiting for a group, and cancelling it. */
#ifndef TP_GROUP_H
#define TP_GROUP_H

#include "job.h"

/* EDEADLK if the calling task could never see the group finish, else 0. */
int tp_group_check(struct tpool_group *group);

/* One step of a wait for the group by worker, which is NULL unless the caller is a task:
 *
 *   0            the group is finished
 *   EINPROGRESS  the caller must run task, which is begun above scope, and then call
 *                tp_scope_finish
 *   EINTR        *interrupt is set; whoever sets it must then call tp_group_interrupt
 *
 * interrupt may be NULL. So may scope, and then nothing runs inline. */
int tp_group_await(struct tpool_group *group, struct worker *worker, struct scope *scope,
                   const _Atomic uint32_t *interrupt, tpool_task_t *task);

void tp_group_interrupt(struct tpool_group *group);

/* Spins briefly, if that is likely to pay. true if the group finished meanwhile. */
bool tp_group_spin(struct tpool_group *group, struct worker *worker, tp_touch_fn touch);

/* Drops the handle's reference. */
void tp_group_drop(struct tpool_group *group);

#endif
