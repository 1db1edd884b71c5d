// The observed entries of a matrix.
#pragma once

#include <cstdint>
#include <memory>
#include <span>

#include "fastsoftimpute/matrix.hpp"

namespace fastsoftimpute {

/// The most rows, and the most columns, that a matrix may have.
inline constexpr Index max_dimension = 1'000'000'000;
/// The most entries that one process may hold.
inline constexpr Index max_entries = 100'000'000'000;
/// The highest rank that a solver will reach.
inline constexpr Index max_rank = 16'384;

/// What to do with a cell that is given more than once.
enum class Duplicates : std::uint8_t { error, mean, last };

/// Entries in any order. `weights` is empty, or holds one non-negative number for each entry.
template <class Int>
struct Triplets {
    std::span<const Int> rows;
    std::span<const Int> cols;
    std::span<const double> values;
    std::span<const double> weights = {};
};

namespace detail {
struct Layouts;
}

/// Observed entries in CSR form, sorted within each row. Immutable: copies share the storage, and
/// any number of threads may solve from it at once. An entry of weight zero counts as unobserved.
/// The factories throw std::invalid_argument, naming the cell. `threads` = 0 means all available.
class Observed {
public:
    static Observed from_triplets(Index rows, Index cols, const Triplets<std::int32_t>& entries,
                                  Duplicates duplicates = Duplicates::error, int threads = 0);
    static Observed from_triplets(Index rows, Index cols, const Triplets<std::int64_t>& entries,
                                  Duplicates duplicates = Duplicates::error, int threads = 0);
    /// NaN marks a gap.
    static Observed from_dense(MatrixView table, int threads = 0);

    Index rows() const;
    Index cols() const;
    Index size() const;
    std::span<const std::int64_t> row_starts() const;
    std::span<const std::int32_t> col_indices() const;
    std::span<const double> values() const;
    std::span<const double> weights() const;  ///< Empty when every weight is 1.

    const detail::Layouts& layouts() const { return *layouts_; }

private:
    explicit Observed(std::shared_ptr<const detail::Layouts> layouts)
        : layouts_(std::move(layouts)) {}
    std::shared_ptr<const detail::Layouts> layouts_;
};

}  // namespace fastsoftimpute
