// Which λ to work at. Far below the residual's spectrum, spare dimensions fit the pattern of the
// gaps and take long to fade, so a cold start comes down to its λ in steps.
#pragma once

#include <algorithm>

namespace fastsoftimpute::detail {

class Continuation {
public:
    // Half of the first dimensions then enter at once, with room to grow.
    static constexpr double share_of_median = 0.7;
    static constexpr double step = 0.5;
    static constexpr double close = 2;  // A stage within this factor of the target gains nothing.
    // A stage only has to bring the large values near their sizes. If it is left sooner, what they
    // have yet to fit enters as hundreds of spurious dimensions.
    static constexpr double progress_to_go_on = 0.04;

    Continuation(double target, double first) : target_(target), lambda_(std::max(target, first)) {}

    double lambda() const { return lambda_; }
    bool at_target() const { return lambda_ == target_; }
    // Far under the spectrum the ridge no longer conditions the rows' regressions.
    bool is_deep() const { return stages_ > 2; }

    // Takes the median Ritz value of the data, which the first sweep finds.
    void begin(double median) { lambda_ = std::max(target_, share_of_median * median); }

    // Takes a sweep's decrement as a share of the objective, and returns whether λ has changed.
    bool advance(double progress) {
        if (at_target() || progress >= progress_to_go_on) return false;
        lambda_ = step * lambda_ < close * target_ ? target_ : step * lambda_;
        ++stages_;
        return true;
    }

private:
    double target_, lambda_;
    int stages_ = 0;
};

}  // namespace fastsoftimpute::detail
