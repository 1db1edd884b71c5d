// A failed allocation, on any thread, reaches the caller. The address sanitizer watches for leaks.
#include <doctest/doctest.h>

#include <atomic>
#include <cstdlib>
#include <functional>
#include <new>

#include "problems.hpp"

namespace {
// The allocation that takes this from 1 to 0 fails.
std::atomic<long> countdown = 0;
}  // namespace

void* operator new(std::size_t size) {
    void* memory = --countdown == 0 ? nullptr : std::malloc(size == 0 ? 1 : size);
    if (memory == nullptr) throw std::bad_alloc();
    return memory;
}
void* operator new(std::size_t size, const std::nothrow_t&) noexcept { return std::malloc(size); }
void operator delete(void* memory) noexcept { std::free(memory); }
void operator delete(void* memory, std::size_t) noexcept { std::free(memory); }

namespace fastsoftimpute::tests {
namespace {

// Fails allocations spread evenly over those that the call makes, one in each run.
void fail_allocations(long runs, const std::function<Model()>& call) {
    countdown = 0;
    const Model expected = call();
    const long allocations = -countdown;
    long failures = 0;
    for (long run = 0; run < runs; ++run) {
        countdown = 1 + run * allocations / runs;
        try {
            const Model model = call();
            countdown = 0;
            CHECK(same_bits(model, expected));
        } catch (const std::bad_alloc&) {
            ++failures;
        }
    }
    CHECK(failures > runs / 2);
}

TEST_CASE("in each solver") {
    const Entries entries = noisy_low_rank(20, 12, 0.6);
    for (const Solver solver : {Solver::automatic, Solver::svd}) {
        fail_allocations(60, [&] {
            return solve({entries.observed(), 1, Offsets::both},
                         {.solver = solver, .max_iterations = 4})
                .model;
        });
    }
}

TEST_CASE("with workers") {
    const Problem problem = problem_at(noisy_low_rank(600, 300, 0.25), 0.5);
    fail_allocations(12, [&] { return solve(problem, {.max_iterations = 2, .threads = 3}).model; });
}

}  // namespace
}  // namespace fastsoftimpute::tests
