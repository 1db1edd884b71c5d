// Each step adds the Ritz vectors' residuals to the basis, which is block Lanczos on G = WᵀW, and
// then keeps only the best Ritz vectors, which is its thick restart.
#include "linalg/block_lanczos.hpp"

namespace fastsoftimpute::detail {
namespace {

constexpr Index most_new = 16;
constexpr Index least_kept = 24;
// Near vectors come from an iteration, whose next step will improve them again.
constexpr int most_steps = 40, most_steps_when_near = 4;

// With W = S + L Rᵀ and C = SᵀL, G = SᵀS + C Rᵀ + R (Cᵀ + LᵀL Rᵀ), so nothing as long as a column
// of W is formed.
class Gram {
public:
    explicit Gram(const Operator& w)
        : w_(w), replicated_(w.context.replicated()), sparse_(w.context, w.pattern, w.values) {
        if (w.flipped || w.rank == 0) return;
        coupling_ = sparse_.transposed_times(w.left);
        overlaps_ = gram(w.context, w.left, w.rank);
    }

    Block<double> times(const Block<double>& x) {
        if (w_.flipped) return w_.transposed_times(w_.times(x));
        const Index n = x.rows();
        const Vector ones = Vector::Ones(n);
        auto out = Block<double>::uninitialised(n, x.width());
        auto part = Block<double>::uninitialised(n, gram_lanes);
        for (Index t = 0; t < x.width(); t += gram_lanes) {
            part.view(gram_lanes) = x.view(x.width()).middleCols(t, gram_lanes);
            sparse_.gram_times(part, ones, nullptr, part, scratch_);
            out.view(x.width()).middleCols(t, gram_lanes) = part.view(gram_lanes);
        }
        if (w_.rank == 0) return out;
        const Small inner = cross(replicated_, w_.right, w_.rank, x, x.width());
        add_product(replicated_, coupling_, inner, out);
        add_product(replicated_, w_.right,
                    cross(replicated_, coupling_, w_.rank, x, x.width()) +
                        detail::times(replicated_, overlaps_, inner),
                    out);
        return out;
    }

private:
    const Operator& w_;
    Context replicated_;
    Sparse<double> sparse_;
    Block<double> coupling_, scratch_;
    Small overlaps_;
};

// The first `count` columns of x, and then all of y's.
Block<double> beside(Team& team, const Block<double>& x, Index count, const Block<double>& y) {
    const Index width = count + y.width();
    return tabulate<double>(team, y.rows(), width, width, [&](Index j, Index t) {
        return t < count ? x[j][t] : y[j][t - count];
    });
}

}  // namespace

Index block_size(const Wanted& wanted) {
    return Block<double>::padded(std::min(wanted.most, wanted.near_count + most_new));
}

Subspace leading_subspace(const Operator& w, const Wanted& wanted, Random& random) {
    const Context context = w.context.replicated();
    const Index n = w.cols();
    const Index size = block_size(wanted);
    const Random stream = random.next();
    Block<double> fresh = tabulate<double>(context.team, n, size, size, [&](Index j, Index t) {
        return t < wanted.near_count ? (*wanted.near)[j][t] : stream.at(j * size + t);
    });
    Gram g(w);
    Block<double> basis;
    Block<double> image;  // G · basis
    Index held = 0;
    for (int step = 0;; ++step) {
        const Index added = fresh.width();
        for (int pass = 0; pass < (held > 0 ? 2 : 1); ++pass) {
            if (held > 0)
                add_product(context, basis, -cross(context, basis, held, fresh, added), fresh);
            orthonormalise(context, fresh, added);
        }
        basis = beside(context.team, basis, held, fresh);
        image = beside(context.team, image, held, g.times(fresh));
        held += added;
        const Eigensystem ritz = eigensystem(context, cross(context, basis, held, image, held));
        held = std::min(held, std::max(size, least_kept));
        transform(context, basis, ritz.vectors.leftCols(held));
        transform(context, image, ritz.vectors.leftCols(held));

        const auto residuals_from = [&](Index first) {
            return tabulate<double>(context.team, n, size - first, size - first,
                                    [&](Index j, Index t) {
                                        t += first;
                                        return image[j][t] - ritz.values[t] * basis[j][t];
                                    });
        };
        fresh = residuals_from(0);
        const Vector errors = gram(context, fresh, size).diagonal().cwiseSqrt();
        const auto within = [&](double error, Index count) {
            Index t = 0;
            while (t < count && errors[t] <= error * wanted.accuracy * ritz.values[0]) ++t;
            return t;
        };
        const Index most = std::min(wanted.most, size);
        const Index above = (ritz.values.head(most).array() > wanted.above * wanted.above).count();
        // From a random start, the first value under the threshold may yet rise past it.
        const Index needed = std::min(most, above + (wanted.near_count > 0 ? 0 : 1));
        const Index settled = within(4, needed);
        if ((step > 0 && settled == needed) ||
            step == (wanted.near_count > 0 ? most_steps_when_near : most_steps))
            return {std::move(basis), within(100, above)};
        if (const Index done = std::min(settled, size - 1) / gram_lanes * gram_lanes; done > 0)
            fresh = residuals_from(done);
    }
}

}  // namespace fastsoftimpute::detail
