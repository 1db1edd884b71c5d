// How many dimensions the factors have: the rank, and enough guards to find what Z lacks. A sweep
// costs as much for a cache line of them as for one, so they come in whole lines.
#pragma once

#include <algorithm>
#include <span>

#include "fastsoftimpute/matrix.hpp"

namespace fastsoftimpute::detail {

class Width {
public:
    static constexpr Index cold_start = 14;  // With the offsets, one line of float32.
    static constexpr Index wide = 64;
    static constexpr Index least_guards = 4;
    // With this many guards there is no need for more, even if all of them are near λ.
    static constexpr Index enough_guards = 8;
    // Ritz values rise as the guards converge, so one within this share of λ may be about to pass
    // it. The margin is wider while new guards are young.
    static constexpr double near = 0.97, near_when_young = 0.9;
    static constexpr Index youth = 3;  // Sweeps.
    // Until the objective's fall has slowed to this, the residual's spectrum is higher than it will
    // be. Dimensions that drop out meanwhile are no sign of a need for more, until `settling`.
    static constexpr double slowed = 0.03, settling = 3e-3;
    // Below this progress the rank hardly changes, and idle guards are dropped.
    static constexpr double settled = 1e-2;
    // If the best guard lies under this share of λ, the spectrum has a gap and one guard is enough.
    static constexpr double gap = 0.8;

    struct Limits {
        Index line;      // Dimensions in a cache line.
        Index reserved;  // Of those, the ones that the offsets take.
        Index rank_max;
        Index full_rank;
    };
    // What a sweep found.
    struct Sweep {
        Index rank_before, rank, dimensions;
        std::span<const double> guards;  // Their Ritz values over λ, descending.
        double progress;                 // Its decrement as a share of the objective.
        bool at_target;                  // Whether λ has come down to the problem's.
        bool in_slow_solve = false;
    };

    explicit Width(const Limits& limits) : limits_(limits) {}

    Index sweeps_since_growth() const { return age_; }

    // As many as fit in the lines that `wanted` takes.
    Index rounded(Index wanted) const {
        const auto [line, reserved, rank_max, full_rank] = limits_;
        const Index lines = (std::min(wanted, rank_max) + reserved + line - 1) / line;
        return std::min(full_rank, std::max<Index>(1, lines) * line - reserved);
    }

    Index first(Index rank) const { return rounded(rank > 0 ? rank + least_guards : cold_start); }

    Index next(const Sweep& sweep) {
        ++age_;
        const Index chosen = choose(sweep);
        if (chosen > sweep.dimensions) age_ = 0;
        started_ = true;
        return chosen;
    }

private:
    Index choose(const Sweep& sweep) const {
        const Index now = sweep.dimensions;
        const bool young = age_ <= youth;
        const Index idle = std::ranges::count_if(
            sweep.guards, [&](double value) { return value < (young ? near_when_young : near); });
        const double slow = sweep.rank < sweep.rank_before ? settling : slowed;
        if (idle == 0 && now - sweep.rank < enough_guards && started_ && sweep.progress < slow) {
            // If a guard is left over in wide factors, the rank is near its end.
            if (sweep.rank < now && now > wide)
                return std::max(now, rounded(now + std::max(enough_guards, now / 8)));
            // Narrow sweeps are cheap, but each widening costs a few: the first one goes further.
            return std::max(now, rounded(now <= cold_start + 2 ? now * 5 / 2 : now * 2));
        }
        if (!sweep.at_target) return now;
        if (age_ >= 2 && idle > 0 && sweep.guards[0] < gap)
            return std::min(now, rounded(sweep.rank + 1));
        if (young || sweep.progress >= settled) return now;
        // In a flat valley any number of guards stay near λ, and the rank is on its way down.
        const Index most = sweep.in_slow_solve ? sweep.rank + enough_guards : now;
        return std::min(now, rounded(std::min(most, now - idle + least_guards)));
    }

    Limits limits_;
    Index age_ = 0;
    bool started_ = false;
};

}  // namespace fastsoftimpute::detail
