/* Each outer function has a statement after its call, so that it keeps its frame. */
#include <time.h>

static volatile unsigned long sink;

__attribute__((noinline)) static void store_through(volatile int *pointer) { *pointer = 1; /* the fault */ }

void faulting_task(void *null) {
    store_through(null);
    sink++;
}

__attribute__((noinline)) static void compute_a_millisecond(void) {
    for (clock_t end = clock() + CLOCKS_PER_SEC / 1000; clock() < end;)
        for (volatile int i = 0; i < 10000; i++) continue;
}

void busy_task(void *unused) {
    (void)unused;
    compute_a_millisecond();
    sink++;
}
