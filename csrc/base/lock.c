#include "lock.h"

/* Critical sections here are a few cache misses long, so about 2 us outlasts a running holder. */
enum { SPIN_LOOKS = 16, RELAXES_PER_LOOK = 6 };

void tp_lock_slow(struct lock *lock) {
    for (int look = 0; look < SPIN_LOOKS; look++) {
        for (int i = 0; i < RELAXES_PER_LOOK; i++) tp_cpu_relax();
        if (load_relaxed(&lock->state) == LOCK_FREE && try_lock(lock)) return;
    }
    while (atomic_exchange(&lock->state, LOCK_CONTENDED) != LOCK_FREE)
        tp_futex_wait(&lock->state, LOCK_CONTENDED, INT64_MAX);
    set_owner(lock, pthread_self());
}
