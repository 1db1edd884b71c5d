// What a slow solve gets: a second conjugate-gradient step for each row, then momentum, then more
// steps. One that stays slow is in a flat valley, which only long runs of momentum cross.
#pragma once

#include <algorithm>
#include <cmath>
#include <vector>

#include "fastsoftimpute/matrix.hpp"

namespace fastsoftimpute::detail {

class Acceleration {
public:
    // A solve is slow if its progress falls by less than this factor a sweep, over `window` sweeps.
    // Ratings, which need no help, fall by about a half.
    static constexpr double slow_rate = 0.68;
    static constexpr std::size_t window = 3;
    static constexpr double far = 0.1;  // At this progress there is no steady rate to judge.
    static constexpr Index most_steps = 4;
    // If no more than this is left for the rows' last step, it is the alternation that is slow.
    static constexpr double solved = 0.02;
    static constexpr Index valley = 30;  // Slow windows.
    // Nesterov's sequence is scaled to pass 1 after 150 sweeps. On a steady slope the speed then
    // grows geometrically, where it would take thousands of sweeps to grow in proportion to time.
    static constexpr double momentum_limit = 1.02;
    // An overshoot too small to show in the objective shows as a fall of the squared speed to this
    // share of its peak. The first few sweeps of a run only shed the last one's swing.
    static constexpr double stalled = 0.1;
    static constexpr Index shortest_run = 5;
    // A dimension is thresholded while h · d is under this share of λ. Together with momentum that
    // step is unstable in long runs, so in a valley it is kept for values that are all but zero.
    static constexpr double weak = 0.3, weak_in_valley = 1e-6;
    // Elsewhere it rescales the weakest dimensions so much that their last move says nothing.
    static constexpr double most_ridge_share = 0.99;

    Index steps() const { return steps_; }
    bool uses_momentum() const { return run_ >= 0; }
    // Whether the run is long enough to be the cause of a rise in the objective.
    bool has_speed() const { return run_ > 2; }
    double momentum() const {
        return momentum_limit * static_cast<double>(run_) / static_cast<double>(run_ + 3);
    }
    bool carries(double ridge_share) const {
        return uses_momentum() && (in_valley() || ridge_share < most_ridge_share);
    }
    double weak_below() const { return in_valley() ? weak_in_valley : weak; }

    void add_step() { steps_ = std::min(most_steps, steps_ + 1); }

    struct Sweep {
        double progress;  // Its decrement as a share of the objective.
        double leftover;  // The share of that which was left for the rows' last step.
        double speed;     // The squared distance between the last two iterates.
        bool rose;        // Whether the objective did.
        bool changed;     // New dimensions, or another penalty, start the rate afresh.
    };

    void observe(const Sweep& sweep) {
        if (steps_ > 1 && sweep.leftover < solved && !in_valley()) --steps_;
        top_speed_ = run_ <= 1 ? sweep.speed : std::max(top_speed_, sweep.speed);
        const bool overshot =
            sweep.rose || (run_ > shortest_run && sweep.speed < stalled * top_speed_);
        if (uses_momentum()) run_ = overshot ? 0 : run_ + 1;

        if (sweep.changed || sweep.progress > far) progress_.clear();
        progress_.push_back(sweep.progress);
        if (progress_.size() <= window) return;
        if (sweep.progress <=
            progress_[progress_.size() - 1 - window] * std::pow(slow_rate, window))
            return;
        if (++slowdowns_ > 1 && !uses_momentum()) {
            run_ = 0;
        } else {
            add_step();
        }
        progress_.clear();
    }

private:
    bool in_valley() const { return slowdowns_ >= valley; }

    std::vector<double> progress_;  // Since the last change of tactics.
    Index steps_ = 1;
    Index slowdowns_ = 0;
    Index run_ = -1;  // Sweeps since momentum restarted; −1 while there is none.
    double top_speed_ = 0;
};

}  // namespace fastsoftimpute::detail
