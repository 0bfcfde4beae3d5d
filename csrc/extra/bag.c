/* The bag: a Chase-Lev deque, or shard, for each thread that adds. A thread pushes to and pops
 * from its own shard, an edit at a time, and steals when that is empty. A call that needs the whole
 * bag freezes it, which keeps owners from their edits but does not wait for thieves.
 *
 * Why every call takes effect at one instant. Let a shard hold the items in [top, bottom).
 *
 *   add       takes effect at its store to bottom.
 *   take      at its CAS on top or its store to bottom. When a pop and steals race for the last
 *             item, it leaves at the first of those steps. The winner's call has begun by then,
 *             as a thief that comes later finds the shard empty.
 *   no item   between the two passes of find_stocked. Both found each shard empty, and meanwhile
 *             its top stood still and no edit began or ended. So at most one push or pop touched
 *             it, its size moved one way only, and it was empty throughout.
 *
 * In a frozen bag no pop is half done, and the only change is a steal, which removes one item.
 *
 *   count     The sum lies between the totals before and after it, and the total passes through
 *             every value between those.
 *   peek      at the read of top that shows an item. A shard found empty stays so.
 *   snapshot  between two passes that read the same tops. The slots do not change.
 *   clear     when the last shard becomes empty. Until then other calls can only steal what it has
 *             not reached, and so come before it; none can find the bag empty.
 */
#include "../tpool.h"
#include "../base/lock.h"
#include "../chaselev.h"

enum {
    WIDTH = 1,
    ADDS_PER_RESERVE = 16, /* reserving reads top, a cache miss while thieves are at work */
    CAUGHT_UP_SPINS = 16,  /* the time of a dozen adds */
    EDIT_SPINS = 128,      /* outlasts the edit of an owner that is running */
    EDIT_SLEEP_NS = 50 * TP_MICROSECOND,
};

static inline void *as_item(uintptr_t word) {
    return (void *)word; // NOLINT(performance-no-int-to-ptr): a deque holds words, and this one was a pointer
}

struct shard {
    struct deque deque;

    alignas(TP_LINE) _Atomic uint64_t edit; /* odd during an edit; written by the owner */
    int reserved;                           /* free slots that the owner knows of */

    alignas(TP_LINE) struct shard *next; /* constant, like badge */
    size_t badge;
    int64_t settled_top; /* under the bag's lock */
};

/* A bag's shards by badge. */
struct directory {
    size_t size;
    struct directory *outgrown; /* kept until destroy, since readers take no lock */
    _Atomic(struct shard *) shards[];
};

/* Every field is written under lock, which is held throughout a freeze. */
struct tpool_bag {
    alignas(TP_LINE) _Atomic(struct directory *) directory;
    _Atomic(struct shard *) shards; /* a list that only grows, at its head */
    _Atomic bool frozen;

    alignas(TP_LINE) struct lock lock;
    struct lock turnstile; /* held by the next in line for lock */
};

/* Without the turnstile, a loop of counts would retake the lock before a waiter had woken. */
static void lock_bag(tpool_bag_t *bag) {
    lock(&bag->turnstile);
    lock(&bag->lock);
    unlock(&bag->turnstile);
}

/* ---- Badges ----
 *
 * A badge is a small number that a thread holds from its first add until it exits. The holder owns
 * that badge's shard in every bag. So an exit touches no bag, and the next holder inherits the shards. */

struct badge {
    size_t number; /* from 1; 0 is "no badge", which has no shard */
    struct badge *next;
    _Atomic bool held; /* orders one holder's edits before the next one's */
};

static _Atomic(struct badge *) badges; /* a list that only grows, at its head */
static pthread_key_t badge_key;
static _Atomic bool has_badge_key;

static TP_THREAD_LOCAL size_t own_badge;
static TP_THREAD_LOCAL size_t last_victim; /* the badge to steal from first */

static void leave_badge(void *value) {
    struct badge *badge = value;
    own_badge = 0; /* a later destructor may add again */
    atomic_store(&badge->held, false);
}

static void create_badge_key(void) { has_badge_key = pthread_key_create(&badge_key, leave_badge) == 0; }

/* Or a thread that ends after a dlclose would call leave_badge, which is gone by then. */
__attribute__((destructor)) static void delete_badge_key(void) {
    if (atomic_exchange(&has_badge_key, false)) pthread_key_delete(badge_key);
}

static struct badge *claim_badge(void) {
    struct badge *newest = atomic_load(&badges);
    for (struct badge *badge = newest; badge; badge = badge->next)
        if (!load_relaxed(&badge->held) && !atomic_exchange(&badge->held, true)) return badge;

    struct badge *badge = malloc(sizeof *badge);
    if (!badge) return NULL;
    atomic_init(&badge->held, true);
    do {
        badge->number = newest ? newest->number + 1 : 1;
        badge->next = newest;
        tp_race_point();
    } while (!atomic_compare_exchange_weak(&badges, &newest, badge));
    return badge;
}

static bool take_badge(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, create_badge_key);
    struct badge *badge = claim_badge();
    if (!badge) return false;
    /* In a process that has run out of keys the bag still works, but badges are not reused. */
    if (has_badge_key && pthread_setspecific(badge_key, badge) == ENOMEM) {
        leave_badge(badge);
        return false;
    }
    own_badge = badge->number;
    return true;
}

/* ---- Shards ---- */

static struct shard *first_shard(tpool_bag_t *bag) { return atomic_load(&bag->shards); }

static inline struct shard *shard_at(tpool_bag_t *bag, size_t badge) {
    struct directory *directory = load_acquire(&bag->directory);
    return directory && badge < directory->size ? load_acquire(&directory->shards[badge]) : NULL;
}

/* Under the lock: a directory with a place for badge, or NULL. */
static struct directory *directory_for(tpool_bag_t *bag, size_t badge) {
    struct directory *old = load_relaxed(&bag->directory);
    if (old && badge < old->size) return old;
    struct directory *fresh = calloc(1, sizeof *fresh + 2 * badge * sizeof *fresh->shards);
    if (!fresh) return NULL;
    fresh->size = 2 * badge;
    fresh->outgrown = old;
    for (struct shard *shard = first_shard(bag); shard; shard = shard->next)
        store_relaxed(&fresh->shards[shard->badge], shard);
    store_release(&bag->directory, fresh);
    return fresh;
}

/* Inherits or makes the caller's shard. NULL if there is no memory. */
static TP_SLOW struct shard *acquire_shard(tpool_bag_t *bag) {
    if (!own_badge && !take_badge()) return NULL;
    struct shard *shard = shard_at(bag, own_badge);
    if (shard) return shard;

    lock_bag(bag);
    struct directory *directory = directory_for(bag, own_badge);
    shard = directory ? tp_alloc_lines(sizeof *shard) : NULL;
    if (shard) {
        shard->badge = own_badge;
        shard->next = first_shard(bag);
        atomic_store(&bag->shards, shard);
        store_release(&directory->shards[own_badge], shard);
    }
    unlock(&bag->lock);
    return shard;
}

/* ---- Edits and freezing ---- */

static inline void end_edit(struct shard *shard) { add_owned(&shard->edit, 1); }

static TP_SLOW void begin_edit_slow(tpool_bag_t *bag, struct shard *shard) {
    end_edit(shard);
    lock_bag(bag);
    atomic_fetch_add(&shard->edit, 1);
    unlock(&bag->lock);
}

/* Writes edit and then reads frozen. freeze does the reverse, so one side sees the other. */
static inline void begin_edit(tpool_bag_t *bag, struct shard *shard) {
    atomic_fetch_add(&shard->edit, 1);
    tp_race_point();
    if (unlikely(atomic_load(&bag->frozen))) begin_edit_slow(bag, shard);
}

/* An edit ends with a plain store, which wakes nobody. So a preempted owner is awaited in short sleeps:
 * unlike a yield, they give it the CPU whatever its priority. */
static void await_edit_end(struct shard *shard) {
    _Atomic uint32_t never_woken = 0;
    for (int64_t looks = 0; atomic_load(&shard->edit) % 2 != 0; looks++) {
        if (looks < EDIT_SPINS)
            tp_cpu_relax();
        else
            tp_futex_wait(&never_woken, 0, tp_deadline(EDIT_SLEEP_NS));
    }
}

/* Until thaw, the caller stands in for the owner of every shard. */
static void freeze(tpool_bag_t *bag) {
    lock_bag(bag);
    atomic_store(&bag->frozen, true);
    tp_race_point();
    for (struct shard *shard = first_shard(bag); shard; shard = shard->next) await_edit_end(shard);
}

static void thaw(tpool_bag_t *bag) {
    store_release(&bag->frozen, false); /* pairs with the load in begin_edit */
    unlock(&bag->lock);
}

/* ---- Adding and taking ---- */

static TP_SLOW bool reserve(struct shard *shard) {
    tp_deque_trim(&shard->deque, WIDTH);
    if (!deque_reserve(&shard->deque, WIDTH, ADDS_PER_RESERVE)) return false;
    shard->reserved = ADDS_PER_RESERVE;
    return true;
}

int tpool_bag_add(tpool_bag_t *bag, void *item) {
    if (!bag) return EINVAL;
    struct shard *shard = shard_at(bag, own_badge);
    if (unlikely(!shard) && !(shard = acquire_shard(bag))) return ENOMEM;

    begin_edit(bag, shard);
    bool has_room = likely(shard->reserved > 0) || reserve(shard);
    if (has_room) {
        shard->reserved--;
        deque_stage(&shard->deque, WIDTH, 0, &(uintptr_t){(uintptr_t)item});
        deque_publish(&shard->deque, 1);
    }
    tp_race_point();
    end_edit(shard);
    return has_room ? 0 : ENOMEM;
}

/* Both terms only grow, so equal sums of these mean that nothing changed. */
static uint64_t changes(struct shard *shard) {
    return atomic_load(&shard->edit) + (uint64_t)atomic_load(&shard->deque.top);
}

/* A shard that just held an item, or NULL if the bag was empty at some instant. One pass would miss
 * an item that is added behind it while the one ahead is taken. This writes nothing, so polling an
 * empty bag holds up nobody, and it repeats only when another call has made progress. */
static struct shard *find_stocked(tpool_bag_t *bag) {
    uint64_t before;
    uint64_t after;
    do {
        before = after = 0;
        for (struct shard *shard = first_shard(bag); shard; shard = shard->next) {
            before += changes(shard);
            if (deque_size(&shard->deque) > 0) return shard;
            tp_race_point();
        }
        for (struct shard *shard = first_shard(bag); shard; shard = shard->next) {
            if (deque_size(&shard->deque) > 0) return shard;
            after += changes(shard);
            tp_race_point();
        }
    } while (before != after);
    return NULL;
}

static TP_SLOW bool steal(tpool_bag_t *bag, uintptr_t *word) {
    /* Not needed for safety: it keeps a stream of steals from starving settle_tops. */
    if (unlikely(load_relaxed(&bag->frozen))) {
        lock_bag(bag);
        unlock(&bag->lock);
    }
    struct shard *victim = shard_at(bag, last_victim);
    if (victim && deque_size(&victim->deque) == 0) {
        /* A consumer on a producer's heels would take its cache lines at every item. Fall back a little. */
        last_victim = 0;
        for (int i = 0; i < CAUGHT_UP_SPINS; i++) tp_cpu_relax();
    }
    do {
        /* Moving on after a lost race spreads the thieves over the shards. */
        for (; victim; victim = victim->next) {
            if (tp_deque_steal(&victim->deque, WIDTH, word) != STEAL_TAKEN) continue;
            last_victim = victim->badge;
            return true;
        }
    } while ((victim = find_stocked(bag)));
    return false;
}

/* The caller's shard, with an edit begun, unless it is empty. An idle edit would only make other
 * threads' find_stocked repeat. */
static inline struct shard *begin_edit_if_stocked(tpool_bag_t *bag) {
    struct shard *shard = shard_at(bag, own_badge);
    if (!shard || deque_size(&shard->deque) == 0) return NULL;
    begin_edit(bag, shard);
    return shard;
}

bool tpool_bag_take(tpool_bag_t *bag, void **item) {
    if (!bag || !item) return false;
    uintptr_t word;
    bool popped = false;
    struct shard *shard = begin_edit_if_stocked(bag);
    if (shard) {
        popped = deque_pop(&shard->deque, WIDTH, &word);
        end_edit(shard);
    }
    if (!popped && !steal(bag, &word)) return false;
    *item = as_item(word);
    return true;
}

/* ---- Looking and clearing ---- */

/* In an edit or a freeze. */
static void *item_at(struct shard *shard, int64_t index) {
    uintptr_t word;
    deque_read(load_relaxed(&shard->deque.buffer), WIDTH, index, &word);
    return as_item(word);
}

/* In an edit or a freeze. */
static bool peek_newest(struct shard *shard, void **item) {
    if (deque_size(&shard->deque) == 0) return false;
    *item = item_at(shard, load_relaxed(&shard->deque.bottom) - 1);
    return true;
}

bool tpool_bag_peek(tpool_bag_t *bag, void **item) {
    if (!bag || !item) return false;
    bool found = false;
    struct shard *own = begin_edit_if_stocked(bag);
    if (own) {
        found = peek_newest(own, item);
        end_edit(own);
    }
    if (found || !find_stocked(bag)) return found;

    freeze(bag);
    for (struct shard *shard = first_shard(bag); shard && !found; shard = shard->next) found = peek_newest(shard, item);
    thaw(bag);
    return found;
}

/* Later in the same freeze the bag holds at most this many. */
static size_t count_frozen(tpool_bag_t *bag) {
    size_t count = 0;
    for (struct shard *shard = first_shard(bag); shard; shard = shard->next) {
        count += (size_t)deque_size(&shard->deque);
        tp_race_point();
    }
    return count;
}

size_t tpool_bag_count(tpool_bag_t *bag) {
    if (!bag) return 0;
    freeze(bag);
    size_t count = count_frozen(bag);
    thaw(bag);
    return count;
}

/* In a freeze: an array that can hold every item, or NULL if there is no memory. */
static void **allocate_items(tpool_bag_t *bag) {
    size_t count = count_frozen(bag);
    return malloc(TP_MAX(count, 1) * sizeof(void *));
}

/* In a freeze: records the tops of one instant. Each thief that was under way can cost one more pass. */
static void settle_tops(tpool_bag_t *bag) {
    for (bool moved = true; moved;) {
        moved = false;
        for (struct shard *shard = first_shard(bag); shard; shard = shard->next) {
            int64_t top = atomic_load(&shard->deque.top);
            moved |= top != shard->settled_top;
            shard->settled_top = top;
            tp_race_point();
        }
    }
}

int tpool_bag_snapshot(tpool_bag_t *bag, void ***items, size_t *count) {
    if (!bag || !items || !count) return EINVAL;
    *count = 0;
    freeze(bag);
    void **copy = allocate_items(bag);
    if (copy) {
        settle_tops(bag);
        for (struct shard *shard = first_shard(bag); shard; shard = shard->next)
            for (int64_t index = shard->settled_top; index < load_relaxed(&shard->deque.bottom); index++)
                copy[(*count)++] = item_at(shard, index);
    }
    thaw(bag);
    *items = copy;
    return copy ? 0 : ENOMEM;
}

/* Empties the bag, into a new array unless items is NULL. */
static int drain(tpool_bag_t *bag, void ***items, size_t *count) {
    if (!bag) return EINVAL;
    *count = 0;
    freeze(bag);
    if (items && !(*items = allocate_items(bag))) {
        thaw(bag);
        return ENOMEM;
    }
    for (struct shard *shard = first_shard(bag); shard; shard = shard->next) {
        for (uintptr_t word; deque_pop(&shard->deque, WIDTH, &word); ++*count)
            if (items) (*items)[*count] = as_item(word);
        tp_deque_trim(&shard->deque, WIDTH);
        shard->reserved = 0;
    }
    thaw(bag);
    return 0;
}

/* drop runs after the thaw, so it may use the bag. */
int tpool_bag_clear(tpool_bag_t *bag, void (*drop)(void *item, void *arg), void *arg) {
    void **items = NULL;
    size_t count = 0;
    int error = drain(bag, drop ? &items : NULL, &count);
    for (size_t i = 0; drop && i < count; i++) drop(items[i], arg);
    free(items);
    return error;
}

/* ---- Lifetime ---- */

tpool_bag_t *tpool_bag_create(void) {
    tpool_bag_t *bag = tp_alloc_lines(sizeof *bag);
    if (!bag) errno = ENOMEM;
    return bag;
}

void tpool_bag_destroy(tpool_bag_t *bag, void (*drop)(void *item, void *arg), void *arg) {
    if (!bag) return;
    for (void *item; drop && tpool_bag_take(bag, &item);) drop(item, arg);
    for (struct shard *shard = first_shard(bag), *next; shard; shard = next) {
        next = shard->next;
        tp_deque_free(&shard->deque);
        free(shard);
    }
    for (struct directory *directory = load_relaxed(&bag->directory), *older; directory; directory = older) {
        older = directory->outgrown;
        free(directory);
    }
    free(bag);
}
