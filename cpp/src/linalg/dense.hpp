// The products of linalg/sparse.hpp, for a matrix S whose cells are all stored, with zeros outside
// its pattern.
#pragma once

#include "linalg/sparse.hpp"

namespace fastsoftimpute::detail {

template <class Real>
class Dense {
public:
    // The pattern only cuts the rows into runs.
    Dense(const Context& context, const Csr<double>& pattern, const Block<Real>& cells)
        : context_(context), kernels_(context.kernels<Real>()), pattern_(pattern), cells_(cells) {}

    // S · x
    Block<Real> times(const Block<Real>& x) const {
        auto out = Block<Real>::uninitialised(cells_.rows(), x.width());
        context_.team.for_ranges(
            cells_.rows(), height, cost(x) * static_cast<double>(x.rows()),
            [&](Index begin, Index end) { multiply(begin, end - begin, x, out[begin]); });
        return out;
    }

    // Sᵀ · y
    Block<Real> transposed_times(const Block<Real>& y) const {
        auto out = Block<Real>::uninitialised(pattern_.cols, y.width());
        const auto add = [&](Index first, Index last, Real* sum) {
            for (Index top = first; top < last; top += height) {
                kernels_.product({cells_[top], 1, cells_.width(), y[top], y.width(), sum, y.width(),
                                  out.rows(), y.width(), std::min(height, last - top), true});
            }
        };
        sum_over_rows(context_, pattern_, out.rows() * out.width(), cost(y), out[0], add);
        return out;
    }

    // out = C Sᵀ · diag(weights) · S C x, over the first gram_lanes columns, with C = diag(scales).
    void gram_times(const Block<Real>& x, const Vector& scales, const double* weights,
                    Block<Real>& out) const {
        const Block<Real> scaled = scale_rows(context_.team, x, gram_lanes, scales);
        // Summed as its transpose, so that no lane of a vector is idle.
        auto turned = Block<Real>::uninitialised(gram_lanes, cells_.width());
        const auto add = [&](Index first, Index last, Real* sum) {
            auto image = Block<Real>::uninitialised(height, gram_lanes);
            for (Index top = first; top < last; top += height) {
                const Index count = std::min(height, last - top);
                multiply(top, count, scaled, image[0]);
                for (Index i = 0; weights && i < count; ++i)
                    image.view(gram_lanes).row(i) *= static_cast<Real>(weights[top + i]);
                kernels_.product({image[0], 1, image.width(), cells_[top], cells_.width(), sum,
                                  cells_.width(), gram_lanes, cells_.width(), count, true});
            }
        };
        sum_over_rows(context_, pattern_, gram_lanes * cells_.width(), 2, turned[0], add);
        out.view(gram_lanes) = scales.cast<Real>().asDiagonal() * turned.view(x.rows()).transpose();
    }

private:
    static constexpr Index height = 16;  // Rows at a time, which stay in cache for a second use.

    static double cost(const Block<Real>& x) {
        return static_cast<double>(x.width()) / Block<Real>::line;
    }

    void multiply(Index top, Index count, const Block<Real>& x, Real* out) const {
        kernels_.product({cells_[top], cells_.width(), 1, x[0], x.width(), out, x.width(), count,
                          x.width(), x.rows(), false});
    }

    const Context& context_;
    const Kernels<Real>& kernels_;
    const Csr<double>& pattern_;
    const Block<Real>& cells_;
};

}  // namespace fastsoftimpute::detail
