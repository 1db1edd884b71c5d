// A point as the kernels read it: fitted value = mean + a_i · b_j.
#pragma once

#include <limits>

#include "solvers/task.hpp"

namespace fastsoftimpute::detail {

// The lanes of a and b, in order:
//   active   Z = A Bᵀ, balanced so that AᵀD_rA = BᵀD_cB = diag(d);
//   guards   too faint to change the fit, so that the sweeps act on them as a subspace iteration on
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
    double faint = 1;  // The squared norm of a guard.

    Index rank() const { return d.size(); }
    Index lanes() const { return rank() + guards; }
    Index width() const { return a.width(); }
    // Roughly the squared norm of each lane.
    Vector squares() const {
        Vector all = Vector::Ones(width());
        all.head(rank()) = (d.array() > 0).select(d, 1);
        all.segment(rank(), guards).setConstant(faint);
        return all;
    }
    Index row_offset_lane() const { return width() - 2; }
    Index col_offset_lane() const { return width() - 1; }
};

inline Index offset_lanes(const Task& task) { return task.has_offsets() ? 2 : 0; }

// With no guards, and room for at least `lanes` before the offsets.
template <class Real>
Factors<Real> to_factors(const Task& task, const Point& point, Index lanes);

template <class Real>
OffsetValues offsets_of(const Task& task, const Factors<Real>& factors);

template <class Real>
Point to_point(const Task& task, const Factors<Real>& factors);

// Moves the offsets' averages into the mean, where they cost nothing.
template <class Real>
void recentre_offsets(const Task& task, Factors<Real>& factors);

// (now, before) ← (now + momentum · (now − before), now). An empty `before` just becomes a copy.
template <class Real>
void extrapolate(const Task& task, const Vector& lane_momentum, double offset_momentum,
                 Factors<Real>& now, Factors<Real>& before);

// Y = w · (x − fitted) at the entries, with what comes free from the same pass.
template <class Real>
struct Residual {
    Buffer<Real> values;
    Block<Real> times_b;  // Y · b
    double loss;          // Σ Y²/w
};

template <class Real>
Residual<Real> residual_of(const Task& task, const Factors<Real>& factors);

// The loss alone, with no memory for each entry.
template <class Real>
double loss_of(const Task& task, const Factors<Real>& factors);

}  // namespace fastsoftimpute::detail
