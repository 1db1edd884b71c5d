#include "certificate/spectral_norm.hpp"

#include "certificate/lanczos.hpp"

namespace fastsoftimpute::detail {
namespace {

constexpr Index most_columns_for_exact = 128;
// A column of the factors that makes a smaller sine with those before it cannot be made orthogonal
// to them to within rounding.
constexpr double least_sine = 0.2;
constexpr double most_aim = 1e6;  // Of an eigenvalue, in units of θ.

double root(double square) { return std::sqrt(std::max(0.0, square)); }

// The map that makes as many of the first columns orthonormal as are well apart.
Small orthonormalising(const Context& context, const Small& overlaps, double rounding) {
    const Whitening all = whiten(context, overlaps, rounding);
    Index count = 0;
    while (count < overlaps.rows() &&
           all.factor(count, count) > least_sine * root(overlaps(count, count)))
        ++count;
    if (count == overlaps.rows()) return all.inverse;
    return whiten(context, overlaps.topLeftCorner(count, count), rounding).inverse;
}

}  // namespace

template <class Real>
SpectralNorm<Real>::SpectralNorm(const Subproblem& sub, const Factors<Real>& factors,
                                 const Residual<Real>& y, bool split)
    : sub_(sub),
      factors_(factors),
      y_(y),
      split_(split),
      to_basis_(orthonormalising(
          sub.context, gram(sub.cols.context, factors.b, factors.dimensions(), sub.cols.metric()),
          Factors<Real>::rounding)) {
    const Index k = to_basis_.rows();
    const Small squares = gram(sub.context, y.times_b, k, sub.rows.inverse_metric());
    projected_ = times(sub.context, to_basis_.transpose(), times(sub.context, squares, to_basis_));
    bound_within(projected_);
    if (static_cast<double>(k) == sub.cols.occupied_count) bounds_.upper = bounds_.lower;
}

// `projected` is G in an orthonormal basis that starts with the span of Z.
template <class Real>
void SpectralNorm<Real>::bound_within(const Small& projected) {
    top_ = top_eigenvalue(sub_.context, projected);
    bounds_.lower = root(top_);
    if (!split_) return;
    const Index rank = std::min<Index>(factors_.rank(), projected.rows());
    const Index rest = projected.rows() - rank;
    bounds_.inside = root(top_eigenvalue(sub_.context, projected.topLeftCorner(rank, rank)));
    bounds_.outside = root(top_eigenvalue(sub_.context, projected.bottomRightCorner(rest, rest)));
}

// With few columns, G can be formed whole.
template <class Real>
void SpectralNorm<Real>::find_exactly() {
    const Index n = sub_.cols.size();
    const Small active = sub_.cols.root_penalty.asDiagonal() *
                         factors_.b.view(split_ ? factors_.rank() : 0).template cast<double>();
    const Block<Real> basis =
        to_block<Real>(sub_.cols.inverse_root_penalty.asDiagonal() * complete_basis(active, n));
    bound_within(gram(sub_.context, y_.times(basis), n, sub_.rows.inverse_metric()));
    bounds_.upper = bounds_.lower;
}

template <class Real>
void SpectralNorm<Real>::form_coupling() {
    const Context& context = sub_.context;
    const Index k = to_basis_.rows();
    basis_ = scale_rows(context.team, factors_.b, k, sub_.cols.root_penalty);
    transform(context, basis_, to_basis_);
    const Block<Real> back = sub_.rows.weighted
                                 ? y_.transposed_times(scale_rows(context.team, y_.times_b, k,
                                                                  sub_.rows.inverse_penalty))
                                 : y_.transposed_times(y_.times_b);
    coupling_ = scale_rows(context.team, back, k, sub_.cols.inverse_root_penalty);
    transform(context, coupling_, to_basis_);
    add_product(context, basis_, Small(-projected_), coupling_);
}

// If K = θI − H is positive definite, G ≤ θ exactly when its Schur complement on the vectors
// orthogonal to Q is: S = G + F Fᵀ there, with F = (QK − R) K^-½. On Q itself that sum is θI.
template <class Real>
void SpectralNorm<Real>::test(double level, const Budget& budget, const Random& random) {
    const Context& context = sub_.cols.context;
    const Index n = sub_.cols.size();
    const double theta = level * level;
    if (bounds_.upper <= level || bounds_.lower * (1 + 4 * Factors<Real>::rounding) >= level)
        return;
    const double cells = sub_.rows.occupied_count * static_cast<double>(n);
    if (n <= most_columns_for_exact && cells <= 10 * sub_.entry_count + 1e5) return find_exactly();

    if (basis_.width() == 0) form_coupling();
    const Index k = to_basis_.rows();
    // From here on in units of θ, which keeps float32 in range.
    const Small margin = Small::Identity(k, k) - projected_ / theta;
    const Small inverse_root = whiten(context, margin, Factors<double>::rounding).inverse;
    Block<Real> f(context.team, n, k);
    add_product(context, coupling_, Small(inverse_root / -theta), f);
    const double added = gram(context, f, k).norm();  // At least ‖R K⁻¹ Rᵀ‖₂.
    add_product(context, basis_, times(context, margin, inverse_root), f);

    constexpr Index width = Lanczos<Real>::width;
    Block<Real> starts = tabulate<Real>(context.team, n, width, width, [&](Index j, Index t) {
        return random.at(j * width + t) * sub_.cols.occupied[j];
    });
    add_product(context, basis_, Small(-cross(context, basis_, k, starts, width)), starts);
    Lanczos<Real> lanczos(std::move(starts), 1, budget.risk);
    Block<Real> scratch;
    bool refuted = false;
    double aim = 1;
    for (Index steps = 0; steps < budget.steps && !lanczos.proves(aim); ++steps) {
        lanczos.step([&](const Block<Real>& x, Block<Real>& out) {
            y_.gram_times(x, 1 / theta, out, scratch);
            add_product(context, f, cross(context, f, k, x, width), out);
        });
        if (!refuted && lanczos.refutes()) {
            refuted = true;
            counterexample_ = lanczos.counterexample();
        }
        if (!refuted) continue;
        if (!budget.second_best) break;
        const double lower = level * std::max(1.0, root(lanczos.top_ritz_value() - added));
        aim = std::clamp(std::pow(budget.second_best(lower) / level, 2), 1.0, most_aim);
    }

    bounds_.outside = std::max(bounds_.outside, level * root(lanczos.top_ritz_value() - added));
    bounds_.lower = std::max({bounds_.lower, bounds_.outside, refuted ? level : 0});
    if (!lanczos.proves(aim)) return;

    // Lowering θ to x multiplies K⁻¹ by at most (θ − h) / (x − h), with h = ‖H‖₂, and raising it
    // only shrinks K⁻¹. So the same steps may prove another bound.
    const double h = top_ / theta;
    double low = std::pow(bounds_.lower / level, 2);
    double high = aim;
    for (int halving = 0; halving < 40; ++halving) {
        const double x = (low + high) / 2;
        (x > h && lanczos.proves(x - added * std::max(0.0, 1 - x) / (x - h)) ? high : low) = x;
    }
    bounds_.upper = std::min(bounds_.upper, level * root(high));
}

template class SpectralNorm<float>;
template class SpectralNorm<double>;

}  // namespace fastsoftimpute::detail
