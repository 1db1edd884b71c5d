#include "solvers/pacer.hpp"

#include "support/knob.hpp"

namespace fastsoftimpute::detail {

Pacer::Pacer(const Task& task, Index rank_max, Index line, double rounding, bool warm)
    : task_(task),
      shrinkage_(task.shrinkage),
      rank_max_(rank_max),
      line_(line),
      rounding_(rounding),
      warm_(warm) {
    // The first sweep is a power step on guards alone, which λ only scales. This keeps it in range.
    if (!warm && shrinkage_.kind != Penalty::hard)
        shrinkage_.lambda = std::max(shrinkage_.lambda, std::sqrt(task.total_mass) / 30);
}

void Pacer::begin_descent(const Vector& values) {
    const double start =
        values.size() > 0 && task_.density() < 1 ? knob("C0", 0.5) * values[values.size() / 2] : 0;
    shrinkage_.lambda = std::max(task_.shrinkage.lambda, start);
}

// How much of a lane's curvature is the ridge's: near 1 for a weak lane.
double Pacer::ridge_share(const Vector& d, Index t) const {
    const double ridge = shrinkage_.slope(d[t]);
    return ridge > 0 && t < curvatures_.size() ? ridge / (ridge + curvatures_[t] * d[t]) : 0;
}

Pace Pacer::pace(const Vector& d, bool last) const {
    const auto ramp = [](Index age, double length, double top) {
        return 1 + std::min(1.0, static_cast<double>(age) / length) * (top - 1);
    };
    const Index age = sweeps_ + (warm_ ? static_cast<Index>(knob("WARM_AGE", 2)) : 0);
    const double strong = uses_momentum() || task_.density() == 1
                              ? knob("M_STRONG", 1)
                              : ramp(age, knob("RAMP", 3), knob("OMEGA_STRONG", 1.2));
    const double weak =
        uses_momentum() ? knob("M_WEAK", 1) : ramp(age, knob("RAMP", 3), knob("OMEGA_WEAK", 1.6));
    const bool bold = rises_ < 3 && !last;
    Pace pace{.shrinkage = shrinkage_,
              .relaxation = Vector::NullaryExpr(
                  d.size(),
                  [&](Index t) {
                      return strong + (bold ? (weak - strong) * std::pow(ridge_share(d, t),
                                                                         knob("OMEGA_POWER", 2))
                                            : 0);
                  }),
              .guard_relaxation =
                  ramp(sweeps_ - last_growth_, knob("GRAMP", 3), knob("OMEGA_GUARD", 1.6)),
              .offset_relaxation = strong,
              .steps = steps_,
              .sampled = rises_ == 0 && !last && steps_ == 1 && shrinkage_.kind == Penalty::soft &&
                         !task_.entries().weighted() && knob("SAMPLE", 2) > 0,
              .phase = static_cast<std::uint32_t>(sweeps_ * 25033)};
    return pace;
}

double Pacer::momentum() const {
    const auto run = static_cast<double>(run_);
    return std::clamp((run - knob("B0", 0)) / (run + knob("B1", 3)), 0.0, knob("BMAX", 0.999));
}

Vector Pacer::lane_momentum(const Vector& d) const {
    return Vector::NullaryExpr(d.size(), [&](Index t) {
        return ridge_share(d, t) < knob("BSHARE", 0.99) ? momentum() : 0;
    });
}

void Pacer::observe(double objective) {
    if (objective > objective_ * (1 + 4 * rounding_)) {
        if (run_ <= 2) {
            caution_ = std::min(2 * caution_, 1e12);
            ++rises_;
        }
        restart_ = true;
        if (knob("TRACE", 0) > 0) printf("   rise\n");
    }
    objective_ = objective;
}

Vector& Pacer::set_curvatures(const Vector& estimate) {
    curvatures_ = (estimate * caution_).cwiseMin(task_.lipschitz);
    return curvatures_;
}

// As many lanes as fit in the cache lines that `wanted` takes.
Index Pacer::lanes_for(Index wanted) const {
    const Index offsets = offset_lanes(task_);
    const Index lines =
        std::max<Index>(1, (std::min(wanted, rank_max_) + offsets + line_ - 1) / line_);
    return std::min(task_.full_rank, lines * line_ - offsets);
}

Index Pacer::first_lanes(Index rank) const {
    if (shrinkage_.kind == Penalty::hard) return rank_max_;
    return lanes_for(rank > 0 ? rank + 4 : static_cast<Index>(knob("FIRST", 14)));
}

Index Pacer::choose_lanes(const Frame& frame, Index lanes, double progress) const {
    const Index rank = frame.d.size();
    if (shrinkage_.kind == Penalty::hard) return rank;
    // Ritz values rise as the guards converge, so those just under λ are about to be needed.
    const double young =
        sweeps_ - last_growth_ <= knob("YOUNG", 3) ? knob("CLOSE_YOUNG", 0.9) : knob("CLOSE", 0.97);
    const Index spare = (frame.guard_values.array() < young * shrinkage_.lambda).count();
    const bool crowded = spare == 0 && lanes - rank < knob("SPARE", 6);
    if (crowded && progress < knob("SETTLED", 0.05)) {
        return std::max(
            lanes, lanes_for(std::max(lanes + 1, static_cast<Index>(static_cast<double>(lanes) *
                                                                    knob("GROW", 2.5)))));
    }
    if (sweeps_ - last_growth_ > 3 && progress < 1e-3 && at_target())
        return std::min(lanes, lanes_for(lanes - spare + static_cast<Index>(knob("KEEP", 7))));
    return lanes;
}

void Pacer::adapt_effort(const Vector& d, double progress) {
    (void)d;
    // Below the objective's rounding, only the growth of the steps shows that momentum has
    // overshot.
    least_progress_ = run_ <= 1 ? progress : std::min(least_progress_, progress);
    if (progress < 100 * rounding_ && progress > knob("REGROW", 1.3) * least_progress_)
        restart_ = true;
    progress_.push_back(progress);
    const auto window = static_cast<Index>(knob("WINDOW", 4));
    if (std::ssize(progress_) <= window) return;
    const double rate = std::pow(progress / progress_[progress_.size() - 1 - window],
                                 1.0 / static_cast<double>(window));

    if (rate > knob("SLOW", 0.7)) {
        if (steps_ >= knob("MOM_AT", 2) && !uses_momentum() && knob("MOM", 1) > 0) {
            run_ = 0;
        } else if (steps_ < knob("CGMAX", 4)) {
            ++steps_;
        }
        progress_.clear();
    }
}

Index Pacer::plan(const Frame& frame, Index rank_before, Index lanes, double progress) {
    ++sweeps_;
    // A thresholding step that keeps undoing its last one is too long.
    swings_ =
        frame.drift * drift_ < 0 && std::abs(frame.drift) > knob("SWING", 0.5) * std::abs(drift_)
            ? swings_ + 1
            : 0;
    drift_ = frame.drift;
    caution_ = swings_ >= knob("SWINGS", 2) ? std::min(1.4 * caution_, 1e12)
                                            : std::max(1.0, caution_ * knob("FORGET", 0.98));
    if (uses_momentum()) run_ = restart_ ? 0 : run_ + 1;
    restart_ = false;
    if (frame.d.size() != rank_before) last_rank_change_ = sweeps_;
    const Index next = choose_lanes(frame, lanes, progress);
    if (next > lanes) {
        last_growth_ = sweeps_;
        progress_.clear();
    }
    adapt_effort(frame.d, progress);
    if (!at_target() && progress < knob("CP", 0.1)) {
        shrinkage_.lambda = std::max(task_.shrinkage.lambda, knob("CF", 0.5) * shrinkage_.lambda);
        objective_ = std::numeric_limits<double>::infinity();
    }
    return next;
}

}  // namespace fastsoftimpute::detail
