/* Where a worker with a permit looks for work, in what order, and for how long. */
#ifndef TP_SEARCH_H
#define TP_SEARCH_H

#include "steal.h"

/* Takes a fair turn if one is due. Otherwise looks in its deque, the queue, the other permits and the
 * views, and spins if that has been paying. It ends the worker's count among the searchers, so after
 * FOUND_NOTHING the worker must park. */
enum found tp_search(struct worker *worker, struct entry *entry);

/* Takes the task of the view whose turn it is, with its slots. */
bool tp_take_from_views(struct worker *worker, struct entry *entry);

/* Makes an event loop's sleep the lane's next work, unless the lane has drained. */
enum found tp_take_nap(struct worker *worker, struct entry *entry);

static inline bool must_yield(const struct worker *worker) { return load_relaxed(&worker->pool->yield_wanted); }

#endif
