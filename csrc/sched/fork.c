#include "pool.h"

enum {
    PUBLIC_FORKS = 3, /* more would feed thieves sooner; in fib(n) about n^PUBLIC_FORKS forks are slow */
    FIRST_FORKS = 32,
};

static void set_split(struct forks *forks, size_t split) {
    assert_held(&forks->lock);
    store_release(&forks->split, split);
    store_relaxed(&forks->slow_below, split);
}

static void refill(struct worker *worker) {
    bool some_private = load_relaxed(&worker->pool->fork.may_be_private);
    set_split(&worker->fork,
              some_private ? TP_MAX(load_relaxed(&worker->fork.top), worker->fork.floor) + PUBLIC_FORKS : SIZE_MAX);
}

/* Lowers top to index, where the owner's newest fork was, and on past those that were passed over. */
static void lower_top(struct forks *forks, size_t index) {
    while (index > 0 && !forks->stack[index - 1].thief) index--;
    store_release(&forks->top, index);
}

void tp_forks_init_pool(struct pool *pool) {
    atomic_init(&pool->fork.may_be_private, tp_can_fence_others());
    list_init(&pool->fork.blocked);
}

void tp_forks_init(struct worker *worker) {
    list_init(&worker->fork.blocked);
    tp_fork_forget(worker, 0);
}

/* ---- The owner ---- */

static TP_SLOW bool grow_forks(struct forks *forks) {
    size_t capacity = forks->capacity ? 2 * forks->capacity : FIRST_FORKS;
    lock(&forks->lock);
    struct fork *stack = realloc(forks->stack, capacity * sizeof *stack);
    if (stack) {
        forks->stack = stack;
        forks->capacity = capacity;
    }
    unlock(&forks->lock);
    return stack != NULL;
}

bool tp_forks_reserve(struct worker *worker) {
    return likely(load_relaxed(&worker->fork.bottom) < worker->fork.capacity) || grow_forks(&worker->fork);
}

TP_THREAD_LOCAL struct tpool_forker_state_ tpool_forker_;

void tp_forks_allow(struct worker *worker, tpool_t *named, tpool_t *executor) {
    tpool_forker_ = (struct tpool_forker_state_){named, executor, &worker->fork.inline_part};
}

void tp_fork_publish(struct worker *worker) {
    struct forks *forks = &worker->fork;
    if (load_relaxed(&forks->slow_below) == SIZE_MAX &&
        (load_relaxed(&worker->pool->fork.may_be_private) || load_relaxed(&forks->split) != SIZE_MAX)) {
        lock(&forks->lock);
        refill(worker);
        unlock(&forks->lock);
    }
    /* Again, in full order, so that the caller may go on to read whether anyone is searching. */
    atomic_store(&forks->bottom, load_relaxed(&forks->bottom));
}

bool tp_fork_pop_public(struct worker *worker, size_t index) {
    struct forks *forks = &worker->fork;
    tp_race_point();
    lock(&forks->lock);
    bool kept = load_relaxed(&forks->top) <= index;
    /* A stolen fork keeps its slot, where the thief will say that it is done. */
    if (!kept) store_release(&forks->bottom, index + 1);
    if (!kept) forks->stack[index].awaited = true;
    if (load_relaxed(&forks->top) == index) lower_top(forks, index);
    refill(worker);
    unlock(&forks->lock);
    return kept;
}

bool tp_fork_notify(struct worker *worker, size_t index, tpool_notice_t *notice) {
    struct fork *fork = &worker->fork.stack[index];
    lock(&worker->fork.lock);
    bool waits = !load_relaxed(&fork->done);
    if (waits) fork->notice = notice;
    unlock(&worker->fork.lock);
    return waits;
}

bool tp_fork_is_awaited(struct worker *owner, const struct fork *fork) {
    lock(&owner->fork.lock);
    bool awaited = fork->notice;
    unlock(&owner->fork.lock);
    return awaited;
}

static tpool_notice_t *take_notice(struct fork *fork) {
    tpool_notice_t *notice = fork->notice;
    fork->notice = NULL;
    return notice;
}

bool tp_fork_withdraw(struct worker *owner) {
    lock(&owner->fork.lock);
    tpool_notice_t *notice = take_notice(&owner->fork.stack[load_relaxed(&owner->fork.bottom) - 1]);
    unlock(&owner->fork.lock);
    return notice;
}

void tp_fork_forget(struct worker *worker, size_t index) {
    struct forks *forks = &worker->fork;
    lock(&forks->lock);
    store_release(&forks->bottom, index);
    lower_top(forks, index);
    refill(worker);
    unlock(&forks->lock);
}

void tp_forks_set_floor(struct worker *worker, size_t floor) {
    if (floor == worker->fork.floor) return;
    lock(&worker->fork.lock);
    worker->fork.floor = floor;
    refill(worker);
    unlock(&worker->fork.lock);
}

void tp_forks_slow_down(struct worker *worker) { store_relaxed(&worker->fork.slow_below, SIZE_MAX); }

/* A deque goes with its permit. Forks cannot, as they point into their owner's stack. */
void tp_forks_leave_behind(struct worker *worker) {
    struct forks *forks = &worker->fork;
    if (load_relaxed(&forks->bottom) == 0) return;
    lock(&forks->lock);
    set_split(forks, SIZE_MAX);
    bool any = forks_offered(forks);
    unlock(&forks->lock);
    if (!any) return;
    list_append(&worker->pool->fork.blocked, &forks->blocked);
    set_hint(&worker->pool->fork.any_blocked, true); /* before dispatch reads whether anyone is searching */
}

void tp_forks_unlist(struct worker *worker) {
    assert_locked(worker->pool);
    list_remove(&worker->fork.blocked);
    set_hint(&worker->pool->fork.any_blocked, !list_empty(&worker->pool->fork.blocked));
}

/* ---- Thieves ---- */

void tp_forks_force(struct worker *victim) {
    struct forks *forks = &victim->fork;
    lock(&forks->lock);
    if (forks_exhausted(forks)) {
        /* After the fence, each step of the owner either shows in bottom or sees slow_below. */
        tp_forks_slow_down(victim);
        if (tp_fence_others())
            set_split(forks, SIZE_MAX);
        else /* the owner's next step will do it, and from then on no fork is private */
            store_relaxed(&victim->pool->fork.may_be_private, false);
    }
    unlock(&forks->lock);
}

struct fork *tp_fork_peek(struct worker *victim) {
    struct forks *forks = &victim->fork;
    assert_held(&forks->lock);
    return forks_stealable(forks) ? &forks->stack[load_relaxed(&forks->top)] : NULL;
}

void tp_forks_pass_over(struct worker *victim) {
    struct forks *forks = &victim->fork;
    size_t top = load_relaxed(&forks->top);
    size_t end = TP_MIN(load_relaxed(&forks->split), load_acquire(&forks->bottom));
    size_t first = top;
    while (first < end && first <= forks->floor && !tp_slots_free(forks->stack[first].executor, SLOTS_ALL, NULL))
        first++;
    if (first == top || first >= end || first > forks->floor) return;
    for (size_t i = top; i < first; i++) forks->stack[i].thief = NULL;
    store_release(&forks->top, first);
}

/* A fork that is run inline is a part of the work beneath it. */
static void set_joiner(struct worker *thief, struct worker *victim) {
    if (!thief->run.scopes) store_relaxed(&thief->fork.joiner, victim ? joiner_of(victim) : NULL);
}

struct work tp_fork_take(struct worker *victim, struct worker *thief) {
    size_t index = load_relaxed(&victim->fork.top);
    struct fork *fork = &victim->fork.stack[index];
    tp_prefetch_write(fork);
    __builtin_prefetch(fork->arg);
    set_joiner(thief, victim);
    fork->thief = thief;
    fork->notice = NULL;
    fork->awaited = false;
    store_relaxed(&fork->done, false);
    store_release(&victim->fork.top, index + 1);
    tp_forks_slow_down(victim);
    tp_count_held(thief->permit, COUNT_STEALS, 1);
    tp_trace(thief, TRACE_STEAL);
    return (struct work){
        {.task = {.fn = fork->fn, .arg = fork->arg}}, WORK_FORK, .victim = victim, .fork_index = index};
}

void tp_fork_finish(struct worker *thief, struct worker *victim, size_t index) {
    set_joiner(thief, NULL);
    lock(&victim->fork.lock);
    struct fork *fork = &victim->fork.stack[index];
    tpool_notice_t *notice = take_notice(fork);
    store_release(&fork->done, true);
    unlock(&victim->fork.lock);
    if (notice) notice->fn(notice->arg);
}

bool tp_fork_give_back(struct worker *thief, struct worker *victim, size_t index) {
    struct forks *forks = &victim->fork;
    lock(&forks->lock);
    bool given = load_relaxed(&forks->top) == index + 1 && !forks->stack[index].awaited;
    if (given) atomic_store(&forks->top, index);
    unlock(&forks->lock);
    if (!given) return false;
    set_joiner(thief, NULL);
    if (victim->state.now != HOLDING && !list_linked(&forks->blocked)) tp_forks_leave_behind(victim);
    return true;
}
