#include "inference/cooccurrence.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <functional>
#include <limits>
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

// Keeps the largest keys that it is offered. Most fail one comparison with the bar.
class Largest {
public:
    explicit Largest(Index most) : most_(static_cast<std::size_t>(most)) {}

    void offer(float value, std::int32_t column) {
        if (value < bar_) return;
        keys_.push_back(as_key(value, column));
        if (keys_.size() > 3 * most_) cut();
    }

    // Appends them to `kept`, and starts afresh.
    void move_to(std::vector<std::uint64_t>& kept) {
        if (keys_.size() > most_) cut();
        kept.insert(kept.end(), keys_.begin(), keys_.end());
        keys_.clear();
        bar_ = least;
    }

private:
    static constexpr float least = std::numeric_limits<float>::min();

    void cut() {
        const auto first_out = keys_.begin() + static_cast<Index>(most_);
        std::ranges::nth_element(keys_, first_out, std::greater());
        bar_ = value_of(*first_out);
        keys_.resize(most_);
    }

    std::size_t most_;
    float bar_ = least;
    std::vector<std::uint64_t> keys_;
};

// Adds up one row of S after another, in an array as long as a row that it leaves zeroed. The time
// goes in cache misses on that array, so a column's sum and its scale share eight bytes.
class Tally {
public:
    Tally(const Csr<double>& rows, const std::uint32_t* weights, std::span<const double> scales)
        : rows_(rows), weights_(weights), cells_(rows.cols) {
        std::ranges::transform(scales, cells_.data(),
                               [](double scale) { return Cell{0, static_cast<float>(scale)}; });
    }

    // Offers `factor` · scale_k · Σ weights over the rows `holders`, for each column k but `own`.
    void add_up(std::span<const std::int32_t> holders, Index own, float factor, Largest& largest) {
        Cell* cells = cells_.data();
        Index terms = 0;
        for (std::size_t h = 0; h < holders.size(); ++h) {
            // The holders' rows lie anywhere in memory, and so do their starts and weights.
            const auto later = [&](std::size_t by) {
                return holders[std::min(h + by, holders.size() - 1)];
            };
            ask_for(&rows_.starts[later(12)]);
            ask_for(&weights_[later(12)]);
            const std::int32_t* next = row(later(6)).data();
            for (Index line = 0; line < 4; ++line) ask_for(next + 16 * line);
            const std::int32_t i = holders[h];
            const std::uint32_t weight = weights_[i];
            for (const std::int32_t k : row(i)) cells[k].sum += weight;
            terms += std::ssize(row(i));
        }
        cells[own].sum = 0;
        const auto take = [&](std::int32_t k) {
            const auto sum = static_cast<float>(std::exchange(cells[k].sum, 0));
            largest.offer(factor * cells[k].scale * sum, k);
        };
        if (2 * terms > rows_.cols) {
            for (std::int32_t k = 0; k < rows_.cols; ++k) take(k);
        } else {
            for (const std::int32_t i : holders) std::ranges::for_each(row(i), take);
        }
    }

private:
    struct Cell {
        std::uint32_t sum;
        float scale;
    };

    std::span<const std::int32_t> row(Index i) const {
        return {&rows_.index[rows_.starts[i]], &rows_.index[rows_.starts[i + 1]]};
    }

    const Csr<double>& rows_;
    const std::uint32_t* weights_;
    Buffer<Cell> cells_;
};

// The unit in which the weights are whole numbers that no column's total overflows. Their sums are
// then exact, and so the same in whichever order the rows come.
double unit_of(const Csr<double>& holders, std::span<const double> weights) {
    Index most = 1;
    for (Index j = 0; j < holders.rows; ++j)
        most = std::max(most, holders.starts[j + 1] - holders.starts[j]);
    const double heaviest = weights.empty() ? 1 : std::ranges::max(weights);
    return heaviest * static_cast<double>(most) / std::numeric_limits<std::uint32_t>::max();
}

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
    if (!std::ranges::all_of(row_weights, [](double x) { return x > 0 && std::isfinite(x); }))
        throw std::invalid_argument("the rows' weights must be finite and above 0");
    Team team(options.threads, options.heartbeat);
    const Csr<double>& rows = *data.layouts().entries;
    const Csr<double> holders = transpose(team, rows);
    const double unit = unit_of(holders, row_weights);
    std::vector<std::uint32_t> weights(row_weights.size());
    std::ranges::transform(row_weights, weights.begin(), [unit](double weight) {
        return static_cast<std::uint32_t>(weight / unit);
    });
    const Index parts =
        std::clamp<Index>(data.size() / std::max<Index>(5000, data.cols() / 4), 1, 1024);
    std::vector<std::vector<std::uint64_t>> kept(static_cast<std::size_t>(parts));
    Cooccurrence out{std::vector<std::int64_t>(from.size() + 1), {}, {}};

    team.parallel_for(parts, 100.0 * static_cast<double>(data.size()), [&](Index part) {
        Tally tally(rows, weights.data(), to);
        Largest largest(count);
        auto& keys = kept[static_cast<std::size_t>(part)];
        const Index end = holders.split(part + 1, parts);
        for (Index j = holders.split(part, parts); j < end; ++j) {
            const std::int32_t* index = holders.index.data();
            const auto factor = static_cast<float>(unit * from[static_cast<std::size_t>(j)]);
            tally.add_up({index + holders.starts[j], index + holders.starts[j + 1]}, j, factor,
                         largest);
            const auto before = std::ssize(keys);
            largest.move_to(keys);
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
