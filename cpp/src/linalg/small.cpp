#include "linalg/small.hpp"

#include <Eigen/Cholesky>
#include <Eigen/QR>
#include <Eigen/SVD>

#include "runtime/message.hpp"

namespace fastsoftimpute::detail {
namespace {

// [P Q; 0 S]⁻¹ = [P⁻¹ −P⁻¹QS⁻¹; 0 S⁻¹].
Small invert_upper(const Context& context, const Small& upper) {
    const Index size = upper.rows();
    Small inverse = Small::Zero(size, size);
    if (size <= 16) {
        for (Index j = 0; j < size; ++j) {
            inverse(j, j) = 1 / upper(j, j);
            for (Index p = 0; p < j; ++p) {
                inverse.col(j).head(p + 1) -=
                    inverse.col(p).head(p + 1) * (upper(p, j) * inverse(j, j));
            }
        }
        return inverse;
    }
    const Index head = (size / 2 + 7) / 8 * 8;
    const Index tail = size - head;
    const Small first = invert_upper(context, upper.topLeftCorner(head, head));
    const Small last = invert_upper(context, upper.bottomRightCorner(tail, tail));
    inverse.topLeftCorner(head, head) = first;
    inverse.bottomRightCorner(tail, tail) = last;
    inverse.topRightCorner(head, tail) =
        -times(context, first, times(context, upper.topRightCorner(head, tail), last));
    return inverse;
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
        const Eigen::LLT<Small> cholesky(cosines);
        const double least = cholesky.matrixLLT().diagonal().minCoeff();
        if (cholesky.info() == Eigen::Success && least * least >= 100 * rounding) {
            const Small upper = cholesky.matrixU();
            return {upper * norms.asDiagonal(),
                    inverse_norms.asDiagonal() * invert_upper(context, upper), least};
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
