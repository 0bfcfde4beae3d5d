/* A mutex in one word: zeroed memory is an unlocked one, and it needs no destructor. It is the
 * third mutex of Drepper's "Futexes Are Tricky", with a short spin. */
#ifndef TP_LOCK_H
#define TP_LOCK_H

#include "../os/os.h"

enum { LOCK_FREE, LOCK_HELD, LOCK_CONTENDED };

struct lock {
    _Atomic uint32_t state;
#ifdef TPOOL_CHECKED
    _Atomic(pthread_t) owner;
#endif
};

#ifdef TPOOL_CHECKED
#define assert_held(lock) assert(load_relaxed(&(lock)->owner) == pthread_self())
#define set_owner(lock, thread) store_relaxed(&(lock)->owner, thread)
#else
#define assert_held(lock) ((void)(lock))
#define set_owner(lock, thread) ((void)0)
#endif

void tp_lock_slow(struct lock *lock);

static inline bool try_lock(struct lock *lock) {
    uint32_t expected = LOCK_FREE;
    bool won = atomic_compare_exchange_strong(&lock->state, &expected, LOCK_HELD);
    if (won) set_owner(lock, pthread_self());
    return won;
}

static inline void lock(struct lock *lock) {
    if (unlikely(!try_lock(lock))) tp_lock_slow(lock);
}

static inline void unlock(struct lock *lock) {
    assert_held(lock);
    set_owner(lock, 0);
    if (unlikely(atomic_exchange(&lock->state, LOCK_FREE) == LOCK_CONTENDED)) tp_futex_wake(&lock->state);
    tp_race_point();
}

/* Makes visible what was written before the latest unlock, without taking the lock. Both steps
 * are sequentially consistent, so an unlock doubles as the fence of a store-then-load handshake. */
static inline void lock_observe(struct lock *lock) { (void)atomic_load(&lock->state); }

#endif
