// What is minimised:
//
//   ½ Σ w_ij (x_ij − mean − α_i − β_j − z_ij)² + ½ ρ (‖α‖² + ‖β‖²) + Σ_t p(σ_t(D_r^½ Z D_c^½))
//
// The first sum is over the observed cells. A Background adds one over all of them.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "fastsoftimpute/observed.hpp"

namespace fastsoftimpute {

/// Which of α (rows) and β (columns) are fitted. Any choice but `none` fits the mean too.
enum class Offsets : std::uint8_t { none, rows, cols, both };

/// The penalty p on each singular value.
enum class Penalty : std::uint8_t {
    soft,     ///< λσ, the nuclear norm. Convex.
    concave,  ///< MC+: λσ − σ²/2γ up to σ = γλ, constant beyond.
    hard,     ///< λ²/2 for each σ > 0. With λ = 0 it needs Options::rank_max.
};

/// For implicit feedback: adds ½ Σ rows[i] · cols[j] · z_ij² over every cell, observed or not. None
/// of the weights is negative. With Shards, `rows` covers this process's rows.
struct Background {
    std::vector<double> rows, cols;
};

struct Problem {
    Observed data;
    double lambda = 0;
    Offsets offsets = Offsets::none;
    /// ρ. Zero gives fixed effects. By default it is the variance of the noise over the offsets'.
    std::optional<double> offset_ridge = {};
    /// D = (entries in the row or column / their mean over those that have any)^weighting. A
    /// row's or column's total weight in the background counts among its entries.
    double weighting = 0;
    Penalty penalty = Penalty::soft;
    double gamma = 0;                           ///< γ > 1, for Penalty::concave.
    std::optional<Background> background = {};  ///< It cannot be combined with offsets.
};

}  // namespace fastsoftimpute
