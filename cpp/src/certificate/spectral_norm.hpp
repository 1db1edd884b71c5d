// Bounds on σ₁ of the weighted residual Ỹ = D_r^-½ Y D_c^-½.
//
// Near the minimum, one singular value for each active dimension ties at λ and the rest crowd just
// below, which is the hardest case for Lanczos. So the span of the dimensions is treated directly,
// and Lanczos only refines its best vectors and searches the rest from random starts.
#pragma once

#include "objective/factors.hpp"
#include "runtime/random.hpp"

namespace fastsoftimpute::detail {

struct NormBounds {
    double lower = 0;
    double upper = std::numeric_limits<double>::infinity();
    // Lower bounds within the active dimensions' span, and outside it.
    double inside = 0;
    double outside = 0;
};

struct ProbeGoal {
    double level;       // The question is whether σ₁ is at most this.
    bool needs_upper;   // Go on to an upper bound even if it is not.
    bool needs_split;   // Compute `inside` and `outside`.
    Index least_steps;  // Of Lanczos, unless fewer already make a miss improbable.
};

template <class Real>
NormBounds probe_norm(const Subproblem& sub, const Factors<Real>& factors,
                      const Residual<Real>& residual, const ProbeGoal& goal, Random& random);

}  // namespace fastsoftimpute::detail
