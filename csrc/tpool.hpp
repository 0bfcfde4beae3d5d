/* tpool for C++17: owning handles, lambdas and exceptions, over the API of tpool.h, whose rules all hold here.
 *
 * An error of the library is a std::system_error whose code is the errno value that tpool.h gives.
 *
 * No exception crosses C. One that leaves a task is thrown again in the task's waiter, once the rest of that join,
 * loop or group has stopped. For one that no waiter takes, see set_unclaimed_handler.
 */
#ifndef TPOOL_HPP
#define TPOOL_HPP

#include "tpool.h"

#include <atomic>
#include <cerrno>
#include <chrono>
#include <cstddef>
#include <cstdio>
#include <exception>
#include <functional>
#include <memory>
#include <mutex>
#include <new>
#include <optional>
#include <system_error>
#include <type_traits>
#include <utility>

namespace tp {

/* ---- Exceptions that no waiter takes ---- */

/* Runs on any thread, and must neither throw nor wait for an executor. */
using unclaimed_handler = void (*)(const std::exception_ptr &);

namespace detail {
inline std::atomic<unclaimed_handler> handler{nullptr};
}

/* The handler gets the exception of a task from executor::submit, that of a group or future that is destroyed before
 * it has thrown it, and all but the first of a join, loop or group. Without a handler, the first kind calls
 * std::terminate, as on a std::thread, and the others are written to standard error. Returns the previous handler. */
inline unclaimed_handler set_unclaimed_handler(unclaimed_handler handler) noexcept {
    return detail::handler.exchange(handler);
}

namespace detail {

inline void report(const std::exception_ptr &exception) noexcept {
    if (unclaimed_handler handle = handler.load()) return handle(exception);
    try {
        std::rethrow_exception(exception);
    } catch (const std::exception &known) {
        (void)std::fprintf(stderr, "tpool: unclaimed exception: %s\n", known.what());
    } catch (...) {
        (void)std::fputs("tpool: unclaimed exception of an unknown type\n", stderr);
    }
}

[[noreturn]] inline void fail(int error, const char *call) {
    throw std::system_error(error, std::generic_category(), call);
}

inline void check(int error, const char *call) {
    if (error) fail(error, call);
}

/* For a call with an error that is only a way to say no. */
inline bool succeeded(int error, int refusal, const char *call) {
    if (error != refusal) check(error, call);
    return !error;
}

template <class T> T *created(T *handle, const char *call) {
    if (!handle) fail(errno, call);
    return handle;
}

/* Carries the first exception of some tasks to their waiter, which must call finish. To keep a join as small as it is
 * in C, it has one flag to set up and nothing to destroy. */
class first_exception {
  public:
    first_exception() noexcept {} /* a defaulted one might zero the storage */

    /* Whether f returned. */
    template <class F> bool guard(F &&f) noexcept {
        try {
            std::invoke(std::forward<F>(f));
            return true;
        } catch (...) {
            keep_current();
            return false;
        }
    }

    bool is_caught() const noexcept { return caught_.load(std::memory_order_relaxed); }

    /* Throws the exception, or else the error of the call that waited. That wait made the exception visible. */
    void finish(int error, const char *call) {
        if (error || is_caught()) throw_either(error, call);
    }

  private:
    [[gnu::cold, gnu::noinline]] void keep_current() noexcept {
        if (caught_.exchange(true, std::memory_order_relaxed))
            report(std::current_exception());
        else
            ::new (storage_) std::exception_ptr(std::current_exception());
    }

    [[noreturn, gnu::cold, gnu::noinline]] void throw_either(int error, const char *call) {
        if (!is_caught()) fail(error, call);
        auto *kept = std::launder(reinterpret_cast<std::exception_ptr *>(storage_));
        const std::exception_ptr exception = *kept;
        std::destroy_at(kept);
        std::rethrow_exception(exception);
    }

    std::atomic<bool> caught_{false};
    alignas(std::exception_ptr) std::byte storage_[sizeof(std::exception_ptr)];
};

/* Carries a result to its waiter: a value, a reference or void. */
template <class T> class result {
  public:
    template <class F> void fill(F &&f) {
        if constexpr (std::is_void_v<T>) {
            std::invoke(std::forward<F>(f));
        } else if constexpr (std::is_reference_v<T>) {
            T reference = std::invoke(std::forward<F>(f));
            value_ = std::addressof(reference);
        } else {
            value_.emplace(std::invoke(std::forward<F>(f)));
        }
    }

    T take() {
        if constexpr (std::is_reference_v<T>)
            return static_cast<T>(**value_);
        else if constexpr (!std::is_void_v<T>)
            return std::move(*value_);
    }

  private:
    std::optional<std::conditional_t<std::is_object_v<T>, std::remove_cv_t<T>, std::add_pointer_t<T>>> value_;
};

/* The C function that calls a closure, given its address. */
template <class F, class... Args> auto trampoline(Args... args, void *closure) noexcept {
    return (*static_cast<F *>(closure))(args...);
}

/* A cancel function must not wait, so neither may the destructors of what the cancelled task had captured. */
inline thread_local bool in_cancel = false;

/* Moves f to the heap and offers it to accept, which returns an errno value. If accepted, it frees itself. */
template <class F, class Accept> int hand_over(F f, Accept accept) {
    auto closure = std::make_unique<F>(std::move(f));
    auto run = [](void *arg) noexcept { (*std::unique_ptr<F>(static_cast<F *>(arg)))(); };
    auto cancel = [](void *arg) noexcept {
        bool was_in_cancel = std::exchange(in_cancel, true);
        delete static_cast<F *>(arg);
        in_cancel = was_in_cancel;
    };
    int error = accept(tpool_task_t{run, closure.get(), cancel});
    if (!error) (void)closure.release();
    return error;
}

} // namespace detail

/* ---- Executors ---- */

/* As in tpool_loop_config_t, a zero leaves that bound open. */
struct loop_options {
    std::size_t min_grain = 0, max_grain = 0; /* indices in a range */
    int max_workers = 0;                      /* calls of the body in progress, blocked ones included */
};

template <class T> class future;

/* Refers to a pool, view or lane without owning it. Pass it by value. */
class executor {
  public:
    explicit executor(tpool_t *handle) noexcept : handle_(handle) {}

    tpool_t *native() const noexcept { return handle_; }

    /* Queues a copy of f, or f itself if it is moved in, waiting for room as tpool_submit does. */
    template <class F> void submit(F &&f) const {
        detail::check(post(std::forward<F>(f), TPOOL_FOREVER), "tpool_submit");
    }

    /* false if the queue is full. An f that was moved in is gone either way. */
    template <class F> [[nodiscard]] bool try_submit(F &&f) const {
        return detail::succeeded(post(std::forward<F>(f), 0), EAGAIN, "tpool_try_submit");
    }

    /* As submit, with a future for what f returns or throws. */
    template <class F> [[nodiscard]] auto async(F &&f) const {
        return future<std::invoke_result_t<std::decay_t<F>>>(*this, std::forward<F>(f));
    }

    /* Runs f as a task, waits, and returns its result. This is tpool_do. */
    template <class F> std::invoke_result_t<F> call(F &&f) const {
        detail::result<std::invoke_result_t<F>> result;
        detail::first_exception thrown;
        auto task = [&] { thrown.guard([&] { result.fill(std::forward<F>(f)); }); };
        int error = tpool_do(handle_, detail::trampoline<decltype(task)>, &task);
        thrown.finish(error, "tpool_do");
        return result.take();
    }

    /* Runs a and b, in parallel if a permit is free. Both run even if one throws. */
    template <class A, class B> void join(A &&a, B &&b) const {
        struct halves {
            A &&a;
            B &&b;
            detail::first_exception thrown;
        } both{std::forward<A>(a), std::forward<B>(b), {}};
        auto run_a = [](void *arg) noexcept {
            halves &shared = *static_cast<halves *>(arg);
            shared.thrown.guard(std::forward<A>(shared.a));
        };
        auto run_b = [](void *arg) noexcept {
            halves &shared = *static_cast<halves *>(arg);
            shared.thrown.guard(std::forward<B>(shared.b));
        };
        int error = tpool_join(handle_, run_a, &both, run_b, &both);
        both.thrown.finish(error, "tpool_join");
    }

    /* Calls body(lo, hi) or body(lo, hi, worker) on disjoint ranges that cover [0, n), as tpool_for_with does.
     * An exception keeps further ranges from starting. */
    template <class Body> void for_ranges(std::size_t n, const Body &body, loop_options options = {}) const {
        detail::first_exception thrown;
        auto range = [&](std::size_t lo, std::size_t hi, [[maybe_unused]] int worker) {
            if constexpr (std::is_invocable_v<const Body &, std::size_t, std::size_t, int>)
                return thrown.guard([&] { body(lo, hi, worker); }) ? 0 : ECANCELED;
            else
                return thrown.guard([&] { body(lo, hi); }) ? 0 : ECANCELED;
        };
        tpool_loop_config_t config{};
        config.min_grain = options.min_grain;
        config.max_grain = options.max_grain;
        config.max_workers = options.max_workers;
        tpool_loop_fn run = detail::trampoline<decltype(range), std::size_t, std::size_t, int>;
        int error = tpool_for_with(handle_, n, run, &range, &config);
        thrown.finish(error, "tpool_for_with");
    }

    /* Calls body(i) for each i in [0, n). */
    template <class Body> void for_each(std::size_t n, const Body &body, loop_options options = {}) const {
        auto range = [&](std::size_t lo, std::size_t hi) {
            for (std::size_t i = lo; i < hi; i++) body(i);
        };
        for_ranges(n, range, options);
    }

    /* leaf(lo, hi) returns the value of a range, and merge(left, right), given two rvalues, that of two neighbouring
     * ranges. The ranges and merges are those of tpool_reduce, and so depend on n alone. With n 0 the result is
     * leaf(0, 0). An exception keeps further leaves and merges from starting. */
    template <class Leaf, class Merge> auto reduce(std::size_t n, const Leaf &leaf, const Merge &merge) const {
        using value = std::decay_t<std::invoke_result_t<const Leaf &, std::size_t, std::size_t>>;
        const std::size_t longest = longest_leaf(n);
        detail::first_exception thrown;
        auto subtree = [&](const auto &self, std::size_t lo, std::size_t hi, std::optional<value> &out) -> void {
            if (thrown.is_caught()) return;
            thrown.guard([&] {
                if (hi - lo <= longest) return (void)out.emplace(leaf(lo, hi));
                const std::size_t middle = lo + (hi - lo) / 2;
                std::optional<value> left, right;
                join([&] { self(self, lo, middle, left); }, [&] { self(self, middle, hi, right); });
                if (!thrown.is_caught()) out.emplace(merge(std::move(*left), std::move(*right)));
            });
        };
        std::optional<value> total;
        auto tree = [&] { subtree(subtree, 0, n, total); };
        int error = 0;
        if (is_current())
            tree();
        else
            error = tpool_do(handle_, detail::trampoline<decltype(tree)>, &tree);
        thrown.finish(error, "tpool_do");
        return value(std::move(*total));
    }

    /* The rest are the C calls of the same names. */

    bool is_current() const noexcept { return tpool_current(handle_); }
    void resize(int n) const { detail::check(tpool_resize(handle_, n), "tpool_resize"); }
    void wait() const { detail::check(tpool_wait(handle_), "tpool_wait"); }
    void close() const { detail::check(tpool_close(handle_), "tpool_close"); }

    /* false if the timeout passed, and so what had not started was cancelled. */
    bool shutdown(std::chrono::nanoseconds timeout) const {
        return detail::succeeded(tpool_shutdown(handle_, timeout.count()), ETIMEDOUT, "tpool_shutdown");
    }

    tpool_stats_t stats() const {
        tpool_stats_t figures;
        detail::check(tpool_stats(handle_, &figures), "tpool_stats");
        return figures;
    }

  protected:
    tpool_t *exchange(tpool_t *handle) noexcept { return std::exchange(handle_, handle); }

  private:
    template <class F> int post(F &&f, int64_t timeout_ns) const {
        auto task = [f = std::forward<F>(f)]() mutable {
            try {
                std::invoke(std::move(f));
            } catch (...) {
                if (!detail::handler.load()) std::terminate();
                detail::report(std::current_exception());
            }
        };
        return detail::hand_over(std::move(task),
                                 [&](tpool_task_t owned) { return tpool_submit_timed(handle_, &owned, timeout_ns); });
    }

    static std::size_t longest_leaf(std::size_t n) noexcept {
        std::size_t leaves = 128;
        while (leaves < n / leaves) leaves *= 2;
        return n ? (n - 1) / leaves + 1 : 0;
    }

    tpool_t *handle_;
};

/* The process's shared pool, which nobody owns. The program's exit does not wait for its tasks. */
inline executor default_pool() { return executor(detail::created(tpool_default(), "tpool_default")); }

namespace detail {

/* An executor that gives its handle to End at last. Once moved from, it answers every call with EINVAL. */
template <void End(tpool_t *) noexcept> class owner : public executor {
  public:
    owner(owner &&other) noexcept : executor(other.exchange(nullptr)) {}

    owner &operator=(owner &&other) noexcept {
        if (this == &other) return *this;
        End(native()); /* before the handle changes, as its tasks may still use this object */
        exchange(other.exchange(nullptr));
        return *this;
    }

    ~owner() { End(native()); }

  protected:
    owner(tpool_t *handle, const char *call) : executor(created(handle, call)) {}
};

inline void release(tpool_t *handle) noexcept { tpool_release(handle); }

/* If the close fails, as in the executor's own task, the release leaves it to drain by itself. */
inline void close_and_release(tpool_t *handle) noexcept {
    if (!in_cancel) tpool_close(handle);
    tpool_release(handle);
}

} // namespace detail

/* The destructor closes the pool, and so waits for its tasks. In one of those tasks it cannot wait: it returns at
 * once, and the pool finishes them by itself. */
class pool : public detail::owner<detail::close_and_release> {
  public:
    pool() : pool(0) {}
    explicit pool(int parallelism) : owner(tpool_create(parallelism), "tpool_create") {}
    explicit pool(const tpool_config_t &config) : owner(tpool_create_with(&config), "tpool_create_with") {}
};

/* One thread that starts its tasks in order. The destructor is like a pool's. */
class lane : public detail::owner<detail::close_and_release> {
  public:
    lane() : lane(tpool_config_t{}) {}
    explicit lane(const tpool_config_t &config) : owner(tpool_lane_create(&config), "tpool_lane_create") {}
};

/* A limit on part of a pool's work. The destructor does not wait, since the view's tasks may need a slot that the
 * caller holds; they go on in the pool. */
class view : public detail::owner<detail::release> {
  public:
    view(executor parent, tpool_limit_t kind, int limit)
        : owner(tpool_limit(parent.native(), kind, limit, 0), "tpool_limit") {}
    view(executor parent, const tpool_view_config_t &config)
        : owner(tpool_view_create(parent.native(), &config), "tpool_view_create") {}
};

/* ---- Groups and futures ---- */

namespace detail {

/* Shared by a group or future and its tasks, any of which may be the last to go. */
class group_state {
  public:
    explicit group_state(executor ex) : handle_(created(tpool_group_create(ex.native()), "tpool_group_create")) {}
    group_state(const group_state &) = delete;
    group_state &operator=(const group_state &) = delete;

    ~group_state() {
        if (exception_) report(exception_);
        tpool_group_release(handle_);
    }

    tpool_group_t *native() const noexcept { return handle_; }

    template <class F> static int submit(std::shared_ptr<group_state> state, F &&f) {
        tpool_group_t *handle = state->handle_;
        auto task = [state = std::move(state), f = std::forward<F>(f)]() mutable {
            try {
                std::invoke(std::move(f));
            } catch (...) {
                if (!state->keep(std::current_exception())) report(std::current_exception());
                tpool_group_cancel(state->handle_);
            }
        };
        return hand_over(std::move(task), [&](tpool_task_t owned) { return tpool_group_submit(handle, &owned); });
    }

    /* Throws what a task threw. Otherwise the result is 0, or ECANCELED or ESHUTDOWN if a task was cancelled. */
    int wait() {
        int error = tpool_group_wait(handle_);
        if (error != ECANCELED && error != ESHUTDOWN) check(error, "tpool_group_wait"); /* tasks may still run */
        const std::lock_guard lock(mutex_);
        if (exception_) std::rethrow_exception(std::exchange(exception_, nullptr));
        return error;
    }

  private:
    bool keep(const std::exception_ptr &exception) {
        const std::lock_guard lock(mutex_);
        if (exception_) return false;
        exception_ = exception;
        return true;
    }

    tpool_group_t *const handle_;
    std::mutex mutex_;
    std::exception_ptr exception_; /* under mutex_ */
};

} // namespace detail

/* A set of tasks to wait for together. An exception in one of them cancels the group. */
class group {
  public:
    explicit group(executor ex = default_pool()) : state_(std::make_shared<detail::group_state>(ex)) {}
    group(const group &) = delete;
    group &operator=(const group &) = delete;

    /* Waits for the tasks. If that would deadlock, as in one of them, they finish by themselves. */
    ~group() {
        if (!detail::in_cancel) tpool_group_wait(state_->native());
    }

    /* Has submit wait while n of the tasks are unfinished, as tpool_group_set_limit does. */
    void set_limit(int n) { detail::check(tpool_group_set_limit(state_->native(), n), "tpool_group_set_limit"); }

    /* As executor::submit. false if the group is cancelled, and then f does not run. */
    template <class F> bool submit(F &&f) {
        int error = detail::group_state::submit(state_, std::forward<F>(f));
        return detail::succeeded(error, ECANCELED, "tpool_group_submit");
    }

    /* Waits for the tasks, and throws the first exception among them. To have been cancelled is not an error. */
    void wait() { detail::succeeded(state_->wait(), ECANCELED, "tpool_group_wait"); }

    /* Cancels the tasks that have not started, and refuses all later ones. */
    void cancel() noexcept { tpool_group_cancel(state_->native()); }

  private:
    std::shared_ptr<detail::group_state> state_;
};

/* The result of executor::async. The destructor neither waits for the task nor cancels it. */
template <class T> class future {
  public:
    future() noexcept = default;
    future(future &&) noexcept = default;
    future &operator=(future &&) noexcept = default;

    /* Whether get may be called. */
    bool valid() const noexcept { return state_ != nullptr; }

    /* Waits, and returns the task's result or throws its exception. The future is then no longer valid. */
    T get() {
        if (!valid()) detail::fail(EINVAL, "tp::future::get");
        const std::shared_ptr<state> last = std::move(state_);
        detail::check(last->wait(), "tp::future::get");
        return last->result.take();
    }

    /* If the task has not started it never will, and get throws ECANCELED. */
    void cancel() noexcept {
        if (valid()) tpool_group_cancel(state_->native());
    }

  private:
    friend class executor;

    struct state : detail::group_state {
        using group_state::group_state;
        detail::result<T> result;
    };

    template <class F> future(executor ex, F &&f) : state_(std::make_shared<state>(ex)) {
        auto task = [result = &state_->result, f = std::forward<F>(f)]() mutable { result->fill(std::move(f)); };
        detail::check(state::submit(state_, std::move(task)), "tpool_group_submit");
    }

    std::shared_ptr<state> state_;
};

/* ---- Blocking ---- */

/* While one lives, the task's permit serves other tasks. The destructor waits to get one back. */
class blocking {
  public:
    blocking() noexcept { tpool_blocking_begin(); }
    ~blocking() { tpool_blocking_end(); }
    blocking(const blocking &) = delete;
    blocking &operator=(const blocking &) = delete;
};

inline void yield() noexcept { tpool_yield(); }

} // namespace tp

#endif
