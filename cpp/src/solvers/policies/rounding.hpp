// Which precision a sweep multiplies in. Rounding both factors to bfloat16 acts as noise on the
// fitted values, and a sweep cannot lower the objective by less than that noise is worth. So it
// takes the cheapest precision whose noise is well under the progress that it expects.
#pragma once

#include <algorithm>
#include <numeric>
#include <span>

#include "kernels/kernels.hpp"

namespace fastsoftimpute::detail {

class Rounding {
public:
    // The relative variance of a number that is rounded to eight bits, for each of two factors.
    static constexpr double variance = 2 * 2.7e-6;
    // Progress is expected to fall as it last did, but by no more than this factor.
    static constexpr double steepest = 0.05;
    // Of that progress over the noise, which over-relaxed steps echo three or four times.
    static constexpr double margin = 8;

    Precision precision() const { return precision_; }
    double noise() const { return noise_; }  // Of the next sweep, as a share of the objective.

    // `energies` is half of each dimension's Σ w · fitted², as a share of the objective.
    void observe(std::span<const double> energies, double progress) {
        const double expected = progress * std::clamp(progress / progress_, steepest, 1.0);
        progress_ = progress;
        const auto from = [&](std::size_t first) {
            const auto rest = energies.subspan(std::min(first, energies.size()));
            return variance * std::accumulate(rest.begin(), rest.end(), 0.0);
        };
        const auto choose = [&](Precision precision, double noise) {
            if (!(margin * noise < expected)) return false;
            precision_ = precision;
            noise_ = noise;
            return true;
        };
        if (choose(Precision::half, from(0))) return;
        // One line of float32 costs no more than one of pairs. What the split leaves is squared.
        if (energies.size() > line_bytes / sizeof(float) &&
            choose(Precision::split, from(split_dimensions) + variance * from(0)))
            return;
        precision_ = Precision::full;
        noise_ = 0;
    }

private:
    Precision precision_ = Precision::full;
    double noise_ = 0, progress_ = 0;
};

}  // namespace fastsoftimpute::detail
