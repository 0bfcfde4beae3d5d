#include <tpool.h>

enum { COUNT = 1000 };

static void number(size_t lo, size_t hi, void *arg) {
    size_t *values = arg;
    for (size_t i = lo; i < hi; i++) values[i] = i;
}

int main(void) {
    if (!tpool_version_matches()) return 1;
    size_t values[COUNT] = {0}, sum = 0;
    tpool_t *pool = tpool_create(2);
    if (!pool || tpool_for(pool, COUNT, number, values) != 0 || tpool_destroy(pool) != 0) return 1;
    for (size_t i = 0; i < COUNT; i++) sum += values[i];
    printf("tpool %d.%d.%d: %zu\n", TPOOL_VERSION_MAJOR, TPOOL_VERSION_MINOR, TPOOL_VERSION_PATCH, sum);
    return 0;
}
