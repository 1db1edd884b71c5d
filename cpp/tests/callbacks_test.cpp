// Progress, cancellation, and exceptions from callbacks.
#include <doctest/doctest.h>

#include <chrono>
#include <thread>

#include "problems.hpp"

namespace fastsoftimpute::tests {
namespace {

TEST_CASE("callbacks, under each solver") {
    const Entries entries = noisy_low_rank(40, 25, 0.4);
    const Problem problem = problem_at(entries, 0.05);
    for (const Solver solver : {Solver::automatic, Solver::svd}) {
        CAPTURE(solver);
        Options options{.tolerance = 1e-9, .solver = solver, .max_iterations = 5};
        const Result undisturbed = solve(problem, options);

        // Progress reports the history as it is made, and changes nothing.
        std::vector<Index> seen, recorded;
        options.on_progress = [&](const Progress& progress) {
            seen.push_back(progress.iteration);
            return true;
        };
        const Result watched = solve(problem, options);
        for (const Progress& progress : watched.history) recorded.push_back(progress.iteration);
        CHECK(seen.size() == 5);
        CHECK(seen == recorded);
        CHECK(same_bits(watched.model, undisturbed.model));

        // Returning false gives what there is, with its true objective and a gap that holds.
        int calls = 0;
        options.on_progress = [&](const Progress&) { return ++calls < 3; };
        const Result stopped = solve(problem, options);
        const double objective = bounds_of(entries, problem.lambda, stopped.model).objective;
        CHECK(calls == 3);
        CHECK(stopped.stop == Stop::callback);
        CHECK(stopped.objective == doctest::Approx(objective));
        CHECK(stopped.gap >= 1 - undisturbed.objective / objective);

        // An exception reaches the caller, and leaves the data fit for another solve.
        options.on_progress = [](const Progress&) -> bool { throw Interruption(); };
        CHECK_THROWS_AS(solve(problem, options), Interruption);
        options.on_progress = {};
        CHECK(same_bits(solve(problem, options).model, undisturbed.model));
    }
}

TEST_CASE("the heartbeat runs on the calling thread, and can abandon a threaded solve") {
    const Problem problem = problem_at(noisy_low_rank(600, 300, 0.25), 0.1);
    const auto caller = std::this_thread::get_id();
    int beats = 0;
    Options options{.tolerance = 1e-12, .threads = 3};
    options.on_progress = [&](const Progress&) {
        CHECK(std::this_thread::get_id() == caller);
        std::this_thread::sleep_for(std::chrono::milliseconds(60));  // So that a beat falls due.
        return true;
    };
    options.heartbeat = [&] {
        CHECK(std::this_thread::get_id() == caller);
        if (++beats == 2) throw Interruption();
    };
    CHECK_THROWS_AS(solve(problem, options), Interruption);
    CHECK(beats == 2);
}

}  // namespace
}  // namespace fastsoftimpute::tests
