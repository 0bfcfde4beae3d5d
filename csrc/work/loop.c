/* A parallel loop. Each runner first forks an invitation to the next, so whatever is left of the loop is
 * always open to a free permit, even while a chunk blocks; and if none is free, the loop costs one fork. */
#include "range.h"
#include "work.h"

/* It has one of the two bodies. */
struct native_loop {
    alignas(TP_LINE) tp_loop_t loop;
    tpool_t *executor;
    void (*plain_body)(size_t lo, size_t hi, void *arg);
    tpool_loop_fn body;
    void *arg;
};

struct native_runner {
    struct native_loop *native;
    tp_runner_t runner;
};

static void take_part(void *arg);

static void run_chunks(void *arg) {
    struct native_runner *self = arg;
    struct native_loop *native = self->native;
    tp_runner_t *runner = &self->runner;
    enum tp_claim next;
    while ((next = claim(&native->loop, runner)) == TP_RANGE) {
        int result = 0;
        if (native->body)
            result = native->body(runner->lo, runner->hi, runner->number, native->arg);
        else
            native->plain_body(runner->lo, runner->hi, native->arg);
        if (is_inherited(native->executor->pool)) return;
        if (result) tp_loop_stop(&native->loop, result);
        tp_close_sections(tp_self);
    }
    if (next == TP_INVITE) tp_join_invite(run_chunks, self, take_part, native);
}

static void take_part(void *arg) {
    struct native_runner self = {.native = arg};
    if (!is_inherited(self.native->executor->pool) && tp_loop_enter(&self.native->loop, &self.runner))
        tp_join_invite(run_chunks, &self, take_part, arg);
}

static void no_indices(void *arg) { (void)arg; }

static int run_loop(struct native_loop *native, size_t n, const tpool_loop_config_t *config) {
    if (n == 0) return tp_run_inside(native->executor, no_indices, NULL);
    int part_count = tp_parts_for(native->executor);
    alignas(TP_LINE) tp_part_t parts[part_count];
    tp_loop_init(&native->loop, parts, part_count, n, config);
    int error = tp_run_inside(native->executor, take_part, native);
    return error ? error : native->loop.stopped;
}

int tpool_for(tpool_t *executor, size_t n, void (*body)(size_t lo, size_t hi, void *arg), void *arg) {
    if (!executor || !body) return EINVAL;
    struct native_loop native = {.executor = executor, .plain_body = body, .arg = arg};
    return run_loop(&native, n, &(tpool_loop_config_t){0});
}

int tpool_for_with_sized(tpool_t *executor, size_t n, tpool_loop_fn body, void *arg, const tpool_loop_config_t *given,
                         size_t size) {
    tpool_loop_config_t config;
    if (!executor || !body || !read_sized(&config, sizeof config, given, size) || config.max_workers < 0 ||
        (config.max_grain && config.min_grain > config.max_grain))
        return EINVAL;
    struct native_loop native = {.executor = executor, .body = body, .arg = arg};
    return run_loop(&native, n, &config);
}
