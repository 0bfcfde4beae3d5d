/* A plugin that holds the static library, and more thread-locals than dlopen keeps in reserve. */
#include <tpool.h>

static _Thread_local volatile char scratch[1 << 14];

static void use_bag(void *bag) { scratch[0] = (char)tpool_bag_add(bag, bag); }

int work(void) {
    tpool_t *pool = tpool_create(0);
    tpool_bag_t *bag = tpool_bag_create();
    use_bag(bag);
    int failed = tpool_do(pool, use_bag, bag) || tpool_bag_count(bag) != 2 || tpool_destroy(pool);
    tpool_bag_destroy(bag, NULL, NULL);
    return failed;
}
