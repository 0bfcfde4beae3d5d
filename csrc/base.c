/* Building blocks that know of no pool. */
#include "base/helper.c"
#include "base/latch.c"
#include "base/lock.c"
#include "base/queue.c"

#include "base/generation.h"

unsigned tp_generation;
