// The solvers, against answers known in closed form and an independent duality gap.
#include <doctest/doctest.h>

#include <cmath>
#include <cstdlib>

#include "problems.hpp"

namespace fastsoftimpute::tests {
namespace {

using doctest::Approx;

void choose_kernels(const std::string& level) {
#ifdef _WIN32
    _putenv_s("FASTSOFTIMPUTE_KERNELS", level.c_str());
#else
    // NOLINTNEXTLINE(concurrency-mt-unsafe): no other thread is running.
    setenv("FASTSOFTIMPUTE_KERNELS", level.c_str(), 1);
#endif
}

void check_spectrum(const Model& model, const std::vector<double>& expected) {
    REQUIRE(model.d.size() == expected.size());
    for (std::size_t t = 0; t < expected.size(); ++t) {
        CHECK(model.d[t] == Approx(expected[t]).epsilon(1e-4));
    }
}

TEST_CASE("without gaps, each penalty gives its threshold of the singular values") {
    const Observed data = with_spectrum(18, 11, {9, 5, 3, 1}).observed();
    CHECK(lambda_max({data}) == Approx(9));
    CHECK(solve({data, 9.01}).model.rank() == 0);
    for (const Solver solver : {Solver::automatic, Solver::svd}) {
        check_spectrum(solve({data, 2}, {.tolerance = 1e-9, .solver = solver}).model, {7, 3, 1});
    }
    const Options options{.tolerance = 1e-9, .solver = Solver::svd};
    check_spectrum(solve({.data = data, .lambda = 2, .penalty = Penalty::hard}, options).model,
                   {9, 5, 3});
    // MC+ leaves σ ≥ γλ alone, and takes λ < σ < γλ to (σ − λ) / (1 − 1/γ).
    const Problem concave{.data = data, .lambda = 2, .penalty = Penalty::concave, .gamma = 2};
    check_spectrum(solve(concave, options).model, {9, 5, 2});
}

TEST_CASE("on every kernel level, the gap bounds the distance from the minimum") {
    const Entries entries = noisy_low_rank(40, 25, 0.5);
    const Problem problem = problem_at(entries, 0.15);
    const Bounds tight = bounds_of(entries, problem.lambda, solve(problem, {1e-8}).model);
    REQUIRE(tight.dual == Approx(tight.objective).epsilon(1e-6));

    REQUIRE(kernel_levels().back() == "baseline");
    for (const std::string& level : kernel_levels()) {
        choose_kernels(level);
        REQUIRE(kernel_level() == level);
        for (const Solver solver : {Solver::automatic, Solver::svd}) {
            CAPTURE(level);
            const Result result = solve(problem, {.solver = solver});
            const double objective = bounds_of(entries, problem.lambda, result.model).objective;
            CHECK(result.converged());
            CHECK(result.objective == Approx(objective).epsilon(1e-6));
            CHECK(result.gap <= 1e-3);
            CHECK(result.gap >= 1 - tight.objective / objective);
        }
    }
    choose_kernels(kernel_levels().front());
}

TEST_CASE("a warm start at the minimum saves iterations") {
    const Problem problem = problem_at(noisy_low_rank(40, 25, 0.5), 0.1);
    const Result cold = solve(problem, {1e-7});
    const Result warm = solve(problem, {1e-6}, cold.model);
    CHECK(warm.objective == Approx(cold.objective).epsilon(1e-6));
    CHECK(warm.iterations < cold.iterations);
}

TEST_CASE("not converging is a status") {
    const Problem problem = problem_at(noisy_low_rank(40, 25, 0.5), 0.1);
    CHECK(solve(problem, {.tolerance = 1e-9, .max_iterations = 2}).stop == Stop::max_iterations);
    const Result capped = solve(problem, {.rank_max = 1});
    CHECK(capped.stop == Stop::rank_max);
    CHECK(capped.model.rank() == 1);
}

TEST_CASE("fixed effects fit an additive table, and predict includes them") {
    Entries entries{6, 5};
    for (Index cell = 1; cell < 30; ++cell) {
        const Index row = cell / 5, col = cell % 5;
        entries.add(row, col, static_cast<double>(10 + row - 2 * col));
    }
    const Model model = solve({entries.observed(), 1, Offsets::both, 0}, {1e-9}).model;
    const std::vector<std::int64_t> rows{0, 5}, cols{0, 4};
    std::vector<double> predictions(2);
    predict(model, rows, cols, predictions);
    CHECK(model.rank() == 0);
    CHECK(predictions[0] == Approx(10));
    CHECK(predictions[1] == Approx(7));
}

TEST_CASE("degenerate shapes are solved") {
    CHECK(solve({Entries{4, 3}.observed(), 1}).model.rank() == 0);
    check_spectrum(solve({with_spectrum(1, 1, {3}).observed(), 1}).model, {2});
    check_spectrum(solve({with_spectrum(1, 7, {3}).observed(), 1}, {1e-9}).model, {2});
    check_spectrum(solve({with_spectrum(7, 1, {3}).observed(), 1}, {1e-9}).model, {2});
    Entries diagonal{5, 5};
    for (Index i = 0; i < 5; ++i) diagonal.add(i, i, 1);
    check_spectrum(solve({diagonal.observed(), 0.5}, {1e-9}).model, std::vector(5, 0.5));
}

TEST_CASE("the partial SVD finds tied values, and adds the low-rank term") {
    // The constant term, 2 times the first pair of cosines, raises σ = 1 to 3.
    const std::vector<double> left(60, 2 / std::sqrt(60.0)), right(50, 1 / std::sqrt(50.0));
    const SparsePlusLowRank matrix{with_spectrum(60, 50, {1, 5, 5, 2, 0.5}).observed(),
                                   {left.data(), 60, 1},
                                   {right.data(), 50, 1}};
    check_spectrum(partial_svd(matrix, 4), {5, 5, 3, 2});
}

}  // namespace
}  // namespace fastsoftimpute::tests
