// The step between sweeps, which works on matrices the size of the rank: it turns the dimensions
// into singular vectors, decides which of them are active, and balances the factors.
#pragma once

#include "objective/factors.hpp"
#include "runtime/random.hpp"

namespace fastsoftimpute::detail {

// How one factor's new dimensions follow from its present ones.
struct FrameSide {
    Small to_basis;    // factor · to_basis is orthonormal under D.
    Small to_offsets;  // The two offset dimensions, if there are any.
    Vector squares;    // The squared norm of each present dimension.
};

// Z = U diag(d) Vᵀ, with a column of U and V for each dimension. The guards come last, and have no
// d.
struct Frame {
    FrameSide u, v;
    Vector d;
    double drift = 0;          // By how much the thresholding step changed Σ d.
    Vector guard_values = {};  // Ritz values of the residual on the guards, descending, once known.
};

// The frame of factors that are already balanced.
template <class Real>
Frame present_frame(const Subproblem& sub, const Factors<Real>& factors);

template <class Real>
Frame find_frame(const Subproblem& sub, const Factors<Real>& factors, const Shrinkage& shrinkage);

// For each direction u vᵀ of the frame, an estimate of the loss's curvature h = Σ w u_i² v_j².
Vector estimate_curvatures(const Subproblem& sub, const Frame& frame, const Moments& a,
                           const Moments& b);

struct Threshold {
    Shrinkage shrinkage;
    double least;       // The least h · d, as a share of λ, that stays active.
    double weak_below;  // A direction is weak if h · d is less than this share of λ.
    Index rank_max;
};

// A sweep changes d in proportion to itself, so small values neither vanish nor grow in good time.
// This is the cure: a Soft-Impute step of length 1/h on the span of the weak dimensions and the
// guards, which gives exact zeros and brings in new directions. `gradient` is Yᵀ · a; `curvatures`
// follows the frame's dimensions. Returns the decrease in the objective that it expects.
template <class Real>
double threshold_weak_dimensions(const Subproblem& sub, const Factors<Real>& factors,
                                 const Block<Real>& gradient, const Threshold& threshold,
                                 const Vector& curvatures, Frame& frame);

// σ₁(ỸᵀU), a lower bound on the norm of the residual that `gradient` came from.
template <class Real>
double norm_in_frame(const Subproblem& sub, const Block<Real>& gradient, const Frame& frame);

// Rewrites the factors as the frame says, with `dimensions` dimensions in all. Guards that are new,
// or that have collapsed, start at random.
template <class Real>
void adopt_frame(const Subproblem& sub, const Frame& frame, Index dimensions,
                 Factors<Real>& factors, Random& random);

}  // namespace fastsoftimpute::detail
