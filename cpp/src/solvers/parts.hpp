// A matrix solved component by component, and the parts put together as one model.
#pragma once

#include <memory>

#include "data/components.hpp"
#include "solvers/task.hpp"

namespace fastsoftimpute::detail {

// Some of the model's triplets, in the user's units, on some of its rows and columns.
struct Part {
    LowRank z;  // Of D_r^½ Z D_c^½.
    std::vector<std::int32_t> row_ids, col_ids;
};

// A solver's answer as a part.
Part to_part(const Task& task, LowRank z);

// Cuts a part that covers several components into one for each, which makes Z zero between them.
// That changes no fitted entry and cannot raise the nuclear norm. Values up to `negligible` are
// dropped.
std::vector<Part> split(const Context& context, const Part& whole, const Components& components,
                        Index rows, Index cols, double negligible);

// The inverse of `split` and `to_part`, but that d is in the parts' order.
LowRank join(const Task& task, const std::vector<Part>& parts, Index rows, Index cols);

// How many of the `rank_max` largest values each part holds.
std::vector<Index> allot_ranks(const std::vector<Part>& parts, Index rank_max);

// Sets u, d and v.
void assemble(const Context& context, std::vector<Part> parts, const PenaltyWeights& weights,
              Index rows, Index cols, Model& model);

}  // namespace fastsoftimpute::detail
