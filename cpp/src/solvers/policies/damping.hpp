// The length of the thresholding step is 1/h, for an estimate of the curvature h. A step that
// raises the objective, or keeps undoing its last one, is too long, so the estimate is raised.
#pragma once

#include <algorithm>
#include <cmath>

namespace fastsoftimpute::detail {

class Damping {
public:
    // A step swings if it takes back this share of the last. One swing may be chance.
    static constexpr double undone = 0.5;
    static constexpr int swings_to_act = 2;
    // Quick to rise and slow to fall, so that the step is seldom too long.
    static constexpr double rise = 1.4, fall = 0.98;
    // A direction that sits on a few heavy entries can have an h far above the estimate.
    static constexpr double after_rise = 2;
    static constexpr double most = 1e12;  // Keeps it finite.

    // The estimate takes rows and columns to meet independently. Choices come in clusters, where h
    // is several times that, and a fit of a few sweeps has no time to find this out.
    static constexpr double for_choices = 4;

    explicit Damping(double first = 1) : factor_(first) {}

    double factor() const { return factor_; }

    void note_rise() { factor_ *= after_rise; }

    // Takes the step's change in Σ d.
    void observe(double drift) {
        const bool swung = drift * drift_ < 0 && std::abs(drift) > undone * std::abs(drift_);
        swings_ = swung ? swings_ + 1 : 0;
        drift_ = drift;
        factor_ = std::clamp(factor_ * (swings_ >= swings_to_act ? rise : fall), 1.0, most);
    }

private:
    double factor_;
    double drift_ = 0;
    int swings_ = 0;
};

}  // namespace fastsoftimpute::detail
