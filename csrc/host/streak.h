/* A streak: outside tasks at the bottom of a worker's deque that the host may start one after another without a
 * call to C, which would cost more than a tiny task. C has made every decision, and the offer lapses as soon as
 * anything happens in the pool that could change one. For each task the host
 *
 *   1. sees that *changes is changes_seen and *bottom is expected;
 *   2. pops as chaselev.h does: it stores expected - 1 to *bottom and reads *top, both sequentially consistent.
 *      Unless that leaves an entry in the deque, it stores expected again and ends the streak;
 *   3. adds 1 to *started, which ends the task before, and subtracts 1 from expected and left;
 *   4. calls tp_host_offer_room if *changes has changed meanwhile, and runs tasks[left].
 *
 * The host's language has no _Atomic, so the shared words are plain ones. */
#ifndef TP_STREAK_H
#define TP_STREAK_H

#include <stdint.h>

enum { TP_LONGEST_STREAK = 32 };

typedef struct {
    int left, offered;
    uint32_t changes_seen;
    int64_t expected;
    const uint32_t *changes;
    const int64_t *top;
    int64_t *bottom;
    uint64_t *started;
    uintptr_t tasks[TP_LONGEST_STREAK];
} tp_streak_t;

void tp_host_offer_room(void);

struct worker;
void tp_streak_offer(struct worker *worker, tp_streak_t *streak);
void tp_streak_end(struct worker *worker, tp_streak_t *streak);

#endif
