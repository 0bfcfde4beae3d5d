/* A worker's stack of forks: the second halves of its unfinished joins.
 *
 *     0 ... top ............ split ............. bottom
 *      stolen |    public      |     private      |
 *
 * The owner pushes and pops at the bottom, and thieves take the top. The oldest few forks are
 * public: pushing one costs a fence and may wake a worker, and popping one takes the lock. The rest,
 * nearly all of a deep recursion, are private and cost no atomic instruction.
 *
 * After each steal the thief raises slow_below, so the owner's next step publishes more. If the
 * owner makes no step, because it is in a long leaf, a thief that would otherwise sleep makes all
 * forks public itself and pays for the owner's missing fence with tp_fence_others. So does the
 * owner when it blocks. Thus no fork stays hidden beside a free permit. */
#ifndef TP_FORK_H
#define TP_FORK_H

#include "pool.h"

void tp_forks_reset(struct worker *worker);

/* Owner: the slow twins of the steps below. */
bool tp_forks_grow(struct worker *worker);
void tp_fork_publish(struct worker *worker);
bool tp_fork_pop_public(struct worker *worker, size_t index);

/* Owner: forgets the stolen fork at index, which is done. */
void tp_fork_forget(struct worker *worker, size_t index);

/* Owner: makes every fork public; false if there is none left to steal. */
bool tp_forks_expose(struct worker *worker);

/* Thief: makes private forks public without the owner, if the public ones have run out. */
void tp_forks_force(struct worker *victim);

/* Thief, with the forks' lock held: the fork that it could steal, or NULL. */
struct fork *tp_fork_peek(struct worker *victim);

/* Thief, with the lock still held: steals that fork, as the work that thief runs next. */
tpool_task_t tp_fork_take(struct worker *victim, struct worker *thief);

/* Anyone: whether there may be a fork to steal. With top at split, a private one could be in the
 * owner's store buffer, so the answer is yes until tp_forks_force has settled it. */
static inline bool forks_exhausted(struct forks *forks) {
    return atomic_load(&forks->top) >= atomic_load(&forks->split);
}
static inline bool forks_offered(struct forks *forks) { return atomic_load(&forks->top) < atomic_load(&forks->bottom); }

/* Anyone: whether the oldest fork is public. It is certain only under the lock. */
static inline bool forks_stealable(struct forks *forks) { return forks_offered(forks) && !forks_exhausted(forks); }

/* Owner: pushes at index, the present bottom, which is below capacity. true if the fork is public,
 * and the caller must then call tp_fork_publish. */
TP_INLINE bool fork_push(struct forks *forks, size_t index, tpool_fn fn, void *arg, tpool_t *executor) {
    struct fork *fork = &forks->stack[index];
    fork->fn = fn;
    fork->arg = arg;
    fork->executor = executor;
    store_release(&forks->bottom, index + 1);
    atomic_signal_fence(memory_order_seq_cst); /* pairs with tp_fence_others */
    return index < load_relaxed(&forks->slow_below);
}

/* Owner: pops the fork at index. true if it may be public, and tp_fork_pop_public must decide. */
TP_INLINE bool fork_pop(struct forks *forks, size_t index) {
    store_release(&forks->bottom, index);
    atomic_signal_fence(memory_order_seq_cst); /* pairs with tp_fence_others */
    return index < load_relaxed(&forks->slow_below);
}

#endif
