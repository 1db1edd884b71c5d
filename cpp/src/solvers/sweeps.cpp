// The fast solver. ‖Z‖_* is the least ½(‖A‖² + ‖B‖²) over Z = A Bᵀ, so with enough dimensions the
// factored problem has the same minimum. Each iteration sweeps the rows, then the columns, then
// finds the frame.
#include "certificate/certificate.hpp"
#include "objective/data_term.hpp"
#include "objective/offsets.hpp"
#include "solvers/pacer.hpp"
#include "solvers/policies/test_schedule.hpp"
#include "solvers/solvers.hpp"

namespace fastsoftimpute::detail {
namespace {

// Float32 can certify a gap of this size, and is left behind on the way to a smaller one.
constexpr double float_tolerance = 1e-5;
// Below this many entries, and numbers in the factors, the sweeps are not where the time goes.
constexpr double few_entries = 16'384;
constexpr double few_numbers = 100'000;

// What an iteration learns without another pass over the entries.
struct Signs {
    double objective = 0;  // Of the point that it started from.
    double progress = 0;   // The decrease that it predicted, as a share of the objective.
    double stationarity = 0;
    double gap = std::numeric_limits<double>::infinity();  // An estimate, once that is near.
    bool in_transit = false;   // It has added dimensions, or is not yet at the problem's λ.
    bool in_rounding = false;  // Its steps were rounding error.
};

template <class Real>
class Sweeps {
public:
    static constexpr double rounding = Factors<Real>::rounding;
    static constexpr bool narrow = std::is_same_v<Real, float>;

    Sweeps(const Subproblem& sub, Point start, bool warm, Monitor& monitor)
        : sub_(sub),
          monitor_(monitor),
          kind_(sub.shrinkage.kind),
          rank_max_(std::min(monitor.rank_max, sub.full_rank)),
          warm_(warm),
          pacer_(sub, rank_max_, Block<Real>::line, rounding, monitor.tolerance, warm) {
        start.z.truncate(rank_max_);
        const Index dimensions = pacer_.first_dimensions(start.z.rank());
        factors_ = to_factors<Real>(sub, start, dimensions);
        if (dimensions > factors_.rank())
            adopt_frame(sub, present_frame(sub, factors_), dimensions, factors_, monitor.random);
        if (kind_ == Penalty::hard) activate_guards();
        if (warm) {
            // The objective is at least the penalty, and may be as near the minimum as was asked.
            const auto second = [&](const Side& side, const Block<Real>& factor) {
                return moments(side.context, factor, side.mass.data(), factors_.squares()).second;
            };
            choose_precision(second(sub.rows, factors_.a), second(sub.cols, factors_.b),
                             sub.objective(0, factors_.d, 0), monitor.tolerance / 10);
        } else {
            choose_precision({}, {}, 1, 1);
        }
    }

    // Returns nothing if float32 has taken it as far as it can.
    std::optional<Solution> run() {
        Index sweeps_in_rounding = 0;
        while (true) {
            const Index rank = factors_.rank();
            const bool last =
                monitor_.iterations + (pacer_.sweeps() > 0 ? 2 : 1) >= monitor_.max_iterations;
            const Signs signs = iterate(last);
            // A sweep measures the point that it starts from, so the reports run one behind.
            std::optional<Stop> stop =
                pacer_.sweeps() > 1 ? monitor_.record({rank, signs.objective}) : std::nullopt;
            if (last && !stop) stop = Stop::max_iterations;
            sweeps_in_rounding =
                signs.in_rounding && !signs.in_transit ? sweeps_in_rounding + 1 : 0;
            if (!narrow && sweeps_in_rounding >= 20 && !stop) stop = Stop::precision;
            if (auto solution = kind_ == Penalty::soft ? try_certificate(signs, stop)
                                                       : try_stationarity(signs, stop))
                return solution;
            const bool at_float_tolerance = monitor_.tolerance < float_tolerance &&
                                            (signs.gap < float_tolerance || signs.progress < 1e-10);
            if (narrow && (sweeps_in_rounding > 1 || at_float_tolerance)) return std::nullopt;
        }
    }

    Point point() const { return to_point(sub_, factors_); }

private:
    // With no penalty a dimension's size is arbitrary: the first row sweep fits a to whatever b
    // holds.
    void activate_guards() {
        factors_.b.view(factors_.dimensions()).rightCols(factors_.guards) /=
            static_cast<Real>(std::sqrt(factors_.guard_norm2));
        factors_.d.conservativeResizeLike(Vector::Zero(factors_.dimensions()));
        factors_.guards = 0;
    }

    // Takes each factor's second moments.
    void choose_precision(const Vector& a, const Vector& b, double objective, double progress) {
        if (sub_.context.kernels<Real>().bfloat)
            pacer_.choose_precision(a.cwiseProduct(b) / (2 * sub_.total_mass * objective),
                                    progress);
    }

    Signs iterate(bool last) {
        recentre_offsets(sub_, factors_);
        if (before_.width() > 0) recentre_offsets(sub_, before_);
        const double speed =
            before_.width() > 0
                ? (factors_.b.view(factors_.rank()) - before_.b.view(factors_.rank())).squaredNorm()
                : 0;
        if (pacer_.acceleration().uses_momentum() && !last) {
            extrapolate(sub_, pacer_.dimension_momentum(factors_.d),
                        pacer_.acceleration().momentum(), factors_, before_);
        }
        const Pace pace = pacer_.pace(factors_.d, last);
        HalfSweep rows = sweep_rows(sub_, factors_, pace);
        HalfSweep cols = sweep_cols(sub_, factors_, pace, gradient_);
        // The ridge stands for the penalty's tangent at d.
        double working = (rows.loss + rows.ridge + cols.ridge) / 2;
        if (!last && pacer_.shares_frame(factors_.width())) {
            rows = sweep_rows(sub_, factors_, pace);
            cols = sweep_cols(sub_, factors_, pace, gradient_);
        }

        Signs signs{working};
        for (const double d : factors_.d) {
            working += pace.shrinkage.value(d) - pace.shrinkage.slope(d) * d;
            signs.objective += sub_.shrinkage.value(d) - pace.shrinkage.slope(d) * d;
        }

        Frame frame = find_frame(sub_, factors_, pace.shrinkage);
        const double decrement = rows.decrement + cols.decrement +
                                 (kind_ == Penalty::hard ? 0 : threshold(cols.other, frame));

        const double fit_size = sub_.density() * frame.d.squaredNorm() / 2 +
                                (sub_.has_offsets() ? sub_.total_mass / 100 : 0);
        signs.progress = decrement > 0 ? decrement / working : 0;
        signs.stationarity = monitor_.stationarity(decrement + pacer_.headroom().excess() * working,
                                                   working, fit_size);
        signs.in_rounding = decrement <= 64 * rounding * rounding * (fit_size + working);
        signs.in_transit = !pacer_.at_target();
        const double leftover = (rows.leftover + cols.leftover) / (rows.decrement + cols.decrement);
        const Index dimensions = pacer_.plan(frame, factors_.rank(), factors_.dimensions(),
                                             {working, signs.progress, leftover, speed});
        signs.in_transit |= dimensions > factors_.dimensions();
        choose_precision(cols.other.second, rows.other.second, working, signs.progress);
        const bool near = signs.progress <= monitor_.tolerance / 10 ||
                          signs.stationarity <= monitor_.tolerance / 10;
        if (kind_ == Penalty::soft && near && !signs.in_transit) {
            double alignment = 0;
            for (const double d : frame.d) alignment += d * pace.shrinkage.slope(d);
            const double sigma = norm_in_frame(sub_, gradient_, frame);
            signs.gap =
                working > 0 ? rough_slack(sub_, cols.loss, frame.d, alignment, sigma) / working : 0;
        }
        adopt_frame(sub_, frame, dimensions, factors_, monitor_.random);
        if (before_.width() > 0) adopt_frame(sub_, frame, dimensions, before_, monitor_.random);
        return signs;
    }

    double threshold(const Moments& of_a, Frame& frame) {
        const Moments of_b =
            moments(sub_.cols.context, factors_.b, sub_.cols.mass.data(), factors_.squares());
        const Vector& curvatures =
            pacer_.set_curvatures(estimate_curvatures(sub_, frame, of_a, of_b));
        const double least = resolution(monitor_.tolerance);
        const double weak = pacer_.acceleration().weak_below();
        if (pacer_.sweeps() == 0 && !warm_) {
            threshold_weak_dimensions(sub_, factors_, gradient_,
                                      {pacer_.shrinkage(), least, weak, 0}, curvatures, frame);
            pacer_.begin_descent(frame.guard_values);
            // The residual still holds what the offsets are about to take.
            if (sub_.has_offsets()) return sub_.total_mass;
        }
        return threshold_weak_dimensions(sub_, factors_, gradient_,
                                         {pacer_.shrinkage(), least, weak, rank_max_}, curvatures,
                                         frame);
    }

    std::optional<Solution> try_stationarity(const Signs& signs, std::optional<Stop> stop) {
        const bool settled =
            kind_ == Penalty::hard ? pacer_.sweeps() > 1 : pacer_.sweeps_since_change() >= 4;
        if (signs.stationarity <= monitor_.tolerance && settled && !signs.in_transit)
            stop = Stop::converged;
        if (!stop) return std::nullopt;
        return finish(loss_of(sub_, factors_), unmeasured, signs, *stop);
    }

    std::optional<Solution> try_certificate(const Signs& signs, std::optional<Stop> stop) {
        const double tolerance = monitor_.tolerance;
        const bool capped = factors_.rank() == monitor_.rank_max &&
                            signs.stationarity <= tolerance && !signs.in_transit;
        schedule_.next_sweep(signs.objective);
        const bool likely =
            schedule_.likely(signs.gap, tolerance, factors_.width() <= 3 * Block<Real>::line) &&
            (!pacer_.acceleration().uses_momentum() || schedule_.level(tolerance)) &&
            !(narrow && tolerance < float_tolerance);
        if (!stop && !(schedule_.ready() && (capped || likely))) return std::nullopt;

        if ((stop || capped) && !monitor_.bound_gap) {
            const double loss = loss_of(sub_, factors_);
            const double squares = sub_.squares(offsets_of(sub_, factors_));
            return finish(loss, sub_.objective(loss, {}, squares), signs,
                          stop.value_or(Stop::rank_max));
        }
        const Effort effort = capped ? Effort::cause : (stop ? Effort::bound : Effort::verdict);
        const Certificate proof = monitor_.certifier.certify(sub_, factors_, effort);
        if (capped && proof.wants_more_rank) stop = Stop::rank_max;
        if (proof.passed) stop = Stop::converged;
        if (stop)
            return finish(proof.loss, proof.slack - sub_.shrinkage.lambda * factors_.d.sum(), signs,
                          *stop);
        if (proof.missing_direction.size() > 0) replace_last_guard(proof.missing_direction);
        if (signs.gap > 0 && likely)
            schedule_.note_shortfall(proof.least_slack / proof.objective / signs.gap);
        schedule_.note_failure();
        return std::nullopt;
    }

    // The guards could take long to find by themselves a direction that is nearly orthogonal to
    // them.
    void replace_last_guard(const Vector& direction) {
        if (factors_.guards == 0) return;
        const Index last = factors_.dimensions() - 1;
        factors_.a.view(factors_.width()).col(last).setZero();  // The next row sweep fills it in.
        factors_.b.view(factors_.width()).col(last) =
            (std::sqrt(factors_.guard_norm2) *
             direction.cwiseProduct(sub_.cols.inverse_root_penalty))
                .template cast<Real>();
    }

    // The slack is given without λ Σ d, which is measured again here in float64.
    Solution finish(double loss, double partial_slack, const Signs& signs, Stop stop) {
        Solution solution{point(), loss, 0, signs.stationarity, stop};
        const Vector& d = solution.point.z.d;
        solution.slack = partial_slack + sub_.shrinkage.lambda * d.sum();
        if (stop != Stop::callback) {
            monitor_.record({d.size(),
                             sub_.objective(loss, d, sub_.squares(solution.point.offsets)),
                             solution.slack});
        }
        return solution;
    }

    const Subproblem& sub_;
    Monitor& monitor_;
    Penalty kind_;
    Index rank_max_;
    bool warm_;
    Pacer pacer_;
    Factors<Real> factors_;
    Factors<Real> before_;  // The last iterate, once there is momentum.
    Block<Real> gradient_;
    TestSchedule schedule_;
};

bool suits_float(const Subproblem& sub, Index rank) {
    const Shrinkage& shrinkage = sub.shrinkage;
    const bool in_range =
        shrinkage.kind == Penalty::hard ||
        (shrinkage.lambda > 1e-6 * std::sqrt(sub.total_mass) && shrinkage.lambda < 1e10);
    const double numbers =
        (sub.rows.occupied_count + sub.cols.occupied_count) * static_cast<double>(rank);
    return (sub.entry_count >= few_entries || numbers >= few_numbers) && in_range &&
           sub.total_mass > 1e-3 * sub.entry_count;
}

}  // namespace

Solution solve_by_sweeps(const Subproblem& sub, Point start, Monitor& monitor) {
    bool warm = start.z.rank() > 0;
    if (!warm && sub.has_offsets() && sub.entry_count < few_entries) {
        Residual<double> residual = residual_of(sub, to_factors<double>(sub, start, 0));
        refit_offsets(sub, residual.values.data(), start.offsets, sub.offset_ridge);
    }
    if (suits_float(sub, start.z.rank())) {
        Sweeps<float> sweeps(sub, std::move(start), warm, monitor);
        if (std::optional<Solution> solution = sweeps.run()) return std::move(*solution);
        start = sweeps.point();
        warm = true;
    }
    // NOLINTNEXTLINE(bugprone-unchecked-optional-access): only float32 returns nothing.
    return *Sweeps<double>(sub, std::move(start), warm, monitor).run();
}

}  // namespace fastsoftimpute::detail
