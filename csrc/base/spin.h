/* Spinning before a sleep: for about the cost of one wake, and rarely when it has not been paying,
 * as on a busy machine or with sparse work. */
#ifndef TP_SPIN_H
#define TP_SPIN_H

#include "latch.h"

#define SPIN_NS (40 * TP_MICROSECOND)
#define SPIN_REPORT_NS (8 * TP_MICROSECOND) /* between two calls of the driver's spinning */

enum {
    SPIN_FREE_FAILURES = 2, /* in a row, before spins are skipped: one gap says little */
    SPIN_MAX_FAILURES = 10, /* so at worst one wait in 256 spins */
    SPIN_RELAXES_PER_CLOCK = 16,
};

/* How spinning has gone in one place. Threads may share it; a lost update does no harm. */
struct spin_record {
    _Atomic int failures;
    _Atomic int skips;
};

/* One spin. Set record, and perhaps extra_ns, and zero the rest. */
struct spin {
    struct spin_record *record;
    int64_t extra_ns; /* for what takes a wake and then some work */
    enum { SPIN_UNTRIED, SPIN_GOING, SPIN_OVER } stage;
    int relaxes;
    int64_t began_at, reported_at; /* 0 until the clock is first read, which a short spin never does */
};

/* Pauses between two looks; false if the caller should sleep instead. */
static inline bool spin_pause(struct spin *spin, int relaxes) {
    if (spin->stage == SPIN_UNTRIED) {
        int skips = load_relaxed(&spin->record->skips);
        if (skips > 0) store_relaxed(&spin->record->skips, skips - 1);
        spin->stage = skips > 0 ? SPIN_OVER : SPIN_GOING;
    }
    if (spin->stage == SPIN_OVER) return false;
    for (int i = 0; i < relaxes; i++) tp_cpu_relax();
    spin->relaxes += relaxes;
    if (spin->relaxes < SPIN_RELAXES_PER_CLOCK) return true;
    spin->relaxes = 0;
    int64_t now = tp_now();
    if (!spin->began_at) spin->began_at = spin->reported_at = now;
    if (now - spin->reported_at > SPIN_REPORT_NS && tp_driver) {
        spin->reported_at = now;
        tp_driver->spinning();
    }
    if (now - spin->began_at < SPIN_NS + spin->extra_ns) return true;

    spin->stage = SPIN_OVER;
    int failures = load_relaxed(&spin->record->failures) + 1;
    failures = TP_MIN(failures, SPIN_MAX_FAILURES);
    store_relaxed(&spin->record->failures, failures);
    if (failures > SPIN_FREE_FAILURES) store_relaxed(&spin->record->skips, 1 << (failures - SPIN_FREE_FAILURES));
    return false;
}

/* What the caller looked for has come. */
static inline void spin_paid(const struct spin *spin) {
    if (spin->stage == SPIN_GOING && load_relaxed(&spin->record->failures)) store_relaxed(&spin->record->failures, 0);
}

#endif
