#include "certificate/spectral_norm.hpp"

#include "linalg/sparse.hpp"

namespace fastsoftimpute::detail {
namespace {

constexpr Index most_columns_for_exact = 128;
constexpr Index refining_dimensions = 3;
constexpr double chance_of_a_miss = 1e-6;

double root(double square) { return std::sqrt(std::max(0.0, square)); }

// `projected` is ỸᵀỸ in an orthonormal basis that starts with the active dimensions.
NormBounds bounds_within(const Small& projected, double top, Index rank, const ProbeGoal& goal) {
    NormBounds bounds;
    bounds.lower = root(top);
    if (goal.needs_split) {
        const Index rest = projected.rows() - rank;
        bounds.inside = root(top_eigenvalue(projected.topLeftCorner(rank, rank)));
        bounds.outside = root(top_eigenvalue(projected.bottomRightCorner(rest, rest)));
    }
    return bounds;
}

// With few columns, ỸᵀỸ can be formed whole.
template <class Real>
NormBounds exact_norm(const Subproblem& sub, const Factors<Real>& factors, const Sparse<Real>& y,
                      const ProbeGoal& goal) {
    const Index n = sub.cols.size();
    const auto roots = sub.cols.root_penalty.asDiagonal();
    const Small active =
        roots * factors.b.view(goal.needs_split ? factors.rank() : 0).template cast<double>();
    Block<Real> basis(n, n);
    basis.view(n) = (roots.inverse() * complete_basis(active, n)).template cast<Real>();
    const Small whole = gram(sub.context, y.times(basis), n, sub.rows.inverse_metric());
    NormBounds bounds = bounds_within(whole, top_eigenvalue(whole), factors.rank(), goal);
    bounds.upper = bounds.lower;
    return bounds;
}

// Independent Lanczos recurrences on ỸᵀỸ, one in each of a few dimensions, for the price of one.
// The first `refining` dimensions start from given vectors. The others start at random, and are
// kept orthogonal to `span`.
template <class Real>
class Lanczos {
public:
    static constexpr Index width = gram_lanes;
    using Row = Eigen::Array<Real, 1, width>;

    Lanczos(const Subproblem& sub, const Sparse<Real>& y, const Block<Real>& span, Index span_cols,
            const Small& starts, Random& random)
        : sub_(sub),
          y_(y),
          span_(span),
          span_cols_(span_cols),
          refining_(starts.cols()),
          scales_(sub.cols.root_penalty.cwiseInverse()),
          previous_(sub.cols.size(), width),
          next_(sub.cols.size(), width) {
        const Random stream = random.next();
        current_ =
            tabulate<Real>(sub.context.team, sub.cols.size(), width, width, [&](Index j, Index t) {
                return t < refining_ ? 0 : stream.at(j * width + t) * sub.cols.occupied[j];
            });
        deflate(current_);
        add_product(sub.context, span_, starts, current_);
        normalise(current_, Row::Zero());
    }

    void step() {
        Block<Real>& next = next_;
        y_.gram_times(current_, scales_, sub_.rows.inverse_metric(), next, scratch_);
        deflate(next);
        for (Index j = 0; j < next.rows(); ++j) row(next, j) -= row(previous_, j) * coupling_;
        const Row diagonal = dots(next, current_);
        for (Index j = 0; j < next.rows(); ++j) row(next, j) -= row(current_, j) * diagonal;
        coupling_ =
            normalise(next, (diagonal.abs() + coupling_) * Real(10 * Factors<Real>::rounding));
        std::swap(previous_, current_);
        std::swap(current_, next_);
        diagonals_.conservativeResize(steps() + 1, width);
        couplings_.conservativeResize(steps(), width);
        diagonals_.bottomRows(1) = diagonal.matrix().template cast<double>();
        couplings_.bottomRows(1) = coupling_.matrix().template cast<double>();
    }

    Index steps() const { return diagonals_.rows(); }

    // The best Ritz value among the refining or the random dimensions, without and with its
    // residual.
    std::pair<double, double> ritz(bool refining) const {
        std::pair<double, double> best{0, 0};
        for (Index t = refining ? 0 : refining_; t < (refining ? refining_ : width); ++t) {
            const auto [value, last] =
                top_of_tridiagonal(diagonals_.col(t), couplings_.col(t).head(steps() - 1));
            best = std::max(best, {root(value), root(value + couplings_(steps() - 1, t) * last)});
        }
        return best;
    }

    // About the chance that every random dimension has missed a singular value above `level`. A
    // start's weight on that vector is at most 1 / Σ p(level²)² over its Lanczos polynomials p, and
    // a random weight is below w with a probability of about √(n · w).
    double chance_missed(double level) const {
        double chance = 1;
        for (Index t = refining_; t < width; ++t) {
            double before = 0;
            double value = 1;
            double squares = 1;
            for (Index s = 0; s < steps() && squares < 1e100; ++s) {
                const double back = s == 0 ? 0 : couplings_(s - 1, t) * before;
                const double next = ((level * level - diagonals_(s, t)) * value - back) /
                                    std::max(couplings_(s, t), 1e-50 * level * level);
                before = std::exchange(value, next);
                squares += value * value;
            }
            chance *= std::min(1.0, std::sqrt(sub_.cols.occupied_count / squares));
        }
        return chance;
    }

private:
    static auto row(Block<Real>& x, Index j) { return Row::MapAligned(x[j]); }

    void deflate(Block<Real>& x) const {
        Small overlap = -cross(sub_.cols.context, span_, span_cols_, x, width);
        overlap.leftCols(refining_).setZero();
        add_product(sub_.context, span_, overlap, x);
    }

    static Row dots(Block<Real>& x, Block<Real>& z) {
        Eigen::Array<double, 1, width> sum = Eigen::Array<double, 1, width>::Zero();
        for (Index first = 0; first < x.rows(); first += 64) {
            Row part = Row::Zero();
            for (Index j = first; j < std::min(x.rows(), first + 64); ++j)
                part += row(x, j) * row(z, j);
            sum += part.template cast<double>();
        }
        return sum.template cast<Real>();
    }

    // A dimension with no more than `noise` left has spanned an invariant subspace, and ends.
    static Row normalise(Block<Real>& x, const Row& noise) {
        const Row norms = dots(x, x).sqrt();
        const Row scales = (norms > noise).select(norms.inverse(), Real{0});
        for (Index j = 0; j < x.rows(); ++j) row(x, j) *= scales;
        return (norms > noise).select(norms, Real{0});
    }

    const Subproblem& sub_;
    const Sparse<Real>& y_;
    const Block<Real>& span_;
    Index span_cols_, refining_;
    Vector scales_;
    Block<Real> previous_, next_, current_, scratch_;
    Row coupling_ = Row::Zero();
    Small diagonals_, couplings_;
};

}  // namespace

template <class Real>
NormBounds probe_norm(const Subproblem& sub, const Factors<Real>& factors,
                      const Residual<Real>& residual, const ProbeGoal& goal, Random& random) {
    const Context& context = sub.context;
    const Side& cols = sub.cols;
    const Sparse<Real> y(context, sub.entries(), residual.values.data());

    const Index k = factors.dimensions();
    const Small overlaps = gram(cols.context, factors.b, k, cols.metric());
    const Whitening basis = whiten(context, overlaps, Factors<Real>::rounding);
    const Small projected =
        times(context, basis.inverse.transpose(),
              times(context, gram(context, residual.times_b, k, sub.rows.inverse_metric()),
                    basis.inverse));
    const Eigensystem best = eigensystem(projected);
    NormBounds bounds = bounds_within(projected, k > 0 ? best.values[0] : 0, factors.rank(), goal);
    const bool independent = basis.least_pivot > 0.2 && (overlaps.diagonal().array() > 0).all();
    if (independent && static_cast<double>(k) == cols.occupied_count) bounds.upper = bounds.lower;
    if (bounds.upper == bounds.lower || (bounds.lower > goal.level && !goal.needs_upper))
        return bounds;

    const auto cells = sub.rows.occupied_count * static_cast<double>(cols.size());
    if (cols.size() <= most_columns_for_exact && cells <= 10 * sub.entry_count + 1e5) {
        return exact_norm(sub, factors, y, goal);
    }

    Block<Real> span = tabulate<Real>(context.team, cols.size(), k, k, [&](Index j, Index t) {
        return factors.b[j][t] * static_cast<Real>(cols.root_penalty[j]);
    });
    transform(context, span, basis.inverse);
    Lanczos<Real> lanczos(sub, y, span, k, best.vectors.leftCols(std::min(k, refining_dimensions)),
                          random);
    const Index most_steps = 4 * goal.least_steps;
    while (true) {
        lanczos.step();
        const auto [refined, refined_upper] = lanczos.ritz(true);
        const auto [searched, searched_upper] = lanczos.ritz(false);
        bounds.lower = std::max({bounds.lower, refined, searched});
        bounds.outside = std::max(bounds.outside, searched);
        const bool thorough =
            lanczos.steps() >= goal.least_steps ||
            (lanczos.steps() >= 2 &&
             lanczos.chance_missed(std::max(goal.level, bounds.lower)) <= chance_of_a_miss);
        if (thorough) bounds.upper = std::max({bounds.lower, refined_upper, searched_upper});
        const bool answered =
            bounds.lower > goal.level ? thorough || !goal.needs_upper : bounds.upper <= goal.level;
        if (answered || lanczos.steps() == most_steps) return bounds;
    }
}

template NormBounds probe_norm(const Subproblem&, const Factors<float>&, const Residual<float>&,
                               const ProbeGoal&, Random&);
template NormBounds probe_norm(const Subproblem&, const Factors<double>&, const Residual<double>&,
                               const ProbeGoal&, Random&);

}  // namespace fastsoftimpute::detail
