// A point as the kernels read it: fitted value = mean + a_i · b_j.
#pragma once

#include <limits>

#include "objective/subproblem.hpp"

namespace fastsoftimpute::detail {

// The dimensions of a and b, in order:
//   active   Z = A Bᵀ, balanced so that AᵀD_rA = BᵀD_cB = diag(d);
//   guards   too small to change the fit, so that the sweeps act on them as a subspace iteration on
//            the residual: they become the directions that Z might be missing;
//   unused   zero;
//   offsets  the last two, if there are any: (α, 1) in a against (1, β) in b.
template <class Real>
struct Factors {
    static constexpr double rounding = std::numeric_limits<Real>::epsilon();

    Block<Real> a, b;
    Vector d;
    Index guards = 0;
    double mean = 0;
    double guard_norm2 = 1;  // The squared norm of a guard.

    Index rank() const { return d.size(); }
    Index dimensions() const { return rank() + guards; }
    Index width() const { return a.width(); }
    // Roughly the squared norm of each dimension.
    Vector squares() const {
        Vector all = Vector::Ones(width());
        all.head(rank()) = (d.array() > 0).select(d, 1);
        all.segment(rank(), guards).setConstant(guard_norm2);
        return all;
    }
    Index row_offset_dimension() const { return width() - 2; }
    Index col_offset_dimension() const { return width() - 1; }
};

inline Index offset_dimensions(const Subproblem& sub) { return sub.has_offsets() ? 2 : 0; }

// With no guards, and room for at least `dimensions` before the offsets.
template <class Real>
Factors<Real> to_factors(const Subproblem& sub, const Point& point, Index dimensions);

template <class Real>
OffsetValues offsets_of(const Subproblem& sub, const Factors<Real>& factors);

template <class Real>
Point to_point(const Subproblem& sub, const Factors<Real>& factors);

// Moves the offsets' averages into the mean, where they cost nothing.
template <class Real>
void recentre_offsets(const Subproblem& sub, Factors<Real>& factors);

// (now, before) ← (now + momentum · (now − before), now). An empty `before` just becomes a copy.
template <class Real>
void extrapolate(const Subproblem& sub, const Vector& dimension_momentum, double offset_momentum,
                 Factors<Real>& now, Factors<Real>& before);

}  // namespace fastsoftimpute::detail
