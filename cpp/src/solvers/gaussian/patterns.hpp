// The rows of a table, grouped by their pattern of gaps and dealt into batches of like cost.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "fastsoftimpute/gaussian.hpp"
#include "kernels/kernels.hpp"

namespace fastsoftimpute::detail {

// The kernels solve this many systems at once.
inline constexpr Index systems = line_bytes / sizeof(double);

// Which system a row solves. With covariance S, precision P, observed cells O and gaps M:
enum class Form : std::uint8_t {
    gaps,      // P_MM, whose inverse is the gaps' covariance
    observed,  // S_OO, where that is the smaller
    limited,   // P_MM for one row alone, some of whose gaps lie under limits
};

struct Group {
    Form form;
    std::span<const Index> rows;
    std::span<const std::int32_t> cells;  // M, or O, ascending
};

// Up to `systems` groups of one form, the largest system first.
using Batch = std::span<const Group>;

// Throws if the shapes disagree, or a number is out of range.
void check(const GaussianRows& rows);

class Patterns {
public:
    // Checks the rows, and leaves out those of weight 0.
    explicit Patterns(const GaussianRows& rows);
    Patterns(const Patterns&) = delete;
    Patterns& operator=(const Patterns&) = delete;
    ~Patterns() = default;

    const std::vector<Batch>& batches() const { return batches_; }
    double cycles() const { return cycles_; }  // roughly, for one pass

private:
    std::vector<Index> order_;
    std::vector<std::int32_t> cells_;
    std::vector<Group> groups_;
    std::vector<Batch> batches_;
    double cycles_ = 0;
};

}  // namespace fastsoftimpute::detail
