// The entry points. Bad input throws std::invalid_argument; a size past a limit, std::length_error;
// a need for more memory than there is, std::bad_alloc. Not converging is a status, in
// Result::stop.
#pragma once

#include <optional>
#include <string>

#include "fastsoftimpute/options.hpp"
#include "fastsoftimpute/problem.hpp"
#include "fastsoftimpute/result.hpp"

namespace fastsoftimpute {

Result solve(const Problem& problem, const Options& options = {},
             const std::optional<ModelView>& warm_start = {});

/// The least λ at which the nuclear-norm problem has Z = 0. Problem::lambda is not read.
double lambda_max(const Problem& problem, const Options& options = {});

/// The kernels in use: "avx512_bf16", "avx512", "avx2" or "baseline". The environment variable
/// FASTSOFTIMPUTE_KERNELS, read at each call, picks a level other than the best.
std::string kernel_level();

/// The levels that this processor can run, best first.
std::vector<std::string> kernel_levels();

}  // namespace fastsoftimpute
