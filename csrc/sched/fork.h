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

#include "state.h"

struct fork {
    tpool_fn fn; /* NULL for the host's */
    void *arg;
    tpool_t *executor;
    struct worker *thief; /* NULL if it was passed over; written under the forks' lock, like the rest */
    _Atomic bool done;
    bool awaited;           /* the owner has come to take it back */
    tpool_notice_t *notice; /* of the owner, if it sleeps until then */
};

struct forks {
    union {
        tpool_forks_ inline_part; /* tpool.h pushes and pops, so that a join can be inlined */
        struct {
            _Atomic size_t bottom;     /* written by the owner */
            _Atomic size_t slow_below; /* written under lock: the owner's steps below this index synchronise */
            size_t capacity;           /* written by the owner under lock, like stack */
            struct fork *stack;
        };
    };
    _Atomic size_t top;   /* written under lock: all below are stolen */
    _Atomic size_t split; /* written under lock: all below may be stolen */
    struct lock lock;
    _Atomic(const struct worker *) joiner; /* own: whose task the fork that it stole is part of */
    struct link blocked;                   /* pool lock: in the pool's */
    size_t floor; /* written by the owner under lock: where the forks of its present executor begin */
};

_Static_assert(sizeof(struct fork) == sizeof(tpool_fork_) &&
                   offsetof(struct fork, executor) == offsetof(tpool_fork_, executor) &&
                   offsetof(struct forks, stack) == offsetof(tpool_forks_, stack),
               "tpool.h has the same layout");

struct pool_fork {
    _Atomic bool may_be_private; /* tp_fence_others works */
    _Atomic bool any_blocked;    /* written under the pool lock: blocked is not empty */
    struct link blocked;         /* pool lock: workers without a permit that have forks */
};

void tp_forks_init_pool(struct pool *pool);
void tp_forks_init(struct worker *worker);

/* Owner: makes room for one more fork; false if there is no memory. */
bool tp_forks_reserve(struct worker *worker);

/* Owner: lets the calling thread's joins on named just fork, into executor; or with NULL, no join. */
void tp_forks_allow(struct worker *worker, tpool_t *named, tpool_t *executor);

/* Owner, after a push or a pop that was slow. The second tells whether the fork at index was not stolen. */
void tp_fork_publish(struct worker *worker);
bool tp_fork_pop_public(struct worker *worker, size_t index);

/* Owner, of the stolen fork at index: has notice fire when it is done, unless it is; and forgets it afterwards. */
bool tp_fork_notify(struct worker *worker, size_t index, tpool_notice_t *notice);
void tp_fork_forget(struct worker *worker, size_t index);

/* Anyone, of such a fork: whether its notice is still to fire; and the taking back of that, unless it is too late. */
bool tp_fork_is_awaited(struct worker *owner, const struct fork *fork);
bool tp_fork_withdraw(struct worker *owner);

/* Owner, as it goes to work in another executor: the first forks there are public too. */
void tp_forks_set_floor(struct worker *worker, size_t floor);

/* Owner: sends all its steps down the slow path. */
void tp_forks_slow_down(struct worker *worker);

/* With the pool lock held: offers the forks of an owner that gives up its permit, or stops doing so. */
void tp_forks_leave_behind(struct worker *worker);
void tp_forks_unlist(struct worker *worker);

/* Thief: makes private forks public without the owner, if the public ones have run out. */
void tp_forks_force(struct worker *victim);

/* Thief, with the forks' lock held: the fork that it could steal, or NULL; and the stealing of it. */
struct fork *tp_fork_peek(struct worker *victim);
struct work tp_fork_take(struct worker *victim, struct worker *thief);
void tp_fork_finish(struct worker *thief, struct worker *victim, size_t index);

/* Thief, with both locks held: if the oldest forks lack their slots and a newer one does not, leaves
 * them until that has ended. */
void tp_forks_pass_over(struct worker *victim);

/* Thief, with the pool lock held: offers a stolen fork again. false if the owner waits for it, or a newer one is
 * stolen. */
bool tp_fork_give_back(struct worker *thief, struct worker *victim, size_t index);

/* Owner. */
static inline const struct fork *fork_at(const struct forks *forks, size_t index) { return &forks->stack[index]; }

/* Anyone: whether there may be a fork to steal. With top at split, a private one could be in the
 * owner's store buffer, so the answer is yes until tp_forks_force has settled it. */
static inline bool forks_exhausted(struct forks *forks) {
    return atomic_load(&forks->top) >= atomic_load(&forks->split);
}
static inline bool forks_offered(struct forks *forks) { return atomic_load(&forks->top) < atomic_load(&forks->bottom); }

/* Anyone: whether the oldest fork is public. It is certain only under the lock. */
static inline bool forks_stealable(struct forks *forks) { return forks_offered(forks) && !forks_exhausted(forks); }

#endif
