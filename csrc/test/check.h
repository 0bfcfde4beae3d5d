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
#include <sys/wait.h>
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
    int variant;
};

#define TEST(function)                                                                                                 \
    { #function, function, 0 }

/* One of several runs of a function, which tells them apart by test_variant. */
#define TEST_WITH(function, variant)                                                                                   \
    { #function " " #variant, function, variant }

static int test_variant;

/* A test that takes longer has hung; the alarm ends it. */
#ifndef TEST_SECONDS
#define TEST_SECONDS 120
#endif

enum { EXIT_SKIPPED = 77 };

/* Ends a test that needs something this platform lacks. */
static inline _Noreturn void skip(const char *reason) {
    printf("    skipped: %s\n", reason);
    exit(EXIT_SKIPPED);
}

/* The child's exit status, or 128 and the signal that ended it. */
static inline int wait_for_process(pid_t child) {
    int status;
    CHECK(child > 0);
    while (waitpid(child, &status, 0) != child) CHECK_EQUAL(errno, EINTR);
    return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}

/* ThreadSanitizer would otherwise idle for a second at the end of each test. Weak, as a program may
 * have several files. */
__attribute__((weak)) const char *__tsan_default_options(void) { return "atexit_sleep_ms=0"; }

/* Runs the tests whose names contain the first argument, or all. Each has a process of its own, so
 * it starts with fresh statics and may change whatever belongs to a process. */
static inline int run_tests(const struct test *tests, size_t count, int argc, char **argv) {
    int passed = 0, failed = 0, skipped = 0;
    for (size_t i = 0; i < count; i++) {
        if (argc > 1 && !strstr(tests[i].name, argv[1])) continue;
        printf("  %s\n", tests[i].name);
        (void)fflush(stdout);
        pid_t child = fork();
        if (child == 0) {
            alarm(TEST_SECONDS);
            test_variant = tests[i].variant;
            tests[i].run();
            exit(EXIT_SUCCESS);
        }
        int status = wait_for_process(child);
        int *tally = status == EXIT_SUCCESS ? &passed : status == EXIT_SKIPPED ? &skipped : &failed;
        ++*tally;
        if (tally == &failed) printf("FAILED %s: status %d\n", tests[i].name, status);
    }
    printf("%d passed, %d failed, %d skipped\n", passed, failed, skipped);
    return failed > 0 || passed + skipped == 0;
}

#define TEST_MAIN(...)                                                                                                 \
    int main(int argc, char **argv) {                                                                                  \
        static const struct test tests[] = {__VA_ARGS__};                                                              \
        return run_tests(tests, sizeof tests / sizeof *tests, argc, argv);                                             \
    }

#endif
