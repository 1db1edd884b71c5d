// Bayesian regressions of sparse rows on an uncertain basis. Row i takes the a that minimises
//
//   Σ_j w_ij E(x_ij − a · b_j)² + Σ_t precision_it (a_t − prior_it)²,
//
// where each b_jt is independent, with a given mean and variance. One half step of variational
// matrix factorisation is this problem, and so is a new user or item against the frozen other side.
#pragma once

#include <span>

#include "fastsoftimpute/observed.hpp"
#include "fastsoftimpute/options.hpp"

namespace fastsoftimpute::detail {

// Each array is row-major with `rank` columns. The first two have a row for each column of the
// data, and the rest one for each row.
template <class Real>
struct RowRegressions {
    Index rank = 0;
    std::span<const Real> basis;
    std::span<const Real> basis_variances;  // Empty if the basis is exact.
    std::span<const Real> prior;
    // Above 0. Infinity holds a coordinate at its prior. One row may stand for all.
    std::span<const Real> precision;
    std::span<Real> solution;   // The start, and then each row's a.
    std::span<Real> variances;  // Set to 1 / the curvature along each coordinate.
    // The curvatures need only three digits, as in one of many half steps. The slopes stay exact.
    bool rough = false;
};

// Runs conjugate gradients on each row for options.max_iterations steps, or until its gradient has
// shrunk by options.tolerance. A row's bits depend on that row alone. With options.shards, each
// process holds some of the columns of every row. Returns the expected loss at the start, if each
// a_t has the variance `noise` times variances_t.
template <class Real>
double regress_rows(const Observed& data, const RowRegressions<Real>& problem, double noise,
                    const Options& options);

}  // namespace fastsoftimpute::detail
