#include "pool.h"

enum { OUTRANKED_SHARE = 40 }; /* the lower priorities get one part in so many */

#define OWED_BEFORE_SERVING_NS (SLICE_NS / 4)
#define MOST_OVERPAID_NS (250 * TP_MILLISECOND) /* so that one long task is not the last for minutes */

#define each_rank(rank, parent)                                                                                        \
    for (struct rank * (rank) = rank_at((parent)->accounts.ranks.next); &(rank)->link != &(parent)->accounts.ranks;    \
         (rank) = rank_at((rank)->link.next))

static struct rank *rank_at(const struct link *link) { return container_of(link, struct rank, link); }
static bool is_active(const struct account *account) { return account->wants || account->running; }
static bool is_ready(const struct rank *rank) { return !list_empty(&rank->ready); }

/* ---- Opening and closing ---- */

static void open_account(struct account *account, struct rank *rank, int weight) {
    *account = (struct account){.rank = rank, .weight = weight};
    list_init(&account->ready);
    rank->members++;
}

static struct rank *add_rank(struct rank *rank, int priority, struct link *before) {
    if (!rank) return NULL;
    *rank = (struct rank){.priority = priority};
    list_init(&rank->ready);
    list_append(before, &rank->link);
    return rank;
}

static struct rank *find_rank(tpool_t *parent, int priority) {
    each_rank (rank, parent) {
        if (rank->priority == priority) return rank;
        if (rank->priority < priority) return add_rank(malloc(sizeof *rank), priority, &rank->link);
    }
    return add_rank(malloc(sizeof(struct rank)), priority, &parent->accounts.ranks);
}

bool tp_account_open(tpool_t *executor, int priority, int weight) {
    struct executor_accounts *accounts = &executor->accounts;
    list_init(&accounts->ranks);
    open_account(&accounts->own, add_rank(&accounts->own_rank, 0, &accounts->ranks), 1);
    struct rank *rank = is_view(executor) ? find_rank(executor->parent, priority) : NULL;
    if (rank) open_account(&accounts->with_parent, rank, weight);
    return rank || !is_view(executor);
}

void tp_account_close(tpool_t *view) {
    struct account *account = &view->accounts.with_parent;
    tp_assert(!is_active(account));
    if (account->twin) account->twin->twin = NULL;
    if (--account->rank->members > 0) return;
    list_remove(&account->rank->link);
    free(account->rank);
}

void tp_account_pair(tpool_t *view, tpool_t *proxy) {
    view->accounts.with_parent.twin = &proxy->accounts.with_parent;
    proxy->accounts.with_parent.twin = &view->accounts.with_parent;
}

/* ---- Time ---- */

/* The priorities that wait below one that runs share a little of its time, which each spends when it is served.
 * One that keeps nobody above it waiting runs up no debt. */
static void advance_outranked(tpool_t *parent, int64_t ns) {
    int above = 0, outranked = 0;
    each_rank (rank, parent) {
        outranked += above > 0 && is_ready(rank);
        above += rank->running;
    }
    above = 0;
    bool any_ready = false;
    each_rank (rank, parent) {
        if (outranked > 0 && is_ready(rank)) rank->owed_ns += ns * above / ((int64_t)(OUTRANKED_SHARE - 1) * outranked);
        if (rank->spends) rank->owed_ns = TP_MAX(rank->owed_ns - ns * rank->running, -MOST_OVERPAID_NS);
        if (rank->active == 0 || (!any_ready && rank->owed_ns < 0)) rank->owed_ns = 0;
        any_ready |= is_ready(rank);
        above += rank->running;
    }
}

/* Call before anything under parent changes. */
static void advance_clocks(tpool_t *parent) {
    struct executor_accounts *accounts = &parent->accounts;
    int64_t now = tp_locked_now(parent->pool);
    int64_t ns = now - accounts->advanced_at;
    accounts->advanced_at = now;
    if (accounts->active == 0 || ns == 0) return;
    each_rank (rank, parent) {
        accounts->busy_ns += ns * rank->running;
        if (rank->active > 1 && is_ready(rank)) rank->clock += ns;
    }
    if (accounts->ranks.next != accounts->ranks.prev) advance_outranked(parent, ns);
}

static void charge_one(struct account *account) {
    double used = (double)(account->rank->clock - account->read_at) * account->running / account->weight;
    account->read_at = account->rank->clock;
    account->used += used;
    if (account->twin) account->twin->used += used;
}

static void charge(struct account *account) {
    charge_one(account);
    if (account->twin) charge_one(account->twin);
}

int64_t tp_account_busy_ns(tpool_t *view) {
    advance_clocks(view);
    return view->accounts.busy_ns;
}

/* ---- Changes ---- */

static void tally(tpool_t *parent, const struct account *account, int sign) {
    struct executor_accounts *accounts = &parent->accounts;
    struct pool_accounts *pool = &parent->pool->accounts;
    pool->crowded -= accounts->active > 1;
    pool->contested -= accounts->active > 1 && accounts->ready > 0;
    account->rank->active += sign * is_active(account);
    account->rank->running += sign * account->running;
    accounts->active += sign * is_active(account);
    accounts->ready += sign * (account->wants != 0);
    accounts->starting += sign * ((account->wants & WANTS_START) != 0);
    accounts->returning += sign * ((account->wants & WANTS_RETURN) != 0);
    pool->crowded += accounts->active > 1;
    pool->contested += accounts->active > 1 && accounts->ready > 0;
}

static void change(tpool_t *parent, struct account *account, unsigned wants, int more_running) {
    assert_locked(parent->pool);
    advance_clocks(parent);
    charge(account);
    if (wants && !account->wants) account->used = TP_MAX(account->used, account->rank->base);
    tally(parent, account, -1);
    account->wants = wants;
    account->running += more_running;
    tally(parent, account, 1);
    /* Or it would go on paying for each worker between two views, which counts for the pool's own account. */
    if (more_running < 0 && account->rank->running == 0) account->rank->spends = false;
    list_include(&account->rank->ready, &account->ready, wants);
}

/* A pool that runs only its own tasks has nothing to share out, and reads no clock. */
static void change_own(tpool_t *executor, int more_running) {
    struct executor_accounts *accounts = &executor->accounts;
    struct account *own = &accounts->own;
    if (is_view(executor) || accounts->active > is_active(own)) {
        change(executor, own, own->wants, more_running);
        return;
    }
    accounts->own_rank.running = own->running += more_running;
    accounts->own_rank.active = accounts->active = is_active(own);
    accounts->own_rank.owed_ns = 0;
}

void tp_account_want(tpool_t *parent, struct account *account, unsigned wants) {
    if (wants != account->wants) change(parent, account, wants, 0);
}

unsigned tp_account_wants(const tpool_t *parent) {
    return (parent->accounts.starting ? WANTS_START : 0) | (parent->accounts.returning ? WANTS_RETURN : 0);
}

static void add_running(tpool_t *executor, int more) {
    if (executor) change_own(executor, more);
    each_view (level, executor)
        change(level->parent, &level->accounts.with_parent, level->accounts.with_parent.wants, more);
}

void tp_account_follow(struct worker *worker) {
    tpool_t *payer = !worker->permit ? NULL : home_of(worker);
    if (payer == worker->accounts.charged) return;
    add_running(payer, 1);
    add_running(worker->accounts.charged, -1);
    worker->accounts.charged = payer;
}

/* ---- Who is next ---- */

/* The first in line that is within the round. If none is, the one furthest behind, which will begin the next. */
static struct account *next_of_rank(struct rank *rank, unsigned wants) {
    struct account *behind = NULL;
    list_each (node, &rank->ready) {
        struct account *account = container_of(node, struct account, ready);
        if (!(account->wants & wants)) continue;
        charge(account);
        if (account->used < rank->horizon) return account;
        if (!behind || account->used < behind->used) behind = account;
    }
    return behind;
}

struct account *tp_account_next(tpool_t *parent, unsigned wants) {
    if (!(tp_account_wants(parent) & wants)) return NULL;
    advance_clocks(parent);
    struct account *first = NULL, *outranked = NULL;
    each_rank (rank, parent) {
        if (first && rank->owed_ns < OWED_BEFORE_SERVING_NS) continue;
        struct account *next = next_of_rank(rank, wants);
        if (next && first && !outranked) outranked = next;
        if (!first) first = next;
    }
    return outranked ? outranked : first;
}

static bool is_outranked(const tpool_t *parent, const struct rank *own) {
    each_rank (rank, parent) {
        if (rank->priority > own->priority && is_ready(rank)) return true;
    }
    return false;
}

/* A permit that the work above could not use just then settles nothing, as it may be gone again at once. */
void tp_account_served(tpool_t *parent, struct account *account) {
    for (; parent; account = &parent->accounts.with_parent, parent = parent->parent) {
        struct rank *rank = account->rank;
        rank->spends = rank->owed_ns >= OWED_BEFORE_SERVING_NS;
        if (!rank->spends && !is_outranked(parent, rank)) rank->owed_ns = 0;
        if (account->used >= rank->horizon) {
            rank->base = account->used;
            rank->horizon = account->used + (double)SLICE_NS / account->weight;
        }
        if (!account->wants) continue;
        list_remove(&rank->ready); /* the list now ends with this account, and those that were passed over */
        list_append(account->ready.next, &rank->ready);
    }
}

bool tp_account_has_rival(const tpool_t *executor) {
    for (const struct account *account = &executor->accounts.own; executor;
         account = &executor->accounts.with_parent, executor = executor->parent)
        if (executor->accounts.ready > (account->wants != 0)) return true;
    return false;
}
