// Numbering arbitrary ids from 0, as the rows and columns of a matrix must be.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "fastsoftimpute/matrix.hpp"

namespace fastsoftimpute {

/// Gives equal ids equal `codes`, counted from 0, and returns for each code a position that has it.
/// Memory follows the number of ids, not their size. Throws std::length_error past max_dimension
/// distinct ids.
std::vector<Index> number_ids(std::span<const std::int32_t> ids, std::span<std::int32_t> codes);
std::vector<Index> number_ids(std::span<const std::int64_t> ids, std::span<std::int32_t> codes);

/// The same for ids of `width` bytes each, stored end to end and compared bytewise.
std::vector<Index> number_ids(std::span<const char> ids, std::size_t width,
                              std::span<std::int32_t> codes);

}  // namespace fastsoftimpute
