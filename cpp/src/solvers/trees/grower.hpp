// Grows one regression tree from histograms of binned features.
#pragma once

#include <Eigen/Core>
#include <cstdint>
#include <span>
#include <vector>

#include "fastsoftimpute/matrix.hpp"
#include "runtime/random.hpp"

namespace fastsoftimpute::detail {

// Each feature's values as their quantiles: bin b holds those above edge b − 1, up to edge b.
struct Binned {
    static constexpr int bins = 128;
    Index rows, features;
    std::vector<std::uint8_t> codes;  // by row
    Matrix edges;                     // a row for each feature, whose last edge is infinite

    explicit Binned(MatrixView values);
};

// Three gradients and a count, which one vector instruction adds.
using Gradients = Eigen::Array4f;

struct Split {
    std::int32_t feature = 0;
    std::int32_t bin = Binned::bins - 1;  // The last that goes left, so at first all do.
};

class Grower {
public:
    // A leaf's value is its sum over its count plus this, and it has at least `least_rows`.
    static constexpr float ridge = 10;
    static constexpr Index least_rows = 5;

    Grower(const Binned& binned, int depth);

    // Returns the splits that best fit `gradients`, of which there is one for each of `rows`.
    std::span<const Split> grow(std::span<const std::int32_t> rows,
                                std::span<const Gradients> gradients, Random random);

private:
    // A tree sees this many features, of which `proven` are those that have gained most so far.
    static constexpr Index most_features = 16, proven = 8;
    // It merges bins in fours from a random offset. Splits are then found four times as fast, and
    // those of different trees fall in different places.
    static constexpr int merged = 4, coarse_bins = Binned::bins / merged + 1;

    void choose_features(Random random);
    void count(std::span<const std::int32_t> members, Gradients* histogram) const;
    void divide(Index node, int level, std::span<std::int32_t> members, Gradients* histogram);

    const Binned& binned_;
    int depth_;
    Index width_;
    std::vector<std::int32_t> features_, offsets_, members_, moved_;
    std::vector<double> gains_;
    std::vector<float> shrinkage_;  // 1 / (count + ridge)
    std::vector<std::uint8_t> codes_;
    std::span<const Gradients> gradients_;
    std::vector<Gradients> histograms_;
    std::vector<Split> splits_;
};

}  // namespace fastsoftimpute::detail
