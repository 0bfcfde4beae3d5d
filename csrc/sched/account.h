/* Who is served next. Each view has an account with its parent, and each executor one for its own
 * tasks. Among the accounts of one parent that want a permit, the highest priority goes first, and
 * within a priority they go round as long as none is a slice ahead in time used over weight.
 * Time counts only while someone waits, so an idle account saves nothing up. It needs the pool lock. */
#ifndef TP_ACCOUNT_H
#define TP_ACCOUNT_H

#include "state.h"

#define SLICE_NS TP_MILLISECOND

enum wants {
    WANTS_START = 1,  /* queued work or forks, which need every slot */
    WANTS_RETURN = 2, /* returners, which have their in-flight slots */
    WANTS_ANY = WANTS_START | WANTS_RETURN,
};

/* The accounts of one priority under one parent. */
struct rank {
    struct link link; /* in the parent's, highest first */
    int priority, members;
    struct link ready; /* the accounts that want a permit, next first */
    int active;        /* accounts that want or hold one */
    int running;       /* permits held */
    int64_t clock;     /* runs while two are active and one of them waits */
    double base;       /* the least that was used as this round began; */
    double horizon;    /* and the most that may be in it */
    int64_t owed_ns;   /* for waiting while it was outranked */
    bool spends;       /* it was last served for that, and has run since without a break */
};

struct account {
    struct rank *rank;
    struct link ready;
    unsigned wants;
    int weight, running;
    double used;          /* time over weight */
    int64_t read_at;      /* on the rank's clock */
    struct account *twin; /* a view's and its proxy's are each charged for both */
};

struct executor_accounts {
    struct account with_parent, own;
    struct link ranks;
    struct rank own_rank;
    int active, ready;       /* of the accounts under it, like the next two */
    int starting, returning; /* by what they want */
    int64_t busy_ns;         /* of a view */
    int64_t advanced_at;
};

struct pool_accounts {
    int crowded;   /* executors with two active accounts or more */
    int contested; /* those of them where one waits */
};

struct worker_accounts {
    tpool_t *charged; /* whose own account pays for its permit; NULL without one */
};

/* Opens an executor's accounts; false if there is no memory. And closes those of a view. */
bool tp_account_open(tpool_t *executor, int priority, int weight);
void tp_account_close(tpool_t *view);
void tp_account_pair(tpool_t *view, tpool_t *proxy);

/* account is one of those under parent. */
void tp_account_want(tpool_t *parent, struct account *account, unsigned wants);

/* What the accounts under an executor want, together. */
unsigned tp_account_wants(const tpool_t *parent);

/* Call after a worker's permit or view has changed. */
void tp_account_follow(struct worker *worker);

/* The account under parent that is next, of those that want any of this; NULL if there is none. */
struct account *tp_account_next(tpool_t *parent, unsigned wants);

/* Sends each account from this one, under parent, up to the root, to the back of its rank. */
void tp_account_served(tpool_t *parent, struct account *account);

/* Whether any other account on the way up from an executor's own wants a permit. */
bool tp_account_has_rival(const tpool_t *executor);

int64_t tp_account_busy_ns(tpool_t *view);

#endif
