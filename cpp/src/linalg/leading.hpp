// The leading singular triplets of an operator, by Spectra's Lanczos method, checked.
#pragma once

#include <limits>

#include "linalg/operator.hpp"
#include "runtime/random.hpp"

namespace fastsoftimpute::detail {

struct Wanted {
    Index first_try = 1;  // How many to look for at first,
    Index most = 1;       // and in all.
    double above = 0;     // Values up to this are of no interest.
    bool check_ties = true;
    double accuracy = 1e-12;  // Of the residuals of WᵀW, relative to its norm.
    // Block steps come first, and start from these approximate right vectors, `near_count` of them.
    // On many entries that is far cheaper than finding them one product at a time.
    bool by_blocks = false;
    const Block<double>* near = nullptr;
    Index near_count = 0;
};

// The largest triplets above the threshold. The columns should be the operator's short side.
LowRank leading_triplets(const Operator& w, Wanted wanted, Random& random);

}  // namespace fastsoftimpute::detail
