// A fitted matrix: mean + row offset + column offset + U diag(d) Vᵀ.
#pragma once

#include <span>
#include <vector>

#include "fastsoftimpute/matrix.hpp"

namespace fastsoftimpute {

/// A model whose arrays someone else owns. Offsets that were not fitted are empty.
struct ModelView {
    MatrixView u;
    std::span<const double> d;
    MatrixView v;
    double mean = 0;
    std::span<const double> row_offsets = {};
    std::span<const double> col_offsets = {};
};

/// `u` and `v` have orthonormal columns; `d` is positive and descending. With Shards, `u` and
/// `row_offsets` cover this process's rows.
struct Model {
    Matrix u;
    std::vector<double> d;
    Matrix v;
    double mean = 0;
    std::vector<double> row_offsets;
    std::vector<double> col_offsets;

    Index rank() const { return static_cast<Index>(d.size()); }
    operator ModelView() const { return {u, d, v, mean, row_offsets, col_offsets}; }
};

/// out[e] = the model's value at (rows[e], cols[e]). Throws std::out_of_range, naming the cell.
void predict(const ModelView& model, std::span<const std::int32_t> rows,
             std::span<const std::int32_t> cols, std::span<double> out, int threads = 0);
void predict(const ModelView& model, std::span<const std::int64_t> rows,
             std::span<const std::int64_t> cols, std::span<double> out, int threads = 0);

}  // namespace fastsoftimpute
