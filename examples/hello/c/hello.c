/* Squares the numbers below 100, and prints the last. */
#include <tpool.h>

static void square(size_t lo, size_t hi, void *arg) {
    size_t *values = arg;
    for (size_t i = lo; i < hi; i++) values[i] = i * i;
}

int main(void) {
    size_t values[100];
    if (tpool_for(tpool_default(), 100, square, values) != 0) return 1;
    printf("%zu\n", values[99]);
    return 0;
}
