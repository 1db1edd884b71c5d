// The best columns of each row of a low-rank matrix, which is never formed whole.
#pragma once

#include <cstdint>
#include <span>

#include "fastsoftimpute/matrix.hpp"
#include "fastsoftimpute/options.hpp"

namespace fastsoftimpute {

/// Columns to leave out, in CSR form: row i's are columns[starts[i]] up to columns[starts[i + 1]].
struct Excluded {
    std::span<const std::int64_t> starts;
    std::span<const std::int32_t> columns;
};

/// For each row i, writes the `count` columns j with the highest left_i · right_j + bias[j], best
/// first and the lower column on a tie, to row i of `columns`, and those sums to row i of `values`.
/// A bias of −∞ leaves a column out of every row. A row that runs out of columns ends in −1 and
/// NaN. Reads threads and heartbeat.
void top_columns(MatrixView left, MatrixView right, std::span<const double> bias,
                 const Excluded& excluded, Index count, std::span<std::int32_t> columns,
                 std::span<double> values, const Options& options = {});

}  // namespace fastsoftimpute
