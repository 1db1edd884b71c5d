// The two solvers of a subproblem.
#pragma once

#include "solvers/monitor.hpp"

namespace fastsoftimpute::detail {

Solution solve_by_sweeps(const Subproblem& sub, Point start, Monitor& monitor);
Solution solve_by_svd(const Subproblem& sub, Point start, Monitor& monitor);

// σ₁ of the weighted residual of the offsets alone, in solver units.
double norm_at_zero(const Subproblem& sub, Random& random);

}  // namespace fastsoftimpute::detail
