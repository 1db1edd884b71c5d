// Random values for a table's gaps, by predictive mean matching under a Gaussian.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "fastsoftimpute/gaussian.hpp"

namespace fastsoftimpute {

/// The variables from `start` up to `stop`, which are missing together: one number, or the
/// indicators of a category.
struct DrawnColumn {
    Index start = 0;
    Index stop = 0;
    double low = 0;  ///< The bounds of a number, which may be infinite.
    double high = 0;
};

struct Draw {
    Matrix values;
    /// For each row and column, the row whose value a gap has taken unchanged, or else −1.
    std::vector<std::int32_t> donors;
};

/// Sweeps over the columns of `start`, a completed copy of the rows, on one thread. Each gap takes
/// the value of an observed row with a like prediction, moved by the difference between their
/// predictions where that is large. A row is a donor as many times as its weight, a whole number.
/// A number with few donors, or under a limit, comes from its cut-off conditional normal.
Draw draw_gaps(const GaussianView& gaussian, const GaussianRows& rows, MatrixView start,
               std::span<const DrawnColumn> columns, int sweeps, std::uint64_t seed);

}  // namespace fastsoftimpute
