/* What the Go binding needs of the bag beyond tpool.h. */
#ifndef TP_BAG_H
#define TP_BAG_H

#include "../tpool.h"

/* Removes every item at one instant, into an array that the caller frees. With NULL for items it
 * only counts them, and cannot fail. */
int tp_bag_drain(tpool_bag_t *bag, void ***items, size_t *count);

#endif
