// Threads change no result, and lose no exception.
#include <doctest/doctest.h>

#include <algorithm>
#include <atomic>
#include <future>
#include <thread>

#include "problems.hpp"
#include "runtime/team.hpp"

namespace fastsoftimpute::tests {
namespace {

constexpr double much_work = 1e9;

TEST_CASE("a team runs each task once, loop after loop") {
    detail::Team team(4);
    std::vector<int> visits(100);
    for (int loop = 0; loop < 50; ++loop) {
        team.parallel_for(100, much_work, [&](Index task) { ++visits[task]; });
    }
    CHECK(std::count(visits.begin(), visits.end(), 50) == 100);
}

TEST_CASE("an exception in a worker reaches the caller, and the team goes on") {
    detail::Team team(3);
    const auto caller = std::this_thread::get_id();
    std::atomic<bool> thrown = false;
    const auto fail_in_a_worker = [&](Index) {
        if (std::this_thread::get_id() != caller) {
            thrown = true;
            throw Interruption();
        }
        while (!thrown) std::this_thread::yield();
    };
    CHECK_THROWS_AS(team.parallel_for(16, much_work, fail_in_a_worker), Interruption);
    std::atomic<Index> sum = 0;
    team.parallel_for(16, much_work, [&](Index task) { sum += task; });
    CHECK(sum == 120);
}

TEST_CASE("any number of threads gives the same bits") {
    const Entries entries = noisy_low_rank(1500, 400, 0.15);
    const double lambda = problem_at(entries, 0.3).lambda;
    for (const Solver solver : {Solver::automatic, Solver::svd}) {
        const auto fit = [&](int threads) {
            const Index steps = solver == Solver::svd ? 2 : 100;
            return solve({.data = entries.observed(threads),
                          .lambda = lambda,
                          .offsets = Offsets::both},
                         {.solver = solver, .max_iterations = steps, .threads = threads})
                .model;
        };
        const Model alone = fit(1);
        CHECK(alone.rank() >= 3);
        CHECK(same_bits(fit(2), alone));
        CHECK(same_bits(fit(7), alone));
    }
}

TEST_CASE("several threads solve from one Observed at once") {
    const Entries entries = noisy_low_rank(80, 50, 0.3);
    const Model alone = solve({entries.observed(), 2}).model;
    const Problem shared{entries.observed(), 2};
    std::vector<std::future<Result>> solves(4);
    for (auto& one : solves) one = std::async(std::launch::async, [&] { return solve(shared); });
    for (auto& one : solves) CHECK(same_bits(one.get().model, alone));
}

}  // namespace
}  // namespace fastsoftimpute::tests
