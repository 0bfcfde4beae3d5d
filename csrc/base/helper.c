#include "helper.h"

#include "lock.h"

struct helper {
    struct lock lock;
    struct lock busy;      /* held while a chore runs; taken before lock */
    struct link chores;    /* lock: earliest first */
    struct chore *running; /* lock, like the next two */
    bool stopping, detached;
    _Atomic uint32_t news; /* changes, under lock, when the thread should look again */
    int refs;              /* registry lock */
    pthread_t thread;      /* fixed */
};

static struct {
    struct lock lock;
    struct helper *shared[HELPER_OF_POOL];
} registry;

void tp_helpers_reset(void) { memset(&registry, 0, sizeof registry); }

static struct chore *chore_at(struct link *link) { return container_of(link, struct chore, link); }

static void *helper_main(void *arg) {
    struct helper *helper = arg;
    tp_set_thread_name("tpool-helper");
    for (bool stopping = false; !stopping;) {
        lock(&helper->busy);
        lock(&helper->lock);
        uint32_t news = load_relaxed(&helper->news);
        int64_t due = list_empty(&helper->chores) ? INT64_MAX : chore_at(helper->chores.next)->due;
        struct chore *chore = due <= tp_now() ? chore_at(helper->chores.next) : NULL;
        if (chore) list_remove(&chore->link);
        helper->running = chore;
        stopping = helper->stopping;
        unlock(&helper->lock);
        if (chore) {
            chore->run(chore);
            tp_block_every_signal(NULL); /* a call into the host may have opened some */
        }
        unlock(&helper->busy);
        if (!chore && !stopping) tp_futex_wait(&helper->news, news, due);
    }
    if (helper->detached) free(helper);
    return NULL;
}

static int start_helper(struct helper **started) {
    struct helper *helper = calloc(1, sizeof *helper);
    if (!helper) return ENOMEM;
    list_init(&helper->chores);
    int error = tp_start_thread(&helper->thread, 0, helper_main, helper);
    if (error)
        free(helper);
    else
        *started = helper;
    return error;
}

int tp_helper_get(enum helper_use use, struct helper **helper) {
    struct helper *own = NULL;
    struct helper **slot = use == HELPER_OF_POOL ? &own : &registry.shared[use];
    lock(&registry.lock);
    int error = *slot ? 0 : start_helper(slot);
    if (!error) (*slot)->refs++;
    *helper = *slot;
    unlock(&registry.lock);
    return error;
}

struct helper *tp_helper_retain(struct helper *helper) {
    lock(&registry.lock);
    helper->refs++;
    unlock(&registry.lock);
    return helper;
}

static bool is_caller(const struct helper *helper) { return pthread_equal(helper->thread, pthread_self()); }

void tp_helper_release(struct helper *helper, bool joins) {
    lock(&registry.lock);
    bool last = --helper->refs == 0 && helper != registry.shared[HELPER_OF_HOST];
    if (last && helper == registry.shared[HELPER_OF_LANES]) registry.shared[HELPER_OF_LANES] = NULL;
    unlock(&registry.lock);
    if (!last) return;

    pthread_t thread = helper->thread;
    bool detached = !joins || is_caller(helper);
    if (detached) pthread_detach(thread);
    lock(&helper->lock);
    helper->stopping = true;
    helper->detached = detached;
    add_owned(&helper->news, 1);
    unlock(&helper->lock);
    tp_futex_wake(&helper->news);
    if (detached) return;
    pthread_join(thread, NULL);
    free(helper);
}

void tp_helper_schedule(struct helper *helper, struct chore *chore, int64_t due) {
    if (!helper) return;
    lock(&helper->lock);
    bool earliest = false;
    if (!list_linked(&chore->link) || due < chore->due) {
        list_remove(&chore->link);
        chore->due = due;
        struct link *later = helper->chores.next;
        while (later != &helper->chores && chore_at(later)->due <= due) later = later->next;
        list_append(later, &chore->link);
        earliest = helper->chores.next == &chore->link;
        if (earliest) add_owned(&helper->news, 1);
    }
    unlock(&helper->lock);
    if (earliest) tp_futex_wake(&helper->news);
}

void tp_helper_forget(struct helper *helper, struct chore *chore) {
    lock(&helper->lock);
    bool running = helper->running == chore && !is_caller(helper);
    list_remove(&chore->link);
    unlock(&helper->lock);
    if (!running) return;
    lock(&helper->busy);
    unlock(&helper->busy);
}
