// What the processes of one solve must have in common.
#pragma once

#include "runtime/context.hpp"

namespace fastsoftimpute::detail {

// A context on the best kernels that every process has, where `own` are this one's best. Each
// process computes the column side for itself and decides from it what to sum next, so all need the
// same bits, and the levels round differently. Every process must call this, before any other sum.
Context agreed_context(Team& team, const Shards& shards, const KernelSet& own = chosen_kernels());

}  // namespace fastsoftimpute::detail
