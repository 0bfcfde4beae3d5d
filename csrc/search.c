#include "search.h"

#include "dispatch.h"
#include "doze.h"
#include "park.h"
#include "room.h"
#include "slots.h"

enum {
    /* A worker prefers its newest task, which could starve all others. So it takes a fair turn
     * this often; a prime, so as not to fall in step with the work. */
    TASKS_PER_FAIR_TURN = 31,
    FAIR_TURNS_PER_ROUND = 8, /* each round ends with a steal, which costs the most */
    MIN_SHARE = 32,           /* entries that move from the queue to a deque at once, if there are as many */
    MAX_SHARE = 256,
    MAX_RELAXES_PER_LOOK = 32,
    HANDOFF_SPINS = 3, /* two wakes and a margin */
};

/* A worker that follows a producer closely takes the lines that it is writing, and both crawl. So
 * after a small share, the next comes no sooner than this. A lone task is never held up. */
#define GATHER_NS (5 * TP_MICROSECOND)

static void let_stream_gather(struct worker *worker) {
    while (worker->gather_until && tp_now() < worker->gather_until) tp_cpu_relax();
    worker->gather_until = 0;
}

/* Takes the oldest entry of the pool's queue, and moves a share of the rest to the deque, where it
 * stays stealable. The share goes in newest first, so that the worker pops it in order. */
static bool take_share(struct worker *worker, struct entry *entry) {
    struct pool *pool = worker->pool;
    struct queue *queue = &pool->root.queue;
    if (is_lane(pool)) return tp_queue_pop(queue, entry);
    let_stream_gather(worker);
    if (queue_length(queue) == 0) return false;
    /* Long tasks gain nothing from a share, and without one they start in order. */
    if (worker->has_long_tasks) return tp_queue_pop(queue, entry);

    struct deque *deque = &worker->permit->deque;
    lock(&queue->head_lock);
    uint64_t head = load_relaxed(&queue->head);
    uint64_t permits = load_relaxed(&pool->doze.dozer) ? 1 : (uint64_t)limit_of(&pool->root);
    uint64_t available = queue_available(queue, MAX_SHARE * permits);
    uint64_t share = TP_MIN(TP_MAX(available / permits, MIN_SHARE), TP_MIN(available, MAX_SHARE));
    if (share > 1 && !deque_reserve(deque, ENTRY_WORDS, (int64_t)share - 1)) share = 1;
    if (share > 0) *entry = *queue_slot(queue, head);
    for (uint64_t i = 1; i < share; i++)
        deque_stage(deque, ENTRY_WORDS, (int64_t)(share - 1 - i), queue_slot(queue, head + i)->words);
    if (share > 1) deque_publish(deque, (int64_t)share - 1); /* first, so that it is never out of sight */
    add_owned(&queue->head, share);
    unlock(&queue->head_lock);
    if (share > 1 && share == available && share < MAX_SHARE / 2 && pool->cpus > 1)
        worker->gather_until = tp_now() + GATHER_NS;
    return share > 0;
}

bool tp_take_from_views(struct worker *worker, struct entry *entry) {
    struct pool *pool = worker->pool;
    if (!atomic_load(&pool->views_ready)) return false;
    lock(&pool->lock);
    bool found = tp_slots_pick(&pool->root, worker, entry);
    tp_dispatch_unlock(pool);
    return found;
}

static enum found look_everywhere(struct worker *worker, struct entry *entry, bool force) {
    if (deque_pop(&worker->permit->deque, ENTRY_WORDS, entry->words)) return FOUND_ENTRY;
    note_emptied(worker->permit);
    if (take_share(worker, entry)) return FOUND_ENTRY;
    if (is_lane(worker->pool)) return FOUND_NOTHING;
    enum found found = tp_steal(worker, entry, force);
    return found ? found : tp_take_from_views(worker, entry) ? FOUND_ENTRY : FOUND_NOTHING;
}

/* Spinners may have half of the CPUs, and so none of a single one. And while work comes from
 * outside, its submitter needs one too. */
static bool has_cpu_to_spare(struct worker *worker) {
    struct pool *pool = worker->pool;
    uint64_t pushed = load_relaxed(&pool->root.queue.pushed);
    bool fed = pushed != worker->pushed_seen;
    worker->pushed_seen = pushed;
    return 2 * load_relaxed(&pool->searching) <= pool->cpus && !(fed && load_relaxed(&pool->cpus_filled));
}

static enum found spin_for_work(struct worker *worker, struct entry *entry) {
    struct pool *pool = worker->pool;
    struct spin spin;
    /* Whoever this thread woke in the host takes two wakes to get going, if it can run at all. */
    bool handoff = take_woke_host();
    struct spin_record *record = handoff ? &worker->handoff_spin : &worker->search_spin;
    int64_t duration_ns = handoff ? HANDOFF_SPINS * SPIN_NS : SPIN_NS;
    if (!has_cpu_to_spare(worker)) {
        tp_note_crowded(worker);
        return FOUND_NOTHING;
    }
    if (!spin_begin(&spin, record, duration_ns, touch_of(worker))) return FOUND_NOTHING;
    /* A look takes cache lines from the threads that make work, so a pool's looks thin out. */
    int most = is_lane(pool) ? 1 : MAX_RELAXES_PER_LOOK;
    for (int relaxes = 1; spin_pause(&spin, relaxes) && !must_yield(worker) && !load_relaxed(&worker->mail);
         relaxes = TP_MIN(2 * relaxes, most)) {
        enum found found = look_everywhere(worker, entry, false);
        if (found) {
            spin_paid(&spin);
            return found;
        }
    }
    return FOUND_NOTHING;
}

enum found tp_take_nap(struct worker *worker, struct entry *entry) {
    if (!tp_nap_begin(worker)) return FOUND_NOTHING;
    worker->run = (struct run){0};
    worker->napped = true;
    entry->task = worker->pool->nap;
    return FOUND_CLAIMED;
}

static enum found take_fair_turn(struct worker *worker, struct entry *entry) {
    struct permit *permit = worker->permit;
    struct pool *pool = worker->pool;
    permit->until_fair_turn = TASKS_PER_FAIR_TURN;
    offer_much_room(&pool->root);

    int64_t now = tp_coarse_now();
    worker->has_long_tasks = now != worker->fair_turn_at;
    worker->fair_turn_at = now;
    store_relaxed(&worker->since, now);

    if (is_lane(pool)) return pool->config.wake && !worker->searching ? tp_take_nap(worker, entry) : FOUND_NOTHING;
    unsigned turn = ++permit->fair_turns % FAIR_TURNS_PER_ROUND;
    uint64_t spawned = load_relaxed(&permit->counts[COUNT_SPAWNED]);
    if (turn == 0) {
        permit->spawned_at_round = spawned;
        return tp_steal(worker, entry, false);
    }
    /* A deque that gets no new tasks empties by itself, and then outside tasks keep their order. */
    if (spawned == permit->spawned_at_round) return FOUND_NOTHING;
    struct queue *queue = &pool->root.queue;
    bool found = turn % 2 ? queue_length(queue) > 0 && tp_queue_pop(queue, entry) : steal_entry(permit, entry);
    return found ? FOUND_ENTRY : FOUND_NOTHING;
}

enum found tp_search(struct worker *worker, struct entry *entry) {
    struct pool *pool = worker->pool;
    enum found found = worker->permit->until_fair_turn <= 0 ? take_fair_turn(worker, entry) : FOUND_NOTHING;
    if (!found) found = look_everywhere(worker, entry, false);
    if (!worker->searching) {
        if (found) return found;
        atomic_fetch_add(&pool->searching, 1);
    }
    if (!found) {
        if (atomic_load(&pool->idle_wanted)) tp_dispatch(pool); /* rather than after the spin */
        found = spin_for_work(worker, entry);
    }
    if (!found) found = look_everywhere(worker, entry, true);

    /* Submitters wake nobody while there is a searcher, so the last one must look once more: here if
     * it goes on to run something, and in tp_park otherwise. */
    worker->searching = false;
    bool last = atomic_fetch_sub(&pool->searching, 1) == 1;
    tp_race_point();
    if (found && last && atomic_load(&pool->wakeable) && tp_work_in_sight(pool)) tp_dispatch(pool);
    store_relaxed(&worker->since, tp_coarse_now());
    return found;
}
