// How far past its minimum each dimension steps. Over-relaxation speeds a dimension up the more,
// the nearer its singular value is to the residual's. The values of ω are those that took the
// fewest sweeps on real and synthetic ratings; a tenth either way costs a few percent.
#pragma once

#include <algorithm>

#include "fastsoftimpute/matrix.hpp"

namespace fastsoftimpute::detail {

class Relaxation {
public:
    static constexpr double strong = 1.1, weak = 1.64, guard = 1.6;
    // Plain steps are best at damping a random start, so ω rises from 1 over these many sweeps.
    static constexpr double ramp = 2, guard_ramp = 3;
    // Only with one ω for all dimensions, and exact line searches, is a sweep sure to lower the
    // objective. After this many rises that is what the solve gets.
    static constexpr Index most_rises = 3;

    void note_rise() { ++rises_; }
    bool bold() const { return rises_ < most_rises; }

    // `ridge_share` is the part of the dimension's curvature that is the ridge's, near 1 for a weak
    // one. A share of 0 gives the ω that is safe for all.
    static double of_dimension(double ridge_share, Index sweeps) {
        return ramped(strong + (weak - strong) * ridge_share * ridge_share, sweeps, ramp);
    }
    static double of_guards(Index age) { return ramped(guard, age, guard_ramp); }

private:
    static double ramped(double omega, Index age, double length) {
        return 1 + std::min(1.0, static_cast<double>(age) / length) * (omega - 1);
    }

    Index rises_ = 0;
};

}  // namespace fastsoftimpute::detail
