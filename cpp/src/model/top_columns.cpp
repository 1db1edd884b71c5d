#include "fastsoftimpute/top_columns.hpp"

#include <algorithm>
#include <limits>
#include <stdexcept>
#include <vector>

#include "support/team.hpp"

namespace fastsoftimpute {
namespace {

struct Candidate {
    double value;
    std::int32_t column;
};

constexpr auto better = [](const Candidate& a, const Candidate& b) {
    return a.value > b.value || (a.value == b.value && a.column < b.column);
};

// Leaves the row's best `count` candidates in `kept`, best first. Candidates above the bar pile up,
// and are cut back to `count` each time they double, so the time is linear for any `count`.
void select(const double* scores, std::span<const double> bias,
            std::span<const std::int32_t> excluded, Index count, std::vector<Candidate>& kept) {
    double bar = -std::numeric_limits<double>::infinity();
    const auto cut = [&] {
        std::ranges::nth_element(kept, kept.begin() + count - 1, better);
        kept.resize(static_cast<std::size_t>(count));
        bar = kept.back().value;
    };
    kept.clear();
    auto next_excluded = excluded.begin();
    for (std::size_t j = 0; j < bias.size(); ++j) {
        const double value = scores[j] + bias[j];
        if (!(value > bar)) [[likely]] {
            continue;
        }
        const auto column = static_cast<std::int32_t>(j);
        while (next_excluded != excluded.end() && *next_excluded < column) ++next_excluded;
        if (next_excluded != excluded.end() && *next_excluded == column) continue;
        kept.push_back({value, column});
        if (std::ssize(kept) == 2 * count) cut();
    }
    if (std::ssize(kept) > count) cut();
    std::ranges::sort(kept, better);
}

}  // namespace

void top_columns(MatrixView scores, std::span<const double> bias, const Excluded& excluded,
                 Index count, std::span<std::int32_t> columns, std::span<double> values,
                 int threads) {
    const auto& starts = excluded.starts;
    if (count < 0 || std::ssize(bias) != scores.cols ||
        std::ssize(columns) != scores.rows * count || values.size() != columns.size() ||
        std::ssize(starts) != scores.rows + 1) {
        throw std::invalid_argument("the arguments of top_columns disagree in size");
    }
    if (starts.front() < 0 || starts.back() > std::ssize(excluded.columns) ||
        !std::ranges::is_sorted(starts)) {
        throw std::invalid_argument(
            "the starts of the excluded columns must ascend within their array");
    }
    if (count == 0) return;
    detail::Team(threads).for_ranges(
        scores.rows, 4, 2.0 * scores.cols, [&](Index begin, Index end) {
            std::vector<Candidate> kept;
            for (Index i = begin; i < end; ++i) {
                select(scores.data + i * scores.cols, bias,
                       excluded.columns.subspan(starts[i], starts[i + 1] - starts[i]), count, kept);
                kept.resize(count, {std::numeric_limits<double>::quiet_NaN(), -1});
                for (Index k = 0; k < count; ++k) {
                    columns[i * count + k] = kept[k].column;
                    values[i * count + k] = kept[k].value;
                }
            }
        });
}

}  // namespace fastsoftimpute
