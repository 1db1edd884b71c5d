#include "inference/cooccurrence.hpp"

#include <algorithm>
#include <bit>
#include <functional>
#include <numeric>
#include <stdexcept>

#include "data/layouts.hpp"

namespace fastsoftimpute::detail {
namespace {

// A positive float's bits order as it does, so a value and a column compare as one integer.
std::uint64_t as_key(float value, std::int32_t column) {
    return std::uint64_t{std::bit_cast<std::uint32_t>(value)} << 32U |
           ~static_cast<std::uint32_t>(column);
}
float value_of(std::uint64_t key) {
    return std::bit_cast<float>(static_cast<std::uint32_t>(key >> 32U));
}
std::int32_t column_of(std::uint64_t key) {
    return static_cast<std::int32_t>(~static_cast<std::uint32_t>(key));
}

// Adds up one row of S after another, in an array as long as a row that it leaves zeroed.
class Tally {
public:
    explicit Tally(Index size) : sums_(size, 0), touched_(size + 1) {}

    void add(std::span<const std::int32_t> columns, double weight) {
        Index count = count_;
        for (const std::int32_t k : columns) {
            touched_[count] = k;
            count += sums_[k] == 0 ? 1 : 0;  // With no branch, which could not be predicted.
            sums_[k] += weight;
        }
        count_ = count;
    }

    // Appends the row's `most` largest to `kept`, by column.
    void move_best(Index own, double from, const double* to, Index most,
                   std::vector<std::uint64_t>& kept) {
        keys_.clear();
        for (const std::int32_t k : std::span(touched_.data(), std::exchange(count_, 0))) {
            const auto value = static_cast<float>(from * to[k] * std::exchange(sums_[k], 0));
            if (k != own && value > 0) keys_.push_back(as_key(value, k));
        }
        if (std::ssize(keys_) > most) {
            std::ranges::nth_element(keys_, keys_.begin() + most, std::greater());
            keys_.resize(static_cast<std::size_t>(most));
        }
        std::ranges::sort(keys_, {}, column_of);
        kept.insert(kept.end(), keys_.begin(), keys_.end());
    }

private:
    Buffer<double> sums_;
    Buffer<std::int32_t> touched_;
    Index count_ = 0;
    std::vector<std::uint64_t> keys_;
};

// Calls visit(entry, column) along a row, and checks only what it reads.
template <class Visit>
void along(const Pattern& pattern, Index row, Index cols, const Visit& visit) {
    const Index begin = pattern.starts[static_cast<std::size_t>(row)];
    const Index end = pattern.starts[static_cast<std::size_t>(row) + 1];
    if (begin < 0 || end > std::ssize(pattern.columns))
        throw std::out_of_range("a row's entries are outside their array");
    for (Index entry = begin; entry < end; ++entry) {
        const Index column = pattern.columns[static_cast<std::size_t>(entry)];
        if (column < 0 || column >= cols) throw std::out_of_range("a column is outside the matrix");
        visit(static_cast<std::size_t>(entry), column);
    }
}

}  // namespace

Cooccurrence cooccurrence(const Observed& data, std::span<const double> row_weights,
                          std::span<const double> from, std::span<const double> to, Index count,
                          const Options& options) {
    if (std::ssize(row_weights) != data.rows() || std::ssize(from) != data.cols() ||
        to.size() != from.size() || count < 0) {
        throw std::invalid_argument("the arguments of cooccurrence disagree in size");
    }
    if (!std::ranges::all_of(row_weights, [](double weight) { return weight > 0; }))
        throw std::invalid_argument("the rows' weights must be above 0");
    Team team(options.threads, options.heartbeat);
    const Csr<double>& rows = *data.layouts().entries;
    const Csr<double> holders = transpose(team, rows);
    const Index parts = std::clamp<Index>(data.size() / 20'000, 1, 1024);
    std::vector<std::vector<std::uint64_t>> kept(static_cast<std::size_t>(parts));
    Cooccurrence out{std::vector<std::int64_t>(from.size() + 1), {}, {}};

    team.parallel_for(parts, 100.0 * static_cast<double>(data.size()), [&](Index part) {
        Tally tally(data.cols());
        auto& keys = kept[static_cast<std::size_t>(part)];
        for (Index j = holders.split(part, parts); j < holders.split(part + 1, parts); ++j) {
            for (Index entry = holders.starts[j]; entry < holders.starts[j + 1]; ++entry) {
                const Index i = holders.index[entry];
                tally.add({&rows.index[rows.starts[i]], &rows.index[rows.starts[i + 1]]},
                          row_weights[static_cast<std::size_t>(i)]);
            }
            const auto before = std::ssize(keys);
            tally.move_best(j, from[static_cast<std::size_t>(j)], to.data(), count, keys);
            out.starts[static_cast<std::size_t>(j) + 1] = std::ssize(keys) - before;
        }
    });
    std::partial_sum(out.starts.begin(), out.starts.end(), out.starts.begin());
    out.columns.reserve(static_cast<std::size_t>(out.starts.back()));
    out.values.reserve(out.columns.capacity());
    for (const auto& keys : kept) {
        std::ranges::transform(keys, std::back_inserter(out.columns), column_of);
        std::ranges::transform(keys, std::back_inserter(out.values), value_of);
    }
    return out;
}

std::vector<double> sum_cooccurrence(const Observed& data, const Pattern& pattern,
                                     std::span<const float> values, const Pattern& cells,
                                     const Options& options) {
    if (values.size() != pattern.columns.size() || std::ssize(cells.starts) != data.rows() + 1)
        throw std::invalid_argument("the arguments of sum_cooccurrence disagree in size");
    const Pattern rows{data.row_starts(), data.col_indices()};
    const Index n = data.cols();
    std::vector<double> out(cells.columns.size());
    Team team(options.threads, options.heartbeat);
    team.for_ranges(data.rows(), 256, 10'000, [&](Index begin, Index end) {
        Buffer<double> sums(n, 0);
        for (Index i = begin; i < end; ++i) {
            const auto spread = [&](const auto& visit) {
                along(rows, i, n, [&](std::size_t, Index j) {
                    if (j + 1 < std::ssize(pattern.starts)) along(pattern, j, n, visit);
                });
            };
            const auto row = static_cast<std::size_t>(i);
            if (cells.starts[row] == cells.starts[row + 1]) continue;
            Index touched = 0;
            spread([&](std::size_t entry, Index k) {
                sums[k] += values[entry];
                ++touched;
            });
            along(cells, i, n, [&](std::size_t entry, Index k) { out[entry] = sums[k]; });
            if (8 * touched > n) {  // Then a sweep is faster than going back to each.
                std::fill_n(sums.data(), n, 0);
            } else {
                spread([&](std::size_t, Index k) { sums[k] = 0; });
            }
        }
    });
    return out;
}

}  // namespace fastsoftimpute::detail
