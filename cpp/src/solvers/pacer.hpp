// The sweeps' tactics, put together from the policies. None of them changes the minimum, only how
// soon it is reached.
#pragma once

#include "solvers/frame.hpp"
#include "solvers/half_sweep.hpp"
#include "solvers/policies/acceleration.hpp"
#include "solvers/policies/continuation.hpp"
#include "solvers/policies/damping.hpp"
#include "solvers/policies/frame_sharing.hpp"
#include "solvers/policies/headroom.hpp"
#include "solvers/policies/relaxation.hpp"
#include "solvers/policies/rounding.hpp"
#include "solvers/policies/width.hpp"

namespace fastsoftimpute::detail {

// What a sweep measured.
struct Measures {
    double objective;  // At the working λ, of the point that it started from.
    double progress;   // Its decrement as a share of that.
    double leftover;   // The share of the decrement that was left for the rows' last step.
    double speed;      // The squared distance between the last two iterates, under momentum.
};

class Pacer {
public:
    // `line` dimensions cost as much as one.
    Pacer(const Subproblem& sub, Index rank_max, Index line, double rounding, double tolerance,
          bool warm);

    Shrinkage shrinkage() const {
        return {sub_.shrinkage.kind, continuation_.lambda(), sub_.shrinkage.gamma,
                headroom_.delta(), headroom_.knee()};
    }
    bool at_target() const { return continuation_.at_target(); }
    Index sweeps() const { return sweeps_; }
    Index sweeps_since_change() const {
        return std::min(width_.sweeps_since_growth(), sweeps_ - last_rank_change_);
    }
    const Headroom& headroom() const { return headroom_; }
    const Acceleration& acceleration() const { return acceleration_; }

    Index first_dimensions(Index rank) const;

    // For the next sweep. `last` asks for one that cannot raise the objective.
    Pace pace(const Vector& d, bool last) const;
    Vector dimension_momentum(const Vector& d) const;
    bool shares_frame(Index width) const;  // Whether a second sweep comes before the frame.

    // Takes the estimate of h for each dimension of the frame, and returns it damped.
    const Vector& set_curvatures(const Vector& estimate);

    // After the first sweep of a cold start, given the Ritz values of the residual.
    void begin_descent(const Vector& values);

    // Takes half of each dimension's Σ w · fitted² over the objective, and the progress to expect.
    void choose_precision(const Vector& energies, double progress);

    // Returns the dimensions for the next sweep.
    Index plan(const Frame& frame, Index rank_before, Index dimensions, const Measures& measures);

private:
    double ridge_share(const Vector& d, Index t) const;

    const Subproblem& sub_;
    Index rank_max_, line_;
    double epsilon_;
    Continuation continuation_;
    Width width_;
    Relaxation relaxation_;
    Acceleration acceleration_;
    Damping damping_;
    Headroom headroom_;
    Rounding rounding_;
    Vector curvatures_;
    double progress_ = 1;
    // Since the last rise. Momentum can climb in steps that would each pass for noise.
    double lowest_ = std::numeric_limits<double>::infinity();
    Index sweeps_ = 0, last_rank_change_ = 0;
};

}  // namespace fastsoftimpute::detail
