// A better dual point. The certificate divides the residual by its largest singular value over λ,
// and so pays for the error of the weakest, slowest dimensions on the whole of λ Σ d. Near the end,
// the strong dimensions therefore get a ridge of λ (1 + δ). Their singular values in the residual
// rise to that, the division brings them back to λ, and the weak ones have δ to spare.
//
// That raises the objective by about Σ (λδ)² / 2h, which is of second order, and it adds to the gap
// δ² f and λδ times the values under the knee.
#pragma once

#include <algorithm>
#include <cmath>
#include <span>

namespace fastsoftimpute::detail {

class Headroom {
public:
    // These are in units of the tolerance, which counts as at most `loosest`.
    static constexpr double loosest = 1e-3;
    static constexpr double begin_at = 1;        // Progress: the values then have their sizes.
    static constexpr double most = 15;           // δ, so that δ² is under a quarter of the gap.
    static constexpr double under_knee = 0.15;   // The share of the gap for the weak dimensions.
    static constexpr double most_excess = 0.02;  // The rise of the objective.
    static constexpr double end_at = 1e-6;       // Progress: if no test has passed, none will.
    // With its best guard under this share of λ, a solve has no slow dimensions to wait for.
    static constexpr double crowded = 0.9;
    // A smaller problem has no time to save that would be worth the digits.
    static constexpr double least_entries = 50'000;

    struct Sweep {
        std::span<const double> d, curvatures;  // Of the active dimensions.
        double lambda, objective, progress;
        double best_guard;  // Its Ritz value over λ; 0 if no more dimensions can enter.
    };

    explicit Headroom(double tolerance) : unit_(std::min(tolerance, loosest)) {}

    double delta() const { return delta_; }
    double knee() const { return knee_; }
    double excess() const { return excess_; }  // As a share of the objective.

    // Returns whether the penalty has changed.
    bool observe(const Sweep& sweep) {
        if (delta_ > 0 && (sweep.best_guard == 0 || sweep.progress < end_at * unit_)) {
            delta_ = excess_ = 0;
            return true;
        }
        if (used_ || sweep.d.empty() || sweep.best_guard < crowded ||
            sweep.progress >= begin_at * unit_)
            return false;
        used_ = true;
        // A smaller δ moves the knee up, which only lowers the excess further.
        set(sweep, most * unit_);
        if (excess_ > most_excess * unit_)
            set(sweep, delta_ * std::sqrt(most_excess * unit_ / excess_));
        return true;
    }

private:
    void set(const Sweep& sweep, double delta) {
        delta_ = delta;
        double low = 0;
        double high = std::ranges::max(sweep.d);
        for (int halving = 0; halving < 30; ++halving) {
            knee_ = (low + high) / 2;
            double lost = 0;
            for (const double d : sweep.d) lost += d * std::max(0.0, 1 - d / knee_);
            (sweep.lambda * delta * lost < under_knee * unit_ * sweep.objective ? low : high) =
                knee_;
        }
        excess_ = 0;
        for (std::size_t t = 0; t < sweep.d.size(); ++t) {
            const double slope = sweep.lambda * delta * std::min(1.0, sweep.d[t] / knee_);
            excess_ += slope * slope / (2 * sweep.curvatures[t] * sweep.objective);
        }
    }

    double unit_;
    double delta_ = 0, knee_ = 1, excess_ = 0;
    bool used_ = false;
};

}  // namespace fastsoftimpute::detail
