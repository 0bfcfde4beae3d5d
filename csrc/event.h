/* The things that a caller can wait for an executor to reach. A C caller sleeps on a latch; the
 * host arms the same notices and waits in its own way. */
#ifndef TP_EVENT_H
#define TP_EVENT_H

#include "host.h"
#include "pool.h"

/* 0 if armed, EALREADY if it has happened; for room, the results of tpool_notify_room. */
int tp_event_arm(tpool_t *executor, enum tp_event event, tpool_notice_t *notice);

/* false if the notice has fired or is about to. */
bool tp_event_disarm(tpool_t *executor, enum tp_event event, tpool_notice_t *notice);

/* Spins briefly, if the caller is no task and that is likely to pay. true: there is no need to wait. */
bool tp_event_spin(tpool_t *executor, enum tp_event event, tp_touch_fn touch);

/* One wait for room, after which the caller tries again. patient starts true and is this call's to change. */
int tp_room_wait(tpool_t *executor, bool *patient, int64_t deadline);

/* Waits, as a blocking section in a task; 0, ETIMEDOUT, or for room ESHUTDOWN. */
int tp_event_wait(tpool_t *executor, enum tp_event event, int64_t deadline);

#endif
