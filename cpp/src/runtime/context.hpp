// What every step of a computation runs on: threads, kernels, and the other processes, if any.
#pragma once

#include <algorithm>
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
    // A longer array is summed in parts: MPI counts elements, and some versions bytes, in an int.
    Index longest_message = Index{1} << 27;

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

    template <class Real>
    void sum(Real* data, Index size) const {
        if (!shards) return;
        for (Index begin = 0; begin < size; begin += longest_message) {
            const std::span part(data + begin,
                                 static_cast<std::size_t>(std::min(longest_message, size - begin)));
            if constexpr (std::is_same_v<Real, float>) {
                shards->sum_floats(part);
            } else {
                shards->sum_doubles(part);
            }
        }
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
