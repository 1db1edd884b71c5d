// The best columns of each row of a low-rank matrix, which is never formed whole.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <variant>
#include <vector>

#include "fastsoftimpute/matrix.hpp"
#include "fastsoftimpute/options.hpp"

namespace fastsoftimpute {

/// Sets of columns, in CSR form: row i's are columns[starts[i]] up to columns[starts[i + 1]].
struct ColumnSets {
    std::span<const std::int64_t> starts;
    std::span<const std::int32_t> columns;
};
using Excluded = ColumnSets;

/// A row-major matrix of floats that someone else owns.
struct FloatMatrixView {
    const float* data = nullptr;
    Index rows = 0;
    Index cols = 0;
};

/// A row of factors for each column, in either precision.
using ColumnFactors = std::variant<MatrixView, FloatMatrixView>;

/// The matrix left_i · right_j + bias[j].
struct Bilinear {
    MatrixView left;
    ColumnFactors right;
    std::span<const double> bias;
};

/// The matrix pulls[i] · Σ S_kj, summed over the columns k that row i has `chosen`. S has the
/// pattern `links` and the values `strengths`; its rows may end before the last column.
struct NeighbourTerm {
    ColumnSets links;
    std::span<const float> strengths;
    ColumnSets chosen;
    std::span<const double> pulls;
};

/// The probability p = 1 / (1 + exp((threshold − rating_ij) / scale)).
struct Gate {
    Bilinear rating;
    double threshold = 0;
    double scale = 1;
};

/// With c = first + neighbours, the score is c. Under a gate it is c·p if c > 0, and else c·(1 −
/// p).
struct ColumnScores {
    Bilinear first;
    std::optional<NeighbourTerm> neighbours;
    std::optional<Gate> gate;
};

/// Writes the matrix's values at the cells (rows[e], cols[e]). Reads threads and heartbeat.
void values_at(const Bilinear& matrix, std::span<const std::int32_t> rows,
               std::span<const std::int32_t> cols, std::span<double> values,
               const Options& options = {});

/// Column factors in one byte each, for a service that ranks a row at a time. That is bound by
/// memory, and the bytes rule out nearly every column. Results are the same with it or without.
struct Sketch {
    explicit Sketch(const ColumnFactors& right);

    Index rank = 0;
    /// Row j is norms[j] · (steps[j] · its bytes + a vector no longer than errors[j]).
    std::vector<std::int8_t> bytes;
    std::vector<double> norms;
    std::vector<float> steps, errors;
};

/// For each row i, writes the `count` columns with the highest scores, best first and the lower
/// column on a tie, to row i of `columns`, and their scores to row i of `values`. A first bias of
/// −∞ leaves a column out of every row. A row that runs out of columns ends in −1 and NaN.
/// `sketch` is null, or that of the leading rows of scores.first.right. Reads threads and
/// heartbeat.
void top_columns(const ColumnScores& scores, const Sketch* sketch, const Excluded& excluded,
                 Index count, std::span<std::int32_t> columns, std::span<double> values,
                 const Options& options = {});

/// The same for the scores left_i · right_j + bias[j].
inline void top_columns(MatrixView left, MatrixView right, std::span<const double> bias,
                        const Excluded& excluded, Index count, std::span<std::int32_t> columns,
                        std::span<double> values, const Options& options = {}) {
    top_columns({{left, right, bias}, {}, {}}, nullptr, excluded, count, columns, values, options);
}

}  // namespace fastsoftimpute
