// For an entry of weight w, a multiplier y and any c > 0, put w̃ = 1 / (1/w + 1/c) and x̃ = x + y/c.
// Then ½ w (x − z)² ≥ ½ w̃ (x̃ − z)² − y²/2c for every z, with equality where y = w (x − z). So a
// lower bound on the milder problem gives one on the given problem, and y ← w̃ (x̃ − z) closes the
// gap.
#include "solvers/multipliers.hpp"

#include "runtime/agreement.hpp"
#include "solvers/monitor.hpp"
#include "solvers/partition.hpp"

namespace fastsoftimpute::detail {
namespace {

// An entry this many times as heavy as the typical one costs the sweeps tens of iterations, and its
// multiplier gains more than a digit in each round.
constexpr double most_over_typical = 300;
// A multiplier is at most λ, and must be reached in a few steps of c times a value. Under a larger
// c the penalty would count for so little that the rank would take long to settle.
constexpr double over_lambda = 100;
// The sweeps themselves cope with weights up to this many times c.
constexpr double worth_rounds = 30;
// A multiplier settles only as closely as the solves do. Below this their gaps are rounding error.
constexpr double finest_tolerance = 1e-11;

// The c, or infinity if no weight is worth the rounds.
double weight_limit(const Problem& problem, const Context& context) {
    const auto weights = problem.data.weights();
    const auto values = problem.data.values();
    double heaviest = 0;
    Eigen::Array4d sums = Eigen::Array4d::Zero();  // Of 1, log w, x and x².
    for (std::size_t e = 0; e < weights.size(); ++e) {
        heaviest = std::max(heaviest, weights[e]);
        sums += Eigen::Array4d(1, std::log(weights[e]), values[e], values[e] * values[e]);
    }
    context.sum(sums.data(), sums.size());
    heaviest = context.max(heaviest);
    const Eigen::Array4d means = sums / sums[0];
    const double spread = means[3] - (problem.offsets == Offsets::none ? 0 : means[2] * means[2]);
    const double by_lambda = over_lambda * problem.lambda / std::sqrt(spread);
    // Where even the typical weight would lose the penalty in its rounding, all act as constraints.
    const double typical = std::exp(means[1]);
    const bool all = typical * std::sqrt(Factors<double>::rounding) > by_lambda;
    const double limit = all ? by_lambda : std::max(most_over_typical * typical, by_lambda);
    return heaviest > worth_rounds * limit ? limit : std::numeric_limits<double>::infinity();
}

// The milder problem's entries, and the multipliers of the heavy ones.
class Multipliers {
public:
    Multipliers(const Observed& data, double limit)
        : data_(data),
          limit_(limit),
          values_(data.values().begin(), data.values().end()),
          weights_(data.weights().begin(), data.weights().end()) {
        for (std::int32_t i = 0; i < data.rows(); ++i) rows_.resize(data.row_starts()[i + 1], i);
        for (std::size_t e = 0; e < weights_.size(); ++e) {
            if (weights_[e] <= limit) continue;
            weights_[e] = 1 / (1 / weights_[e] + 1 / limit);
            heavy_.push_back(e);
            heavy_rows_.push_back(rows_[e]);
            heavy_cols_.push_back(data.col_indices()[e]);
        }
    }

    Observed milder(int threads) const {
        const Triplets<std::int32_t> entries{rows_, data_.col_indices(), values_, weights_};
        return Observed::from_triplets(data_.rows(), data_.cols(), entries, Duplicates::error,
                                       threads);
    }

    // Sums over the heavy entries, at the multipliers that the model was fitted with.
    struct Sums {
        double given;     // w (x − z)²
        double milder;    // w̃ (x̃ − z)²
        double constant;  // y²/c
        double tension;   // |y (x − z)|, the first-order effect of the errors on the penalty
    };

    Sums update(const Context& context, const ModelView& model, int threads) {
        std::vector<double> fitted(heavy_.size());
        predict(model, heavy_rows_, heavy_cols_, fitted, threads);
        Eigen::Array4d sums = Eigen::Array4d::Zero();
        for (std::size_t h = 0; h < heavy_.size(); ++h) {
            const std::size_t e = heavy_[h];
            const double x = data_.values()[e];
            const double error = x - fitted[h];
            const double shift = values_[e] - x;
            const double y = weights_[e] * (error + shift);
            sums += Eigen::Array4d(data_.weights()[e] * error * error, y * (error + shift),
                                   limit_ * shift * shift, std::abs(y * error));
            values_[e] = x + y / limit_;
        }
        context.sum(sums.data(), sums.size());
        return {sums[0], sums[1], sums[2], sums[3]};
    }

private:
    const Observed& data_;
    double limit_;
    std::vector<double> values_, weights_;
    std::vector<std::size_t> heavy_;
    std::vector<std::int32_t> rows_, heavy_rows_, heavy_cols_;
};

}  // namespace

Result solve_with_multipliers(const Problem& problem, const Options& options,
                              const std::optional<ModelView>& warm_start,
                              const DirectSolve& direct) {
    Team alone(1);
    const Context context = agreed_context(alone, options.shards);
    const bool weighted = context.sum(static_cast<double>(problem.data.weights().size())) > 0;
    const double limit = weighted && problem.penalty == Penalty::soft
                             ? weight_limit(problem, context)
                             : std::numeric_limits<double>::infinity();
    if (std::isinf(limit)) return direct(problem, options, warm_start, risk_of_a_call);

    Problem milder = problem;
    if (problem.offsets != Offsets::none && !problem.offset_ridge) {
        const Subproblem sub = Partition(problem, options).whole();
        milder.offset_ridge = std::min(sub.offset_ridge / sub.units.weight_scale, limit);
    }
    // A round's objectives and gaps are those of the milder problem, so they are not reported.
    std::vector<Progress> history;
    const auto started = std::chrono::steady_clock::now();
    Options inner = options;
    inner.on_progress = [&](Progress progress) {
        progress.iteration = std::ssize(history) + 1;
        progress.objective = progress.gap = unmeasured;
        progress.seconds = seconds_since(started);
        history.push_back(progress);
        return !options.on_progress || options.on_progress(progress);
    };

    Multipliers multipliers(problem.data, limit);
    Result result;
    Index iterations = 0;
    for (int round = 1;; ++round) {
        inner.tolerance = std::max(inner.tolerance / 2, finest_tolerance);
        inner.max_iterations = options.max_iterations - iterations;
        milder.data = multipliers.milder(options.threads);
        result =
            direct(milder, inner, round > 1 ? std::optional<ModelView>(result.model) : warm_start,
                   risk_of_a_call / (round * (round + 1.0)));
        iterations += std::max<Index>(1, result.iterations);
        const auto sums = multipliers.update(context, result.model, options.threads);
        const double lower = result.objective * (1 - result.gap) - sums.constant / 2;
        const double rest = result.objective - sums.milder / 2;
        result.squared_error += sums.given - sums.milder;
        result.objective = rest + sums.given / 2;
        result.gap = result.objective > 0 ? std::clamp(1 - lower / result.objective, 0.0, 1.0) : 0;

        // All that is left is the weight times errors that are far too small to matter, and that no
        // solve in float64 could make small enough.
        const double allowed = options.tolerance * rest;
        const bool hopeless =
            sums.tension <= allowed &&
            sums.given * std::pow(finest_tolerance / inner.tolerance, 2) > 1e6 * allowed;
        if (result.gap <= options.tolerance) {
            result.stop = Stop::converged;
        } else if (result.stop == Stop::converged) {
            const bool out_of_time = iterations >= options.max_iterations;
            if (!out_of_time && !hopeless) continue;
            result.stop = out_of_time ? Stop::max_iterations : Stop::precision;
        }
        result.iterations = iterations;
        if (!history.empty()) {
            history.back().objective = result.objective;
            history.back().gap = result.gap;
        }
        result.history = std::move(history);
        return result;
    }
}

}  // namespace fastsoftimpute::detail
