#include "worker.h"

#include "dispatch.h"
#include "doze.h"
#include "park.h"
#include "run.h"
#include "search.h"
#include "slots.h"

bool tp_take_mail(struct worker *worker, struct entry *ticket) {
    if (!load_relaxed(&worker->mail)) return false;
    lock(&worker->pool->lock);
    struct job *job = load_relaxed(&worker->mail);
    store_relaxed(&worker->mail, job->next_mail);
    unlock(&worker->pool->lock);
    *ticket = job_ticket(job);
    return true;
}

static enum found take_handed(struct worker *worker, struct entry *entry) {
    if (!worker->handed) return FOUND_NOTHING;
    worker->handed = false;
    *entry = worker->handed_entry;
    store_relaxed(&worker->since, tp_coarse_now());
    if (!worker->handed_group) return FOUND_ENTRY;
    worker->run = (struct run){.counted = true, .ends_entry = !worker->view, .group = worker->handed_group};
    worker->handed_group = NULL;
    return FOUND_CLAIMED;
}

/* Gives back the last task's slots. If nothing else has a claim on this worker it takes the next
 * view's task under the same lock, before dispatch would wake another worker for it. */
static bool change_view(struct worker *worker, struct entry *entry) {
    struct pool *pool = worker->pool;
    struct permit *permit = worker->permit;
    offer_much_room(worker->view);
    bool busy = permit->until_fair_turn <= 0 || load_relaxed(&worker->mail) || deque_size(&permit->deque) > 0 ||
                queue_length(&pool->root.queue) > 0;
    lock(&pool->lock);
    tp_slots_give(worker->view, SLOTS_ALL, worker);
    worker->view = NULL;
    bool found =
        !tp_dispatch_returners(pool) && !must_yield(worker) && !busy && tp_slots_pick(&pool->root, worker, entry);
    /* Otherwise it searches next or parks, and either way nobody need be woken in its stead. */
    if (!found && !busy) {
        worker->searching = true;
        atomic_fetch_add(&pool->searching, 1);
    }
    tp_dispatch_unlock(pool);
    return found;
}

/* Goes on to the view's next task without the pool lock, while nothing else wants the slots. */
static bool stay_in_view(struct worker *worker, struct entry *entry) {
    struct pool *pool = worker->pool;
    return worker->view_epoch == load_relaxed(&pool->view_epoch) && worker->permit->until_fair_turn > 0 &&
           !must_yield(worker) && !load_relaxed(&worker->mail) && deque_size(&worker->permit->deque) == 0 &&
           queue_length(&pool->root.queue) == 0 && tp_queue_pop(&worker->view->queue, entry);
}

static void stop_searching(struct worker *worker) {
    if (!worker->searching) return;
    worker->searching = false;
    atomic_fetch_sub(&worker->pool->searching, 1);
}

/* What a worker that has just ended a task does next. FOUND_NOTHING: it parks. */
static enum found at_boundary(struct worker *worker, struct entry *entry) {
    if (worker->napped) {
        worker->napped = false;
        tp_nap_end(worker);
    }
    bool was_in_view = worker->view != NULL;
    if (was_in_view && (stay_in_view(worker, entry) || change_view(worker, entry))) return FOUND_ENTRY;
    if (must_yield(worker)) {
        stop_searching(worker);
        return FOUND_NOTHING;
    }
    if (!worker->searching) {
        if (tp_take_mail(worker, entry)) return FOUND_ENTRY;
        /* The views and the pool's own work alternate. */
        if (!was_in_view && tp_take_from_views(worker, entry)) return FOUND_ENTRY;
        if (!was_in_view && !is_lane(worker->pool) && deque_size(&worker->permit->deque) == 0 &&
            tp_lives_on_crumbs(worker))
            return FOUND_NOTHING;
    }
    return tp_search(worker, entry);
}

static TP_SLOW enum found next_slow(struct worker *worker, struct entry *entry) {
    enum found found = worker->permit ? at_boundary(worker, entry) : FOUND_NOTHING;
    while (!found) {
        if (worker->permit && worker->pool->config.wake && (found = tp_take_nap(worker, entry))) break;
        if (!tp_park(worker)) break;
        found = take_handed(worker, entry);
        if (!found) found = !worker->searching && tp_take_mail(worker, entry) ? FOUND_ENTRY : tp_search(worker, entry);
    }
    return found;
}

/* The common case: nothing special is wanted of this worker, and its deque has a task. */
TP_INLINE bool next_fast(struct worker *worker, struct entry *entry) {
    struct permit *permit = worker->permit;
    return permit && --permit->until_fair_turn > 0 && !worker->view && !must_yield(worker) &&
           !load_relaxed(&worker->pool->views_ready) && !load_relaxed(&worker->mail) &&
           deque_pop(&permit->deque, ENTRY_WORDS, entry->words);
}

uintptr_t tp_serve(struct worker *worker, enum counter last_as) {
    if (load_relaxed(&worker->executor)) finish_run(worker, last_as);
    for (;;) {
        struct entry entry;
        enum found found = likely(next_fast(worker, &entry)) ? FOUND_ENTRY : next_slow(worker, &entry);
        if (unlikely(!found)) return 0;
        add_owned(&worker->serial, 1);
        if (unlikely(worker->has_long_tasks)) store_relaxed(&worker->since, tp_coarse_now());

        tpool_t *executor = worker->view ? worker->view : &worker->pool->root;
        if (unlikely(found == FOUND_CLAIMED))
            begin_run(worker, executor);
        else if (!start_entry(worker, executor, &entry))
            continue;
        if (!entry.task.fn) return (uintptr_t)entry.task.arg;
        worker->may_hold_host = false;
        run_native(worker, &entry.task);
        if (is_inherited(worker->pool)) return 0;
        finish_run(worker, COUNT_COMPLETED);
    }
}
