// Leading right singular vectors by block steps. One pass over the entries serves eight vectors for
// less than twice the cost of one, and a cluster of values takes no longer than a single one.
#pragma once

#include "linalg/leading.hpp"

namespace fastsoftimpute::detail {

// Orthonormal, over `count` columns.
struct Subspace {
    Block<double> vectors;
    Index count;
};

// How many vectors a step works on: the near ones, and some more from a random start.
Index block_size(const Wanted& wanted);

// The wanted vectors, as far as they have come near the accuracy. Any past the block are missed.
Subspace leading_subspace(const Operator& w, const Wanted& wanted, Random& random);

}  // namespace fastsoftimpute::detail
