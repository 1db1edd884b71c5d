// A matrix solved component by component, and the blocks put together as one model.
#pragma once

#include <memory>

#include "data/components.hpp"
#include "objective/subproblem.hpp"

namespace fastsoftimpute::detail {

// Some of the model's triplets, in the user's units, on some of its rows and columns.
struct DiagonalBlock {
    LowRank z;  // Of D_r^½ Z D_c^½.
    std::vector<std::int32_t> row_ids, col_ids;
};

// A solver's answer as a block.
DiagonalBlock to_diagonal_block(const Subproblem& sub, LowRank z);

// Cuts a block that covers several components into one for each, which makes Z zero between them.
// That changes no fitted entry and cannot raise the nuclear norm. Values up to `negligible` are
// dropped.
std::vector<DiagonalBlock> split(const Context& context, const DiagonalBlock& whole,
                                 const Components& components, Index rows, Index cols,
                                 double negligible);

// The inverse of `split` and `to_diagonal_block`, but that d is in the blocks' order.
LowRank join(const Subproblem& sub, const std::vector<DiagonalBlock>& blocks, Index rows,
             Index cols);

// How many of the `rank_max` largest values each block holds.
std::vector<Index> allot_ranks(const std::vector<DiagonalBlock>& blocks, Index rank_max);

// Sets u, d and v.
void assemble(const Context& context, std::vector<DiagonalBlock> blocks,
              const PenaltyWeights& weights, Index rows, Index cols, Model& model);

}  // namespace fastsoftimpute::detail
