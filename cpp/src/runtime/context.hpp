// What every step of a computation runs on: threads, kernels, and the other processes, if any.
#pragma once

#include <span>
#include <type_traits>
#include <vector>

#include "fastsoftimpute/options.hpp"
#include "kernels/kernels.hpp"
#include "runtime/team.hpp"

namespace fastsoftimpute::detail {

struct Context {
    Team& team;
    const KernelSet& level;
    const Shards* shards = nullptr;  // Null for one process.

    template <class Real>
    const Kernels<Real>& kernels() const {
        if constexpr (std::is_same_v<Real, float>) {
            return level.floats;
        } else {
            return level.doubles;
        }
    }

    // For work on what every process holds whole: the column side.
    Context replicated() const { return {team, level, nullptr}; }

    void sum(float* data, Index size) const {
        if (shards && size > 0) shards->sum_floats({data, static_cast<std::size_t>(size)});
    }
    void sum(double* data, Index size) const {
        if (shards && size > 0) shards->sum_doubles({data, static_cast<std::size_t>(size)});
    }
    double sum(double value) const {
        sum(&value, 1);
        return value;
    }
    double max(double value) const {
        if (!shards) return value;
        std::vector<double> all(static_cast<std::size_t>(shards->count));
        all[static_cast<std::size_t>(shards->index)] = value;
        sum(all.data(), shards->count);
        return *std::ranges::max_element(all);
    }
};

}  // namespace fastsoftimpute::detail
