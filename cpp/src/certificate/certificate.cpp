#include "certificate/certificate.hpp"

#include <bit>

#include "certificate/spectral_norm.hpp"
#include "objective/data_term.hpp"
#include "objective/offsets.hpp"

namespace fastsoftimpute::detail {
namespace {

// A test that needs more steps than this is a close call, which a sweep settles more cheaply. The
// number doubles after each such test, since the spectrum itself may be the cause.
constexpr Index first_steps = 32;
constexpr Index most_doublings = 8;
constexpr int most_retries = 4;

// objective − dual value, arranged as terms that each vanish at the minimum, so nothing large
// cancels.
struct Slack {
    double lambda = 0;
    double loss = 0;       // Σ Y²/w
    double nuclear = 0;    // λ Σ d
    double alignment = 0;  // ⟨Y, Z⟩
    // The offsets' part is constant − t · linear + t² · quadratic.
    double constant = 0, linear = 0, quadratic = 0;

    double at(double sigma) const {
        const double t = sigma > lambda ? lambda / sigma : 1;
        return (1 - t) * (1 - t) * loss / 2 + (nuclear - t * alignment) +
               (constant - t * linear + t * t * quadratic);
    }

    // The largest σ at which the slack is at most `allowed`, by bisection on t; −1 if there is
    // none.
    double level(double allowed) const {
        if (at(lambda) > allowed) return -1;
        double good = 1;
        double bad = 0;
        for (int step = 0; step < 55; ++step) {
            const double t = (good + bad) / 2;
            (at(lambda / t) <= allowed ? good : bad) = t;
        }
        return lambda / good;
    }
};

// Makes the residual a dual point, by refitting the offsets. Under a firm ridge the mean is enough.
template <class Real>
void admit_offsets(const Subproblem& sub, OffsetValues offsets, Real* residual, Slack& slack) {
    const double before = sub.squares(offsets);
    // Dividing by a smaller ridge would magnify rounding. Sums of zero are valid for any ridge.
    const double ridge = sub.offset_ridge < 1e-12 ? 0 : sub.offset_ridge;
    const auto [sums, decrease] = ridge < 0.05 ? refit_offsets(sub, residual, offsets, ridge)
                                               : refit_mean(sub, residual, offsets);
    const double after = sub.squares(offsets);
    slack.loss += ridge * (before - after) - 2 * decrease;
    slack.constant = decrease + (ridge * after + (sub.offset_ridge - ridge) * before) / 2;
    if (ridge == 0) return;
    slack.linear = sub.context.sum(sums.rows.dot(offsets.rows)) + sums.cols.dot(offsets.cols);
    slack.quadratic = sub.squares(sums) / (2 * ridge);
}

template <class Real>
double inner_product(const Context& context, const Block<Real>& x, const Block<Real>& y,
                     Index cols) {
    constexpr Index grain = 512;
    Vector parts = Vector::Zero(x.rows() / grain + 1);
    context.team.for_ranges(x.rows(), grain, static_cast<double>(cols),
                            [&](Index begin, Index end) {
                                double sum = 0;
                                for (Index i = begin; i < end; ++i)
                                    sum += x.view(cols).row(i).dot(y.view(cols).row(i));
                                parts[begin / grain] = sum;
                            });
    return context.sum(parts.sum());
}

}  // namespace

double rough_slack(const Subproblem& sub, double loss, const Vector& d, double alignment,
                   double sigma) {
    const double lambda = sub.shrinkage.lambda;
    return Slack{lambda, loss, lambda * d.sum(), alignment}.at(sigma);
}

template <class Real>
Certificate Certifier::certify(const Subproblem& sub, const Factors<Real>& factors, Effort effort) {
    const double lambda = sub.shrinkage.lambda;
    // Offsets are refitted entry by entry.
    Residual<Real> residual = sub.has_offsets() ? residual_of(sub, factors)
                                                : data_term(sub, factors, Axis::rows)->residual();
    const OffsetValues offsets = offsets_of(sub, factors);

    const double objective = sub.objective(residual.loss, factors.d, sub.squares(offsets));
    // The offsets alone fit the entries but for their rounding, and leave nothing to measure
    // against.
    if (factors.rank() == 0 && objective <= 1e-30 * sub.total_mass)
        return {residual.loss, objective, 0, 0, true, false};

    Slack slack{lambda, residual.loss, lambda * factors.d.sum()};
    if (sub.has_offsets()) {
        admit_offsets(sub, offsets, residual.values.data(), slack);
        residual.times_b = residual.times(factors.b);
    }
    slack.alignment = inner_product(sub.context, factors.a, residual.times_b, factors.rank());

    const double rounding = 16 * Factors<Real>::rounding * objective;
    // A little is kept back, since the objective is measured again on the way out.
    const double allowed = 0.99 * tolerance_ * objective - 1.25 * rounding;
    const double level = slack.level(allowed);
    SpectralNorm<Real> spectrum(sub, factors, residual, effort >= Effort::cause);
    const NormBounds& norm = spectrum.bounds();
    std::function<double(double)> second_best;
    if (effort != Effort::verdict)
        second_best = [&](double lower) { return slack.level(2 * slack.at(lower)); };
    const auto test = [&](double sigma) {
        if (norm.lower >= sigma || norm.upper <= sigma) return;
        // The shares 1 / (i (i + 1)) add up to 1. The loss's bits give each residual its own
        // starts.
        const auto i = static_cast<double>(++tests_);
        spectrum.test(sigma,
                      {risk_ / (i * (i + 1)), first_steps << std::min(undecided_, most_doublings),
                       second_best},
                      Random((seed_ ^ std::bit_cast<std::uint64_t>(residual.loss)) + tests_));
        if (norm.lower < sigma && norm.upper > sigma) ++undecided_;
    };
    test(level);
    for (int retry = 0; effort == Effort::final && retry < most_retries; ++retry) test(level);
    // The objective itself is a slack that needs no proof, since the minimum is not negative.
    double aim = std::max(allowed, rounding);
    while (effort != Effort::verdict && std::isinf(norm.upper) && aim < objective) {
        aim = 2 * std::max(aim, slack.at(norm.lower));
        if (aim < objective) test(slack.level(aim));
    }

    // Near λ_max the gap is quadratic in the missing value, and would pass Z = 0 too readily.
    const bool wrongly_zero = factors.rank() == 0 &&
                              norm.lower > lambda * (1 + 5 * resolution(tolerance_)) &&
                              slack.at(norm.lower) > rounding;
    const bool passed = norm.upper <= level && !wrongly_zero;
    return {.loss = residual.loss,
            .objective = objective,
            .slack = std::min(objective, std::isinf(norm.upper)
                                             ? objective
                                             : std::max(0.0, slack.at(norm.upper)) + rounding),
            .least_slack = std::max(0.0, slack.at(norm.lower)) + rounding,
            .passed = passed,
            .wants_more_rank = !passed &&
                               norm.outside - lambda > 2 * std::abs(norm.inside - lambda) *
                                                           (factors.rank() > 0 ? 1 : 0) &&
                               (wrongly_zero || slack.at(norm.outside) > allowed),
            .missing_direction = spectrum.counterexample()};
}

template Certificate Certifier::certify(const Subproblem&, const Factors<float>&, Effort);
template Certificate Certifier::certify(const Subproblem&, const Factors<double>&, Effort);

}  // namespace fastsoftimpute::detail
