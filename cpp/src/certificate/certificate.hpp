// The duality gap of the nuclear-norm problem.
//
// Any Y on the entries with σ₁(Ỹ) ≤ λ, and that sums to zero if a mean is fitted, gives
//   minimum ≥ ⟨Y, X⟩ − ½ Σ Y²/w − (‖row sums‖² + ‖column sums‖²) / 2ρ.
// We take the residual, times t = min(1, λ/σ₁).
#pragma once

#include "objective/factors.hpp"
#include "runtime/random.hpp"

namespace fastsoftimpute::detail {

struct Certificate {
    double loss;
    double objective;
    double slack;        // At least objective − minimum.
    double least_slack;  // What the slack would be if the lower bound on σ₁ were exact.
    bool passed;
    bool wants_more_rank;  // Only if asked: what fails the test lies outside the active dimensions.
};

enum class Effort : std::uint8_t {
    verdict,  // Stop as soon as the test has failed.
    bound,    // Go on to a useful bound.
    cause,    // And say whether more rank is wanted.
};

template <class Real>
Certificate certify(const Subproblem& sub, const Factors<Real>& factors, double tolerance,
                    Effort effort, Random& random);

// The slack if the residual has norm `sigma` and is otherwise as at the minimum.
double rough_slack(const Subproblem& sub, double loss, const Vector& d, double sigma);

// The share of λ by which a singular value of the residual may pass it and still be left out of Z.
inline double resolution(double tolerance) { return std::min(tolerance, 1e-3) / 10; }

}  // namespace fastsoftimpute::detail
