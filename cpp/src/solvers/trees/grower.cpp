#include "solvers/trees/grower.hpp"

#include <algorithm>
#include <array>
#include <limits>
#include <numeric>

namespace fastsoftimpute::detail {

Binned::Binned(MatrixView values)
    : rows(values.rows), features(values.cols), codes(rows * features), edges(features, bins) {
    std::vector<double> sample(std::min<Index>(rows, Index{3} * bins));
    const Index size = std::ssize(sample);
    for (Index f = 0; f < features; ++f) {
        for (Index s = 0; s < size; ++s) sample[s] = values(s * rows / size, f);
        std::ranges::sort(sample);
        for (Index b = 0; b + 1 < bins; ++b) edges(f, b) = sample[(b + 1) * size / bins];
        edges(f, bins - 1) = std::numeric_limits<double>::infinity();
    }
    for (Index i = 0; i < rows; ++i) {
        for (Index f = 0; f < features; ++f) {
            const double* edge = &edges(f, 0);
            const double x = values(i, f);
            int bin = 0;
            for (int step = bins / 2; step > 0; step /= 2) {
                bin += step * static_cast<int>(edge[bin + step - 1] < x);
            }
            codes[i * features + f] = static_cast<std::uint8_t>(bin);
        }
    }
}

Grower::Grower(const Binned& binned, int depth)
    : binned_(binned),
      depth_(depth),
      width_(std::min(binned.features, most_features)),
      features_(binned.features),
      offsets_(width_),
      moved_(binned.rows),
      gains_(binned.features),
      shrinkage_(binned.rows + 1),
      codes_(binned.rows * width_),
      histograms_(depth * width_ * coarse_bins),
      splits_((Index{1} << depth) - 1) {
    std::iota(features_.begin(), features_.end(), 0);
    for (Index n = 0; n <= binned.rows; ++n) shrinkage_[n] = 1 / (static_cast<float>(n) + ridge);
}

void Grower::choose_features(Random random) {
    const auto below = [&](Index position, Index size) {
        return std::min(size - 1, static_cast<Index>((random.at(position) + 1) / 2 * size));
    };
    if (width_ < binned_.features) {
        std::partial_sort(
            features_.begin() + 1, features_.begin() + proven, features_.end(),
            [&](auto a, auto b) { return std::pair(gains_[a], b) > std::pair(gains_[b], a); });
        for (Index f = proven; f < width_; ++f) {
            std::swap(features_[f], features_[f + below(f, binned_.features - f)]);
        }
    }
    for (Index f = 0; f < width_; ++f) offsets_[f] = below(width_ + f, merged);
}

std::span<const Split> Grower::grow(std::span<const std::int32_t> rows,
                                    std::span<const Gradients> gradients, Random random) {
    choose_features(random);
    gradients_ = gradients;
    std::array<std::int32_t, most_features> features{};
    std::array<std::int32_t, most_features> offsets{};
    const Index width = width_;  // Locals, since a store of a byte could change any member.
    std::copy_n(features_.begin(), width, features.begin());
    std::copy_n(offsets_.begin(), width, offsets.begin());
    std::uint8_t* to = codes_.data();
    for (const Index i : rows) {
        const std::uint8_t* from = &binned_.codes[i * binned_.features];
        for (Index f = 0; f < width; ++f) {
            *to++ = static_cast<unsigned>(from[features[f]] + offsets[f]) / merged;
        }
    }
    members_.resize(rows.size());
    std::iota(members_.begin(), members_.end(), 0);
    std::ranges::fill(splits_, Split{});
    count(members_, histograms_.data());
    divide(0, 0, members_, histograms_.data());
    return splits_;
}

void Grower::count(std::span<const std::int32_t> members, Gradients* histogram) const {
    const Index width = width_;
    const std::uint8_t* codes = codes_.data();
    const Gradients* gradients = gradients_.data();
    std::fill_n(histogram, width * coarse_bins, Gradients::Zero());
    for (const Index m : members) {
        const Gradients gradient = gradients[m];
        const std::uint8_t* row = codes + m * width;
        for (Index f = 0; f < width; ++f) histogram[f * coarse_bins + row[f]] += gradient;
    }
}

void Grower::divide(Index node, int level, std::span<std::int32_t> members, Gradients* histogram) {
    const Index size = std::ssize(members);
    if (size < 2 * least_rows) return;
    const Gradients whole = std::accumulate(histogram + 1, histogram + coarse_bins, histogram[0]);
    const float unsplit = whole.head<3>().square().sum() * shrinkage_[size];
    float best = unsplit;
    Index chosen = -1;
    for (Index f = 0; f < width_; ++f) {
        Gradients left = Gradients::Zero();
        for (Index at = f * coarse_bins; at < (f + 1) * coarse_bins; ++at) {
            left += histogram[at];
            const auto count = static_cast<Index>(left[3]);
            if (count > size - least_rows) break;
            const Gradients fitted = left.square() * shrinkage_[count] +
                                     (whole - left).square() * shrinkage_[size - count];
            const float gain = fitted[0] + fitted[1] + fitted[2];
            if (gain > best && count >= least_rows) {
                best = gain;
                chosen = at;
            }
        }
    }
    if (chosen < 0) return;
    const Index f = chosen / coarse_bins;
    const Index last = chosen % coarse_bins;
    splits_[node] = {features_[f],
                     static_cast<std::int32_t>((last + 1) * merged - 1 - offsets_[f])};
    gains_[features_[f]] += best - unsplit;
    if (level + 1 == depth_) return;

    Index lefts = 0;
    Index rights = 0;
    for (const std::int32_t m : members) {  // without a branch, which could not be predicted
        members[lefts] = moved_[rights] = m;
        const bool right = codes_[m * width_ + f] > last;
        lefts += !right;
        rights += right;
    }
    std::copy_n(moved_.begin(), rights, members.begin() + lefts);
    // The smaller side is counted, and the larger has the rest.
    const std::array sides{members.first(lefts), members.last(rights)};
    const Index smaller = rights < lefts ? 1 : 0;
    Gradients* part = histogram + width_ * coarse_bins;
    count(sides[smaller], part);
    for (Index at = 0; at < width_ * coarse_bins; ++at) histogram[at] -= part[at];
    divide(2 * node + 1 + smaller, level + 1, sides[smaller], part);
    divide(2 * node + 2 - smaller, level + 1, sides[1 - smaller], histogram);
}

}  // namespace fastsoftimpute::detail
