// Decompositions of matrices whose size is about the rank.
#pragma once

#include <Eigen/Core>

#include "runtime/context.hpp"

namespace fastsoftimpute::detail {

using Small = Eigen::MatrixXd;
using SmallView = Eigen::Ref<const Small>;  // A block of one needs no copy.
using Vector = Eigen::VectorXd;

// a · b, on the vector units that Eigen was not compiled for.
Small times(const Context& context, const SmallView& a, const SmallView& b);

// For X with XᵀX = gram: X = (X · inverse) · factor, both upper triangular, and X · inverse is
// orthonormal unless X is singular to within `rounding`. Then its norm is still at most 1, the
// identity still holds, and repeating the step improves it.
struct Whitening {
    Small factor, inverse;
    double least_pivot;  // The sine of the least angle between a column and those before it.
};
Whitening whiten(const Context& context, const Small& gram, double rounding);

// Eigenvalues in descending order, and their vectors.
struct Eigensystem {
    Vector values;
    Small vectors;
};
Eigensystem eigensystem(const Context& context, const Small& symmetric);
double top_eigenvalue(const Context& context, const Small& symmetric);  // 0 if empty

double top_of_tridiagonal(const Vector& diagonal, const Vector& off_diagonal);

// square = u · diag(d) · vᵀ, with d descending.
struct Svd {
    Small u;
    Vector d;
    Small v;
};
Svd svd(const Context& context, const Small& square);
// Faster. The identity is exact, but u's columns lose orthogonality as (d₁/d)² times the rounding.
Svd rough_svd(const Context& context, const Small& square);

// `count` orthonormal columns, of which the first span those of `columns`, in order.
Small complete_basis(const Small& columns, Index count);

}  // namespace fastsoftimpute::detail
