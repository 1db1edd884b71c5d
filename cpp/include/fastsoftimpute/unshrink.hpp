// The sums over entries that refitting a model's singular values needs. With Shards, add them
// across the processes. Both read `threads` and `heartbeat` from the options.
#pragma once

#include "fastsoftimpute/model.hpp"
#include "fastsoftimpute/observed.hpp"
#include "fastsoftimpute/options.hpp"

namespace fastsoftimpute {

/// The (r + 1) × (r + 1) matrix Σ w t tᵀ over the entries, with
/// t = (u_i1 v_j1, …, u_ir v_jr, x_ij − mean − offsets): the normal equations for d, with their
/// right-hand side in the last column. Its memory does not grow with the number of entries.
Matrix unshrinking_system(const Observed& data, const ModelView& model,
                          const Options& options = {});

/// Σ w (x − the model's value)² over the entries.
double squared_error(const Observed& data, const ModelView& model, const Options& options = {});

}  // namespace fastsoftimpute
