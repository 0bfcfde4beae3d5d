/* A tour of tpool.hpp. */
#include <tpool.hpp>

#include <algorithm>
#include <iostream>
#include <numeric>
#include <stdexcept>
#include <string>
#include <thread>
#include <vector>

static void sort(tp::executor pool, long *first, long *last) {
    if (last - first < 1000) return std::sort(first, last);
    long *middle = first + (last - first) / 2;
    pool.join([&] { sort(pool, first, middle); }, [&] { sort(pool, middle, last); });
    std::inplace_merge(first, middle, last);
}

static void compute() {
    tp::executor pool = tp::default_pool();
    std::vector<long> values(10000);
    pool.for_each(values.size(), [&](size_t i) { values[i] = static_cast<long>(i * i % 1009); });

    auto sum = [&](size_t lo, size_t hi) { return std::accumulate(values.data() + lo, values.data() + hi, 0L); };
    std::cout << "sum " << pool.reduce(values.size(), sum, std::plus<>()) << '\n';

    sort(pool, values.data(), values.data() + values.size());
    std::cout << "median " << values[values.size() / 2] << '\n';
}

static std::string fetch(const std::string &name) {
    if (name.empty()) throw std::invalid_argument("no name");
    tp::blocking section; // other tasks have the permit until the function returns
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
    return "page " + name;
}

static void fetch_pages() {
    tp::pool pool(2);
    tp::view connections(pool, TPOOL_LIMIT_IN_FLIGHT, 8);
    tp::future<std::string> page = connections.async([] { return fetch("one"); });
    std::cout << page.get() << '\n';

    try {
        tp::group group(connections);
        for (const char *name : {"two", "", "three"}) group.submit([name] { fetch(name); });
        group.wait();
    } catch (const std::invalid_argument &error) {
        std::cout << "failed: " << error.what() << '\n';
    }
}

int main() try {
    compute();
    fetch_pages();
} catch (const std::exception &error) {
    std::cerr << error.what() << '\n';
    return 1;
}
