#include "streak.h"

#include "../work/work.h"

void tp_streak_end(struct worker *worker, tp_streak_t *streak) {
    if (streak->offered == 0) return;
    tp_search_skip(worker, streak->offered - streak->left);
    if (streak->left > 0 && deque_size(&worker->permit->deque) > 0)
        tp_wake_for_work(worker->pool); /* a pop that the host took back hid an entry for a moment */
}

/* How many more tasks the worker would take from its deque, with nothing else to do between them. */
static int64_t tasks_without_news(const struct worker *worker) {
    const struct pool *pool = worker->pool;
    const struct executor_admission *admission = &pool->root.admission;
    const struct ending *ending = &worker->run.ending;
    bool plain = ending->ends_entry && !ending->group && !worker->job.group && !load_relaxed(&pool->count.recorder) &&
                 !load_relaxed(&admission->cancelling) && !load_relaxed(&admission->fences_starts) &&
                 !atomic_load(&admission->room_wanted);
    return plain ? tp_search_undisturbed(worker) : 0;
}

void tp_streak_offer(struct worker *worker, tp_streak_t *streak) {
    struct deque *deque = &worker->permit->deque;
    /* Tasks that submit others cut every streak short. */
    int64_t most = streak->left > 0 ? 1 : TP_LONGEST_STREAK;
    streak->left = streak->offered = 0;
    if (deque_size(deque) < 2) return;
    streak->changes_seen = atomic_load(&worker->pool->state.changes); /* before all that it stands for */
    int64_t allowed = tasks_without_news(worker), size = deque_size(deque);
    most = TP_MIN(most, TP_MIN(allowed, size - 1));
    streak->expected = load_relaxed(&deque->bottom);
    uintptr_t tasks[TP_LONGEST_STREAK];
    int n = 0;
    for (struct entry entry; n < most; tasks[TP_LONGEST_STREAK - ++n] = (uintptr_t)entry.task.arg) {
        deque_read(load_relaxed(&deque->buffer), ENTRY_WORDS, streak->expected - 1 - n, entry.words);
        if (entry.task.fn || entry.flags != ENTRY_HAS_PLACE) break;
    }
    memcpy(streak->tasks, tasks + TP_LONGEST_STREAK - n, (size_t)n * sizeof *tasks);
    streak->left = streak->offered = n;
    streak->changes = (const uint32_t *)&worker->pool->state.changes;
    streak->top = (const int64_t *)&deque->top;
    streak->bottom = (int64_t *)&deque->bottom;
    streak->started = (uint64_t *)tp_count_word(worker->permit, COUNT_IN_STREAKS);
}

void tp_host_offer_room(void) { tp_offer_room(&tp_self->pool->root); }
