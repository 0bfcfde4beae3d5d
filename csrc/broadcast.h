/* One job for each live thread of a pool. */
#ifndef TP_BROADCAST_H
#define TP_BROADCAST_H

#include "job.h"

/* Mails task to each worker, as jobs of group, and tells how many got it. That is all of them
 * unless the result is ESHUTDOWN or ENOMEM. */
int tp_broadcast_post(struct tpool_group *group, const tpool_task_t *task, size_t *posted);

#endif
