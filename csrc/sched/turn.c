#include "pool.h"

static void end_turn(void *arg) {
    const struct turn *turn = arg;
    if (!turn->seat) tp_free_place(NULL, turn->group->executor);
    tp_job_finish(turn->group, turn->outcome);
}

void tp_turn_give(tpool_t *executor, struct entry *ticket) {
    tpool_group_t *group = tp_job_redeem(ticket, executor, NULL);
    if (!is_view(executor)) tp_count(NULL, executor, COUNT_ENDED, 1);
    if (!group) return;
    bool cancelled = load_relaxed(&executor->admission.cancelling);
    struct worker *seat = cancelled ? NULL : tp_seat_new(executor->pool);
    if (seat) tp_slots_take(seat, view_or_null(executor), SLOTS_ALL);
    if (cancelled) tp_count(NULL, executor, COUNT_CANCELLED, 1);
    tp_count_queue_wait(executor, ticket);
    struct turn *turn = ticket->task.arg;
    *turn = (struct turn){seat, group, seat ? 0 : cancelled ? ESHUTDOWN : ENOMEM, {.fn = end_turn, .arg = turn}};
    tp_fire_at_unlock(executor->pool, &turn->notice);
}

static bool is_turn(const struct entry *entry, tpool_group_t *unused) {
    (void)unused;
    return entry->flags & ENTRY_TURN;
}

bool tp_turn_take(tpool_t *executor, struct entry *ticket) {
    return tp_queue_pop_if(&executor->queue, ticket, is_turn, NULL);
}
