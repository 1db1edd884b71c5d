#include "linalg/small.hpp"

#include <Eigen/Cholesky>
#include <Eigen/QR>
#include <Eigen/SVD>
#include <optional>

#include "runtime/message.hpp"

namespace fastsoftimpute::detail {
namespace {

// The upper triangular R with RᵀR = A, and its inverse; or nothing if a pivot falls under `least`.
// With A = [A₁ B; Bᵀ A₂] and R = [P Q; 0 S]: Q = P⁻ᵀB, SᵀS = A₂ − QᵀQ, and
// R⁻¹ = [P⁻¹ −P⁻¹QS⁻¹; 0 S⁻¹].
std::optional<Whitening> cholesky(const Context& context, const Small& a, double least) {
    const Index size = a.rows();
    Whitening r{Small::Zero(size, size), Small::Zero(size, size), 0};
    if (size <= 32) {
        const Eigen::LLT<Small> whole(a);
        r.least_pivot = whole.matrixLLT().diagonal().minCoeff();
        if (whole.info() != Eigen::Success || !(r.least_pivot >= least)) return std::nullopt;
        r.factor = whole.matrixU();
        for (Index j = 0; j < size; ++j) {
            r.inverse(j, j) = 1 / r.factor(j, j);
            for (Index p = 0; p < j; ++p) {
                r.inverse.col(j).head(p + 1) -=
                    r.inverse.col(p).head(p + 1) * (r.factor(p, j) * r.inverse(j, j));
            }
        }
        return r;
    }
    const Index head = (size / 2 + 7) / 8 * 8;
    const Index tail = size - head;
    const auto p = cholesky(context, a.topLeftCorner(head, head), least);
    if (!p) return std::nullopt;
    const Small q = times(context, p->inverse.transpose(), a.topRightCorner(head, tail));
    const auto s = cholesky(
        context, a.bottomRightCorner(tail, tail) - times(context, q.transpose(), q), least);
    if (!s) return std::nullopt;
    r.factor.topRows(head) << p->factor, q;
    r.factor.bottomRightCorner(tail, tail) = s->factor;
    r.inverse.topRows(head) << p->inverse,
        -times(context, p->inverse, times(context, q, s->inverse));
    r.inverse.bottomRightCorner(tail, tail) = s->inverse;
    r.least_pivot = std::min(p->least_pivot, s->least_pivot);
    return r;
}

}  // namespace

Small times(const Context& context, const Small& a, const Small& b) {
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
            context.level.doubles.product({b.data() + begin * b.rows(), b.rows(), 1, a.data(),
                                           padded, out.data() + begin * padded, padded, end - begin,
                                           padded, a.cols(), false});
        });
    return out;
}

Whitening whiten(const Context& context, const Small& gram, double rounding) {
    require<std::runtime_error>(gram.allFinite(), "the solver's numbers overflowed");
    if (gram.size() == 0) return {{}, {}, 1};
    const Vector norms = gram.diagonal().cwiseMax(0).cwiseSqrt();
    const Vector inverse_norms = (norms.array() > 0).select(norms.cwiseInverse(), 0);
    Small cosines = inverse_norms.asDiagonal() * gram * inverse_norms.asDiagonal();
    double shift = 0;
    while (true) {
        cosines.diagonal().setConstant(1 + shift);
        if (const auto r = cholesky(context, cosines, std::sqrt(100 * rounding))) {
            return {r->factor * norms.asDiagonal(), inverse_norms.asDiagonal() * r->inverse,
                    r->least_pivot};
        }
        shift = std::max(10 * shift, 200 * rounding);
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
    const Small basis = complete_basis(rough.u, square.rows());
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
