// The step between sweeps, which works on matrices the size of the rank: it turns the lanes into
// singular vectors, decides which of them are active, and balances the factors.
#pragma once

#include "solvers/factors.hpp"
#include "support/random.hpp"

namespace fastsoftimpute::detail {

// Z = U diag(d) Vᵀ, where U = a · to_u and V = b · to_v are orthonormal under D_r and D_c. There is
// a column for each lane; the guards come last, and have no d.
struct Frame {
    Small to_u, to_v;
    Vector d;
    Vector a_squares = {}, b_squares = {};  // The squared norm of each lane as it stands.
    Vector guard_values = {};  // Ritz values of the residual on the guards, descending, once known.
};

template <class Real>
Frame find_frame(const Task& task, const Factors<Real>& factors);

struct Threshold {
    double curvature;  // h: the loss's second derivative along one of the weak directions.
    double weak;       // The step covers the directions whose h · d is less than this times λ.
    double least;      // The least h · d, as a share of λ, that stays active.
    Index rank_max;
};

// A sweep changes d in proportion to itself, so small values neither vanish nor grow in good time.
// This is the cure: a Soft-Impute step of length 1/h on the span of the weak lanes and the guards,
// which gives exact zeros and brings in new directions. `gradient` is Yᵀ · a. Returns the decrease
// in the objective that it expects.
template <class Real>
double threshold_weak_lanes(const Task& task, const Factors<Real>& factors,
                            const Block<Real>& gradient, const Threshold& threshold, Frame& frame);

// σ₁(ỸᵀU), a lower bound on the norm of the residual that `gradient` came from.
template <class Real>
double norm_in_frame(const Task& task, const Block<Real>& gradient, const Frame& frame);

// Rewrites the factors as the frame says, with `lanes` lanes in all. Guards that are new, or that
// have collapsed, start at random.
template <class Real>
void adopt_frame(const Task& task, const Frame& frame, Index lanes, Factors<Real>& factors,
                 Random& random);

}  // namespace fastsoftimpute::detail
