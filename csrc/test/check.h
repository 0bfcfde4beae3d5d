/* What every C test program shares: checks, gates and a main. */
#ifndef TPOOL_TEST_CHECK_H
#define TPOOL_TEST_CHECK_H

#include <errno.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static inline void check_equal(long long got, long long wanted, const char *text, const char *file, int line) {
    if (got == wanted) return;
    (void)fprintf(stderr, "%s:%d: %s is %lld, not %lld\n", file, line, text, got, wanted);
    abort();
}

#define CHECK(condition) check_equal(!!(condition), 1, #condition, __FILE__, __LINE__)
#define CHECK_EQUAL(got, wanted) check_equal((long long)(got), (long long)(wanted), #got, __FILE__, __LINE__)
#define CHECK_OK(call) CHECK_EQUAL(call, 0)

/* A gate lets one gate_pass through for each gate_open. */
typedef sem_t gate_t;

static inline void gate_init(gate_t *gate) { CHECK_OK(sem_init(gate, 0, 0)); }
static inline void gate_open(gate_t *gate) { CHECK_OK(sem_post(gate)); }

static inline void gate_pass(gate_t *gate) {
    while (sem_wait(gate) != 0) CHECK_EQUAL(errno, EINTR);
}

struct test {
    const char *name;
    void (*run)(void);
};

#define TEST(function)                                                                                                 \
    { #function, function }

/* A test that takes longer has hung; the alarm ends the program. */
enum { TEST_SECONDS = 120 };

/* Runs the tests whose names contain the first argument, or all. */
static inline int run_tests(const struct test *tests, size_t count, int argc, char **argv) {
    int passed = 0;
    for (size_t i = 0; i < count; i++) {
        if (argc > 1 && !strstr(tests[i].name, argv[1])) continue;
        printf("  %s\n", tests[i].name);
        (void)fflush(stdout);
        alarm(TEST_SECONDS);
        tests[i].run();
        passed++;
    }
    printf("%d passed, 0 failed\n", passed);
    return passed == 0;
}

#define TEST_MAIN(...)                                                                                                 \
    int main(int argc, char **argv) {                                                                                  \
        static const struct test tests[] = {__VA_ARGS__};                                                              \
        return run_tests(tests, sizeof tests / sizeof *tests, argc, argv);                                             \
    }

#endif
