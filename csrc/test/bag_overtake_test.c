/* Calls that walk the shards, overtaken by other threads in every way over their first steps.
 * Real threads almost never hit these windows, so one thread plays all the parts: it compiles the
 * bag with race points that run the others' calls. */
#include "chaselev.h"
#include "check.h"
#include "base/lock.h"

static void overtake(void);
#define tp_race_point overtake
#include "extra/bag.c" // NOLINT(bugprone-suspicious-include)

enum { SEATS = 3, STEPS = 7, SCHEDULES = 1 << 2 * STEPS };

static tpool_bag_t *shared;
static void (*other_thread)(size_t seat);
static unsigned schedule; /* two bits a step: the seat to act on, or 0 to do nothing */

static void overtake(void) {
    void (*act)(size_t) = other_thread;
    if (!act) return;
    size_t seat = schedule % (SEATS + 1);
    schedule /= SEATS + 1;
    other_thread = NULL;
    if (seat) act(seat);
    other_thread = act;
}

/* An item is the number of the seat that added it. */
static void add_as(size_t seat) {
    own_seat = seat;
    CHECK_OK(tpool_bag_add(shared, (void *)seat));
    own_seat = 0;
}

static size_t stocked_seat;

/* Adds before it takes, so the bag is never empty. */
static void move_item(size_t seat) {
    add_as(seat);
    void *item;
    own_seat = stocked_seat;
    CHECK(tpool_bag_take(shared, &item));
    own_seat = 0;
    stocked_seat = seat;
}

static void a_search_finds_an_item_that_keeps_moving(void) {
    for (unsigned i = 0; i < SCHEDULES; i++) {
        CHECK(shared = tpool_bag_create());
        add_as(stocked_seat = 1);
        move_item(2); /* seat 3 gets its shard during the search */
        move_item(1);

        schedule = i;
        other_thread = move_item;
        CHECK(find_stocked(shared));
        other_thread = NULL;
        tpool_bag_destroy(shared, NULL, NULL);
    }
}

/* Sets of seats, as bits: those that hold an item now, and for each set whether it ever was the one. */
static unsigned stocked;
static bool occurred[2 << SEATS];

/* A thief that was already under way when the bag froze. */
static void steal_item(size_t seat) {
    uintptr_t word;
    if (tp_deque_steal(&shard_at(shared, seat)->deque, WIDTH, &word) == STEAL_TAKEN) stocked &= ~(1U << seat);
    occurred[stocked] = true;
}

static void a_snapshot_shows_a_state_that_occurred(void) {
    for (unsigned i = 0; i < SCHEDULES; i++) {
        CHECK(shared = tpool_bag_create());
        memset(occurred, 0, sizeof occurred);
        for (size_t seat = 1; seat <= SEATS; seat++) {
            add_as(seat);
            stocked |= 1U << seat;
        }
        occurred[stocked] = true;

        void **items;
        size_t count;
        schedule = i;
        other_thread = steal_item;
        CHECK_OK(tpool_bag_snapshot(shared, &items, &count));
        other_thread = NULL;

        unsigned shown = 0;
        while (count > 0) shown |= 1U << (size_t)items[--count];
        CHECK(occurred[shown]);
        free(items);
        tpool_bag_destroy(shared, NULL, NULL);
    }
}

TEST_MAIN(TEST(a_search_finds_an_item_that_keeps_moving), TEST(a_snapshot_shows_a_state_that_occurred))
