#include "transform.h"

#include <stdatomic.h>
#include <tpool.h>

/* ---- Counting, only to show that the cap holds ---- */

static atomic_int loops, computing, peak;

static void begin_computing(void) {
    int now = ++computing;
    for (int seen = peak; seen < now && !atomic_compare_exchange_weak(&peak, &seen, now);) continue;
}

static void end_computing(void) { computing--; }

int loops_on_pool(void) { return loops; }
int peak_in_fftw(void) { return peak; }

/* ---- FFTW's loops on the shared pool ---- */

struct jobs {
    void *(*work)(char *job);
    char *first;
    size_t size;
};

static void run_jobs(size_t lo, size_t hi, void *arg) {
    const struct jobs *jobs = arg;
    begin_computing();
    for (size_t i = lo; i < hi; i++) jobs->work(jobs->first + i * jobs->size);
    end_computing();
}

static void parallel_loop(void *(*work)(char *), char *first, size_t size, int count, void *pool) {
    struct jobs jobs = {work, first, size};
    loops++;
    end_computing();
    /* FFTW cannot be told of an error, and a loop that fails has run nothing. */
    if (tpool_for(pool, count, run_jobs, &jobs) != 0) run_jobs(0, count, &jobs);
    begin_computing();
}

void use_pool(bool wanted) {
    loops = peak = 0;
    fftw_threads_set_callback(wanted ? parallel_loop : NULL, tpool_default());
}

/* ---- Plans ---- */

fftw_plan plan_square(int side, int threads) {
    if (!fftw_init_threads()) return NULL;
    fftw_plan_with_nthreads(threads);
    fftw_complex *in = fftw_alloc_complex((size_t)side * side);
    fftw_complex *out = fftw_alloc_complex((size_t)side * side);
    fftw_plan plan = in && out ? fftw_plan_dft_2d(side, side, in, out, FFTW_FORWARD, FFTW_ESTIMATE) : NULL;
    fftw_free(in);
    fftw_free(out);
    return plan;
}

void transform(fftw_plan plan, fftw_complex *in, fftw_complex *out) {
    begin_computing();
    fftw_execute_dft(plan, in, out);
    end_computing();
}
