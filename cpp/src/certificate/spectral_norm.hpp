// Bounds on σ₁ of the weighted residual Ỹ. docs/certificate.md proves the upper one.
//
// Near the minimum, one singular value for each unit of rank ties at λ and the rest crowd just
// below, which is the hardest case for Lanczos. So the span of the factors is eliminated exactly,
// by a Schur complement, and Lanczos runs on what is left.
#pragma once

#include <functional>

#include "objective/residual.hpp"

namespace fastsoftimpute::detail {

struct NormBounds {
    double lower = 0;
    double upper = std::numeric_limits<double>::infinity();
    // Lower bounds within the span of Z, and outside it.
    double inside = 0;
    double outside = 0;
};

// What one test may spend.
struct Budget {
    double risk;  // The chance that its upper bound is false.
    Index steps;  // Of Lanczos.
    // If given, a test that has been refuted goes on, until it has shown the level that this makes
    // of its lower bound.
    std::function<double(double)> second_best;
};

template <class Real>
class SpectralNorm {
public:
    // Starts with the bounds that the span of the factors gives. `inside` and `outside` are
    // computed only if `split`.
    SpectralNorm(const Subproblem& sub, const Factors<Real>& factors, const Residual<Real>& y,
                 bool split);

    const NormBounds& bounds() const { return bounds_; }

    // Tries to show that σ₁ ≤ level, and tightens the bounds by what it learns.
    void test(double level, const Budget& budget, const Random& random);

    // If Lanczos has refuted a level: a unit vector outside the span of the factors, with which
    // they span a direction in which Ỹ passes that level. Otherwise empty.
    const Vector& counterexample() const { return counterexample_; }

private:
    void bound_within(const Small& projected);
    void find_exactly();
    void form_coupling();

    const Subproblem& sub_;
    const Factors<Real>& factors_;
    const Residual<Real>& y_;
    bool split_;
    NormBounds bounds_;
    // With G = ỸᵀỸ and the orthonormal Q = D_c^½ · b · to_basis_:
    Small to_basis_;
    Small projected_;       // H = QᵀGQ
    double top_ = 0;        // Its largest eigenvalue.
    Block<Real> basis_;     // Q
    Block<Real> coupling_;  // R = GQ − QH
    Vector counterexample_;
};

}  // namespace fastsoftimpute::detail
