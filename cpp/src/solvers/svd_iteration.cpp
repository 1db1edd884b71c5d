// The paper's iteration: Z ← threshold(SVD of Z + residual).
//
// With weights of either kind it runs on z = D_r^½ Z D_c^½ with the step 1/L, which is 1 without
// them.
#include "certificate/certificate.hpp"
#include "objective/data_term.hpp"
#include "objective/offsets.hpp"
#include "solvers/solvers.hpp"

namespace fastsoftimpute::detail {
namespace {

// The residual at a point, after refitting the point's offsets.
Residual<double> settle(const Subproblem& sub, Point& point) {
    Residual<double> residual = residual_of(sub, to_factors<double>(sub, point, 0));
    if (sub.has_offsets()) {
        const double before = sub.squares(point.offsets);
        const double decrease =
            refit_offsets(sub, residual.values.data(), point.offsets, sub.offset_ridge).decrease;
        residual.loss = std::max(0.0, residual.loss - 2 * decrease +
                                          sub.offset_ridge * (before - sub.squares(point.offsets)));
    }
    return residual;
}

// ‖x − y‖_F. Splitting y's V into the part along x's and the rest avoids the cancellation in
// ‖x‖² + ‖y‖² − 2⟨x, y⟩, which would hide any step below 10⁻⁸ of the norm.
double distance(const Subproblem& sub, const LowRank& x, const LowRank& y) {
    const Context& context = sub.context;
    const auto copy = [&](const Block<double>& vectors, const Vector& scales) {
        return tabulate<double>(context.team, vectors.rows(), scales.size(), scales.size(),
                                [&](Index i, Index t) { return vectors[i][t] * scales[t]; });
    };
    const Small along = cross(sub.cols.context, x.v, x.rank(), y.v, y.rank()) * y.d.asDiagonal();
    Block<double> inside = copy(x.u, x.d);
    add_product(context, y.u, Small(-along.transpose()), inside);
    Block<double> outside = copy(y.v, y.d);
    add_product(context, x.v, Small(-along), outside);
    return std::sqrt(context.sum(inside.view(x.rank()).squaredNorm()) +
                     outside.view(y.rank()).squaredNorm());
}

}  // namespace

double norm_at_zero(const Subproblem& sub, Random& random) {
    Point zero = sub.point_from({});
    Residual<double> residual = settle(sub, zero);
    // For one value, blocks pay where the entries are past the cache and far outnumber the columns.
    const bool by_blocks = sub.entry_count >= std::max(1.5e6, 300 * sub.cols.occupied_count);
    const LowRank top = residual.triplets_after_step(
        zero.z, 1, {.check_ties = false, .accuracy = 1e-8, .by_blocks = by_blocks}, random);
    return top.rank() == 0 ? 0 : top.d[0];
}

Solution solve_by_svd(const Subproblem& sub, Point start, Monitor& monitor) {
    const Shrinkage& shrinkage = sub.shrinkage;
    const bool convex = shrinkage.kind == Penalty::soft;
    // The other penalties' thresholds depend on the step, which must not be longer than the
    // paper's.
    const double curvature = std::max(sub.lipschitz, convex ? 0 : sub.units.weight_scale);
    // A step moves Z by about the share of cells observed, so it is scaled by that to be judged.
    const double share = sub.density();
    // On a large problem the partial SVD is only as accurate as the last step's length calls for.
    const bool large = sub.entry_count >= 50'000;
    const double loosest = large ? 1e-3 : 1e-11;
    double accuracy = loosest;
    // The first steps on very sparse data would take in thousands of directions of noise, which
    // later ones drop. So a step adds only as many as about a second of Lanczos can find. Its
    // objective still falls, since the bound on its rank admits the present point.
    const auto growth = static_cast<Index>(std::clamp(2e8 / sub.entry_count, 8.0, 1e9));

    Solution solution{std::move(start)};
    Point& point = solution.point;

    Residual<double> residual = settle(sub, point);
    Index next_test = 1;
    while (true) {
        const Wanted wanted{
            .first_try = point.z.rank() + 4,
            .most = std::min({monitor.rank_max, sub.full_rank, point.z.rank() + growth}),
            .above = shrinkage.threshold(curvature) * (1 + 1e-12),
            .accuracy = accuracy,
            .by_blocks = large,
            .near_count = large ? point.z.rank() : 0};
        LowRank next = residual.triplets_after_step(point.z, 1 / curvature, wanted, monitor.random);
        for (double& value : next.d) value = shrinkage.step(value, curvature);
        const double step = distance(sub, next, point.z);
        point.z = std::move(next);
        if (point.z.rank() > 0)
            accuracy = std::clamp(0.03 * step * (point.z.d.tail(1)[0] + wanted.above) /
                                      std::pow(point.z.d[0] + wanted.above, 2),
                                  1e-13, loosest);
        residual = settle(sub, point);

        Snapshot state{point.z.rank(),
                       sub.objective(residual.loss, point.z.d, sub.squares(point.offsets))};
        state.step = step;
        solution.loss = residual.loss;
        solution.stationarity =
            monitor.stationarity(step * step * curvature * curvature / (2 * share), state.objective,
                                 share * point.z.d.squaredNorm() / 2);
        const bool stationary = solution.stationarity <= monitor.tolerance;
        const bool stuck = step <= 1e-14 * point.z.d.norm();
        const bool capped = point.z.rank() == monitor.rank_max;
        std::optional<Stop> stop;
        const auto test = [&](Effort effort) {
            const Certificate proof =
                monitor.certifier.certify(sub, to_factors<double>(sub, point, 0), effort);
            solution.slack = proof.slack;
            solution.loss = proof.loss;
            if (proof.passed || effort != Effort::verdict) state.slack = proof.slack;
            return proof;
        };
        if (!convex) {
            if (stationary) stop = Stop::converged;
        } else if (stuck ||
                   (monitor.iterations + 1 >= next_test &&
                    solution.stationarity * solution.stationarity <= monitor.tolerance / 10)) {
            const Effort when_moving = capped && stationary ? Effort::cause : Effort::verdict;
            const Certificate proof = test(stuck ? Effort::final : when_moving);
            next_test = monitor.iterations + 2 + monitor.iterations / 32;
            if (stuck) stop = Stop::precision;
            if (capped && stationary && proof.wants_more_rank) stop = Stop::rank_max;
            if (proof.passed) stop = Stop::converged;
        }
        if (!stop && stuck) stop = Stop::precision;
        const std::optional<Stop> told = monitor.record(state);
        if (!stop && told) stop = convex && test(Effort::bound).passed ? Stop::converged : told;
        if (!stop) continue;
        solution.stop = *stop;
        return solution;
    }
}

}  // namespace fastsoftimpute::detail
