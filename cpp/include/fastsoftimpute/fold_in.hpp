// New rows against frozen column factors. A row with k entries takes the a and α that minimise
//
//   Σ w_j (x_j − center_j − α − a · basis_j)² + ridge k^weighting ‖a‖² + offset_ridge α²
//
// For a nuclear-norm fit without weighting, basis = V diag(d)^½ and ridge = λ.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "fastsoftimpute/observed.hpp"
#include "fastsoftimpute/options.hpp"

namespace fastsoftimpute {

struct FrozenColumns {
    MatrixView basis;                ///< One row for each column of the data.
    std::span<const double> center;  ///< The mean plus each column's offset.
    double ridge = 1;                ///< Above 0.
    double weighting = 0;
    std::optional<double> offset_ridge = {};  ///< Without it, α = 0.
};

struct FoldedRows {
    Matrix factors;               ///< Each row's a.
    std::vector<double> offsets;  ///< Each row's α.
};

/// Solves each row exactly, from its own entries alone. Reads threads and heartbeat.
FoldedRows fold_in(const FrozenColumns& columns, const Observed& rows, const Options& options = {});

}  // namespace fastsoftimpute
