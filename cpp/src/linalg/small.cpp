#include "linalg/small.hpp"

#include <Eigen/Cholesky>
#include <Eigen/QR>
#include <Eigen/SVD>

#include "runtime/message.hpp"

namespace fastsoftimpute::detail {
namespace {

using Corner = Eigen::Ref<Small>;

// Replaces the upper triangle of A by the R with RᵀR = A, and writes R⁻¹ into a zeroed `inverse`.
// Returns false if a pivot falls under `least`. With A = [A₁ B; Bᵀ A₂] and R = [P Q; 0 S]:
// Q = P⁻ᵀB, SᵀS = A₂ − QᵀQ, and R⁻¹ = [P⁻¹ −P⁻¹QS⁻¹; 0 S⁻¹].
bool cholesky(const Context& context, Corner a, Corner inverse, double least) {
    const Index size = a.rows();
    if (size <= 32) {
        const Eigen::LLT<Small> whole(a);
        if (whole.info() != Eigen::Success || !(whole.matrixLLT().diagonal().minCoeff() >= least))
            return false;
        a = whole.matrixU();
        for (Index j = 0; j < size; ++j) {
            inverse(j, j) = 1 / a(j, j);
            for (Index p = 0; p < j; ++p)
                inverse.col(j).head(p + 1) -=
                    inverse.col(p).head(p + 1) * (a(p, j) * inverse(j, j));
        }
        return true;
    }
    const Index head = (size / 2 + 7) / 8 * 8;
    const Index tail = size - head;
    auto first = inverse.topLeftCorner(head, head);
    auto second = inverse.bottomRightCorner(tail, tail);
    if (!cholesky(context, a.topLeftCorner(head, head), first, least)) return false;
    const Small turned = times(context, a.bottomLeftCorner(tail, head), first);  // Qᵀ
    auto q = a.topRightCorner(head, tail);
    q = turned.transpose();
    a.bottomLeftCorner(tail, head).setZero();
    a.bottomRightCorner(tail, tail) -= times(context, turned, q);
    if (!cholesky(context, a.bottomRightCorner(tail, tail), second, least)) return false;
    inverse.topRightCorner(head, tail) = -times(context, first, times(context, q, second));
    return true;
}

}  // namespace

Small times(const Context& context, const SmallView& a, const SmallView& b) {
    // Read by rows, the column-major result is bᵀ · aᵀ. Its rows must be whole vectors.
    constexpr Index line = line_bytes / sizeof(double);
    const Index padded = (a.rows() + line - 1) / line * line;
    if (padded != a.rows()) {
        Small taller = Small::Zero(padded, a.cols());
        taller.topRows(a.rows()) = a;
        return times(context, taller, b).topRows(a.rows());
    }
    Small out(padded, b.cols());
    context.team.for_ranges(
        b.cols(), 32, static_cast<double>(a.size()) / 16, [&](Index begin, Index end) {
            context.level.doubles.product({b.data() + begin * b.outerStride(), b.outerStride(), 1,
                                           a.data(), a.outerStride(), out.data() + begin * padded,
                                           padded, end - begin, padded, a.cols(), false});
        });
    return out;
}

Whitening whiten(const Context& context, const Small& gram, double rounding) {
    require<std::runtime_error>(gram.allFinite(), "the solver's numbers overflowed");
    if (gram.size() == 0) return {{}, {}, 1};
    const Vector norms = gram.diagonal().cwiseMax(0).cwiseSqrt();
    const Vector inverse_norms = (norms.array() > 0).select(norms.cwiseInverse(), 0);
    for (double shift = 0;; shift = std::max(10 * shift, 200 * rounding)) {
        Whitening r{inverse_norms.asDiagonal() * gram * inverse_norms.asDiagonal(),
                    Small::Zero(gram.rows(), gram.rows()), 0};
        r.factor.diagonal().setConstant(1 + shift);
        if (!cholesky(context, r.factor, r.inverse, std::sqrt(100 * rounding))) continue;
        r.least_pivot = r.factor.diagonal().minCoeff();
        r.factor.array().rowwise() *= norms.transpose().array();
        r.inverse.array().colwise() *= inverse_norms.array();
        return r;
    }
}

Svd rough_svd(const Context& context, const Small& square) {
    Small v = eigensystem(context, times(context, square.transpose(), square)).vectors;
    Small u = times(context, square, v);
    Vector d = u.colwise().norm();
    u *= (d.array() > 0).select(d.cwiseInverse(), 0).matrix().asDiagonal();
    return {std::move(u), std::move(d), std::move(v)};
}

Svd svd(const Context& context, const Small& square) {
    // Jacobi's method is accurate but slow, unless the matrix is already almost diagonal.
    if (square.size() == 0) return {};
    const Svd rough = rough_svd(context, square);
    // The columns of u are nearly orthonormal already, but for those of values near zero.
    const Whitening nearly = whiten(context, times(context, rough.u.transpose(), rough.u),
                                    std::numeric_limits<double>::epsilon());
    const bool whole = nearly.least_pivot > 0.99 && rough.d.minCoeff() > 0;
    const Small basis =
        whole ? times(context, rough.u, nearly.inverse) : complete_basis(rough.u, square.rows());
    const Small core = times(context, basis.transpose(), rough.u * rough.d.asDiagonal());
#if EIGEN_VERSION_AT_LEAST(3, 4, 90)
    const Eigen::JacobiSVD<Small,
                           Eigen::NoQRPreconditioner | Eigen::ComputeFullU | Eigen::ComputeFullV>
        jacobi(core);
#else
    const Eigen::JacobiSVD<Small, Eigen::NoQRPreconditioner> jacobi(
        core, Eigen::ComputeFullU | Eigen::ComputeFullV);
#endif
    return {times(context, basis, jacobi.matrixU()), jacobi.singularValues(),
            times(context, rough.v, jacobi.matrixV())};
}

Small complete_basis(const Small& columns, Index count) {
    if (columns.size() == 0) return Small::Identity(columns.rows(), count);
    return Eigen::HouseholderQR<Small>(columns).householderQ() *
           Small::Identity(columns.rows(), count);
}

}  // namespace fastsoftimpute::detail
