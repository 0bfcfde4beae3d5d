#include "seam.h"

#include "../extra/bag.h"
#include "../work/work.h"

int tp_host_bag_add(tpool_bag_t *bag, uintptr_t handle) { return tpool_bag_add(bag, host_task(handle).arg); }

uintptr_t tp_host_bag_get(tpool_bag_t *bag, bool take) {
    void *item;
    return (take ? tpool_bag_take(bag, &item) : tpool_bag_peek(bag, &item)) ? (uintptr_t)item : 0;
}

tp_host_items_t tp_host_bag_get_all(tpool_bag_t *bag, bool take) {
    tp_host_items_t all = {0};
    all.result = (take ? tp_bag_drain : tpool_bag_snapshot)(bag, &all.items, &all.count);
    return all;
}
