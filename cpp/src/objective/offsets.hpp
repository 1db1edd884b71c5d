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

// Afterwards Y also sums to ridge · offset along each row and column that has one.
template <class Real>
OffsetRefit refit_offsets(const Subproblem& sub, Real* residual, OffsetValues& offsets,
                          double ridge);

}  // namespace fastsoftimpute::detail
