#include "linalg/block.hpp"

#include <limits>

namespace fastsoftimpute::detail {
namespace {

constexpr Index panel = 64;  // Rows at a time, so that they stay in the first-level cache.

// Adds up a `rows` × `cols` term for each panel. The parts do not depend on the threads.
template <class Real, class AddPanel>
Small sum_over_panels(const Context& context, Index count, Index rows, Index cols, double cost,
                      const AddPanel& add_panel) {
    const Index parts = std::max<Index>(1, 2 * std::min<Index>(count / (256 + 8 * rows), 16));
    std::vector<Small> sums(parts);
    context.team.parallel_for(parts, cost * static_cast<double>(count), [&](Index part) {
        Block<Real> sum(rows, cols);
        sums[part].setZero(cols, rows);
        const Index last = count * (part + 1) / parts;
        Index panels = 0;
        for (Index begin = count * part / parts; begin < last; begin += panel) {
            add_panel(begin, std::min(last, begin + panel), sum);
            if (++panels % 64 != 0 && begin + panel < last) continue;
            sums[part] +=
                sum.view(cols).transpose().template cast<double>();  // Bounds the rounding.
            sum.clear(0, rows);
        }
    });
    for (Index part = 1; part < parts; ++part) sums[0] += sums[part];
    context.sum(sums[0].data(), sums[0].size());
    return sums[0].transpose();
}

template <class Real>
void multiply_rows(const Context& context, const Block<Real>& x, const Block<Real>& map,
                   Block<Real>& out, bool add) {
    const bool in_place = &x == &out;
    const double cost = static_cast<double>(map.rows() * map.width()) / Block<Real>::line;
    context.team.for_ranges(x.rows(), 4 * panel, cost, [&](Index begin, Index end) {
        auto held = Block<Real>::uninitialised(in_place ? panel : 0, x.width());
        for (Index first = begin; first < end; first += panel) {
            const Index rows = std::min(panel, end - first);
            if (in_place) std::copy(x[first], x[first + rows], held[0]);
            context.kernels<Real>().product({in_place ? held[0] : x[first], x.width(), 1, map[0],
                                             map.width(), out[first], out.width(), rows,
                                             map.width(), map.rows(), add});
        }
    });
}

// Replaces x by a basis that `inverse` makes orthonormal, and returns x's coordinates in the
// latter. Cholesky QR squares the condition number, so an ill-conditioned x takes a few passes.
Whitening precondition(const Context& context, Block<double>& x, Index cols) {
    Small factor;
    for (int pass = 0;; ++pass) {
        Whitening step =
            whiten(context, gram(context, x, cols), std::numeric_limits<double>::epsilon());
        factor = pass == 0 ? step.factor : times(context, step.factor, factor);
        if (step.least_pivot > 0.2 || pass == 4) return {factor, step.inverse, step.least_pivot};
        transform(context, x, step.inverse);
    }
}

}  // namespace

template <class Real>
Small cross(const Context& context, const Block<Real>& x, Index x_cols, const Block<Real>& y,
            Index y_cols, const double* weights) {
    if (x_cols == 0 || y_cols == 0) return Small::Zero(x_cols, y_cols);
    constexpr Index line = Block<Real>::line;
    const Index width = Block<Real>::padded(y_cols);
    const bool symmetric = &x == &y && x_cols == y_cols && width == x.width();
    const Index rows = std::min(x.width(), (x_cols + 7) / 8 * 8);
    const auto add_panel = [&](Index begin, Index end, Block<Real>& sum) {
        Block<Real> weighted;
        if (weights) {
            weighted = Block<Real>::uninitialised(end - begin, width);
            for (Index i = begin; i < end; ++i) {
                const auto weight = static_cast<Real>(weights[i]);
                std::transform(y[i], y[i] + width, weighted[i - begin],
                               [=](Real v) { return weight * v; });
            }
        }
        const Real* right = weights ? weighted[0] : y[begin];
        const Kernels<Real>& kernels = context.kernels<Real>();
        if (symmetric) return add_outer_products(kernels, x[begin], right, end - begin, rows, sum);
        kernels.product({x[begin], 1, x.width(), right, weights ? width : y.width(), sum[0], width,
                         rows, width, end - begin, true});
    };
    const Small sum = sum_over_panels<Real>(context, x.rows(), rows, y_cols,
                                            static_cast<double>(rows * width) / line, add_panel)
                          .topRows(x_cols);
    return symmetric ? Small(sum.template selfadjointView<Eigen::Upper>()) : sum;
}

template <class Real>
Moments moments(const Context& context, const Block<Real>& x, const double* weights,
                const Vector& squares) {
    Block<Real> scales(1, x.width());
    scales.view(x.width()) = squares.cwiseInverse().transpose().cast<Real>();
    const auto add_panel = [&](Index begin, Index end, Block<Real>& sum) {
        context.kernels<Real>().moments(x[begin], weights + begin, scales[0], end - begin,
                                        x.width(), sum[0]);
    };
    const Small sums = sum_over_panels<Real>(context, x.rows(), 2, x.width(),
                                             static_cast<double>(x.width()) / 4, add_panel)
                           .transpose();
    const Eigen::ArrayXd kurtosis = sums.col(1).array() / sums.col(0).array().square();
    return {sums.col(0).cwiseProduct(squares), kurtosis.isFinite().select(kurtosis, 0)};
}

template <class Real>
void add_product(const Context& context, const Block<Real>& x, const Small& map, Block<Real>& out) {
    multiply_rows(context, x, to_block<Real>(map), out, true);
}

template <class Real>
void transform(const Context& context, Block<Real>& x, const Small& map) {
    const Block<Real> right = to_block<Real>(map);
    if (right.width() == x.width()) {
        multiply_rows(context, x, right, x, false);
        return;
    }
    auto out = Block<Real>::uninitialised(x.rows(), map.cols());
    multiply_rows(context, x, right, out, false);
    x = std::move(out);
}

void orthonormalise(const Context& context, Block<double>& x, Index cols) {
    const Small inverse = precondition(context, x, cols).inverse;
    transform(context, x, inverse);
}

LowRank decompose(const Context& context, Block<double> left, Block<double> right, Index cols) {
    if (cols == 0) return {std::move(left), {}, std::move(right)};
    const Whitening u = precondition(context, left, cols);
    const Whitening v = precondition(context.replicated(), right, cols);
    const Svd core = svd(context, times(context, u.factor, v.factor.transpose()));
    const Index rank = (core.d.array() > 1e-14 * core.d[0]).count();
    transform(context, left, times(context, u.inverse, core.u.leftCols(rank)));
    transform(context, right, times(context, v.inverse, core.v.leftCols(rank)));
    return {std::move(left), core.d.head(rank), std::move(right)};
}

template Small cross(const Context&, const Block<float>&, Index, const Block<float>&, Index,
                     const double*);
template Small cross(const Context&, const Block<double>&, Index, const Block<double>&, Index,
                     const double*);
template Moments moments(const Context&, const Block<float>&, const double*, const Vector&);
template Moments moments(const Context&, const Block<double>&, const double*, const Vector&);
template void add_product(const Context&, const Block<float>&, const Small&, Block<float>&);
template void add_product(const Context&, const Block<double>&, const Small&, Block<double>&);
template void transform(const Context&, Block<float>&, const Small&);
template void transform(const Context&, Block<double>&, const Small&);

}  // namespace fastsoftimpute::detail
