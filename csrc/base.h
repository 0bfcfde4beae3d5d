/* Compiler hints, atomics shorthand and an intrusive list. */
#ifndef TP_BASE_H
#define TP_BASE_H

#include <stdalign.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#define likely(condition) __builtin_expect(!!(condition), 1)
#define unlikely(condition) __builtin_expect(!!(condition), 0)
#define TP_SLOW __attribute__((noinline))
#define TP_INLINE static inline __attribute__((always_inline))

/* The initial-exec model saves a call per access. But dlopen must then fit all the thread-locals of the
 * shared object into a small reserve, and musl has none. So it is not for the static library, which
 * may become part of any plugin. */
#if defined(__GLIBC__) && defined(TPOOL_STATIC_TLS)
#define TP_THREAD_LOCAL _Thread_local __attribute__((tls_model("initial-exec")))
#else
#define TP_THREAD_LOCAL _Thread_local
#endif

/* CPUs fetch cache lines in pairs, so data that different threads write sits this far apart. */
#define TP_LINE 128

#define TP_MICROSECOND INT64_C(1000)
#define TP_MILLISECOND INT64_C(1000000)
#define TP_SECOND INT64_C(1000000000)

#define TP_MIN(a, b) ((a) < (b) ? (a) : (b))
#define TP_MAX(a, b) ((a) > (b) ? (a) : (b))

/* The plain atomic_* calls are sequentially consistent; these name the weaker orders. */
#define load_relaxed(object) atomic_load_explicit(object, memory_order_relaxed)
#define load_acquire(object) atomic_load_explicit(object, memory_order_acquire)
#define store_relaxed(object, value) atomic_store_explicit(object, value, memory_order_relaxed)
#define store_release(object, value) atomic_store_explicit(object, value, memory_order_release)

/* Adds to an atomic that has one writer at a time, without a locked instruction. */
#define add_owned(object, n) store_release(object, load_relaxed(object) + (n))

/* Marks a spot where another thread's step matters. The stress build yields or delays there. */
#ifdef TPOOL_STRESS
void tp_race_point(void);
#else
static inline void tp_race_point(void) {}
#endif

/* Zeroed memory for a struct with TP_LINE-aligned members, or NULL. */
static inline void *tp_alloc_lines(size_t size) {
    void *memory = aligned_alloc(TP_LINE, size);
    return memory ? memset(memory, 0, size) : NULL;
}

/* A node of a circular list, or the list's head. A node in no list points at itself. */
struct link {
    struct link *next, *prev;
};

#define container_of(pointer, type, member) ((type *)((char *)(pointer)-offsetof(type, member)))

/* The body may remove the node that it is given. */
#define list_each(node, head)                                                                                          \
    for (struct link * (node) = (head)->next, *node##_after = (node)->next; (node) != (head);                          \
         (node) = node##_after, node##_after = (node)->next)

static inline void list_init(struct link *link) { link->next = link->prev = link; }
static inline bool list_empty(const struct link *head) { return head->next == head; }
static inline bool list_linked(const struct link *node) { return node->next != node; }

static inline void list_append(struct link *head, struct link *node) {
    node->next = head;
    node->prev = head->prev;
    head->prev->next = node;
    head->prev = node;
}

/* Harmless on a node that is in no list. */
static inline void list_remove(struct link *node) {
    node->prev->next = node->next;
    node->next->prev = node->prev;
    list_init(node);
}

#endif
