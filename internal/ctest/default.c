#include <stdlib.h>

#include "ctest.h"

static tpool_t *early;

/* It submits too, so that the pool has a thread before Go starts. */
__attribute__((constructor)) static void use_default_early(void) {
    if (!getenv("TPOOL_TEST_EARLY_DEFAULT")) return;
    early = tpool_default();
    tpool_submit(early, ctest_nothing, NULL);
}

tpool_t *ctest_early_default(void) { return early; }
