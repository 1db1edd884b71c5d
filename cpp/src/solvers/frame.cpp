#include "solvers/frame.hpp"

namespace fastsoftimpute::detail {
namespace {

// One side of adopt_frame. `to_basis` has a column for each lane that is carried over.
template <class Real>
void rewrite(const Task& task, const Small& to_basis, const Vector& sizes, Index width,
             Block<Real>& factor) {
    const Index offsets = offset_lanes(task);
    Small map = Small::Zero(offsets > 0 ? factor.width() : to_basis.rows(), width);
    map.topLeftCorner(to_basis.rows(), to_basis.cols()) =
        to_basis * sizes.head(to_basis.cols()).asDiagonal();
    map.bottomRightCorner(offsets, offsets).setIdentity();
    transform(task.context, factor, map);
}

}  // namespace

template <class Real>
Frame find_frame(const Task& task, const Factors<Real>& factors) {
    const Context& context = task.context;
    const Index k = factors.lanes();
    const Index rank = factors.rank();
    // Being triangular, the whitening makes the guards orthogonal to the active lanes.
    Whitening u =
        whiten(context, gram(context, factors.a, k, task.rows.metric()), Factors<Real>::rounding);
    Whitening v = whiten(context, gram(task.cols.context, factors.b, k, task.cols.metric()),
                         Factors<Real>::rounding);
    const Svd core = rough_svd(context, times(context, u.factor.topLeftCorner(rank, rank),
                                              v.factor.topLeftCorner(rank, rank).transpose()));
    u.inverse.topLeftCorner(rank, rank) =
        times(context, u.inverse.topLeftCorner(rank, rank), core.u);
    v.inverse.topLeftCorner(rank, rank) =
        times(context, v.inverse.topLeftCorner(rank, rank), core.v);
    Index alive = rank;
    while (alive > 0 && core.d[alive - 1] <= 4 * Factors<Real>::rounding * core.d[0]) --alive;
    return {std::move(u.inverse), std::move(v.inverse), core.d.head(alive),
            u.factor.colwise().squaredNorm(), v.factor.colwise().squaredNorm()};
}

template <class Real>
double threshold_weak_lanes(const Task& task, const Factors<Real>& factors,
                            const Block<Real>& gradient, const Threshold& threshold, Frame& frame) {
    const Context& context = task.context;
    const double lambda = task.shrinkage.lambda;
    const double h = threshold.curvature;
    const Index k = factors.lanes();
    const Index strong = (frame.d.array() * h >= threshold.weak * lambda).count();
    const Index weak = k - strong;
    if (weak == 0) return 0;

    // h · (Z + gradient / h) on that span. A concave penalty adds the gap to its tangent.
    const Small to_u = frame.to_u.rightCols(weak);
    const Small to_v = frame.to_v.rightCols(weak);
    Small stepped =
        times(context, to_u.transpose(),
              times(context, cross(task.cols.context, gradient, k, factors.b, k), to_v));
    Vector before = Vector::Zero(weak);
    before.head(frame.d.size() - strong) = frame.d.tail(frame.d.size() - strong);
    for (Index t = 0; t < weak; ++t)
        stepped(t, t) += h * before[t] + lambda - task.shrinkage.slope(before[t]);
    const Svd core = rough_svd(context, stepped);
    frame.to_u.rightCols(weak) = times(context, to_u, core.u);
    frame.to_v.rightCols(weak) = times(context, to_v, core.v);

    const Index kept = std::min(threshold.rank_max - strong,
                                (core.d.array() > lambda * (1 + threshold.least)).count());
    const Vector after = (core.d.head(kept).array() - lambda) / h;
    frame.d.conservativeResize(strong + kept);
    frame.d.tail(kept) = after;
    frame.guard_values = core.d.tail(weak - kept);
    before.head(kept) -= after;
    return h * before.squaredNorm() / 2;
}

template <class Real>
double norm_in_frame(const Task& task, const Block<Real>& gradient, const Frame& frame) {
    const Context& context = task.cols.context;
    const Small squares = gram(context, gradient, frame.to_u.rows(), task.cols.inverse_metric());
    return std::sqrt(std::max(0.0, top_eigenvalue(times(context, frame.to_u.transpose(),
                                                        times(context, squares, frame.to_u)))));
}

template <class Real>
void adopt_frame(const Task& task, const Frame& frame, Index lanes, Factors<Real>& factors,
                 Random& random) {
    const Index rank = frame.d.size();
    const Index width = Block<Real>::padded(lanes + offset_lanes(task));
    if (width > factors.width()) {
        require<std::length_error>(rank <= max_rank, "the rank has passed the limit of ", max_rank,
                                   "; raise lam or set rank_max");
        require_memory(5.0 * sizeof(Real) * static_cast<double>(width) *
                           static_cast<double>(task.rows.size() + task.cols.size()),
                       message("a fit of rank ", lanes));
    }
    const double faint = Factors<Real>::rounding * std::sqrt(std::min(task.shrinkage.lambda, 1.0));
    Vector sizes = Vector::Constant(lanes, faint);
    sizes.head(rank) = frame.d.cwiseSqrt();
    Index carried = std::min(lanes, frame.to_u.cols());
    const Vector& values = frame.guard_values;
    while (carried > rank && values.size() >= carried - rank &&
           values[carried - rank - 1] <= 1e-7 * values[0])
        --carried;
    rewrite(task, frame.to_u.leftCols(carried), sizes, width, factors.a);
    rewrite(task, frame.to_v.leftCols(carried), sizes, width, factors.b);
    factors.d = frame.d;
    factors.guards = lanes - rank;
    if (carried == lanes) return;

    // The next row sweep fills in a.
    const Random stream = random.next();
    const double size = faint * std::sqrt(3 / task.cols.occupied_count);
    factors.b.for_rows(task.context.team, [&](Index begin, Index end) {
        for (Index j = begin; j < end; ++j) {
            const double scale = size * task.cols.occupied[j] / task.cols.root_penalty[j];
            for (Index t = carried; t < lanes; ++t)
                factors.b[j][t] = static_cast<Real>(scale * stream.at(j * lanes + t));
        }
    });
}

#define FSI_INSTANTIATE(Real)                                                                   \
    template Frame find_frame(const Task&, const Factors<Real>&);                               \
    template double threshold_weak_lanes(const Task&, const Factors<Real>&, const Block<Real>&, \
                                         const Threshold&, Frame&);                             \
    template double norm_in_frame(const Task&, const Block<Real>&, const Frame&);               \
    template void adopt_frame(const Task&, const Frame&, Index, Factors<Real>&, Random&);
FSI_INSTANTIATE(float)
FSI_INSTANTIATE(double)

}  // namespace fastsoftimpute::detail
