// Entries whose weights are so large that they act as constraints. A sweep moves one factor at a
// time, and so can hardly move along a constraint on both. The method of multipliers solves instead
// a few problems in which those entries have a moderate weight and a shifted value.
#pragma once

#include <functional>

#include "fastsoftimpute/solve.hpp"

namespace fastsoftimpute::detail {

// Solves a problem as it stands, with this chance of a false gap.
using DirectSolve =
    std::function<Result(const Problem&, const Options&, const std::optional<ModelView>&, double)>;

// Hands a problem with no such entries straight to `direct`.
Result solve_with_multipliers(const Problem& problem, const Options& options,
                              const std::optional<ModelView>& warm_start,
                              const DirectSolve& direct);

}  // namespace fastsoftimpute::detail
