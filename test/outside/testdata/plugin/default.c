/* A plugin that leaves a task behind on the default pool, whose threads never end. */
#include <tpool.h>

int work(tpool_fn task) { return tpool_submit(tpool_default(), task, NULL); }
