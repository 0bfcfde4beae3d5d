/* Taking work from other permits and workers. */
#ifndef TP_STEAL_H
#define TP_STEAL_H

#include "pool.h"

enum found {
    FOUND_NOTHING,
    FOUND_ENTRY,   /* of worker->view, or of the root; it has yet to be started */
    FOUND_CLAIMED, /* entry->task is this worker's to run, and worker->run is set */
};

/* One pass over every victim, from a random one on. With force, private forks too. */
enum found tp_steal(struct worker *thief, struct entry *entry, bool force);

/* Takes the oldest entry of a deque, trying until the deque is seen empty. */
static inline bool steal_entry(struct permit *permit, struct entry *entry) {
    enum steal outcome;
    while ((outcome = tp_deque_steal(&permit->deque, ENTRY_WORDS, entry->words)) == STEAL_LOST_RACE) {
    }
    return outcome == STEAL_TAKEN;
}

#endif
