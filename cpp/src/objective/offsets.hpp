// The mean and the offsets, refitted with Z held fixed.
#pragma once

#include "objective/subproblem.hpp"

namespace fastsoftimpute::detail {

struct OffsetRefit {
    OffsetValues
        sums;         // Of the new residual: over all, along rows and along columns, where fitted.
    double decrease;  // In the objective.
};

// Each changes `offsets`, and the residual Y = w · (x − fitted) to match.

// Afterwards Y sums to zero.
template <class Real>
OffsetRefit refit_mean(const Subproblem& sub, Real* residual, OffsetValues& offsets);

// Afterwards Y also sums to ridge · offset along each row and column that has one. With an
// `accuracy`, it stops once that share of the first decrement is left.
template <class Real>
OffsetRefit refit_offsets(const Subproblem& sub, Real* residual, OffsetValues& offsets,
                          double ridge, double accuracy = 0);

// The ρ of a random-effects model: the variance of the noise over that of the offsets.
double estimate_offset_ridge(const Subproblem& sub);

}  // namespace fastsoftimpute::detail
