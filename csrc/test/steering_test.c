/* A handover may narrow a sleeping worker's affinity, which no task must ever see. */
#include "fixture.h"

enum { CPUS = 2, TASKS = 3 * CPUS, HANDOVERS = 300 };

enum placement { INHERITED, LISTED, PER_PERMIT };

static cpu_set_t whole;

static void check_affinity(void) {
    cpu_set_t own, within;
    CHECK_OK(sched_getaffinity(0, sizeof own, &own));
    CPU_AND(&within, &own, &whole);
    CHECK(CPU_EQUAL(&within, &own));
    CHECK_EQUAL(CPU_COUNT(&own), test_variant == PER_PERMIT ? 1 : CPUS);
}

static void hand_over_often(UNUSED void *arg) {
    for (int i = 0; i < HANDOVERS; i++) {
        check_affinity();
        spin_for(20 * MICROSECOND);
        block_briefly(NULL);
    }
}

/* Steering needs a holder on every CPU, so the process keeps only a few. */
static void keep_cpus(int cpus[CPUS]) {
    cpu_set_t allowed;
    CHECK_OK(sched_getaffinity(0, sizeof allowed, &allowed));
    if (POSIX_BACK_END || CPU_COUNT(&allowed) < CPUS) skip("no steering here");
    for (int cpu = 0, kept = 0; kept < CPUS; cpu++) {
        if (!CPU_ISSET(cpu, &allowed)) continue;
        CPU_SET(cpu, &whole);
        cpus[kept++] = cpu;
    }
    CHECK_OK(sched_setaffinity(0, sizeof whole, &whole));
}

static void handovers_leave_the_affinity_whole(void) {
    int cpus[CPUS];
    keep_cpus(cpus);
    bool listed = test_variant != INHERITED;
    root = POOL(.parallelism = CPUS, .cpus = listed ? cpus : NULL, .cpu_count = listed ? CPUS : 0,
                .cpu_per_permit = test_variant == PER_PERMIT);
    for (int i = 0; i < TASKS; i++) CHECK_OK(tpool_submit(root, hand_over_often, NULL));
    tear_down();
    CHECK_EQUAL(ran, TASKS * HANDOVERS);
}

TEST_MAIN(TEST_WITH(handovers_leave_the_affinity_whole, INHERITED),
          TEST_WITH(handovers_leave_the_affinity_whole, LISTED),
          TEST_WITH(handovers_leave_the_affinity_whole, PER_PERMIT))
