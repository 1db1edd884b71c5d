// Gradient-boosted regression trees with several outputs, cross-validated as they grow.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "fastsoftimpute/matrix.hpp"

namespace fastsoftimpute {

/// Complete binary trees of one depth. Node k has the children 2k + 1 and 2k + 2, and a row goes to
/// the second if its feature is above the threshold. Tree t belongs to booster t mod `boosters`.
struct TreesView {
    Index boosters = 1;
    std::span<const std::int32_t> features;  ///< One for each threshold.
    MatrixView thresholds;                   ///< A row for each tree.
    MatrixView leaves;                       ///< A row for each leaf, a column for each output.
};

struct Trees {
    std::vector<std::int32_t> features;
    Matrix thresholds;
    Matrix leaves;
};

struct Boosting {
    Index boosters = 1;
    int depth = 4;      ///< 1 to 8.
    double rate = 0.1;  ///< The share of each tree's least-squares step that is taken.
    Index rounds = 200;
    double least_gain = 0;  ///< No trees are kept unless they remove this share of the error.
    std::uint64_t seed = 0;
};

/// Fits `targets` by least squares, on one thread. Booster k learns from the rows whose part is not
/// k, and is judged on the others. All keep the number of rounds, which may be 0, that makes the
/// sum of these errors least. Every tree may split on feature 0, and on a changing subset of the
/// rest.
Trees boost(MatrixView features, MatrixView targets, std::span<const std::int32_t> parts,
            const Boosting& boosting);

/// The mean of the boosters or, given `parts`, for each row the booster that did not learn from it.
Matrix predict(const TreesView& trees, MatrixView features,
               std::span<const std::int32_t> parts = {});

}  // namespace fastsoftimpute
