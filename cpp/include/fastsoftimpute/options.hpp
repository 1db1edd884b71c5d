// How a problem is solved.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <span>

#include "fastsoftimpute/result.hpp"

namespace fastsoftimpute {

enum class Solver : std::uint8_t {
    /// Sweeps over the factors, which find the rank by themselves. Under Penalty::hard they work at
    /// a fixed rank: Options::rank_max, or else the warm start's.
    automatic,
    /// The iteration of Mazumder, Hastie and Tibshirani: one partial SVD a step.
    svd,
};

/// Joins processes that each hold some rows of one matrix, with the same columns. Both sums add an
/// array across the processes in place, and must leave the same bits on each (MPI_Allreduce does).
/// Every process makes the same calls with the same settings.
struct Shards {
    int index = 0;
    int count = 1;
    std::function<void(std::span<float>)> sum_floats = {};
    std::function<void(std::span<double>)> sum_doubles = {};
};

/// Callbacks run on the calling thread. What they throw reaches the caller.
struct Options {
    /// Bounds the relative duality gap or, where the problem is not convex, the stationarity.
    double tolerance = 1e-3;
    std::optional<Index> rank_max = {};
    Solver solver = Solver::automatic;
    Index max_iterations = 10'000;
    int threads = 0;  ///< 0: OMP_NUM_THREADS, or else as many as the affinity and CPU quota allow.
    std::uint64_t seed = 0;
    /// Called after each iteration on the largest component. Return false to stop with what there
    /// is.
    std::function<bool(const Progress&)> on_progress = {};
    /// Called about twenty times a second. Throw from it to abandon the call.
    std::function<void()> heartbeat = {};
    Shards shards = {};
    /// If false, sweeps that end at max_iterations or rank_max report a gap of 1, which is always
    /// true, and save the passes that a better bound would take.
    bool bound_gap = true;
};

}  // namespace fastsoftimpute
