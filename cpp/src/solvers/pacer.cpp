// The constants were chosen by counting passes over the entries on real and synthetic ratings and
// tables. The count changes by only a few percent around them.
#include "solvers/pacer.hpp"

namespace fastsoftimpute::detail {
namespace {

// Over-relaxation speeds up a dimension the more, the nearer its singular value is to the
// residual's.
constexpr double strong_relaxation = 1.2;
constexpr double weak_relaxation = 1.68;
constexpr double guard_relaxation = 1.6;

// A solve is slow if its progress falls by less than this factor a sweep, over `window` sweeps.
constexpr double slow_rate = 0.68;
constexpr std::size_t window = 3;
constexpr Index most_steps = 4;

// Rises from 1 to `top` over `length` sweeps: plain steps are best at damping a random start.
double ramp(Index age, double length, double top) {
    return 1 + std::min(1.0, static_cast<double>(age) / length) * (top - 1);
}

}  // namespace

Pacer::Pacer(const Subproblem& sub, Index rank_max, Index line, double rounding, bool warm)
    : sub_(sub),
      shrinkage_(sub.shrinkage),
      rank_max_(rank_max),
      line_(line),
      rounding_(rounding),
      warm_(warm) {
    // The first sweep is a power step on guards alone, which λ only scales. This keeps it in range.
    if (!warm && shrinkage_.kind != Penalty::hard)
        shrinkage_.lambda = std::max(shrinkage_.lambda, std::sqrt(sub.total_mass) / 30);
}

// At a λ far below the residual's spectrum, spare dimensions fit the gaps' pattern and take long to
// fade.
void Pacer::begin_descent(const Vector& values) {
    const double start =
        values.size() > 0 && sub_.density() < 1 ? values[values.size() / 2] / 2 : 0;
    shrinkage_.lambda = std::max(sub_.shrinkage.lambda, start);
}

// How much of a dimension's curvature is the ridge's: near 1 for a weak dimension.
double Pacer::ridge_share(const Vector& d, Index t) const {
    const double ridge = shrinkage_.slope(d[t]);
    return ridge > 0 && t < curvatures_.size() ? ridge / (ridge + curvatures_[t] * d[t]) : 0;
}

Pace Pacer::pace(const Vector& d, bool last) const {
    const Index age = sweeps_ + (warm_ ? 2 : 0);
    // Each of two slowdowns takes the weak dimensions' ω a quarter of the way to 2.
    const double boost = std::pow(0.75, in_valley() ? 0 : std::min<Index>(slowdowns_, 2));
    const double strong =
        sub_.density() == 1 || uses_momentum() ? 1 : ramp(age, 2, strong_relaxation);
    // Only with one ω for all dimensions, and exact steps, is a sweep sure to lower the objective.
    const double weak =
        rises_ < 3 && !last ? ramp(age, 2, 2 - (2 - weak_relaxation) * boost) : strong;
    const auto relaxation = [&](Index t) {
        const double share = ridge_share(d, t);
        return takes_momentum(share) ? 1 : strong + (weak - strong) * share * share;
    };
    return {
        .shrinkage = shrinkage_,
        .relaxation = Vector::NullaryExpr(d.size(), relaxation),
        .guard_relaxation = ramp(sweeps_ - last_growth_, 3, 2 - (2 - guard_relaxation) * boost),
        .offset_relaxation = strong,
        .steps = steps_,
        .sampled = rises_ == 0 && !last && steps_ == 1 && shrinkage_.kind == Penalty::soft &&
                   !sub_.has_entry_weights(),
        .phase = static_cast<std::uint32_t>(sweeps_ * 25033)};  // 2¹⁶ over the golden ratio squared
}

// Nesterov's sequence.
double Pacer::momentum() const { return static_cast<double>(run_) / static_cast<double>(run_ + 3); }

Vector Pacer::dimension_momentum(const Vector& d) const {
    return Vector::NullaryExpr(
        d.size(), [&](Index t) { return takes_momentum(ridge_share(d, t)) ? momentum() : 0; });
}

// Weak dimensions do better with over-relaxation. The thresholding step rescales the very weakest
// so much that their last move says nothing.
bool Pacer::takes_momentum(double ridge_share) const {
    return uses_momentum() && ridge_share < (in_valley() ? 0.99 : 0.75);
}

void Pacer::observe(double objective, double leftover) {
    // Where the rows are solved before their last step, it is the alternation that is slow.
    if (steps_ > 1 && leftover < 0.02 && !in_valley()) --steps_;
    if (objective > objective_ * (1 + 4 * rounding_)) {
        restart_ = true;
        if (run_ <= 2) {  // Too early for momentum to be the cause.
            caution_ = std::min(2 * caution_, 1e12);
            ++rises_;
        }
    }
    objective_ = objective;
}

const Vector& Pacer::set_curvatures(const Vector& estimate) {
    curvatures_ = (estimate * caution_).cwiseMin(sub_.lipschitz);
    return curvatures_;
}

// As many dimensions as fit in the cache lines that `wanted` takes.
Index Pacer::dimensions_for(Index wanted) const {
    const Index offsets = offset_dimensions(sub_);
    const Index lines =
        std::max<Index>(1, (std::min(wanted, rank_max_) + offsets + line_ - 1) / line_);
    return std::min(sub_.full_rank, lines * line_ - offsets);
}

Index Pacer::first_dimensions(Index rank) const {
    if (shrinkage_.kind == Penalty::hard) return rank_max_;
    return dimensions_for(rank > 0 ? rank + 4 : 14);
}

Index Pacer::choose_dimensions(const Frame& frame, Index dimensions, double progress) const {
    const Index rank = frame.d.size();
    if (shrinkage_.kind == Penalty::hard) return rank;
    // Ritz values rise as the guards converge, so those just under λ may be about to pass it.
    const bool young = sweeps_ - last_growth_ <= 3;
    const Index spare =
        (frame.guard_values.array() < (young ? 0.9 : 0.97) * shrinkage_.lambda).count();
    // Until the dimensions have caught the signal and the objective's fall has slowed, the
    // residual's spectrum is higher than it will be.
    const bool slowing = sweeps_ > 1 && progress < (progress < last_progress_ ? 0.05 : 0.003);
    if (spare == 0 && dimensions - rank < 8 && slowing) {
        return std::max(dimensions,
                        dimensions_for(dimensions <= 16 ? dimensions * 5 / 2 : dimensions * 2));
    }
    // Past a wide gap in the spectrum, one guard is enough.
    const bool past_gap =
        sweeps_ - last_growth_ >= 2 && spare > 0 && frame.guard_values[0] < 0.8 * shrinkage_.lambda;
    if (past_gap && at_target()) return std::min(dimensions, dimensions_for(rank + 1));
    const bool settled = !young && progress < 1e-3 && at_target();
    return settled ? std::min(dimensions, dimensions_for(dimensions - spare + 4)) : dimensions;
}

// A slow solve gets a second conjugate-gradient step, then momentum, then more steps.
void Pacer::adapt_effort(double progress) {
    // Below the objective's rounding, only the growth of the steps shows that momentum has
    // overshot.
    least_progress_ = run_ <= 1 ? progress : std::min(least_progress_, progress);
    if (progress < 100 * rounding_ && progress > 1.3 * least_progress_) restart_ = true;
    if (uses_momentum()) run_ = restart_ ? 0 : run_ + 1;
    restart_ = false;

    if (progress > 0.02 && sweeps_ < 20)
        progress_.clear();  // Far from the minimum there is no rate.
    progress_.push_back(progress);
    if (progress_.size() <= window) return;
    if (progress <= progress_[progress_.size() - 1 - window] * std::pow(slow_rate, window)) return;
    if (++slowdowns_ > 1 && !uses_momentum()) {
        run_ = 0;
    } else {
        steps_ = std::min(most_steps, steps_ + 1);
    }
    progress_.clear();
}

Index Pacer::plan(const Frame& frame, Index rank_before, Index dimensions, double progress) {
    ++sweeps_;
    // A thresholding step that keeps undoing its last one is too long.
    const bool swung = frame.drift * drift_ < 0 && std::abs(frame.drift) > std::abs(drift_) / 2;
    swings_ = swung ? swings_ + 1 : 0;
    drift_ = frame.drift;
    caution_ = swings_ >= 2 ? std::min(1.4 * caution_, 1e12) : std::max(1.0, 0.98 * caution_);

    if (frame.d.size() != rank_before) last_rank_change_ = sweeps_;
    Index next = choose_dimensions(frame, dimensions, progress);
    // Dimensions that are dropping out while the objective still falls are no sign of a need for
    // more.
    if (frame.d.size() < rank_before && progress > 0.003) next = std::min(next, dimensions);
    if (next > dimensions) {
        last_growth_ = sweeps_;
        progress_.clear();
    }
    adapt_effort(progress);
    last_progress_ = progress;
    if (!at_target() && progress < 0.1) {
        shrinkage_.lambda = std::max(sub_.shrinkage.lambda, shrinkage_.lambda / 2);
        objective_ = std::numeric_limits<double>::infinity();
    }
    return next;
}

}  // namespace fastsoftimpute::detail
