#include "objective/offsets.hpp"

#include "objective/data_term.hpp"

namespace fastsoftimpute::detail {
namespace {

// The mean and the offsets as one vector: (μ, β, α). The row part α is this process's.
class Stack {
public:
    explicit Stack(const Subproblem& sub) : sub_(sub), m_(sub.rows.size()), n_(sub.cols.size()) {}

    Vector pack(const OffsetValues& x) const {
        Vector stacked(1 + n_ + m_);
        stacked << x.mean, x.cols, x.rows;
        return stacked;
    }
    OffsetValues unpack(const Vector& x) const { return {x[0], x.tail(m_), x.segment(1, n_)}; }

    double dot(const Vector& x, const Vector& y) const {
        return x.head(1 + n_).dot(y.head(1 + n_)) + sub_.context.sum(x.tail(m_).dot(y.tail(m_)));
    }

    // w · (μ + α_i + β_j) at an entry.
    auto fitted(const Vector& x) const {
        return [&entries = sub_.entries(), scale = sub_.units.weight_scale, mean = x[0],
                cols = x.data() + 1, rows = x.data() + 1 + n_](Index i, Index e) {
            return entries.weight(e) * scale * (mean + rows[i] + cols[entries.index[e]]);
        };
    }

    // The transpose of that map, less the weights: sums of term(row, entry).
    template <class Term>
    Vector sums(const Term& term) const {
        const Csr<double>& x = sub_.entries();
        Vector out(1 + n_ + m_);
        const auto add = [&](Index first, Index last, double* cols) {
            for (Index i = first; i < last; ++i) {
                double sum = 0;
                for (Index e = x.starts[i], end = x.starts[i + 1]; e < end; ++e) {
                    const double value = term(i, e);
                    sum += value;
                    cols[x.index[e]] += value;
                }
                out[1 + n_ + i] = sub_.rows.has_offsets ? sum : 0;
            }
        };
        sum_over_rows(sub_.context, x, n_, 3, out.data() + 1, add);
        out[0] = out.segment(1, n_).sum();
        if (!sub_.cols.has_offsets) out.segment(1, n_).setZero();
        return out;
    }

    template <class Real>
    Vector sums_of(const Real* residual) const {
        return sums([residual](Index, Index e) { return residual[e]; });
    }

    // Subtracts a change of the offsets from the residual, and returns its new sums.
    template <class Real>
    OffsetValues apply(const Vector& change, Real* residual) const {
        return unpack(sums([residual, moved = fitted(change)](Index i, Index e) {
            return residual[e] = static_cast<Real>(residual[e] - moved(i, e));
        }));
    }

private:
    const Subproblem& sub_;
    Index m_, n_;
};

}  // namespace

template <class Real>
OffsetRefit refit_mean(const Subproblem& sub, Real* residual, OffsetValues& offsets) {
    const Stack stack(sub);
    Vector change = stack.sums_of(residual);
    const double shift = change[0] / sub.total_mass;
    change.setZero();
    change[0] = shift;
    offsets.mean += shift;
    return {stack.apply(change, residual), shift * shift * sub.total_mass / 2};
}

// Conjugate gradients on the normal equations, preconditioned by their diagonal.
template <class Real>
OffsetRefit refit_offsets(const Subproblem& sub, Real* residual, OffsetValues& offsets,
                          double ridge, double accuracy) {
    const Stack stack(sub);
    const Vector start = stack.pack(offsets);
    Vector ridges = Vector::Constant(start.size(), ridge);
    ridges[0] = 0;
    const Vector diagonal = stack.pack({sub.total_mass, sub.rows.mass, sub.cols.mass}) + ridges;
    const Vector inverse = (diagonal.array() > 0).select(diagonal.cwiseInverse(), 0);

    Vector slope = stack.sums_of(residual) - ridges.cwiseProduct(start);
    Vector direction = inverse.cwiseProduct(slope);
    Vector change = Vector::Zero(start.size());
    double decrement = stack.dot(slope, direction);
    // With no ridge the equations are singular, and steps taken in the rounding error would
    // diverge.
    const double rounding = std::numeric_limits<Real>::epsilon();
    const double enough = std::max(decrement * std::max({rounding * rounding, 1e-26, accuracy}),
                                   1e-33 * sub.total_mass);
    const auto most_steps =
        static_cast<Index>(4 * (sub.rows.occupied_count + sub.cols.occupied_count)) + 20;
    double decrease = 0;
    for (Index step = 0; decrement > enough && step < most_steps; ++step) {
        const Vector hessian_product =
            stack.sums(stack.fitted(direction)) + ridges.cwiseProduct(direction);
        const double bend = stack.dot(direction, hessian_product);
        if (bend <= 1e-14 * stack.dot(direction, diagonal.cwiseProduct(direction))) break;
        change += decrement / bend * direction;
        slope -= decrement / bend * hessian_product;
        decrease += decrement * decrement / bend / 2;
        const Vector scaled = inverse.cwiseProduct(slope);
        const double previous = std::exchange(decrement, stack.dot(slope, scaled));
        direction = scaled + decrement / previous * direction;
    }
    offsets = stack.unpack(start + change);
    return {stack.apply(change, residual), decrease};
}

// By the method of moments on fixed effects. One ρ serves both sides, so it follows the side that
// varies more. Offsets are seldom normal, and a ridge shrinks a lone large one in proportion to its
// size, so the variance counts as at least that of normal offsets with the same extreme.
double estimate_offset_ridge(const Subproblem& sub) {
    Point zero = sub.point_from({});
    Residual<double> residual = residual_of(sub, to_factors<double>(sub, zero, 0));
    const OffsetValues& effects = zero.offsets;
    // A few heavy entries could make up all but a sliver of the first decrement.
    const double accuracy = sub.context.sum(sub.has_entry_weights() ? 1.0 : 0.0) > 0 ? 0 : 1e-5;
    const double decrease =
        refit_offsets(sub, residual.values.data(), zero.offsets, 0.0, accuracy).decrease;
    const auto fitted = [](const Side& side) {
        return side.has_offsets ? side.occupied_count - 1 : 0;
    };
    const double freedom = sub.entry_count - 1 - fitted(sub.rows) - fitted(sub.cols);
    // Where fixed effects could fit anything, the noise cannot be told from the offsets.
    if (freedom < 1) return sub.total_mass / sub.entry_count;
    const double noise = std::max(0.0, residual.loss - 2 * decrease) / freedom;

    const auto variance = [&](const Side& side, const Vector& offsets) {
        if (!side.has_offsets) return 0.0;
        const Context& context = side.context;
        const double count = side.occupied_count;
        const Vector squares =
            (offsets.array() - context.sum(side.mass.dot(offsets)) / sub.total_mass).square();
        const double excess = context.sum(side.mass.dot(squares)) - (count - 1) * noise;
        const double chance = std::sqrt(2 * count) * noise;  // The standard error of `excess`.
        // The largest of `count` normal numbers has a square of about 2 log(count) variances.
        const double reach = 2 * std::log(count + 1);
        double extreme = 0;
        for (Index i = 0; i < side.size(); ++i) {
            if (side.mass[i] > 0)
                extreme = std::max(extreme, squares[i] / reach - noise / side.mass[i]);
        }
        return std::max(std::max(excess, chance) / sub.total_mass, context.max(extreme));
    };
    const double of_rows = variance(sub.rows, effects.rows);
    const double widest = std::max(of_rows, variance(sub.cols, effects.cols));
    return widest > 0 ? noise / widest : 0;
}

template OffsetRefit refit_mean(const Subproblem&, float*, OffsetValues&);
template OffsetRefit refit_mean(const Subproblem&, double*, OffsetValues&);
template OffsetRefit refit_offsets(const Subproblem&, float*, OffsetValues&, double, double);
template OffsetRefit refit_offsets(const Subproblem&, double*, OffsetValues&, double, double);

}  // namespace fastsoftimpute::detail
