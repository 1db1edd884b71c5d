#include "solvers/frame.hpp"

namespace fastsoftimpute::detail {
namespace {

// One factor, known by its Gram matrices, under changes of dimensions that are only recorded.
struct Sketch {
    Small weighted;  // factorᵀ · D · factor
    Small plain;     // Without D. Empty if the offsets do not need it.
    Small map;
    Index ones, offsets;  // Dimensions.

    // Dimensions [first, …) += dimensions [from, …) · change.
    void shear(Index from, Index first, const Small& change) {
        const auto by_columns = [&](Small& x) {
            x.middleCols(first, change.cols()) += x.middleCols(from, change.rows()) * change;
        };
        by_columns(map);
        for (Small* gram : {&weighted, &plain}) {
            if (gram->size() == 0) continue;
            by_columns(*gram);
            gram->transposeInPlace();
            by_columns(*gram);
        }
    }
};

template <class Real>
Sketch sketch(const Subproblem& sub, const Side& side, const Block<Real>& factor, Index dimensions,
              Index ones, Index offsets) {
    const Index cols = sub.has_offsets() ? factor.width() : dimensions;
    Sketch out{gram(side.context, factor, cols, side.metric()),
               {},
               Small::Identity(cols, cols),
               ones,
               offsets};
    if (side.has_offsets)
        out.plain = side.weighted ? gram(side.context, factor, cols) : out.weighted;
    return out;
}

// (A − 1sᵀ) Bᵀ with the offsets β + Bs is the same fit for any s. Sweeps find the cheapest s
// slowly, so it is solved for: min ½ Σ_t ridge_t ‖a_t − s_t‖²_D + ½ρ ‖β + Bs − their average‖².
void trade_with_offsets(const Subproblem& sub, const Vector& ridges, Sketch& a, Sketch& b) {
    const Index rank = ridges.size();
    if (b.plain.size() == 0 || rank == 0) return;
    const Small centred = sub.offset_ridge * (b.plain - b.plain.col(b.ones) * b.plain.row(b.ones) /
                                                            b.plain(b.ones, b.ones));
    Small system = centred.topLeftCorner(rank, rank);
    system.diagonal() += ridges * a.weighted(a.ones, a.ones) +
                         1e-5 * sub.offset_ridge * b.plain.diagonal().head(rank);
    const Vector slope =
        ridges.cwiseProduct(a.weighted.col(a.ones).head(rank)) - centred.col(b.offsets).head(rank);
    const Small inverse = whiten(sub.context, system, 1e-15).inverse;
    const Vector shift = inverse * (inverse.transpose() * slope);
    a.shear(a.ones, 0, -shift.transpose());
    b.shear(0, b.offsets, shift);
}

// The mean of `values` over the rows that each column of `rotation` draws on.
Vector blend(const Small& rotation, const Vector& values) {
    const Small shares = rotation.cwiseAbs2();
    const Eigen::ArrayXd totals = shares.colwise().sum().transpose();
    return (totals > 0).select((shares.transpose() * values).array() / totals, values.maxCoeff());
}

template <class Real>
void rewrite(const Subproblem& sub, const FrameSide& side, const Vector& sizes, Index width,
             Block<Real>& factor) {
    Small map = Small::Zero(side.to_basis.rows(), width);
    map.leftCols(sizes.size()) = side.to_basis.leftCols(sizes.size()) * sizes.asDiagonal();
    map.rightCols(side.to_offsets.cols()) = side.to_offsets;
    transform(sub.context, factor, map);
}

}  // namespace

template <class Real>
Frame present_frame(const Subproblem& sub, const Factors<Real>& factors) {
    const Small dimensions = Small::Identity(factors.width(), factors.width());
    const FrameSide side{
        dimensions.leftCols(factors.rank()) * factors.d.cwiseSqrt().cwiseInverse().asDiagonal(),
        dimensions.rightCols(offset_dimensions(sub)), factors.d};
    return {side, side, factors.d};
}

template <class Real>
Frame find_frame(const Subproblem& sub, const Factors<Real>& factors, const Shrinkage& shrinkage) {
    const Context& context = sub.context;
    const Index k = factors.dimensions();
    const Index rank = factors.rank();
    Sketch a = sketch(sub, sub.rows, factors.a, k, factors.col_offset_dimension(),
                      factors.row_offset_dimension());
    Sketch b = sketch(sub, sub.cols, factors.b, k, factors.row_offset_dimension(),
                      factors.col_offset_dimension());
    Frame frame;
    frame.u.squares = a.weighted.diagonal().head(k);
    frame.v.squares = b.weighted.diagonal().head(k);
    const Vector ridges = factors.d.unaryExpr([&](double d) { return shrinkage.slope(d); });
    trade_with_offsets(sub, ridges, a, b);
    trade_with_offsets(sub, ridges, b, a);

    // Being triangular, the whitening makes the guards orthogonal to the active dimensions.
    Whitening u = whiten(context, a.weighted.topLeftCorner(k, k), Factors<Real>::rounding);
    Whitening v = whiten(context, b.weighted.topLeftCorner(k, k), Factors<Real>::rounding);
    const Svd core = rough_svd(context, times(context, u.factor.topLeftCorner(rank, rank),
                                              v.factor.topLeftCorner(rank, rank).transpose()));
    const auto finish = [&](const Sketch& from, Small& inverse, const Small& rotation,
                            FrameSide& side) {
        inverse.topLeftCorner(rank, rank) =
            times(context, inverse.topLeftCorner(rank, rank), rotation);
        side.to_basis = sub.has_offsets() ? times(context, from.map.leftCols(k), inverse) : inverse;
        side.to_offsets = from.map.rightCols(offset_dimensions(sub));
    };
    finish(a, u.inverse, core.u, frame.u);
    finish(b, v.inverse, core.v, frame.v);
    Index alive = rank;
    while (alive > 0 && core.d[alive - 1] <= 4 * Factors<Real>::rounding * core.d[0]) --alive;
    frame.d = core.d.head(alive);
    return frame;
}

Vector estimate_curvatures(const Subproblem& sub, const Frame& frame, const Moments& a,
                           const Moments& b) {
    const Index k = frame.u.squares.size();
    if (k == 0) return {};
    // This would be h if rows and columns met independently. By Cauchy–Schwarz, h is at most
    // `peaked` times as much: about 3 for spread vectors, and exact for one that sits on a few
    // entries.
    const Eigen::ArrayXd independent = a.second.head(k).cwiseQuotient(frame.u.squares).array() *
                                       b.second.head(k).cwiseQuotient(frame.v.squares).array() /
                                       sub.total_mass;
    const Eigen::ArrayXd peaked =
        sub.total_mass * (a.kurtosis.head(k).array() * b.kurtosis.head(k).array()).sqrt();
    const Eigen::ArrayXd each = independent * (peaked / 8).square().min(peaked).max(1);
    const Vector known = (each > 0 && each < sub.lipschitz).select(each, sub.lipschitz);
    return blend(frame.v.squares.cwiseSqrt().asDiagonal() * frame.v.to_basis.topRows(k), known);
}

template <class Real>
double threshold_weak_dimensions(const Subproblem& sub, const Factors<Real>& factors,
                                 const Block<Real>& gradient, const Threshold& threshold,
                                 const Vector& curvatures, Frame& frame) {
    const Context& context = sub.context;
    const double lambda = threshold.shrinkage.lambda;
    Index strong = frame.d.size();
    while (strong > 0 &&
           frame.d[strong - 1] * curvatures[strong - 1] < threshold.weak_below * lambda)
        --strong;
    const Index weak = factors.dimensions() - strong;
    if (weak == 0) return 0;

    // h · (Z + gradient / h) on that span. A concave penalty adds its distance from λ · σ.
    const Small to_u = frame.u.to_basis.rightCols(weak);
    const Small to_v = frame.v.to_basis.rightCols(weak);
    Small stepped =
        times(context, to_u.transpose(),
              times(context, cross(sub.cols.context, gradient, to_u.rows(), factors.b, to_v.rows()),
                    to_v));
    const double h = curvatures.tail(weak).maxCoeff();
    Vector before = Vector::Zero(weak);
    before.head(frame.d.size() - strong) = frame.d.tail(frame.d.size() - strong);
    for (Index t = 0; t < weak; ++t)
        stepped(t, t) += h * before[t] + (lambda - threshold.shrinkage.slope(before[t]));
    const Svd core = rough_svd(context, stepped);
    frame.u.to_basis.rightCols(weak) = times(context, to_u, core.u);
    frame.v.to_basis.rightCols(weak) = times(context, to_v, core.v);

    const Index kept = std::min(threshold.rank_max - strong,
                                (core.d.array() > lambda * (1 + threshold.least)).count());
    const Vector after = (core.d.head(kept).array() - lambda) / h;
    frame.d.conservativeResize(strong + kept);
    frame.d.tail(kept) = after;
    frame.guard_values = core.d.tail(weak - kept);
    before.head(kept) -= after;
    frame.drift = -before.sum();
    return h * before.squaredNorm() / 2;
}

template <class Real>
double norm_in_frame(const Subproblem& sub, const Block<Real>& gradient, const Frame& frame) {
    const Context& context = sub.cols.context;
    const Small& to_u = frame.u.to_basis;
    const Small squares = gram(context, gradient, to_u.rows(), sub.cols.inverse_metric());
    return std::sqrt(std::max(0.0, top_eigenvalue(context, times(context, to_u.transpose(),
                                                                 times(context, squares, to_u)))));
}

template <class Real>
void adopt_frame(const Subproblem& sub, const Frame& frame, Index dimensions,
                 Factors<Real>& factors, Random& random) {
    const Index rank = frame.d.size();
    const Index width = Block<Real>::padded(dimensions + offset_dimensions(sub));
    if (width > factors.width()) {
        require_rank(rank,
                     8.0 * sizeof(Real) * static_cast<double>(sub.rows.size() + sub.cols.size()));
    }
    Index carried = std::min(dimensions, frame.u.to_basis.cols());
    const Vector& values = frame.guard_values;
    while (carried > rank && values.size() >= carried - rank &&
           values[carried - rank - 1] <= 1e-7 * values[0])
        --carried;
    factors.guard_norm2 = Factors<Real>::rounding * Factors<Real>::rounding *
                          std::clamp(sub.shrinkage.lambda, 1e-6, 1.0);
    Vector sizes = Vector::Constant(carried, std::sqrt(factors.guard_norm2));
    sizes.head(rank) = frame.d.cwiseSqrt();
    rewrite(sub, frame.u, sizes, width, factors.a);
    rewrite(sub, frame.v, sizes, width, factors.b);
    factors.d = frame.d;
    factors.guards = dimensions - rank;
    if (carried == dimensions) return;

    // The next row sweep fills in a.
    const Random stream = random.next();
    const double size = std::sqrt(3 * factors.guard_norm2 / sub.cols.occupied_count);
    factors.b.for_rows(sub.context.team, [&](Index begin, Index end) {
        for (Index j = begin; j < end; ++j) {
            const double scale = size * sub.cols.occupied[j] / sub.cols.root_penalty[j];
            for (Index t = carried; t < dimensions; ++t)
                factors.b[j][t] = static_cast<Real>(scale * stream.at(j * dimensions + t));
        }
    });
}

#define FSI_INSTANTIATE(Real)                                                                      \
    template Frame present_frame(const Subproblem&, const Factors<Real>&);                         \
    template Frame find_frame(const Subproblem&, const Factors<Real>&, const Shrinkage&);          \
    template double threshold_weak_dimensions(const Subproblem&, const Factors<Real>&,             \
                                              const Block<Real>&, const Threshold&, const Vector&, \
                                              Frame&);                                             \
    template double norm_in_frame(const Subproblem&, const Block<Real>&, const Frame&);            \
    template void adopt_frame(const Subproblem&, const Frame&, Index, Factors<Real>&, Random&);
FSI_INSTANTIATE(float)
FSI_INSTANTIATE(double)

}  // namespace fastsoftimpute::detail
