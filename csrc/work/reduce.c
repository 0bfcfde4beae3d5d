/* A reduction is a tree of joins, whose shape depends on the number of indices alone. */
#include "work.h"

/* Enough to keep a large machine busy. Beyond its square, there are about as many leaves as each has indices. */
enum { MIN_LEAVES = 128 };

struct reduction {
    tpool_t *executor;
    void (*leaf)(size_t lo, size_t hi, void *value, void *arg);
    void (*merge)(void *left, const void *right, void *arg);
    void *arg;
    size_t value_size, longest_leaf;
};

struct subtree {
    const struct reduction *reduction;
    size_t lo, hi;
    void *value;
};

static void reduce_subtree(void *arg) {
    const struct subtree *tree = arg;
    const struct reduction *reduction = tree->reduction;
    if (is_inherited(reduction->executor->pool)) return;
    if (tree->hi - tree->lo <= reduction->longest_leaf) {
        reduction->leaf(tree->lo, tree->hi, tree->value, reduction->arg);
        return;
    }
    max_align_t value[(reduction->value_size + sizeof(max_align_t) - 1) / sizeof(max_align_t)];
    size_t middle = tree->lo + (tree->hi - tree->lo) / 2;
    struct subtree left = {reduction, tree->lo, middle, tree->value};
    struct subtree right = {reduction, middle, tree->hi, value};
    if (tpool_join(reduction->executor, reduce_subtree, &left, reduce_subtree, &right) == 0 &&
        !is_inherited(reduction->executor->pool))
        reduction->merge(tree->value, value, reduction->arg);
}

int tpool_reduce(tpool_t *executor, size_t n, void (*leaf)(size_t lo, size_t hi, void *value, void *arg),
                 void (*merge)(void *left, const void *right, void *arg), void *arg, void *result, size_t size) {
    int error = leaf && merge && result && size > 0 && size <= TPOOL_MAX_REDUCE_SIZE ? check_handle(executor) : EINVAL;
    if (error || n == 0) return error;
    size_t leaves = MIN_LEAVES;
    while (leaves < n / leaves) leaves *= 2;
    const struct reduction reduction = {executor, leaf, merge, arg, size, (n - 1) / leaves + 1};
    return tp_run_inside(executor, reduce_subtree, &(struct subtree){&reduction, 0, n, result});
}
