// Checks of what callers pass in. Each throws std::invalid_argument, naming the argument.
#pragma once

#include "fastsoftimpute/options.hpp"
#include "fastsoftimpute/problem.hpp"

namespace fastsoftimpute::detail {

void check_data_term(const Problem& problem);
void check_penalty(const Problem& problem, const Options& options);
void check_options(const Options& options);
void check_model(const ModelView& model);
void check_warm_start(const Problem& problem, const ModelView& model);

}  // namespace fastsoftimpute::detail
