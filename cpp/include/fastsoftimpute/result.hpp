// What a solve returns.
#pragma once

#include <cstdint>
#include <vector>

#include "fastsoftimpute/model.hpp"

namespace fastsoftimpute {

enum class Stop : std::uint8_t {
    converged,
    rank_max,        ///< Stationary at Options::rank_max, but the minimum has a higher rank.
    max_iterations,  ///< Options::max_iterations ran out.
    precision,       ///< Rounding in float64 is larger than the tolerance.
    callback,        ///< Options::on_progress returned false.
};

/// One iteration. A figure that the iteration did not measure is NaN.
struct Progress {
    Index iteration = 0;
    Index rank = 0;
    double objective = 0;
    double gap = 0;
    double step = 0;  ///< ‖Z − Z_previous‖_F, for Solver::svd.
    double seconds = 0;
};

struct Result {
    Model model;
    double objective = 0;
    double squared_error = 0;  ///< Σ w (x − fitted)² over the entries, and any background.
    double gap = 0;  ///< At least (objective − minimum) / objective; NaN unless Penalty::soft.
    /// √(the decrease that a scaled gradient step promises / objective); 0 at a fixed point.
    double stationarity = 0;
    Stop stop = Stop::converged;
    Index iterations = 0;
    std::vector<Progress> history;
    double offset_ridge = 0;  ///< The ρ that was used.
    /// The diagonals of D_r and D_c; empty when Problem::weighting is 0.
    std::vector<double> row_penalty;
    std::vector<double> col_penalty;

    bool converged() const { return stop == Stop::converged; }
};

}  // namespace fastsoftimpute
