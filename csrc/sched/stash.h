/* A worker that stays in a view takes short tasks from its queue a few dozen at a time, so that the
 * view's workers do not share a line for each. They wait in its permit's stash, and go back to the front
 * of the queue when it leaves the view, or when another worker could start them. */
#ifndef TP_STASH_H
#define TP_STASH_H

#include "state.h"

struct permit_stash {
    struct deque deque; /* of the holder's view; only the holder pushes and pops */
    bool allowed;       /* the holder's: the view's queue has room to take them back */
};

/* With the pool lock held, by a holder that has just taken its view's slots. */
void tp_stash_allow(struct worker *worker);

/* Without the lock: the next entry of the holder's view. */
bool tp_stash_pop(struct worker *worker, struct entry *entry);

/* With the pool lock held: returns a holder's stash. If that is true, the caller must review its view. */
bool tp_stash_return(struct worker *holder);

/* By the holder, which must do that before it leaves its view or gives up its permit. */
bool tp_stash_end(struct worker *worker);

#endif
