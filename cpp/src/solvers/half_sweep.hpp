// Half of a sweep: every row of one factor takes a step on its own ridge regression.
#pragma once

#include "objective/factors.hpp"

namespace fastsoftimpute::detail {

// How hard a sweep works.
struct Pace {
    Shrinkage shrinkage;

    Vector relaxation;         // ω for each active dimension
    double guard_relaxation;   // and for the guards
    double offset_relaxation;  // and the offsets
    Vector loss_shares;        // The part of each active dimension's curvature that is the loss's.
    Index steps;               // Conjugate-gradient steps for each row.
    bool sampled;              // Estimate the last step's length from some of a long row's entries.
    std::uint32_t phase;       // Which ones.
    Precision precision;
};

struct HalfSweep {
    double loss;       // Before the step.
    double decrement;  // The decrease in the objective that the diagonal model expected.
    double leftover;   // The same, just before the last conjugate-gradient step.
    double ridge;      // Σ ridge · a² before the step.
    Moments other;     // Of the other factor, weighted by mass.
};

template <class Real>
HalfSweep sweep_rows(const Subproblem& sub, Factors<Real>& factors, const Pace& pace);

// Also leaves Yᵀ · a, for the residual Y before the step, in `gradient`.
template <class Real>
HalfSweep sweep_cols(const Subproblem& sub, Factors<Real>& factors, const Pace& pace,
                     Block<Real>& gradient);

}  // namespace fastsoftimpute::detail
