#include "fork.h"

#include "timeline.h"

enum {
    PUBLIC_FORKS = 3, /* more would feed thieves sooner; in fib(n) about n^PUBLIC_FORKS forks are slow */
    FIRST_CAPACITY = 32,
};

/* With the lock held. */
static void set_split(struct forks *forks, size_t split) {
    store_release(&forks->split, split);
    store_relaxed(&forks->slow_below, split);
}

/* Owner, with the lock held. */
static void refill(struct worker *worker) {
    struct forks *forks = &worker->forks;
    set_split(forks, load_relaxed(&worker->pool->private_forks) ? load_relaxed(&forks->top) + PUBLIC_FORKS : SIZE_MAX);
}

void tp_forks_reset(struct worker *worker) { tp_fork_forget(worker, 0); }

bool tp_forks_grow(struct worker *worker) {
    struct forks *forks = &worker->forks;
    size_t capacity = forks->capacity ? 2 * forks->capacity : FIRST_CAPACITY;
    lock(&forks->lock);
    struct fork *stack = realloc(forks->stack, capacity * sizeof *stack);
    if (stack) {
        forks->stack = stack;
        forks->capacity = capacity;
    }
    unlock(&forks->lock);
    return stack != NULL;
}

void tp_fork_publish(struct worker *worker) {
    struct forks *forks = &worker->forks;
    if (load_relaxed(&forks->slow_below) == SIZE_MAX &&
        (load_relaxed(&worker->pool->private_forks) || load_relaxed(&forks->split) != SIZE_MAX)) {
        lock(&forks->lock);
        refill(worker);
        unlock(&forks->lock);
    }
    /* Again, in full order, so that the caller may go on to read whether anyone is searching. */
    atomic_store(&forks->bottom, load_relaxed(&forks->bottom));
}

bool tp_fork_pop_public(struct worker *worker, size_t index) {
    struct forks *forks = &worker->forks;
    tp_race_point();
    lock(&forks->lock);
    bool kept = load_relaxed(&forks->top) <= index;
    /* A stolen fork keeps its slot, where the thief will say that it is done. */
    if (!kept) store_release(&forks->bottom, index + 1);
    refill(worker);
    unlock(&forks->lock);
    return kept;
}

void tp_fork_forget(struct worker *worker, size_t index) {
    struct forks *forks = &worker->forks;
    lock(&forks->lock);
    store_release(&forks->bottom, index);
    store_release(&forks->top, index);
    refill(worker);
    unlock(&forks->lock);
}

bool tp_forks_expose(struct worker *worker) {
    struct forks *forks = &worker->forks;
    if (load_relaxed(&forks->bottom) == 0) return false;
    lock(&forks->lock);
    set_split(forks, SIZE_MAX);
    bool any = forks_offered(forks);
    unlock(&forks->lock);
    return any;
}

void tp_forks_force(struct worker *victim) {
    struct forks *forks = &victim->forks;
    lock(&forks->lock);
    if (forks_exhausted(forks)) {
        /* After the fence, each step of the owner either shows in bottom or sees slow_below. */
        store_relaxed(&forks->slow_below, SIZE_MAX);
        if (tp_fence_others())
            set_split(forks, SIZE_MAX);
        else /* the owner's next step will do it, and from then on no fork is private */
            store_relaxed(&victim->pool->private_forks, false);
    }
    unlock(&forks->lock);
}

struct fork *tp_fork_peek(struct worker *victim) {
    struct forks *forks = &victim->forks;
    return forks_stealable(forks) ? &forks->stack[load_relaxed(&forks->top)] : NULL;
}

tpool_task_t tp_fork_take(struct worker *victim, struct worker *thief) {
    struct forks *forks = &victim->forks;
    size_t index = load_relaxed(&forks->top);
    struct fork *fork = &forks->stack[index];
    fork->thief = thief;
    fork->awaited = false;
    store_relaxed(&fork->done, false);
    store_release(&forks->top, index + 1);
    store_relaxed(&forks->slow_below, SIZE_MAX);

    thief->run = (struct run){.victim = victim, .fork_index = index};
    if (!thief->scopes) {
        const struct worker *joiner = load_relaxed(&victim->joiner);
        store_relaxed(&thief->joiner, joiner ? joiner : victim);
    }
    add_owned(&thief->permit->counts[COUNT_STEALS], 1);
    trace(thief, EVENT_STEAL);
    return (tpool_task_t){.fn = fork->fn, .arg = fork->arg};
}
