#include "solvers/factors.hpp"

namespace fastsoftimpute::detail {

template <class Real>
Factors<Real> to_factors(const Task& task, const Point& point, Index lanes) {
    const Index rank = point.z.rank();
    const Index width = std::max(rank, lanes) + offset_lanes(task);
    const Vector roots = point.z.d.cwiseSqrt();
    const auto factor = [&](const Side& side, const Block<double>& vectors) {
        return tabulate<Real>(task.context.team, side.size(), rank, width, [&](Index i, Index t) {
            return vectors[i][t] * roots[t] * (side.root_penalty[i] * side.inverse_penalty[i]);
        });
    };
    Factors<Real> factors{factor(task.rows, point.z.u), factor(task.cols, point.z.v), point.z.d, 0,
                          point.offsets.mean};
    if (task.has_offsets()) {
        auto a = factors.a.view(factors.width());
        auto b = factors.b.view(factors.width());
        a.col(factors.row_offset_lane()) = point.offsets.rows.cast<Real>();
        b.col(factors.row_offset_lane()) = task.cols.occupied.cast<Real>();
        a.col(factors.col_offset_lane()) = task.rows.occupied.cast<Real>();
        b.col(factors.col_offset_lane()) = point.offsets.cols.cast<Real>();
    }
    return factors;
}

template <class Real>
OffsetValues offsets_of(const Task& task, const Factors<Real>& factors) {
    if (!task.has_offsets())
        return {0, Vector::Zero(task.rows.size()), Vector::Zero(task.cols.size())};
    return {factors.mean,
            factors.a.view(factors.width()).col(factors.row_offset_lane()).template cast<double>(),
            factors.b.view(factors.width()).col(factors.col_offset_lane()).template cast<double>()};
}

template <class Real>
Point to_point(const Task& task, const Factors<Real>& factors) {
    const Index rank = factors.rank();
    const auto weighted = [&](const Side& side, const Block<Real>& factor) {
        return tabulate<double>(task.context.team, side.size(), rank, rank, [&](Index i, Index t) {
            return factor[i][t] * side.root_penalty[i];
        });
    };
    return {decompose(task.context, weighted(task.rows, factors.a), weighted(task.cols, factors.b),
                      rank),
            offsets_of(task, factors)};
}

template <class Real>
Residual<Real> residual_of(const Task& task, const Factors<Real>& factors) {
    const Index size = task.entries().size();
    const std::vector<Index>& chunks = task.rows.chunks;
    Residual<Real> residual{Csr<Real>::template padded<Real>(size),
                            Block<Real>::uninitialised(task.rows.size(), factors.width()), 0};
    Vector losses(std::ssize(chunks) - 1);
    task.context.team.parallel_for(
        losses.size(), static_cast<double>(size * factors.width()) / 4, [&](Index chunk) {
            const Pass<Real> pass{task.by_row<Real>(factors.mean), chunks[chunk], chunks[chunk + 1],
                                  factors.width(), factors.b[0]};
            residual.times_b.clear(pass.begin, pass.end);
            losses[chunk] = task.context.kernels<Real>().gradient(
                pass, factors.a[pass.begin], residual.times_b[pass.begin], residual.values.data());
        });
    residual.loss = task.context.sum(losses.sum());
    return residual;
}

template Factors<float> to_factors(const Task&, const Point&, Index);
template Factors<double> to_factors(const Task&, const Point&, Index);
template OffsetValues offsets_of(const Task&, const Factors<float>&);
template OffsetValues offsets_of(const Task&, const Factors<double>&);
template Point to_point(const Task&, const Factors<float>&);
template Point to_point(const Task&, const Factors<double>&);
template Residual<float> residual_of(const Task&, const Factors<float>&);
template Residual<double> residual_of(const Task&, const Factors<double>&);

}  // namespace fastsoftimpute::detail
