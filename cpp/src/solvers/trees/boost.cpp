// Boosting, and the trees' predictions.
#include <algorithm>
#include <array>
#include <bit>
#include <cmath>

#include "fastsoftimpute/trees.hpp"
#include "runtime/message.hpp"
#include "solvers/trees/grower.hpp"

namespace fastsoftimpute {
namespace {

using detail::Binned;
using detail::Gradients;
using detail::Grower;
using detail::Random;
using detail::require;
using detail::Split;

// A tree's splits come from this share of its booster's rows, and its leaves from all of them.
constexpr double sampled_share = 0.6;
// Boosting ends once the error has not fallen by `least_fall` for `patience` rounds.
constexpr Index patience = 6;
constexpr double least_fall = 2e-3;
// Rows walk down a tree side by side, so that their loads overlap.
constexpr Index abreast = 8;

template <class GoesRight>
std::array<Index, abreast> find_leaves(int depth, const GoesRight& goes_right) {
    std::array<Index, abreast> nodes{};
    for (int level = 0; level < depth; ++level) {
        for (Index r = 0; r < abreast; ++r) nodes[r] = 2 * nodes[r] + 1 + goes_right(r, nodes[r]);
    }
    for (Index& node : nodes) node -= (Index{1} << depth) - 1;
    return nodes;
}

class Booster {
public:
    Booster(MatrixView targets, std::span<const std::int32_t> parts, Index part)
        : outputs_(targets.cols), residuals_(targets.data, targets.data + targets.rows * outputs_) {
        for (std::int32_t i = 0; i < targets.rows; ++i) {
            (parts[i] == part ? held_ : learnt_).push_back(i);
        }
    }

    // Appends one tree.
    void advance(Grower& grower, const Binned& binned, const Boosting& boosting, Random random,
                 std::vector<Split>& splits, std::vector<float>& leaves) {
        sample(random.next());
        const auto tree = grower.grow(rows_, gradients_, random.next());
        splits.insert(splits.end(), tree.begin(), tree.end());
        reached_.resize(binned.rows + abreast);
        for (Index first = 0; first < binned.rows; first += abreast) {
            std::array<const std::uint8_t*, abreast> codes{};
            for (Index r = 0; r < abreast; ++r) {
                codes[r] = &binned.codes[std::min(first + r, binned.rows - 1) * binned.features];
            }
            const auto found = find_leaves(boosting.depth, [&](Index r, Index node) {
                return codes[r][tree[node].feature] > tree[node].bin;
            });
            std::ranges::copy(found, &reached_[first]);
        }
        std::vector<float> counts(tree.size() + 1, Grower::ridge);
        leaves.resize(leaves.size() + counts.size() * outputs_);
        float* values = &leaves[leaves.size() - counts.size() * outputs_];
        for (const Index i : learnt_) {
            ++counts[reached_[i]];
            for (Index o = 0; o < outputs_; ++o) {
                values[reached_[i] * outputs_ + o] += residuals_[i * outputs_ + o];
            }
        }
        for (Index at = 0; at < std::ssize(counts) * outputs_; ++at) {
            values[at] *= static_cast<float>(boosting.rate) / counts[at / outputs_];
        }
        for (Index i = 0; i < binned.rows; ++i) {
            for (Index o = 0; o < outputs_; ++o) {
                residuals_[i * outputs_ + o] -= values[reached_[i] * outputs_ + o];
            }
        }
    }

    double error() const {
        double sum = 0;
        for (const Index i : held_) {
            for (Index at = i * outputs_; at < (i + 1) * outputs_; ++at) {
                sum += residuals_[at] * residuals_[at];
            }
        }
        return sum;
    }

private:
    // More than three outputs are projected on three random directions, which keeps a split's gain
    // in expectation.
    void sample(Random random) {
        std::vector<Gradients> directions(outputs_, Gradients::Zero());
        for (Index o = 0; o < outputs_; ++o) {
            for (Index g = 0; g < 3; ++g) {
                directions[o][g] = outputs_ > 3 ? random.at(-1 - 3 * o - g) : o == g;
            }
        }
        rows_.resize(learnt_.size());
        Index size = 0;
        for (const std::int32_t i : learnt_) {
            rows_[size] = i;
            size += random.at(i) < 2 * sampled_share - 1;
        }
        rows_.resize(size);
        gradients_.resize(size);
        for (Index s = 0; s < size; ++s) {
            Gradients sum(0, 0, 0, 1);
            const float* residual = &residuals_[rows_[s] * outputs_];
            for (Index o = 0; o < outputs_; ++o) sum += directions[o] * residual[o];
            gradients_[s] = sum;
        }
    }

    Index outputs_;
    std::vector<float> residuals_;
    std::vector<std::int32_t> learnt_, held_, rows_;
    std::vector<Index> reached_;
    std::vector<Gradients> gradients_;
};

bool is_finite(MatrixView x) {
    return std::all_of(x.data, x.data + x.rows * x.cols, [](double v) { return std::isfinite(v); });
}

}  // namespace

Trees boost(MatrixView features, MatrixView targets, std::span<const std::int32_t> parts,
            const Boosting& boosting) {
    require(features.rows > 0 && features.rows < (1 << 24) && features.cols > 0 && targets.cols > 0,
            "boosting needs a feature, a target, and from 1 to 2^24 rows");
    require(targets.rows == features.rows && std::ssize(parts) == features.rows,
            "features, targets and parts must have the same rows");
    require(is_finite(features) && is_finite(targets), "features and targets must be finite");
    require(boosting.boosters > 0 && boosting.depth > 0 && boosting.depth <= 8,
            "boosters must be at least 1, and depth from 1 to 8");
    const Binned binned(features);
    Grower grower(binned, boosting.depth);
    std::vector<Booster> boosters;
    double least = 0;
    for (Index k = 0; k < boosting.boosters; ++k) {
        least += boosters.emplace_back(targets, parts, k).error();
    }
    Random random(boosting.seed);
    std::vector<Split> splits;
    std::vector<float> leaves;
    const double wanted = (1 - boosting.least_gain) * least;
    double mark = least;
    Index best = 0;
    for (Index round = 1, idle = 0; round <= boosting.rounds && idle < patience; ++round, ++idle) {
        double error = 0;
        for (Booster& booster : boosters) {
            booster.advance(grower, binned, boosting, random.next(), splits, leaves);
            error += booster.error();
        }
        if (error < least) std::tie(least, best) = std::pair(error, round);
        if (error < (1 - least_fall) * mark) std::tie(mark, idle) = std::pair(error, -1);
    }

    const Index count = least <= wanted ? best * boosting.boosters : 0;
    const Index nodes = (Index{1} << boosting.depth) - 1;
    Trees trees{std::vector<std::int32_t>(count * nodes), Matrix(count, nodes),
                Matrix(count * (nodes + 1), targets.cols)};
    for (Index at = 0; at < count * nodes; ++at) {
        trees.features[at] = splits[at].feature;
        trees.thresholds.data()[at] = binned.edges(splits[at].feature, splits[at].bin);
    }
    std::copy_n(leaves.begin(), trees.leaves.rows() * targets.cols, trees.leaves.data());
    return trees;
}

Matrix predict(const TreesView& trees, MatrixView features, std::span<const std::int32_t> parts) {
    const Index count = trees.thresholds.rows;
    const Index nodes = trees.thresholds.cols;
    const Index outputs = trees.leaves.cols;
    const auto width = static_cast<std::uint64_t>(nodes + 1);
    require(trees.boosters > 0 && std::has_single_bit(width) &&
                std::ssize(trees.features) == count * nodes &&
                trees.leaves.rows == count * (nodes + 1),
            "the trees' arrays do not match");
    require(
        std::ranges::all_of(trees.features, [&](auto f) { return f >= 0 && f < features.cols; }),
        "a tree splits on a feature that the rows do not have");
    require(parts.empty() || std::ssize(parts) == features.rows,
            "parts must have the rows' length");
    Matrix out(features.rows, outputs);
    for (Index first = 0; first < features.rows; first += abreast) {
        const Index size = std::min(abreast, features.rows - first);
        std::array<const double*, abreast> rows{};
        for (Index r = 0; r < abreast; ++r) {
            rows[r] = features.data + (first + std::min(r, size - 1)) * features.cols;
        }
        for (Index t = 0; t < count; ++t) {
            const std::int32_t* split = trees.features.data() + t * nodes;
            const double* threshold = trees.thresholds.data + t * nodes;
            const auto found = find_leaves(std::countr_zero(width), [&](Index r, Index node) {
                return rows[r][split[node]] > threshold[node];
            });
            for (Index r = 0; r < size; ++r) {
                if (!parts.empty() && parts[first + r] != t % trees.boosters) continue;
                const double* leaf = trees.leaves.data + (t * (nodes + 1) + found[r]) * outputs;
                for (Index o = 0; o < outputs; ++o) out(first + r, o) += leaf[o];
            }
        }
    }
    if (parts.empty()) {
        std::for_each_n(out.data(), out.rows() * outputs, [&](double& x) { x /= trees.boosters; });
    }
    return out;
}

}  // namespace fastsoftimpute
