/* Spinning before a sleep: for about the cost of one wake, and rarely when it has not been paying,
 * as on a busy machine or with sparse work. */
#ifndef TP_SPIN_H
#define TP_SPIN_H

#include "os.h"

#define SPIN_NS (40 * TP_MICROSECOND)

#define SPIN_TOUCH_NS (8 * TP_MICROSECOND)

enum {
    SPIN_FREE_FAILURES = 2, /* in a row, before spins are skipped: one gap says little */
    SPIN_MAX_FAILURES = 10, /* so at worst one wait in 256 spins */
    SPIN_RELAXES_PER_CLOCK = 16,
};

typedef void (*tp_touch_fn)(void);

/* How spinning has gone in one place. Threads may share it; a lost update does no harm. */
struct spin_record {
    _Atomic int failures;
    _Atomic int skips;
};

struct spin {
    struct spin_record *record;
    tp_touch_fn touch; /* NULL, or the host's */
    int64_t touched_at;
    int64_t duration_ns;
    int64_t deadline; /* 0 until the clock is first read, which a short spin never does */
    int relaxes;
};

/* false if the caller should go straight to sleep. */
static inline bool spin_begin(struct spin *spin, struct spin_record *record, int64_t duration_ns, tp_touch_fn touch) {
    *spin = (struct spin){.record = record, .touch = touch, .duration_ns = duration_ns};
    int skips = load_relaxed(&record->skips);
    if (skips > 0) store_relaxed(&record->skips, skips - 1);
    return skips <= 0;
}

/* Pauses between two looks; false, with the failure recorded, once the time is up. */
static inline bool spin_pause(struct spin *spin, int relaxes) {
    for (int i = 0; i < relaxes; i++) tp_cpu_relax();
    spin->relaxes += relaxes;
    if (spin->relaxes < SPIN_RELAXES_PER_CLOCK) return true;
    spin->relaxes = 0;
    int64_t now = tp_now();
    if (!spin->deadline) spin->deadline = (spin->touched_at = now) + spin->duration_ns;
    if (spin->touch && now - spin->touched_at > SPIN_TOUCH_NS) {
        spin->touched_at = now;
        spin->touch();
    }
    if (now < spin->deadline) return true;

    int failures = load_relaxed(&spin->record->failures) + 1;
    failures = TP_MIN(failures, SPIN_MAX_FAILURES);
    store_relaxed(&spin->record->failures, failures);
    if (failures > SPIN_FREE_FAILURES) store_relaxed(&spin->record->skips, 1 << (failures - SPIN_FREE_FAILURES));
    return false;
}

static inline void spin_paid(const struct spin *spin) {
    if (load_relaxed(&spin->record->failures)) store_relaxed(&spin->record->failures, 0);
}

/* Spins until *word is value; false if the caller should sleep instead. */
static inline bool spin_until(struct spin_record *record, const _Atomic uint32_t *word, uint32_t value,
                              tp_touch_fn touch) {
    struct spin spin;
    if (!spin_begin(&spin, record, SPIN_NS, touch)) return false;
    while (load_acquire(word) != value)
        if (!spin_pause(&spin, 1)) return false;
    spin_paid(&spin);
    return true;
}

#endif
