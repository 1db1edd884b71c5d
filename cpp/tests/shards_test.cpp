// Rows spread over processes, with threads standing in for them.
#include <doctest/doctest.h>

#include <algorithm>
#include <chrono>
#include <condition_variable>
#include <future>
#include <mutex>
#include <numeric>

#include "problems.hpp"
#include "runtime/agreement.hpp"

namespace fastsoftimpute::tests {
namespace {

// An all-reduce. It throws where MPI would hang: when the members do not make the same calls.
class Group {
public:
    explicit Group(int count) : parts_(count) {}

    Shards member(int index) {
        return {index, static_cast<int>(parts_.size()),
                [this, index](std::span<float> data) { sum(index, data); },
                [this, index](std::span<double> data) { sum(index, data); }};
    }

private:
    template <class T>
    void sum(int index, std::span<T> data) {
        std::unique_lock lock(mutex_);
        parts_[index].assign(data.begin(), data.end());
        meet(lock);
        std::fill(data.begin(), data.end(), T{0});
        for (const std::vector<double>& part : parts_) {
            if (part.size() != data.size()) throw std::logic_error("the lengths differ");
            for (std::size_t i = 0; i < data.size(); ++i) data[i] += static_cast<T>(part[i]);
        }
        meet(lock);
    }

    void meet(std::unique_lock<std::mutex>& lock) {
        const std::size_t all_here = (arrivals_ / parts_.size() + 1) * parts_.size();
        ++arrivals_;
        arrived_.notify_all();
        if (!arrived_.wait_for(lock, std::chrono::minutes(1),
                               [&] { return arrivals_ >= all_here; })) {
            throw std::logic_error("a member did not join a sum");
        }
    }

    std::mutex mutex_;
    std::condition_variable arrived_;
    std::size_t arrivals_ = 0;
    std::vector<std::vector<double>> parts_;
};

// Member p holds rows [cuts[p], cuts[p + 1]).
std::vector<Result> solve_in_shards(const Entries& entries, const std::vector<Index>& cuts,
                                    const Problem& whole, const Options& settings) {
    const int count = static_cast<int>(cuts.size()) - 1;
    Group group(count);
    std::vector<std::future<Result>> members(count);
    for (int p = 0; p < count; ++p) {
        members[p] = std::async(std::launch::async, [&, p] {
            Problem problem = whole;
            problem.data = entries.slice(cuts[p], cuts[p + 1]).observed();
            Options options = settings;
            options.shards = group.member(p);
            if (p != 0) options.on_progress = {};
            return solve(problem, options);
        });
    }
    std::vector<Result> results(count);
    for (int p = 0; p < count; ++p) results[p] = members[p].get();
    return results;
}

TEST_CASE("shards reach the minimum of the whole") {
    const Entries entries = noisy_low_rank(60, 30, 0.4);
    Problem problem = problem_at(entries, 0.25);
    std::vector<Index> cuts{0, 7, 35, 60};
    Options options{.tolerance = 1e-7};
    SUBCASE("plain") {}
    SUBCASE("the paper's solver") { options.solver = Solver::svd; }
    SUBCASE("one with no rows") { cuts = {0, 0, 30, 60}; }
    SUBCASE("offsets and weighting") {
        problem.offsets = Offsets::both;
        problem.weighting = 0.5;
    }

    const Result whole = solve(problem, options);
    const std::vector<Result> parts = solve_in_shards(entries, cuts, problem, options);
    for (std::size_t p = 0; p < parts.size(); ++p) {
        const Model& model = parts[p].model;
        CHECK(parts[p].converged());
        CHECK(parts[p].objective == doctest::Approx(whole.objective).epsilon(1e-6));
        CHECK(model.d == parts[0].model.d);
        REQUIRE(model.u.rows() == cuts[p + 1] - cuts[p]);
        for (Index i = 0; i < model.u.rows(); ++i) {
            const double expected = value_at(whole.model, cuts[p] + i, i % entries.n);
            CHECK(value_at(model, i, i % entries.n) == doctest::Approx(expected).epsilon(1e-2));
        }
    }
}

TEST_CASE("one member's callback stops them all") {
    const Entries entries = noisy_low_rank(60, 30, 0.4);
    const Options options{.tolerance = 1e-9, .on_progress = [](const Progress&) { return false; }};
    for (const Result& part :
         solve_in_shards(entries, {0, 30, 60}, problem_at(entries, 0.1), options)) {
        CHECK(part.stop == Stop::callback);
    }
}

TEST_CASE("members take the best kernels that all of them have") {
    std::vector<const detail::KernelSet*> best_first;
    for (const detail::Level& level : detail::all_levels()) best_first.push_back(level.kernels);
    for (int a = 0; a < std::ssize(best_first); ++a) {
        for (int b = 0; b < std::ssize(best_first); ++b) {
            Group group(2);
            const auto agree = [&](int member, int own) {
                detail::Team team(1);
                return &detail::agreed_context(team, group.member(member), *best_first[own]).level;
            };
            auto other = std::async(std::launch::async, agree, 1, b);
            CHECK(agree(0, a) == best_first[std::max(a, b)]);
            CHECK(other.get() == best_first[std::max(a, b)]);
        }
    }
}

TEST_CASE_TEMPLATE("a long array is summed in parts", Real, float, double) {
    std::vector<std::size_t> lengths;
    const auto with_a_twin = [&](auto part) {
        lengths.push_back(part.size());
        for (auto& value : part) value *= 2;
    };
    const Shards shards{0, 2, with_a_twin, with_a_twin};
    detail::Team team(1);
    detail::Context context{team, detail::baseline_kernels, &shards};
    CHECK(context.longest_message * 8 < Index{1} << 31);
    context.longest_message = 4;

    std::vector<Real> values(11);
    std::iota(values.begin(), values.end(), Real{1});
    context.sum(values.data(), 10);
    context.sum(values.data(), 4);
    context.sum(values.data(), 0);
    CHECK(lengths == std::vector<std::size_t>{4, 4, 2, 4});
    CHECK(values == std::vector<Real>{4, 8, 12, 16, 10, 12, 14, 16, 18, 20, 11});
}

TEST_CASE("an exception from a sum reaches the caller") {
    const auto broken = [](auto) { throw Interruption(); };
    const Problem problem = problem_at(noisy_low_rank(20, 10, 0.5), 0.5);
    CHECK_THROWS_AS(solve(problem, {.shards = {0, 2, broken, broken}}), Interruption);
}

}  // namespace
}  // namespace fastsoftimpute::tests
