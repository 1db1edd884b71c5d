// The fast solver. ‖Z‖_* is the least ½(‖A‖² + ‖B‖²) over Z = A Bᵀ, so with enough lanes the
// factored problem has the same minimum. Each iteration sweeps the rows, then the columns, then
// finds the frame.
#include "solvers/certificate.hpp"
#include "solvers/frame.hpp"
#include "solvers/half_sweep.hpp"
#include "solvers/monitor.hpp"
#include "support/knob.hpp"

namespace fastsoftimpute::detail {
namespace {

template <class Real>
class Sweeps {
public:
    static constexpr double rounding = Factors<Real>::rounding;
    static constexpr bool narrow = std::is_same_v<Real, float>;

    Sweeps(const Task& task, Point start, Monitor& monitor)
        : task_(task),
          monitor_(monitor),
          tiles_(task.piece->tiles<Real>(task.context.team, task.units)),
          kind_(task.shrinkage.kind),
          lambda_(task.shrinkage.lambda),
          rank_max_(std::min(monitor.rank_max, task.full_rank)),
          curvature_(task.total_mass / (task.rows.occupied_count * task.cols.occupied_count)) {
        start.z.truncate(rank_max_);
        const Index rank = start.z.rank();
        const Index lanes =
            kind_ == Penalty::hard
                ? rank_max_
                : lanes_for(rank > 0 ? rank + 4 : static_cast<Index>(knob("FIRST", 14)));
        factors_ = to_factors<Real>(task, start, lanes);
        const Small unit = start.z.d.cwiseSqrt().cwiseInverse().asDiagonal();
        if (lanes > rank)
            adopt_frame(task, {unit, unit, start.z.d}, lanes, factors_, monitor.random);
        if (kind_ == Penalty::hard) activate_guards();
        warm_ = rank > 0;
    }

    // Returns nothing if float32 has taken it as far as it can.
    std::optional<Solution> run() {
        while (true) {
            const Pace pace = choose_pace();
            const double offset_squares = task_.has_offsets() ? recentre_offsets() : 0;
            const HalfSweep rows = sweep_rows(task_, factors_, pace);
            const Snapshot before{factors_.rank(),
                                  task_.objective(rows.loss, factors_.d, offset_squares),
                                  unmeasured};
            // A sweep measures the loss of the point that it starts from, so reports run one
            // behind.
            std::optional<Stop> told = sweeps_ > 0 ? monitor_.record(before) : std::nullopt;
            if (monitor_.iterations + 1 >= monitor_.max_iterations && !told)
                told = Stop::max_iterations;
            observe(before.objective);
            const HalfSweep cols = sweep_cols(task_, *tiles_, factors_, pace, gradient_);
            ++sweeps_;

            Frame frame = find_frame(task_, factors_);
            double promise = rows.promise + cols.promise;
            if (kind_ != Penalty::hard) {
                estimate_curvature(cols.energy,
                                   energy(task_.cols.context, factors_.b, task_.cols.mass.data()),
                                   frame);
                // At first the residual still holds what the offsets are about to take.
                const bool waiting = task_.has_offsets() && sweeps_ == 1 && !warm_;
                const Threshold threshold{curvature_ * caution_, knob("WEAK", 0.2),
                                          resolution(monitor_.tolerance), waiting ? 0 : rank_max_};
                promise += threshold_weak_lanes(task_, factors_, gradient_, threshold, frame);
            }
            promises_.push_back(promise);
            const double objective = task_.objective(cols.loss, frame.d, offset_squares);
            const double fit_size = curvature_ * frame.d.squaredNorm() / 2;
            stationarity_ = monitor_.stationarity(
                promise, objective,
                fit_size + (task_.has_offsets() ? task_.total_mass * rounding : 0));
            const bool near = promise <= monitor_.tolerance * objective * knob("NEAR", 0.2) ||
                              stationarity_ <= monitor_.tolerance;
            const Index lanes = choose_lanes(frame, promise / objective);
            const bool growing = lanes > factors_.lanes();
            double estimate = std::numeric_limits<double>::infinity();
            if (kind_ == Penalty::soft && near && !growing) {
                estimate =
                    rough_slack(task_, cols.loss, frame.d, norm_in_frame(task_, gradient_, frame)) /
                    objective;
            }
            if (knob("TRACE", 0) > 0) {
                printf(
                    "%3ld %s k=%ld r=%ld->%ld f=%.10g promise=%.2e est=%.2e h=%.3g c=%g steps=%ld "
                    "guards %.3f..%.3f\n",
                    monitor_.iterations, narrow ? "f" : "d", factors_.lanes(), factors_.rank(),
                    frame.d.size(), task_.to_user_objective(before.objective), promise / objective,
                    estimate, curvature_, caution_, pace.steps,
                    frame.guard_values.size() ? frame.guard_values[0] / lambda_ : 0,
                    frame.guard_values.size() ? frame.guard_values.tail(1)[0] / lambda_ : 0);
            }
            if (frame.d.size() != factors_.rank()) last_rank_change_ = sweeps_;
            if (growing) last_growth_ = sweeps_;
            adopt_frame(task_, frame, lanes, factors_, monitor_.random);

            // Below this, steps are rounding error.
            const bool exhausted =
                promise <=
                std::pow(knob("FLOOR", 8) * rounding, 2) *
                    (fit_size + objective + (task_.has_offsets() ? task_.total_mass / 100 : 0));
            exhausted_ = exhausted && !growing ? exhausted_ + 1 : 0;
            if (std::optional<Solution> solution = try_to_stop(estimate, growing, told))
                return solution;
            if (narrow && (exhausted_ > 0 || (monitor_.tolerance < 1e-5 &&
                                              near_floor(promise, objective, estimate)))) {
                monitor_.record({factors_.rank(), unmeasured});
                return std::nullopt;
            }
        }
    }

    Point point() const { return to_point(task_, factors_); }

private:
    bool near_floor(double promise, double objective, double estimate) const {
        return estimate < 1e-5 || promise < 1e-10 * objective;
    }

    // As many lanes as fit in the cache lines that `wanted` takes.
    Index lanes_for(Index wanted) const {
        const Index offsets = offset_lanes(task_);
        return std::min(task_.full_rank,
                        Block<Real>::padded(std::min(wanted, rank_max_) + offsets) - offsets);
    }

    // With no penalty a lane's size is arbitrary: the first row sweep fits a to whatever b holds.
    void activate_guards() {
        const Index rank = factors_.rank();
        const Index lanes = factors_.lanes();
        const Random stream = monitor_.random.next();
        for (Index j = 0; j < task_.cols.size(); ++j) {
            for (Index t = rank; t < lanes; ++t)
                factors_.b[j][t] =
                    static_cast<Real>(stream.at(j * lanes + t) * task_.cols.occupied[j]);
        }
        factors_.d.conservativeResizeLike(Vector::Zero(lanes));
        factors_.guards = 0;
    }

    // Moves the offsets' means into the mean, where they cost nothing. Returns ‖α‖² + ‖β‖².
    double recentre_offsets() {
        const auto recentre = [&](const Side& side, Block<Real>& factor, Index lane) {
            if (!side.has_offsets) return 0.0;
            auto column = factor.view(factor.width()).col(lane);
            Vector offsets = column.template cast<double>();
            const double shift = side.context.sum(offsets.sum()) / side.occupied_count;
            offsets -= shift * side.occupied;
            column = offsets.cast<Real>();
            factors_.mean += shift;
            return side.context.sum(offsets.squaredNorm());
        };
        const double rows = recentre(task_.rows, factors_.a, factors_.row_offset_lane());
        return rows + recentre(task_.cols, factors_.b, factors_.col_offset_lane());
    }

    void observe(double objective) {
        if (sweeps_ > 1 && objective > objective_ * (1 + 4 * rounding)) {
            caution_ = std::min(2 * caution_, std::max(1.0, task_.lipschitz() / curvature_));
            ++rises_;
        }
        objective_ = objective;
    }

    // h ≈ (Σ mass · u²)(Σ mass · v²) / total mass, as if rows and columns met independently.
    void estimate_curvature(const Vector& a_energy, const Vector& b_energy, const Frame& frame) {
        const Index k = factors_.lanes();
        if (k == 0) return;
        const Index count = std::min<Index>(k, 16);
        const Eigen::ArrayXd norms =
            (frame.a_squares.tail(count).array() * frame.b_squares.tail(count).array());
        const Eigen::ArrayXd each = a_energy.segment(k - count, count).array() *
                                    b_energy.segment(k - count, count).array() / norms;
        const double most = (norms > 0).select(each, 0).maxCoeff() / task_.total_mass;
        if (most > 0) curvature_ = most;
    }

    Pace choose_pace() const {
        const double ramp =
            std::min(1.0, static_cast<double>(sweeps_ + (warm_ ? 2 : 0)) / knob("RAMP", 3));
        const double weak = 1 + ramp * (knob("OMEGA_WEAK", 1.6) - 1);
        const double strong = 1 + ramp * (knob("OMEGA_STRONG", 1.3) - 1);
        Pace pace{
            Vector(factors_.rank()),
            1 + std::min(1.0, static_cast<double>(sweeps_ - last_growth_) / knob("GRAMP", 3)) *
                    (knob("OMEGA_GUARD", 1.6) - 1),
            strong,
            static_cast<Index>(knob("CG", 1)),
            rises_ < 2 && knob("SAMPLE", 8) > 0,
            static_cast<std::uint32_t>(sweeps_ * 25033)};
        for (Index t = 0; t < factors_.rank(); ++t) {
            const double ridge = task_.shrinkage.slope(factors_.d[t]);
            const double share =
                ridge > 0 && rises_ < 4 ? ridge / (ridge + curvature_ * factors_.d[t]) : 0;
            pace.relaxation[t] = strong + (weak - strong) * std::pow(share, knob("OMEGA_POWER", 2));
        }
        return pace;
    }

    Index choose_lanes(const Frame& frame, double progress) const {
        const Index rank = frame.d.size();
        const Index lanes = factors_.lanes();
        if (kind_ == Penalty::hard) return rank;
        const auto spare = static_cast<Index>(knob("SPARE", 3));
        if (lanes - rank < spare && progress < knob("SETTLED", 0.05)) {
            return lanes_for(std::max(
                lanes + 1, static_cast<Index>(static_cast<double>(rank) * knob("GROW", 1.6))));
        }
        if (sweeps_ - last_growth_ > 3 && progress < 1e-3)
            return std::min(lanes, lanes_for(rank + 2 * spare + rank / 16));
        return lanes;
    }

    std::optional<Solution> try_to_stop(double estimate, bool growing, std::optional<Stop> told) {
        const double tolerance = monitor_.tolerance;
        if (!narrow && exhausted_ >= 10 && !told) told = Stop::precision;
        const bool stationary = stationarity_ <= tolerance && !growing;
        if (kind_ != Penalty::soft) {
            const bool settled = kind_ == Penalty::hard
                                     ? sweeps_ > 1
                                     : sweeps_ - std::max(last_rank_change_, last_growth_) >= 4;
            if (stationary && settled) told = Stop::converged;
            if (!told) return std::nullopt;
            const double loss = residual_of(task_, factors_).loss;
            return finish(
                loss, task_.objective(loss, factors_.d, task_.squares(offsets_of(task_, factors_))),
                unmeasured, *told);
        }
        const bool capped = factors_.rank() == monitor_.rank_max && stationary;
        const bool due = sweeps_ >= next_test_ && (capped || estimate * optimism_ <= tolerance) &&
                         !(narrow && tolerance < 1e-5 && !capped);
        if (!due && !told) return std::nullopt;

        const Effort effort = capped ? Effort::cause : (told ? Effort::bound : Effort::verdict);
        const Certificate proof = certify(task_, factors_, tolerance, effort, monitor_.random);
        if (capped && proof.wants_more_rank) told = Stop::rank_max;
        if (proof.passed) told = Stop::converged;
        if (told) return finish(proof.loss, proof.objective, proof.slack, *told);
        if (estimate > 0 && std::isfinite(estimate))
            optimism_ = std::clamp(proof.least_slack / proof.objective / estimate, 1.0, 4.0);
        next_test_ = sweeps_ + 1 + ++failures_ / 2 + sweeps_ / 20;
        return std::nullopt;
    }

    Solution finish(double loss, double objective, double slack, Stop stop) {
        monitor_.record({factors_.rank(), objective, slack});
        return {point(), loss, slack, stationarity_, stop};
    }

    const Task& task_;
    Monitor& monitor_;
    std::shared_ptr<const Tiles<Real>> tiles_;
    Penalty kind_;
    double lambda_;
    Index rank_max_;
    double curvature_;
    Factors<Real> factors_;
    Block<Real> gradient_;
    bool warm_ = false;
    std::vector<double> promises_;
    Index sweeps_ = 0, last_growth_ = 0, last_rank_change_ = 0, next_test_ = 0, failures_ = 0,
          rises_ = 0, exhausted_ = 0;
    double objective_ = 0, caution_ = 1, optimism_ = 1, stationarity_ = 0;
};

}  // namespace

Solution solve_by_sweeps(const Task& task, Point start, Monitor& monitor) {
    const double lambda = task.shrinkage.lambda;
    const bool in_range = task.shrinkage.kind == Penalty::hard ||
                          (lambda > 1e-6 * std::sqrt(task.total_mass) && lambda < 1e10);
    if (task.entry_count >= 4096 && in_range && task.total_mass > 1e-3 * task.entry_count &&
        knob("FLOAT", 1) > 0) {
        Sweeps<float> sweeps(task, std::move(start), monitor);
        if (std::optional<Solution> solution = sweeps.run()) return std::move(*solution);
        start = sweeps.point();
    }
    return *Sweeps<double>(task, std::move(start), monitor).run();
}

}  // namespace fastsoftimpute::detail
