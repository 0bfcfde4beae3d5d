/* Lists of one-shot notices, oldest first. Each list is guarded by its owner's lock. */
#ifndef TP_NOTICE_H
#define TP_NOTICE_H

#include "../tpool.h"

struct notices {
    tpool_notice_t *first, *last;
};

static inline void notices_append(struct notices *list, tpool_notice_t *notice) {
    notice->next = NULL;
    notice->prev = list->last;
    *(list->last ? &list->last->next : &list->first) = notice;
    list->last = notice;
}

static inline void notices_arm(struct notices *list, tpool_notice_t *notice) {
    notices_append(list, notice);
    notice->armed = true;
}

static inline bool notice_is_busy(const tpool_notice_t *notice) {
    return notice->armed || __atomic_load_n(&notice->firing, __ATOMIC_ACQUIRE);
}

/* false if the notice is not armed. */
static inline bool notices_disarm(struct notices *list, tpool_notice_t *notice) {
    if (!notice->armed) return false;
    *(notice->prev ? &notice->prev->next : &list->first) = notice->next;
    *(notice->next ? &notice->next->prev : &list->last) = notice->prev;
    notice->armed = false;
    return true;
}

/* Moves a notice, if it is armed, to due: a list to fire once no lock is held. */
static inline void notices_trip(struct notices *list, tpool_notice_t *notice, struct notices *due) {
    if (!notices_disarm(list, notice)) return;
    __atomic_store_n(&notice->firing, true, __ATOMIC_RELAXED); /* the public struct can have no _Atomic */
    notices_append(due, notice);
}

static inline void notices_trip_all(struct notices *list, struct notices *due) {
    while (list->first) notices_trip(list, list->first, due);
}

static inline void notices_fire(struct notices due) {
    for (tpool_notice_t *notice = due.first, *next; notice; notice = next) {
        tpool_fn fn = notice->fn;
        void *arg = notice->arg;
        next = notice->next;
        __atomic_store_n(&notice->firing, false, __ATOMIC_RELEASE); /* from here it may be armed again */
        fn(arg);
    }
}

#endif
