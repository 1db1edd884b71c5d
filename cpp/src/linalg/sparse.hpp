// Products with a sparse matrix S that has the pattern of some entries and values of its own, such
// as their residuals. Sᵀ is applied by scattering along the rows, so S needs no transposed copy.
#pragma once

#include "data/csr.hpp"
#include "linalg/block.hpp"

namespace fastsoftimpute::detail {

// Cuts the rows into runs; add(first, last, sum) adds a run's terms to a zeroed array of `slots`.
// Returns the total over the runs and the processes, in out.
template <class Real, class Add>
void sum_over_rows(const Context& context, const Csr<double>& pattern, Index parts, Index slots,
                   double cost, Real* out, const Add& add) {
    std::vector<Buffer<Real>> sums(parts);
    context.team.parallel_for(parts, cost * static_cast<double>(pattern.size()), [&](Index part) {
        if (part > 0) sums[part] = Buffer<Real>(slots);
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
        return scatter(y, [&](Index first, Index last, Real* sum) {
            context_.kernels<Real>().scatter(pass(first, last, y), values_, y[first], sum);
        });
    }

    // Sᵀ · diag(weights) · S · x, in one pass over the entries.
    Block<Real> gram_times(const Block<Real>& x, const double* weights) const {
        return scatter(x, [&](Index first, Index last, Real* sum) {
            constexpr Index group = 16;
            auto y = Block<Real>::uninitialised(group, x.width());
            for (Index begin = first; begin < last; begin += group) {
                const Pass<Real> rows = pass(begin, std::min(last, begin + group), x);
                y.clear(0, group);
                context_.kernels<Real>().multiply(rows, values_, y[0]);
                for (Index i = begin; weights && i < rows.end; ++i) {
                    y.view(x.width()).row(i - begin) *= static_cast<Real>(weights[i]);
                }
                context_.kernels<Real>().scatter(rows, values_, y[0], sum);
            }
        });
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

    template <class Add>
    Block<Real> scatter(const Block<Real>& like, const Add& add) const {
        auto out = Block<Real>::uninitialised(pattern_.cols, like.width());
        sum_over_rows(context_, pattern_, pattern_.parts(pattern_.cols), out.rows() * out.width(),
                      2 * cost(like), out[0], add);
        return out;
    }

    const Context& context_;
    const Csr<double>& pattern_;
    const Real* values_;
};

}  // namespace fastsoftimpute::detail
