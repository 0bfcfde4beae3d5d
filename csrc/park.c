#include "park.h"

#include "dispatch.h"
#include "doze.h"
#include "permit.h"
#include "timeline.h"

void tp_thread_arrived(struct pool *pool, bool permanent, int error) {
    pool->starting--;
    if (permanent) {
        if (!pool->start_error) pool->start_error = error;
        if (--pool->unstarted == 0) notices_trip_all(&pool->started, &pool->due);
    } else if (!error) {
        pool->backoff_ns = 0;
    } else {
        tp_back_off(pool);
    }
}

void tp_call_for_mail(struct worker *worker) {
    unlist_sleeper(worker);
    worker->pool->blocked++;
    worker->wants_permit = true;
    tp_resume_locked(worker);
}

/* Sleeps until the worker is woken; false if it retires instead. */
static bool sleep_idle(struct worker *worker, bool dozing) {
    struct pool *pool = worker->pool;
    for (int64_t doze_ns = FIRST_DOZE_NS;; doze_ns = DOZE_NS) {
        int64_t timeout_ns = dozing ? doze_ns : worker->permanent ? INT64_MAX : pool->config.idle_timeout_ns;
        if (tp_latch_wait(&worker->latch, tp_deadline(timeout_ns))) return true;

        lock(&pool->lock);
        bool listed = list_linked(&worker->place); /* if not, it is about to be woken */
        bool retires = listed && !dozing;
        if (retires) {
            list_remove(&worker->place);
            worker->state = STATE_STOPPING;
        }
        dozing = listed && dozing && tp_doze_again(worker);
        tp_dispatch_unlock(pool);
        if (!listed) return tp_latch_wait(&worker->latch, INT64_MAX);
        if (retires) return false;
    }
}

bool tp_park(struct worker *worker) {
    struct pool *pool = worker->pool;
    if (worker->permit) tp_deque_trim(&worker->permit->deque, ENTRY_WORDS);
    tp_queue_trim(&pool->root.queue);

    store_relaxed(&worker->since, tp_coarse_now());

    lock(&pool->lock);
    bool arriving = worker->state == STATE_STARTING;
    bool ran_dry = !arriving && !load_relaxed(&pool->yield_wanted);
    if (arriving)
        tp_thread_arrived(pool, worker->permanent, 0);
    else
        tp_permit_give(worker);
    if (arriving && pool->config.wake && !pool->drained && tp_permit_take(worker)) { /* its loop must turn */
        tp_dispatch_unlock(pool);
        return true;
    }
    worker->cpu = tp_current_cpu();
    bool stopping = pool->drained;
    worker->state = stopping ? STATE_STOPPING : STATE_IDLE;
    bool dozing = ran_dry && !stopping && !load_relaxed(&worker->mail) && tp_doze(worker);
    if (load_relaxed(&worker->mail))
        tp_call_for_mail(worker);
    else if (!stopping)
        list_append(dozing ? pool->sleepers.next : &pool->sleepers, &worker->place); /* a dozer is woken last */
    tp_dispatch_unlock(pool); /* the final scan; if it finds work, it wakes this very worker */
    if (stopping) return false;

    if (!sleep_idle(worker, dozing) || !worker->permit) return false;
    if (load_relaxed(&worker->mail)) trace(worker, EVENT_RESUME);
    worker->usefulness.woke_at = tp_now();
    worker->usefulness.futile_until = load_relaxed(&worker->serial);
    tp_adopt_permit(worker);
    return true;
}

bool tp_nap_begin(struct worker *worker) {
    struct pool *pool = worker->pool;
    lock(&pool->lock);
    bool napping = pool->in_loop = pool->napping = !load_relaxed(&pool->root.sealed) || !tp_pool_is_idle(pool);
    tp_dispatch_unlock(pool);
    return napping;
}

void tp_nap_end(struct worker *worker) {
    struct pool *pool = worker->pool;
    lock(&pool->lock);
    pool->in_loop = pool->napping = false;
    tp_dispatch_unlock(pool);
}
