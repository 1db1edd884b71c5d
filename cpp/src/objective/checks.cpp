#include "objective/checks.hpp"

#include <algorithm>
#include <cmath>

#include "runtime/message.hpp"

namespace fastsoftimpute::detail {

void check_data_term(const Problem& problem) {
    const double ridge = problem.offset_ridge.value_or(0);
    require(ridge >= 0 && std::isfinite(ridge),
            "offset_ridge must be finite and not negative, not ", ridge);
    require(problem.weighting >= 0 && problem.weighting <= 2,
            "weighting must be between 0 and 2, not ", problem.weighting);
    if (!problem.background) return;
    const auto& [rows, cols] = *problem.background;
    require(problem.offsets == Offsets::none, "a background cannot be combined with offsets");
    require(std::ssize(rows) == problem.data.rows() && std::ssize(cols) == problem.data.cols(),
            "background must have a weight for each of the ", problem.data.rows(), " rows and ",
            problem.data.cols(), " columns, not ", rows.size(), " and ", cols.size());
    const auto valid = [](double weight) { return weight >= 0 && weight <= 1e70; };
    require(std::ranges::all_of(rows, valid) && std::ranges::all_of(cols, valid),
            "the weights of background must lie between 0 and 1e70");
}

void check_penalty(const Problem& problem, const Options& options) {
    const bool hard = problem.penalty == Penalty::hard;
    require(problem.lambda != 0 || hard,
            "lam must be above 0; for a fit of given rank with no shrinkage, use hard_impute");
    require(problem.lambda >= 0 && std::isfinite(problem.lambda),
            "lam must be a finite number above 0, not ", problem.lambda);
    require(problem.lambda > 0 || options.rank_max.has_value(),
            "a hard threshold of 0 needs a bound on the rank");
    require(
        problem.penalty != Penalty::concave || (problem.gamma > 1 && std::isfinite(problem.gamma)),
        "gamma must be a finite number above 1, not ", problem.gamma);
}

void check_options(const Options& options) {
    require(options.tolerance > 0 && std::isfinite(options.tolerance),
            "tol must be a finite number above 0, not ", options.tolerance);
    require(options.rank_max.value_or(0) >= 0, "rank_max must not be negative");
    require(options.max_iterations >= 1, "max_iter must be at least 1");
    const Shards& shards = options.shards;
    require(shards.index >= 0 && shards.index < shards.count, "shard ", shards.index,
            " is not among ", shards.count);
    require(shards.count == 1 || (shards.sum_floats && shards.sum_doubles),
            "several shards need both sums");
}

void check_model(const ModelView& model) {
    const Index rank = std::ssize(model.d);
    require(model.u.cols == rank && model.v.cols == rank,
            "u and v must have a column for each value in d");
    require((model.row_offsets.empty() || std::ssize(model.row_offsets) == model.u.rows) &&
                (model.col_offsets.empty() || std::ssize(model.col_offsets) == model.v.rows),
            "the offsets must be as long as u and v");
}

void check_warm_start(const Problem& problem, const ModelView& model) {
    check_model(model);
    require(model.u.rows == problem.data.rows() && model.v.rows == problem.data.cols(),
            "warm_start has the shape (", model.u.rows, ", ", model.v.rows, "), but X has (",
            problem.data.rows(), ", ", problem.data.cols(), ")");
    const auto finite = [](std::span<const double> values) {
        return std::ranges::all_of(values, [](double value) { return std::isfinite(value); });
    };
    require(finite(model.d) && finite(model.row_offsets) && finite(model.col_offsets) &&
                std::isfinite(model.mean) &&
                std::ranges::none_of(model.d, [](double value) { return value < 0; }),
            "warm_start must have finite offsets, and values d that are finite and not negative");
}

}  // namespace fastsoftimpute::detail
