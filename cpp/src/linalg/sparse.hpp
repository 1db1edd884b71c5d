// Products with a sparse matrix S that has the pattern of some entries and values of its own, such
// as their residuals. Sᵀ is applied by scattering along the rows, so S needs no transposed copy.
#pragma once

#include "data/csr.hpp"
#include "linalg/block.hpp"

namespace fastsoftimpute::detail {

// Cuts the rows into runs. add(first, last, sum) adds a run's terms to a zeroed array of `slots`;
// `out` becomes the total over the runs and the processes.
template <class Real, class Add>
void sum_over_rows(const Context& context, const Csr<double>& pattern, Index slots, double cost,
                   Real* out, const Add& add) {
    const Index parts = pattern.parts(pattern.cols);
    // Taken on this thread, which frees them: only then are they recycled instead of piling up.
    std::vector<Buffer<Real>> sums(parts);
    for (Index part = 1; part < parts; ++part) sums[part] = Buffer<Real>(slots);
    context.team.parallel_for(parts, cost * static_cast<double>(pattern.size()), [&](Index part) {
        Real* sum = part == 0 ? out : sums[part].data();
        std::fill_n(sum, slots, Real{0});
        add(pattern.split(part, parts), pattern.split(part + 1, parts), sum);
    });
    context.team.for_ranges(slots, 4096, static_cast<double>(parts) / 2,
                            [&](Index begin, Index end) {
                                for (Index part = 1; part < parts; ++part) {
                                    const Real* sum = sums[part].data();
                                    for (Index slot = begin; slot < end; ++slot)
                                        out[slot] += sum[slot];
                                }
                            });
    context.sum(out, slots);
}

template <class Real>
class Sparse {
public:
    // `values` has the padding of Csr::padded.
    Sparse(const Context& context, const Csr<double>& pattern, const Real* values)
        : context_(context), pattern_(pattern), values_(values) {}

    // S · x
    Block<Real> times(const Block<Real>& x) const {
        auto out = Block<Real>::uninitialised(pattern_.rows, x.width());
        const Index parts = pattern_.parts(0);
        context_.team.parallel_for(
            parts, cost(x) * static_cast<double>(pattern_.size()), [&](Index part) {
                const Index first = pattern_.split(part, parts);
                const Index last = pattern_.split(part + 1, parts);
                out.clear(first, last);
                context_.kernels<Real>().multiply(pass(first, last, x), values_, out[first]);
            });
        return out;
    }

    // Sᵀ · y
    Block<Real> transposed_times(const Block<Real>& y) const {
        auto out = Block<Real>::uninitialised(pattern_.cols, y.width());
        sum_over_rows(context_, pattern_, out.rows() * out.width(), 2 * cost(y), out[0],
                      [&](Index first, Index last, Real* sum) {
                          context_.kernels<Real>().scatter(pass(first, last, y), values_, y[first],
                                                           sum);
                      });
        return out;
    }

    // out = C Sᵀ · diag(weights) · S C x, over the first gram_lanes columns, with C = diag(scales).
    // `scratch` is kept by the caller between calls.
    void gram_times(const Block<Real>& x, const Vector& scales, const double* weights,
                    Block<Real>& out, Block<Real>& scratch) const {
        using Lanes = Eigen::Array<Real, gram_lanes, 1>;
        const Index n = pattern_.cols;
        const Index parts = pattern_.parts(n);
        if (scratch.width() == 0) scratch = Block<Real>::uninitialised(parts * n, 2 * gram_lanes);
        context_.team.parallel_for(
            parts, 4.0 * static_cast<double>(pattern_.size()), [&](Index part) {
                for (Index j = 0; j < n; ++j) {
                    Lanes::Map(scratch[part * n + j]) =
                        Lanes::Map(x[j]) * static_cast<Real>(scales[j]);
                    Lanes::Map(scratch[part * n + j] + gram_lanes).setZero();
                }
                const Pass<Real> rows =
                    pass(pattern_.split(part, parts), pattern_.split(part + 1, parts), x);
                context_.kernels<Real>().gram(rows, values_, weights, scratch[part * n]);
            });
        out.for_rows(context_.team, [&](Index begin, Index end) {
            for (Index j = begin; j < end; ++j) {
                Lanes sum = Lanes::Zero();
                for (Index part = 0; part < parts; ++part)
                    sum += Lanes::Map(scratch[part * n + j] + gram_lanes);
                Lanes::Map(out[j]) = sum * static_cast<Real>(scales[j]);
            }
        });
        context_.sum(out[0], n * out.width());
    }

private:
    static double cost(const Block<Real>& x) {
        return 2.0 * static_cast<double>(x.width()) / Block<Real>::line;
    }

    Pass<Real> pass(Index first, Index last, const Block<Real>& other) const {
        Entries<Real> entries{};
        entries.starts = pattern_.starts.data();
        entries.index = pattern_.index.data();
        return {entries, first, last, other.width(), other[0]};
    }

    const Context& context_;
    const Csr<double>& pattern_;
    const Real* values_;
};

}  // namespace fastsoftimpute::detail
