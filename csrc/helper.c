#include "helper.h"

#include <pthread.h>
#include <signal.h>

#include "lock.h"

static struct {
    struct lock lock;
    struct lock busy;      /* held while a chore runs; taken before lock */
    struct link chores;    /* lock: earliest first */
    struct chore *running; /* lock */
    _Atomic uint32_t news; /* changes, under lock, when the earliest chore does */
    bool started;          /* lock, like thread */
    pthread_t thread;
} helper;

static struct chore *chore_at(struct link *link) { return container_of(link, struct chore, link); }

static void *helper_main(void *unused) {
    tp_set_thread_name("tpool-helper");
    tp_unpin_thread();
    sigset_t all;
    sigfillset(&all);
    for (;;) {
        lock(&helper.busy);
        lock(&helper.lock);
        uint32_t news = load_relaxed(&helper.news);
        int64_t due = list_empty(&helper.chores) ? INT64_MAX : chore_at(helper.chores.next)->due;
        struct chore *chore = due <= tp_now() ? chore_at(helper.chores.next) : NULL;
        if (chore) list_remove(&chore->link);
        helper.running = chore;
        unlock(&helper.lock);
        if (chore) {
            pthread_sigmask(SIG_SETMASK, &all, NULL); /* a call into the host may have opened some */
            chore->run(chore);
        }
        unlock(&helper.busy);
        if (!chore) tp_futex_wait(&helper.news, news, due);
    }
    return unused;
}

static void forget_parents_helper(void) { memset(&helper, 0, sizeof helper); }
static void watch_for_fork(void) { pthread_atfork(NULL, NULL, forget_parents_helper); }

int tp_helper_start(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, watch_for_fork);

    int error = 0;
    lock(&helper.lock);
    if (!helper.started) {
        list_init(&helper.chores);
        /* The helper, and so each new worker, starts with every signal blocked. */
        sigset_t all;
        sigset_t callers;
        sigfillset(&all);
        pthread_sigmask(SIG_SETMASK, &all, &callers);
        error = pthread_create(&helper.thread, NULL, helper_main, NULL);
        pthread_sigmask(SIG_SETMASK, &callers, NULL);
        if (!error) pthread_detach(helper.thread);
        helper.started = !error;
    }
    unlock(&helper.lock);
    return error;
}

void tp_helper_schedule(struct chore *chore, int64_t due) {
    lock(&helper.lock);
    bool earliest = false;
    if (!list_linked(&chore->link) || due < chore->due) {
        list_remove(&chore->link);
        chore->due = due;
        struct link *later = helper.chores.next;
        while (later != &helper.chores && chore_at(later)->due <= due) later = later->next;
        list_append(later, &chore->link);
        earliest = helper.chores.next == &chore->link;
        if (earliest) add_owned(&helper.news, 1);
    }
    unlock(&helper.lock);
    if (earliest) tp_futex_wake(&helper.news);
}

void tp_helper_forget(struct chore *chore) {
    lock(&helper.lock);
    bool running = helper.running == chore && !pthread_equal(helper.thread, pthread_self());
    list_remove(&chore->link);
    unlock(&helper.lock);
    if (!running) return;

    /* The run may have scheduled the chore again. */
    lock(&helper.busy);
    lock(&helper.lock);
    list_remove(&chore->link);
    unlock(&helper.lock);
    unlock(&helper.busy);
}
