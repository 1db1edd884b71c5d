// What a sweep may leave out or take over from the last one.
//
// A frame costs the cube of the width, so where each dimension has few entries it is the dearer
// part of an iteration, and two sweeps share one. A row's step length costs a pass over its entries
// to measure, and near the minimum it hardly changes, so it serves for several sweeps.
#pragma once

#include "fastsoftimpute/matrix.hpp"

namespace fastsoftimpute::detail {

struct Repeats {
    // Further from the minimum, guards would grow out of range without a frame to rescale them.
    static constexpr double progress_to_share = 0.1;
    // A second sweep gains about two thirds as much as the first, and a third one little.
    static constexpr double worth_sharing = 0.5;
    static constexpr double progress_to_reuse = 0.01;
    static constexpr Index reuses = 4;
    static constexpr Index least_age = 2;  // New dimensions change the lengths.

    // In processor cycles, for `lines` cache lines of dimensions in `rows` rows of both factors.
    // The eigenproblems run on one thread, and so count double.
    static double frame_cost(double rows, double width, double lines) {
        return 1.2 * rows * width * lines + 4 * width * width * width;
    }

    static bool share_frame(double frame_cost, double sweep_cost, double progress) {
        return progress < progress_to_share && frame_cost > worth_sharing * sweep_cost;
    }

    // `age` counts the sweeps since the factors grew.
    static bool reuse_lengths(Index sweeps, Index age, double progress) {
        return progress < progress_to_reuse && age >= least_age && sweeps % reuses != 0;
    }
};

}  // namespace fastsoftimpute::detail
