// Bad input and sizes past the limits are refused by name.
#include <doctest/doctest.h>

#include <cmath>
#include <limits>
#include <new>

#include "problems.hpp"

namespace fastsoftimpute::tests {
namespace {

using Invalid = std::invalid_argument;

constexpr double infinity = std::numeric_limits<double>::infinity();
constexpr double gap = std::numeric_limits<double>::quiet_NaN();

TEST_CASE("triplets in any order and a dense table give the same rows") {
    const std::vector<double> table{0, gap, 2, gap, gap, gap, gap, 3, gap};
    const Entries entries{3, 3, {2, 0, 0}, {1, 2, 0}, {3, 2, 0}};
    const auto list = [](auto span) { return std::vector(span.begin(), span.end()); };
    for (const Observed& data : {entries.observed(), Observed::from_dense({table.data(), 3, 3})}) {
        CHECK(list(data.row_starts()) == std::vector<std::int64_t>{0, 2, 2, 3});
        CHECK(list(data.col_indices()) == std::vector<std::int32_t>{0, 2, 1});
        CHECK(list(data.values()) == std::vector<double>{0, 2, 3});
    }
}

TEST_CASE("a bad entry is named") {
    CHECK(refuses<Invalid>("(1, 2)", [] { Entries{3, 3, {1, 1}, {2, 2}, {4, 5}}.observed(); }));
    CHECK(refuses<Invalid>("(1, 3)", [] { Entries{3, 3, {1}, {3}, {4}}.observed(); }));
    CHECK(refuses<Invalid>("(-1, 2)", [] { Entries{3, 3, {-1}, {2}, {4}}.observed(); }));
    CHECK(refuses<Invalid>("(1, 2)", [] { Entries{3, 3, {1}, {2}, {infinity}}.observed(); }));
    CHECK(refuses<Invalid>("(1, 2)", [] { Entries{3, 3, {1}, {2}, {gap}}.observed(); }));
    CHECK_THROWS_AS((Entries{3, 3, {1, 2}, {2}, {4}}.observed()), Invalid);
}

TEST_CASE("bad settings are refused") {
    const Observed data = noisy_low_rank(8, 6, 0.8).observed();
    for (const double lambda : {0.0, -1.0, gap}) CHECK_THROWS_AS(solve({data, lambda}), Invalid);
    CHECK_THROWS_AS(solve({data, 1}, {.tolerance = gap}), Invalid);
    CHECK_THROWS_AS(solve({data, 1}, {.rank_max = -1}), Invalid);
    CHECK_THROWS_AS(solve({data, 1}, {.threads = -1}), Invalid);
    CHECK_THROWS_AS(solve({data, 1}, {.shards = {.index = 0, .count = 2}}), Invalid);
}

TEST_CASE("a model is not read outside its shape") {
    const Model model = solve(problem_at(noisy_low_rank(8, 6, 0.8), 0.5)).model;
    CHECK_THROWS_AS(solve({noisy_low_rank(9, 6, 0.8).observed(), 1}, {}, model), Invalid);

    const std::vector<std::int32_t> rows{8}, cols{2}, none;
    std::vector<double> out(1);
    CHECK(refuses<std::out_of_range>("(8, 2)", [&] { predict(model, rows, cols, out); }));
    CHECK_THROWS_AS(predict(model, cols, none, out), Invalid);
    ModelView torn = model;
    torn.d = {};
    CHECK_THROWS_AS(predict(torn, cols, cols, out), Invalid);
}

TEST_CASE("a size past a limit is refused with the figure") {
    const std::string size = std::to_string(max_dimension + 1);
    CHECK(refuses<std::length_error>(size, [] { Entries{max_dimension + 1, 1}.observed(); }));
    CHECK(refuses<std::length_error>(size, [] { Entries{1, max_dimension + 1}.observed(); }));
    CHECK_THROWS_AS((Entries{-1, 1}.observed()), Invalid);

    const Index side = 2 * max_rank;
    const SparsePlusLowRank matrix{
        Entries{side, side}.observed(), {nullptr, side, 0}, {nullptr, side, 0}};
    CHECK(refuses<std::length_error>(std::to_string(max_rank),
                                     [&] { partial_svd(matrix, max_rank + 1); }));
}

TEST_CASE("memory that plainly is not there is refused") {
    CHECK_THROWS_AS(Matrix(max_dimension, max_dimension), std::bad_alloc);
}

}  // namespace
}  // namespace fastsoftimpute::tests
