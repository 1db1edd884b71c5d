// Checks users' entries and puts them in CSR order.
#include "fastsoftimpute/observed.hpp"

#include <atomic>
#include <bit>
#include <cmath>
#include <optional>
#include <vector>

#include "data/layouts.hpp"

namespace fastsoftimpute {
namespace detail {
namespace {

constexpr Index grain = 1 << 15;
// Squares of the values, and their sums, must not overflow.
constexpr double largest_value = 1e140;

void check_size(Index rows, Index cols, Index count) {
    require(rows >= 0 && cols >= 0, "the shape ", rows, " x ", cols, " is negative");
    require<std::length_error>(std::max(rows, cols) <= max_dimension, "the shape ", rows, " x ",
                               cols, " is past the limit of ", max_dimension, " rows or columns");
    require<std::length_error>(count <= max_entries, count, " entries are past the limit of ",
                               max_entries);
    require_memory(20.0 * static_cast<double>(count) + 40.0 * static_cast<double>(rows + cols),
                   message("a ", rows, " x ", cols, " matrix of ", count, " entries"));
}

void check_value(Index i, Index j, double value) {
    require(std::abs(value) <= largest_value, "the value at (", i, ", ", j, ") is ", value,
            "; values must be finite, and at most ", largest_value, " in size");
}

template <class Int>
void check_triplet(Index rows, Index cols, const Triplets<Int>& x, std::size_t e) {
    const Index i = x.rows[e];
    const Index j = x.cols[e];
    require(i >= 0 && i < rows && j >= 0 && j < cols, "the index (", i, ", ", j,
            ") is outside the shape ", rows, " x ", cols);
    check_value(i, j, x.values[e]);
    if (x.weights.empty()) return;
    require(x.weights[e] >= 0 && x.weights[e] <= largest_value, "the weight at (", i, ", ", j,
            ") is ", x.weights[e], "; weights must be finite and not negative");
}

struct Order {
    bool by_cell = true;    // strictly, by row and then column, with no weight of zero
    bool by_column = true;  // so that a stable sort by row is enough
};

// Checks entries [begin, end) in loops without branches, which vectorise.
template <class Int>
Order inspect(Index rows, Index cols, const Triplets<Int>& x, std::size_t begin, std::size_t end) {
    using Unsigned = std::make_unsigned_t<Int>;
    Unsigned outside = 0;
    Unsigned unordered = 0;
    Unsigned column_falls = 0;
    for (std::size_t e = begin; e < end; ++e) {
        outside |= Unsigned(Unsigned(x.rows[e]) >= Unsigned(rows)) |
                   Unsigned(Unsigned(x.cols[e]) >= Unsigned(cols));
    }
    for (std::size_t e = std::max<std::size_t>(begin, 1); e < end; ++e) {
        unordered |= Unsigned(x.rows[e] < x.rows[e - 1]) |
                     (Unsigned(x.rows[e] == x.rows[e - 1]) & Unsigned(x.cols[e] <= x.cols[e - 1]));
        column_falls |= Unsigned(x.cols[e] < x.cols[e - 1]);
    }
    // A float's exponent, in the upper word, overflows into the sign bit if the value is near the
    // limit.
    constexpr auto headroom =
        std::uint32_t(0x80000000U - (std::bit_cast<std::uint64_t>(largest_value) >> 32U));
    std::uint64_t suspect = 0;
    for (std::size_t e = begin; e < end; ++e) {
        suspect |= ((std::bit_cast<std::uint64_t>(x.values[e]) >> 32U) & 0x7fffffffU) + headroom;
    }
    if (outside != 0 || (suspect >> 31U) != 0 || !x.weights.empty()) {
        for (std::size_t e = begin; e < end; ++e) {
            check_triplet(rows, cols, x, e);
            unordered |= Unsigned(!x.weights.empty() && x.weights[e] == 0);
        }
    }
    return {unordered == 0, column_falls == 0};
}

// Copies entries [begin, end), which are in CSR order, and marks where their rows start.
template <class Int>
void copy_ordered(const Triplets<Int>& x, Index begin, Index end, Csr<double>& out) {
    const Int* rows = x.rows.data();
    std::transform(x.cols.data() + begin, x.cols.data() + end, out.index.data() + begin,
                   [](Int j) { return static_cast<std::int32_t>(j); });
    std::copy(x.values.data() + begin, x.values.data() + end, out.values.data() + begin);
    if (out.weighted()) {
        std::copy(x.weights.data() + begin, x.weights.data() + end, out.weights.data() + begin);
    }
    const Int* at = rows + begin;
    for (Index i = begin == 0 ? 0 : rows[begin - 1] + 1; i <= rows[end - 1]; ++i) {
        while (end - (at - rows) > 16 && at[16] < i) at += 16;
        while (*at < i) ++at;
        out.starts[i] = at - rows;
    }
}

// Merges repeated cells, which are neighbours in order of arrival, and drops entries of weight
// zero.
void merge_duplicates(Csr<double>& x, Duplicates rule) {
    Index kept = 0;
    for (Index i = 0; i < x.rows; ++i) {
        const Index first = std::exchange(x.starts[i], kept);
        double mass = 0;
        double repeats = 0;
        for (Index e = first; e < x.starts[i + 1]; ++e) {
            const double weight = x.weight(e);
            if (weight == 0) continue;
            const bool repeated = kept > x.starts[i] && x.index[kept - 1] == x.index[e];
            require(!repeated || rule != Duplicates::error, "the cell (", i, ", ", x.index[e],
                    R"() is given more than once; set duplicates="mean" or duplicates="last")");
            if (!repeated) ++kept;
            if (!repeated || rule == Duplicates::last) {
                mass = repeats = 0;
                x.values[kept - 1] = x.values[e];
                x.index[kept - 1] = x.index[e];
            }
            mass += weight;
            repeats += 1;
            if (repeats > 1)
                x.values[kept - 1] += (x.values[e] - x.values[kept - 1]) * (weight / mass);
            if (x.weighted()) x.weights[kept - 1] = mass / repeats;
        }
    }
    x.starts[x.rows] = kept;
}

template <class Int>
Csr<double> sort_triplets(Team& team, Index rows, Index cols, const Triplets<Int>& x,
                          bool by_column) {
    const auto count = std::ssize(x.values);
    const auto sort_by = [&](std::span<const Int> major, std::span<const Int> minor, Index majors,
                             Index minors) {
        const auto visit = [&](Index part, Index parts, const auto& emit) {
            const auto end = static_cast<std::size_t>(count * (part + 1) / parts);
            for (auto e = static_cast<std::size_t>(count * part / parts); e < end; ++e) {
                emit(major[e], minor[e], x.values[e], x.weights.empty() ? 1 : x.weights[e]);
            }
        };
        return sort_into_rows<double>(team, majors, minors, count, !x.weights.empty(), visit);
    };
    if (by_column) return sort_by(x.rows, x.cols, rows, cols);
    return transpose(team, sort_by(x.cols, x.rows, cols, rows));
}

template <class Int>
std::shared_ptr<const Layouts> from_triplets(Index rows, Index cols, const Triplets<Int>& x,
                                             Duplicates rule, int threads) {
    const auto count = std::ssize(x.values);
    require(std::ssize(x.rows) == count && std::ssize(x.cols) == count &&
                (x.weights.empty() || std::ssize(x.weights) == count),
            "rows, cols, values and weights must be equally long");
    check_size(rows, cols, count);
    Team team(threads);
    // Ordered input is common, so each run is copied while its check still has it in cache.
    std::optional<Csr<double>> out(std::in_place, rows, cols);
    out->reserve(count, !x.weights.empty());
    std::vector<Order> orders(static_cast<std::size_t>(count / grain + 1));
    // Runs may mark their rows' starts at once only if the rows at their ends ascend.
    std::vector<Int> ends{0};
    for (Index e = 0; e < count; e += grain)
        ends.push_back(x.rows.data()[std::min<Index>(count, e + grain) - 1]);
    std::atomic<bool> ordered = std::ranges::is_sorted(ends);
    team.for_ranges(count, grain, 4, [&](Index begin, Index end) {
        Order& order = orders[static_cast<std::size_t>(begin / grain)];
        order =
            inspect(rows, cols, x, static_cast<std::size_t>(begin), static_cast<std::size_t>(end));
        if (!order.by_cell) ordered = false;
        if (ordered) copy_ordered(x, begin, end, *out);
    });
    if (ordered) {
        const Index after = count == 0 ? 0 : x.rows.back() + 1;
        std::fill(out->starts.data() + after, out->starts.data() + rows + 1, count);
    } else {
        out.reset();
        out = sort_triplets(team, rows, cols, x, std::ranges::all_of(orders, &Order::by_column));
        merge_duplicates(*out, rule);
    }
    return std::make_shared<const Layouts>(std::move(*out));
}

}  // namespace
}  // namespace detail

Observed Observed::from_triplets(Index rows, Index cols, const Triplets<std::int32_t>& entries,
                                 Duplicates duplicates, int threads) {
    return Observed(detail::from_triplets(rows, cols, entries, duplicates, threads));
}

Observed Observed::from_triplets(Index rows, Index cols, const Triplets<std::int64_t>& entries,
                                 Duplicates duplicates, int threads) {
    return Observed(detail::from_triplets(rows, cols, entries, duplicates, threads));
}

Observed Observed::from_dense(MatrixView table, int threads) {
    using namespace detail;
    check_size(table.rows, table.cols, 0);
    Team team(threads);
    Csr<double> out(table.rows, table.cols);
    const Index rows_at_once = 1 + grain / (table.cols + 1);
    const auto cost = static_cast<double>(table.cols);
    team.for_ranges(table.rows, rows_at_once, cost, [&](Index begin, Index end) {
        for (Index i = begin; i < end; ++i) {
            const double* row = table.data + i * table.cols;
            out.starts[i + 1] =
                std::count_if(row, row + table.cols, [](double x) { return !std::isnan(x); });
        }
    });
    out.starts[0] = 0;
    for (Index i = 0; i < table.rows; ++i) out.starts[i + 1] += out.starts[i];
    out.reserve(out.size(), false);
    team.for_ranges(table.rows, rows_at_once, 2 * cost, [&](Index begin, Index end) {
        for (Index i = begin; i < end; ++i) {
            // Each cell is written, and kept by moving on: a branch on random gaps would
            // mispredict.
            for (Index j = 0, at = out.starts[i], last = out.starts[i + 1]; at < last; ++j) {
                const double value = table(i, j);
                if (std::abs(value) > largest_value) check_value(i, j, value);
                out.index[at] = static_cast<std::int32_t>(j);
                out.values[at] = value;
                at += std::isnan(value) ? 0 : 1;
            }
        }
    });
    return Observed(std::make_shared<const Layouts>(std::move(out)));
}

Index Observed::rows() const { return layouts_->entries->rows; }
Index Observed::cols() const { return layouts_->entries->cols; }
Index Observed::size() const { return layouts_->entries->size(); }

std::span<const std::int64_t> Observed::row_starts() const {
    return {layouts_->entries->starts.data(), static_cast<std::size_t>(rows() + 1)};
}
std::span<const std::int32_t> Observed::col_indices() const {
    return {layouts_->entries->index.data(), static_cast<std::size_t>(size())};
}
std::span<const double> Observed::values() const {
    return {layouts_->entries->values.data(), static_cast<std::size_t>(size())};
}
std::span<const double> Observed::weights() const {
    const auto& entries = *layouts_->entries;
    return {entries.weights.data(), static_cast<std::size_t>(entries.weighted() ? size() : 0)};
}

}  // namespace fastsoftimpute
