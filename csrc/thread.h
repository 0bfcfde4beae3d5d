/* The life of a worker's thread, and with the last one, of the pool's memory. */
#ifndef TP_THREAD_H
#define TP_THREAD_H

#include "pool.h"

/* Gets a new pool its helper, and begins to make its first threads. 0 or an errno value. */
int tp_threads_start(struct pool *pool);

/* The helper's chore: makes the threads that dispatch asked for. */
void tp_spawner_run(struct chore *chore);

/* Makes the calling thread the one wanted thread of a lane, and applies its settings. If tp_self
 * is set afterwards, the thread must call tp_thread_leave, with or without serving first. */
int tp_thread_adopt(struct pool *pool);

/* Gives the calling thread the name, affinity and nice value; 0 or an errno value. */
int tp_thread_apply_settings(const struct pool *pool);

/* Runs the hooks, and tasks until the thread must stop. first, unless NULL, is submitted after
 * the start hook. Returns why it could not begin, or 0. */
int tp_thread_serve(struct worker *worker, const tpool_task_t *first);

/* Counts the calling thread out. error is why it never served, if it did not. */
void tp_thread_leave(struct worker *worker, int error, bool joinable);

/* Joins the last thread of a pool that has stopped, and so all of them; and lets its helper go. */
void tp_threads_join(struct pool *pool);

/* Drops one of pool->holds. */
void tp_pool_drop(struct pool *pool);

#endif
