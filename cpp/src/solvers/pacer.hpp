// The sweeps' tactics: which λ to work at, how many dimensions, and how boldly to step. None of it
// changes the minimum, only how soon it is reached.
#pragma once

#include <vector>

#include "solvers/frame.hpp"
#include "solvers/half_sweep.hpp"

namespace fastsoftimpute::detail {

class Pacer {
public:
    // `line` dimensions cost as much as one. A warm start is taken to be near the minimum already.
    Pacer(const Subproblem& sub, Index rank_max, Index line, double rounding, bool warm);

    const Shrinkage& shrinkage() const { return shrinkage_; }
    bool at_target() const { return shrinkage_.lambda == sub_.shrinkage.lambda; }
    Index sweeps() const { return sweeps_; }
    Index sweeps_since_change() const {
        return sweeps_ - std::max(last_growth_, last_rank_change_);
    }

    // For the next sweep. `last` asks for one that cannot raise the objective.
    Pace pace(const Vector& d, bool last) const;
    bool uses_momentum() const { return run_ >= 0; }
    double momentum() const;
    Vector dimension_momentum(const Vector& d) const;

    // Takes the objective, at the working λ, of the point that a sweep started from, and the share
    // of the rows' decrement that was left for their last step.
    void observe(double objective, double leftover);

    // Takes the estimate of h for each dimension of the frame, and returns it with any caution
    // applied.
    const Vector& set_curvatures(const Vector& estimate);

    Index first_dimensions(Index rank) const;

    // Takes what the sweep predicted, as a share of the objective, and returns the dimensions for
    // the next.
    Index plan(const Frame& frame, Index rank_before, Index dimensions, double progress);

    // After the first sweep of a cold start, given the Ritz values of the residual.
    void begin_descent(const Vector& values);

private:
    Index dimensions_for(Index wanted) const;
    Index choose_dimensions(const Frame& frame, Index dimensions, double progress) const;
    void adapt_effort(double progress);
    // Slow for so long that the cause is a flat valley, which only momentum crosses.
    bool in_valley() const { return slowdowns_ >= 30; }
    bool takes_momentum(double ridge_share) const;
    double ridge_share(const Vector& d, Index t) const;

    const Subproblem& sub_;
    Shrinkage shrinkage_;
    Index rank_max_, line_;
    double rounding_;
    bool warm_;
    Vector curvatures_;
    std::vector<double> progress_;  // Since the last change of tactics.
    double objective_ = std::numeric_limits<double>::infinity();
    double caution_ = 1;  // Multiplies the estimates of h.
    double drift_ = 0;
    double last_progress_ = 0, least_progress_ = 0;
    Index swings_ = 0;
    Index sweeps_ = 0, last_growth_ = 0, last_rank_change_ = 0;
    Index rises_ = 0;
    bool restart_ = false;
    Index steps_ = 1;
    Index slowdowns_ = 0;

    Index run_ = -1;  // Sweeps since momentum restarted; −1 while there is none.
};

}  // namespace fastsoftimpute::detail
