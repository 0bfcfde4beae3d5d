/* Making executors. */
#ifndef TP_CREATE_H
#define TP_CREATE_H

#include "pool.h"

/* A pool or lane whose first threads are wanted but not yet made; NULL with errno set. */
struct pool *tp_pool_new(const tpool_config_t *config, size_t size, enum kind kind);

/* Makes those threads. Waits until they are past their settings, or their start
 * hooks too, and returns their first error. */
int tp_pool_start(struct pool *pool, bool through_hooks);
int tp_pool_start_error(struct pool *pool);

#endif
