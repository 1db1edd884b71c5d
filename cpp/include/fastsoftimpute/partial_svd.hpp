// Products with, and the leading singular triplets of, a sparse plus low-rank matrix.
#pragma once

#include "fastsoftimpute/observed.hpp"
#include "fastsoftimpute/options.hpp"

namespace fastsoftimpute {

/// W = S + left · rightᵀ, where S is zero outside its entries. W is never formed.
struct SparsePlusLowRank {
    Observed sparse;
    MatrixView left;
    MatrixView right;
};

/// W · block.
Matrix multiply(const SparsePlusLowRank& matrix, MatrixView block, int threads = 0);

/// Wᵀ · block.
Matrix multiply_transposed(const SparsePlusLowRank& matrix, MatrixView block, int threads = 0);

/// The k largest singular values (zeros included) and their vectors, checked by their residuals and
/// by a second search for values that the first missed. Reads threads, seed and heartbeat.
Model partial_svd(const SparsePlusLowRank& matrix, Index k, const Options& options = {});

}  // namespace fastsoftimpute
