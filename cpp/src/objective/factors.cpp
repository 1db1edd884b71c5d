#include "objective/factors.hpp"

namespace fastsoftimpute::detail {

template <class Real>
Factors<Real> to_factors(const Subproblem& sub, const Point& point, Index dimensions) {
    const Index rank = point.z.rank();
    const Index width = std::max(rank, dimensions) + offset_dimensions(sub);
    const Vector roots = point.z.d.cwiseSqrt();
    const auto factor = [&](const Side& side, const Block<double>& vectors) {
        return tabulate<Real>(sub.context.team, side.size(), rank, width, [&](Index i, Index t) {
            return vectors[i][t] * roots[t] * (side.root_penalty[i] * side.inverse_penalty[i]);
        });
    };
    Factors<Real> factors{factor(sub.rows, point.z.u), factor(sub.cols, point.z.v), point.z.d, 0,
                          point.offsets.mean};
    if (sub.has_offsets()) {
        auto a = factors.a.view(factors.width());
        auto b = factors.b.view(factors.width());
        a.col(factors.row_offset_dimension()) = point.offsets.rows.cast<Real>();
        b.col(factors.row_offset_dimension()) = sub.cols.occupied.cast<Real>();
        a.col(factors.col_offset_dimension()) = sub.rows.occupied.cast<Real>();
        b.col(factors.col_offset_dimension()) = point.offsets.cols.cast<Real>();
    }
    return factors;
}

template <class Real>
OffsetValues offsets_of(const Subproblem& sub, const Factors<Real>& factors) {
    if (!sub.has_offsets())
        return {0, Vector::Zero(sub.rows.size()), Vector::Zero(sub.cols.size())};
    return {
        factors.mean,
        factors.a.view(factors.width()).col(factors.row_offset_dimension()).template cast<double>(),
        factors.b.view(factors.width())
            .col(factors.col_offset_dimension())
            .template cast<double>()};
}

template <class Real>
Point to_point(const Subproblem& sub, const Factors<Real>& factors) {
    const Index rank = factors.rank();
    const auto weighted = [&](const Side& side, const Block<Real>& factor) {
        return tabulate<double>(sub.context.team, side.size(), rank, rank, [&](Index i, Index t) {
            return factor[i][t] * side.root_penalty[i];
        });
    };
    return {
        decompose(sub.context, weighted(sub.rows, factors.a), weighted(sub.cols, factors.b), rank),
        offsets_of(sub, factors)};
}

template <class Real>
void recentre_offsets(const Subproblem& sub, Factors<Real>& factors) {
    const auto recentre = [&](const Side& side, Block<Real>& factor, Index dimension) {
        if (!side.has_offsets) return;
        auto column = factor.view(factor.width()).col(dimension);
        const Vector offsets = column.template cast<double>();
        const double shift = side.context.sum(offsets.sum()) / side.occupied_count;
        column = (offsets - shift * side.occupied).cast<Real>();
        factors.mean += shift;
    };
    recentre(sub.rows, factors.a, factors.row_offset_dimension());
    recentre(sub.cols, factors.b, factors.col_offset_dimension());
}

template <class Real>
void extrapolate(const Subproblem& sub, const Vector& dimension_momentum, double offset_momentum,
                 Factors<Real>& now, Factors<Real>& before) {
    Block<Real> momentum(1, now.width());
    if (before.width() > 0) {
        momentum.view(now.rank()) = dimension_momentum.transpose().cast<Real>();
        if (sub.rows.has_offsets)
            momentum[0][now.row_offset_dimension()] = static_cast<Real>(offset_momentum);
        if (sub.cols.has_offsets)
            momentum[0][now.col_offset_dimension()] = static_cast<Real>(offset_momentum);
        const double moved = now.mean - std::exchange(before.mean, now.mean);
        now.mean += offset_momentum * moved;
    } else {
        before = {Block<Real>(now.a.rows(), now.width()),
                  Block<Real>(now.b.rows(), now.width()),
                  {},
                  0,
                  now.mean};
    }
    const auto push = [&](Block<Real>& x, Block<Real>& earlier) {
        x.for_rows(sub.context.team, [&](Index begin, Index end) {
            sub.context.kernels<Real>().extrapolate(x[begin], earlier[begin], momentum[0],
                                                    end - begin, x.width());
        });
    };
    push(now.a, before.a);
    push(now.b, before.b);
}

#define FSI_INSTANTIATE(Real)                                                           \
    template Factors<Real> to_factors(const Subproblem&, const Point&, Index);          \
    template OffsetValues offsets_of(const Subproblem&, const Factors<Real>&);          \
    template Point to_point(const Subproblem&, const Factors<Real>&);                   \
    template void recentre_offsets(const Subproblem&, Factors<Real>&);                  \
    template void extrapolate(const Subproblem&, const Vector&, double, Factors<Real>&, \
                              Factors<Real>&);
FSI_INSTANTIATE(float)
FSI_INSTANTIATE(double)

}  // namespace fastsoftimpute::detail
