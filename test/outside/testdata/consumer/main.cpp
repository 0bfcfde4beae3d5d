#include <tpool.hpp>

int main() try {
    auto sum = [](size_t lo, size_t hi) { return (lo + hi - 1) * (hi - lo) / 2; };
    const size_t total = tp::pool(2).reduce(1000, sum, std::plus<>());
    std::printf("tpool %d.%d.%d: %zu\n", TPOOL_VERSION_MAJOR, TPOOL_VERSION_MINOR, TPOOL_VERSION_PATCH, total);
} catch (const std::exception &) {
    return 1;
}
