// The duality gap of the nuclear-norm problem. docs/certificate.md derives it.
//
// Any Y on the entries with σ₁(Ỹ) ≤ λ, and that sums to zero if a mean is fitted, gives
//   minimum ≥ ⟨Y, X⟩ − ½ Σ Y²/w − (‖row sums‖² + ‖column sums‖²) / 2ρ.
// We take the residual, times t = min(1, λ/σ₁).
#pragma once

#include "objective/factors.hpp"

namespace fastsoftimpute::detail {

// The chance that any gap which one call reports is too small.
inline constexpr double risk_of_a_call = 1e-6;

struct Certificate {
    double loss;
    double objective;
    double slack;        // At least objective − minimum.
    double least_slack;  // What the slack would be if the lower bound on σ₁ were exact.
    bool passed;
    bool wants_more_rank;  // Only if asked: what fails the test lies outside the span of Z.
    // Empty, or a unit vector that the span of D_c^½ b lacks for the test to pass.
    Vector missing_direction = {};
};

enum class Effort : std::uint8_t {
    verdict,  // Stop as soon as the test has failed.
    bound,    // Go on to a useful bound.
    cause,    // And say whether more rank is wanted.
    final,    // And try a close call again with more steps, since the iterate will not change.
};

// Certifies the iterates of one solve. All its gaps hold but with a chance of `risk`.
class Certifier {
public:
    Certifier(double tolerance, double risk, std::uint64_t seed)
        : tolerance_(tolerance), risk_(risk), seed_(seed) {}

    template <class Real>
    Certificate certify(const Subproblem& sub, const Factors<Real>& factors, Effort effort);

private:
    double tolerance_, risk_;
    std::uint64_t seed_;
    Index tests_ = 0;      // Of a level of σ₁.
    Index undecided_ = 0;  // Those that ran out of steps.
};

// The slack if the residual has norm `sigma`, has this product with Z, and leaves the offsets
// settled.
double rough_slack(const Subproblem& sub, double loss, const Vector& d, double alignment,
                   double sigma);

// The share of λ by which a singular value of the residual may pass it and still be left out of Z.
inline double resolution(double tolerance) { return std::min(tolerance, 1e-3) / 10; }

}  // namespace fastsoftimpute::detail
