// The data as one call sees it: its components, its penalty's weights, and the subproblems made
// from them.
#pragma once

#include "data/components.hpp"
#include "objective/subproblem.hpp"

namespace fastsoftimpute::detail {

// A component on which Z may not be zero.
struct Survivor {
    Index component;
    Index entries;
    double loss;  // At Z = 0.
};

struct Partition {
    Partition(const Problem& given, const Options& options);

    Subproblem component(const Context& on, Index c) const;

    // All the components as one subproblem.
    Subproblem whole();

    // Without offsets, Z is zero on a component whose entries have a norm of at most λ. Adds the
    // loss of those to `screened_loss` and returns the rest, largest first. Refuses a rank that
    // cannot fit.
    std::vector<Survivor> screen(Index rank_max, double& screened_loss) const;

    const Problem& problem;
    const Layouts& layouts;
    Team team;
    Context context;
    std::shared_ptr<const Components> components;
    PenaltyWeights weights;

private:
    Subproblem joined();
};

}  // namespace fastsoftimpute::detail
