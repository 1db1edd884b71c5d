#include "solvers/factors.hpp"

namespace fastsoftimpute::detail {
namespace {

// Returns the loss, and fills in `kept` unless it is null.
template <class Real>
double measure(const Task& task, const Factors<Real>& factors, Residual<Real>* kept) {
    const std::vector<Index>& chunks = task.rows.chunks;
    Vector losses(std::ssize(chunks) - 1);
    const double work = static_cast<double>(task.entries().size() * factors.width()) / 4;
    task.context.team.parallel_for(losses.size(), work, [&](Index chunk) {
        const Pass<Real> pass{task.by_row<Real>(factors.mean), chunks[chunk], chunks[chunk + 1],
                              factors.width(), factors.b[0]};
        Block<Real> times_b(pass.end - pass.begin, factors.width());
        losses[chunk] = task.context.kernels<Real>().gradient(
            pass, factors.a[pass.begin], times_b[0], kept ? kept->values.data() : nullptr);
        if (kept) std::copy(times_b[0], times_b[times_b.rows()], kept->times_b[pass.begin]);
    });
    return task.context.sum(losses.sum());
}

}  // namespace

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
void recentre_offsets(const Task& task, Factors<Real>& factors) {
    const auto recentre = [&](const Side& side, Block<Real>& factor, Index lane) {
        if (!side.has_offsets) return;
        auto column = factor.view(factor.width()).col(lane);
        const Vector offsets = column.template cast<double>();
        const double shift = side.context.sum(offsets.sum()) / side.occupied_count;
        column = (offsets - shift * side.occupied).cast<Real>();
        factors.mean += shift;
    };
    recentre(task.rows, factors.a, factors.row_offset_lane());
    recentre(task.cols, factors.b, factors.col_offset_lane());
}

template <class Real>
void extrapolate(const Task& task, const Vector& lane_momentum, double offset_momentum,
                 Factors<Real>& now, Factors<Real>& before) {
    Block<Real> momentum(1, now.width());
    if (before.width() > 0) {
        momentum.view(now.rank()) = lane_momentum.transpose().cast<Real>();
        if (task.rows.has_offsets)
            momentum[0][now.row_offset_lane()] = static_cast<Real>(offset_momentum);
        if (task.cols.has_offsets)
            momentum[0][now.col_offset_lane()] = static_cast<Real>(offset_momentum);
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
        x.for_rows(task.context.team, [&](Index begin, Index end) {
            task.context.kernels<Real>().extrapolate(x[begin], earlier[begin], momentum[0],
                                                     end - begin, x.width());
        });
    };
    push(now.a, before.a);
    push(now.b, before.b);
}

template <class Real>
Residual<Real> residual_of(const Task& task, const Factors<Real>& factors) {
    Residual<Real> residual{Csr<Real>::template padded<Real>(task.entries().size()),
                            Block<Real>::uninitialised(task.rows.size(), factors.width()), 0};
    residual.loss = measure(task, factors, &residual);
    return residual;
}

template <class Real>
double loss_of(const Task& task, const Factors<Real>& factors) {
    return measure<Real>(task, factors, nullptr);
}

#define FSI_INSTANTIATE(Real)                                                                      \
    template Factors<Real> to_factors(const Task&, const Point&, Index);                           \
    template OffsetValues offsets_of(const Task&, const Factors<Real>&);                           \
    template Point to_point(const Task&, const Factors<Real>&);                                    \
    template void recentre_offsets(const Task&, Factors<Real>&);                                   \
    template void extrapolate(const Task&, const Vector&, double, Factors<Real>&, Factors<Real>&); \
    template Residual<Real> residual_of(const Task&, const Factors<Real>&);                        \
    template double loss_of(const Task&, const Factors<Real>&);
FSI_INSTANTIATE(float)
FSI_INSTANTIATE(double)

}  // namespace fastsoftimpute::detail
