// Whether two sweeps share one frame. A frame costs the cube of the width, so where each dimension
// has few entries it is the dearer part of an iteration.
#pragma once

namespace fastsoftimpute::detail {

struct FrameSharing {
    // Further from the minimum, guards would grow out of range without a frame to rescale them.
    static constexpr double most_progress = 0.1;
    // A second sweep gains about two thirds as much as the first, and a third one little.
    static constexpr double least_cost = 0.5;  // Of the frame, in sweeps.

    // In processor cycles, for `lines` cache lines of dimensions in `rows` rows of both factors.
    // The eigenproblems run on one thread, and so count double.
    static double frame_cost(double rows, double width, double lines) {
        return 1.2 * rows * width * lines + 4 * width * width * width;
    }

    static bool pays(double frame_cost, double sweep_cost, double progress) {
        return progress < most_progress && frame_cost > least_cost * sweep_cost;
    }
};

}  // namespace fastsoftimpute::detail
