/* An intrusive list. */
#ifndef TP_LIST_H
#define TP_LIST_H

#include "../os/compiler.h"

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

/* Puts a node at the end of a list unless it is in it, or takes it out. */
static inline void list_include(struct link *head, struct link *node, bool included) {
    if (!included)
        list_remove(node);
    else if (!list_linked(node))
        list_append(head, node);
}

#endif
