/* What stands beside the scheduler: ways to look into it, and the bag and completions. */
#include "extra/bag.c"
#include "extra/completions.c"
#include "extra/dump.c"
#include "extra/stats.c"
#include "extra/timeline.c"
