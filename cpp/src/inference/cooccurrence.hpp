// The columns that most often share a row with each column.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "fastsoftimpute/observed.hpp"
#include "fastsoftimpute/options.hpp"

namespace fastsoftimpute::detail {

// A square sparse matrix in CSR form, with each row's columns in any order.
struct Cooccurrence {
    std::vector<std::int64_t> starts;
    std::vector<std::int32_t> columns;
    std::vector<float> values;
};

// For each column j of `data`, keeps the `count` largest, over the other columns k, of
//
//   S_jk = from_j · to_k · Σ row_weights_i, over the rows i that hold both j and k,
//
// and of tied ones the lower k; none but positive ones. The time goes with the sum of the squares
// of the rows' lengths. Reads threads and heartbeat.
Cooccurrence cooccurrence(const Observed& data, std::span<const double> row_weights,
                          std::span<const double> from, std::span<const double> to, Index count,
                          const Options& options);

// Sparse rows that someone else owns. Row i is from starts[i] up to starts[i + 1].
struct Pattern {
    std::span<const std::int64_t> starts;
    std::span<const std::int32_t> columns;
};

// Returns Σ S_jk over the columns j of row i of `data`, for each cell (i, k) of `cells`. S has this
// pattern and these values, and zeros in any rows that it lacks at the end.
std::vector<double> sum_cooccurrence(const Observed& data, const Pattern& pattern,
                                     std::span<const float> values, const Pattern& cells,
                                     const Options& options);

}  // namespace fastsoftimpute::detail
