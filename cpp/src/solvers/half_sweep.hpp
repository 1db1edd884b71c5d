// Half of a sweep: every row of one factor takes a step on its own ridge regression.
#pragma once

#include "objective/data_term.hpp"

namespace fastsoftimpute::detail {

// How hard a sweep works.
struct Pace {
    Shrinkage shrinkage;

    Vector relaxation;         // ω for each active dimension
    double guard_relaxation;   // and for the guards
    double offset_relaxation;  // and the offsets
    Index steps;               // Conjugate-gradient steps for each row.
    bool sampled;              // Estimate the last step's length from some of a long row's entries.
    std::uint32_t phase;       // Which ones.
    bool repeated = false;     // Take each row's last step length again, and measure none.
};

// What one sweep leaves for the next.
template <class Real>
struct Trail {
    Block<Real> gradient;                   // Yᵀ · a, for the residual Y before the columns' step.
    Buffer<Real> row_lengths, col_lengths;  // Of the steps.
};

struct HalfSweep {
    double loss;       // Before the step.
    double decrement;  // The decrease in the objective that the diagonal model expected.
    double leftover;   // The same, just before the last conjugate-gradient step.
    double ridge;      // Σ ridge · a² before the step.
    Moments other;     // Of the other factor, weighted by mass.
};

template <class Real>
HalfSweep sweep(const Subproblem& sub, Axis axis, const Pace& pace, Factors<Real>& factors,
                Trail<Real>& trail);

}  // namespace fastsoftimpute::detail
