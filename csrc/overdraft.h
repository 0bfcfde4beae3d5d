/* The watch that keeps the cap from deadlocking. A task may block while it holds a lock, and every
 * permit then go to tasks that sleep on that lock. The helper thread detects this by the holders'
 * CPU clocks, and lets one waiter exceed the limit. */
#ifndef TP_OVERDRAFT_H
#define TP_OVERDRAFT_H

#include "pool.h"

/* The helper's chore. */
void tp_watch_run(struct chore *chore);

#endif
