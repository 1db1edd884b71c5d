// When to try the certificate. A failed one costs up to two sweeps, so it waits until the sweep's
// own estimate of the gap, which is on the low side, says that it will pass.
#pragma once

#include <algorithm>
#include <vector>

#include "fastsoftimpute/matrix.hpp"

namespace fastsoftimpute::detail {

class TestSchedule {
public:
    // Beside a sweep of narrow factors a test is dear, and the estimate must pass by this factor.
    static constexpr double margin_when_narrow = 1.25;
    // After a failure the estimate must pass by as much as it fell short, up to this. Momentum
    // makes it erratic, so the lesson fades.
    static constexpr double most_margin = 4, fading = 0.97;
    // In a flat valley the gap says little more than the excess, where it is usually far above it.
    // A solve that needs momentum therefore goes on until the last third of its sweeps has lowered
    // the objective by less than this share of the tolerance, which is about what is then left.
    static constexpr double level_fall = 0.08;

    void next_sweep(double objective) {
        objectives_.push_back(objective);
        margin_ *= fading;
        --wait_;
    }

    bool ready() const { return wait_ <= 0; }
    bool likely(double estimate, double tolerance, bool narrow) const {
        return estimate * std::max(narrow ? margin_when_narrow : 1, margin_) <= tolerance;
    }

    bool level(double tolerance) const {
        const double earlier = objectives_[(objectives_.size() - 1) * 2 / 3];
        return earlier - objectives_.back() <= level_fall * tolerance * earlier;
    }

    // Each failure lengthens the wait, so s sweeps bring at most about 2√s tests.
    void note_failure() { wait_ = 1 + ++failures_ / 2; }
    void note_shortfall(double found_over_estimate) {
        margin_ = std::min(found_over_estimate, most_margin);
    }

private:
    std::vector<double> objectives_;
    double margin_ = 1;
    Index wait_ = 0, failures_ = 0;
};

}  // namespace fastsoftimpute::detail
