#include "solvers/pacer.hpp"

namespace fastsoftimpute::detail {
namespace {

// A change of the objective by fewer units of rounding than this is noise.
constexpr double noise = 64;
// 2¹⁶ over the square of the golden ratio, so that successive samples of a row lie far apart.
constexpr Index phase_step = 25'033;

// The first sweep of a cold start is a power step on guards alone, which λ only scales. A λ within
// a modest factor of the data's norm keeps it in the range of float32.
double first_lambda(const Subproblem& sub, bool warm) {
    return warm || sub.shrinkage.kind == Penalty::hard ? 0 : std::sqrt(sub.total_mass) / 30;
}

}  // namespace

Pacer::Pacer(const Subproblem& sub, Index rank_max, Index line, double rounding, double tolerance,
             bool warm)
    : sub_(sub),
      rank_max_(rank_max),
      line_(line),
      epsilon_(rounding),
      continuation_(sub.shrinkage.lambda, first_lambda(sub, warm)),
      width_({line, offset_dimensions(sub), rank_max, sub.full_rank}),
      damping_(sub.has_background ? Damping::for_choices : 1),
      headroom_(sub.entry_count < Headroom::least_entries ? 0 : tolerance) {}

Index Pacer::first_dimensions(Index rank) const {
    if (sub_.shrinkage.kind == Penalty::hard) return rank_max_;
    // The spectrum of choices falls so slowly that a bound on their rank nearly always binds.
    if (sub_.has_background && rank_max_ < sub_.full_rank) return width_.rounded(rank_max_);
    return width_.first(rank);
}

// A complete matrix has no pattern of gaps to fit.
void Pacer::begin_descent(const Vector& values) {
    continuation_.begin(values.size() > 0 && sub_.density() < 1 ? values[values.size() / 2] : 0);
}

double Pacer::ridge_share(const Vector& d, Index t) const {
    const double ridge = shrinkage().slope(d[t]);
    return ridge > 0 && t < curvatures_.size() ? ridge / (ridge + curvatures_[t] * d[t]) : 0;
}

Pace Pacer::pace(const Vector& d, bool last) const {
    const bool bold = relaxation_.bold() && !last;
    const double safe = acceleration_.uses_momentum() ? 1 : Relaxation::of_dimension(0, sweeps_);
    const auto relaxation = [&](Index t) {
        const double share = ridge_share(d, t);
        return bold && !acceleration_.carries(share) ? Relaxation::of_dimension(share, sweeps_)
                                                     : safe;
    };
    const Index steps = acceleration_.steps();
    return {.shrinkage = shrinkage(),
            .relaxation = Vector::NullaryExpr(d.size(), relaxation),
            .guard_relaxation = Relaxation::of_guards(width_.sweeps_since_growth()),
            .offset_relaxation = safe,
            .loss_shares =
                Vector::NullaryExpr(d.size(), [&](Index t) { return 1 - ridge_share(d, t); }),
            .steps = steps,
            .sampled = bold && steps == 1 && sub_.shrinkage.kind == Penalty::soft &&
                       !sub_.has_entry_weights(),
            .phase = static_cast<std::uint32_t>(sweeps_ * phase_step),
            .precision = rounding_.precision()};
}

bool Pacer::shares_frame(Index width) const {
    const auto lines = static_cast<double>(width) / static_cast<double>(line_);
    const auto size = static_cast<double>(width);
    const double rows = sub_.rows.occupied_count + sub_.cols.occupied_count;
    // For each line: a cell of a product, an entry that is fetched, and a row's own step.
    const double cells = sub_.dense ? 2.6 * sub_.rows.occupied_count * sub_.cols.occupied_count
                                    : 5.5 * sub_.entry_count;
    const double step = lines * (cells + rows * (sub_.has_background ? 25 + 1.6 * size : 25));
    return FrameSharing::pays(FrameSharing::frame_cost(rows, size, lines),
                              step * static_cast<double>(acceleration_.steps()), progress_);
}

Vector Pacer::dimension_momentum(const Vector& d) const {
    return Vector::NullaryExpr(d.size(), [&](Index t) {
        return acceleration_.carries(ridge_share(d, t)) ? acceleration_.momentum() : 0;
    });
}

const Vector& Pacer::set_curvatures(const Vector& estimate) {
    curvatures_ = (estimate * damping_.factor()).cwiseMin(sub_.lipschitz);
    return curvatures_;
}

void Pacer::choose_precision(const Vector& energies, double progress) {
    // Momentum is steered by small changes of the objective, which noise would hide.
    rounding_.observe({energies.data(), energies.data() + energies.size()},
                      acceleration_.uses_momentum() ? 0 : progress);
}

Index Pacer::plan(const Frame& frame, Index rank_before, Index dimensions,
                  const Measures& measures) {
    ++sweeps_;
    progress_ = measures.progress;
    const Index rank = frame.d.size();
    if (rank != rank_before) last_rank_change_ = sweeps_;
    const bool rose = measures.objective > lowest_ * (1 + noise * epsilon_ + 2 * rounding_.noise());
    if (rose && !acceleration_.has_speed()) {
        relaxation_.note_rise();
        damping_.note_rise();
    }
    damping_.observe(frame.drift);

    const Vector guards = frame.guard_values / continuation_.lambda();
    const Index next = sub_.shrinkage.kind == Penalty::hard
                           ? rank
                           : width_.next({rank_before,
                                          rank,
                                          dimensions,
                                          {guards.data(), guards.data() + guards.size()},
                                          measures.progress,
                                          at_target(),
                                          acceleration_.uses_momentum()});
    // Headroom needs guards that can enter, and curvatures that are as estimated: no flat valley.
    const bool open = sub_.shrinkage.kind == Penalty::soft && !acceleration_.uses_momentum() &&
                      at_target() && rank < rank_max_ && guards.size() > 0;
    const auto active = static_cast<std::size_t>(std::min(rank, curvatures_.size()));
    const bool tilted = headroom_.observe({{frame.d.data(), active},
                                           {curvatures_.data(), active},
                                           continuation_.lambda(),
                                           measures.objective,
                                           measures.progress,
                                           open ? guards[0] : 0});
    // The first sweep has only chosen the stage, and says nothing of how far that has come.
    const bool lowered = sweeps_ > 1 && continuation_.advance(measures.progress);
    if (lowered && continuation_.is_deep()) acceleration_.add_step();
    acceleration_.observe({measures.progress, measures.leftover, measures.speed, rose,
                           next > dimensions || tilted || lowered});
    // Objectives under different penalties cannot be compared.
    lowest_ = rose ? measures.objective : std::min(lowest_, measures.objective);
    if (lowered || tilted) lowest_ = std::numeric_limits<double>::infinity();
    return next;
}

}  // namespace fastsoftimpute::detail
