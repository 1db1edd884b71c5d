// A solver's settings, its count of iterations, and its reports to the caller.
#pragma once

#include <chrono>
#include <cmath>
#include <functional>

#include "certificate/certificate.hpp"
#include "runtime/random.hpp"

namespace fastsoftimpute::detail {

inline constexpr double unmeasured = std::numeric_limits<double>::quiet_NaN();

inline double seconds_since(std::chrono::steady_clock::time_point start) {
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

// The state after an iteration, in solver units.
struct Snapshot {
    Index rank;
    double objective;
    double slack = unmeasured;
    double step = unmeasured;
};

struct Monitor {
    double tolerance;
    Index rank_max;
    Index max_iterations;
    Random random;
    Certifier certifier;
    bool bound_gap;  // As in Options.
    // Given the iteration's number; false asks the solver to stop. May be empty.
    std::function<bool(Index, const Snapshot&)> observer = {};
    Index iterations = 0;

    // Counts an iteration, and returns the reason to stop after it, if there is one.
    std::optional<Stop> record(const Snapshot& snapshot) {
        ++iterations;
        if (observer && !observer(iterations, snapshot)) return Stop::callback;
        if (iterations >= max_iterations) return Stop::max_iterations;
        return std::nullopt;
    }

    // √(decrease / objective). Where Z fits exactly the objective itself tends to zero, so it
    // counts as at least tolerance² times the size of the fit.
    double stationarity(double decrease, double objective, double fit_size) const {
        return decrease > 0 ? std::sqrt(decrease / (objective + tolerance * tolerance * fit_size))
                            : 0;
    }
};

}  // namespace fastsoftimpute::detail
