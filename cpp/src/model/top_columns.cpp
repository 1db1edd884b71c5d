#include "fastsoftimpute/top_columns.hpp"

#include <algorithm>
#include <functional>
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

constexpr double never = -std::numeric_limits<double>::infinity();

// Picks the best of one row after another, and keeps its memory between them.
class Selection {
public:
    Selection(std::span<const double> bias, Index count)
        : bias_(bias),
          count_(count),
          groups_(std::max<Index>(64, 4 * count)),
          values_(bias.size()) {}

    // Column j is in group j mod groups_. The count-th highest of the groups' maxima is a bar that
    // the best columns all reach and few others do, and it is found with no branch for each column.
    const std::vector<Candidate>& of(const double* scores, std::span<const std::int32_t> excluded) {
        const Index n = std::ssize(values_);
        std::transform(bias_.begin(), bias_.end(), scores, values_.begin(), std::plus());
        for (const std::int32_t column : excluded) values_.at(column) = never;
        maxima_.assign(groups_, never);
        for (Index start = 0; start < n; start += groups_) {
            const auto first = values_.begin() + start;
            std::transform(first, first + std::min(groups_, n - start), maxima_.begin(),
                           maxima_.begin(),
                           [](double value, double most) { return value > most ? value : most; });
        }
        ranked_ = maxima_;
        std::ranges::nth_element(ranked_, ranked_.begin() + count_ - 1, std::greater());
        const double bar = std::max(ranked_[count_ - 1], std::numeric_limits<double>::lowest());

        kept_.clear();
        for (Index group = 0; group < groups_; ++group) {
            if (maxima_[group] < bar) continue;
            for (Index j = group; j < n; j += groups_) {
                if (values_[j] >= bar) kept_.push_back({values_[j], static_cast<std::int32_t>(j)});
            }
        }
        std::ranges::partial_sort(kept_, kept_.begin() + std::min<Index>(count_, std::ssize(kept_)),
                                  better);
        kept_.resize(count_, {std::numeric_limits<double>::quiet_NaN(), -1});
        return kept_;
    }

private:
    std::span<const double> bias_;
    Index count_, groups_;
    std::vector<double> values_, maxima_, ranked_;
    std::vector<Candidate> kept_;
};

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
        scores.rows, 16, 2.0 * static_cast<double>(scores.cols), [&](Index begin, Index end) {
            Selection selection(bias, count);
            for (Index i = begin; i < end; ++i) {
                const auto& kept =
                    selection.of(scores.data + i * scores.cols,
                                 excluded.columns.subspan(starts[i], starts[i + 1] - starts[i]));
                for (Index k = 0; k < count; ++k) {
                    columns[i * count + k] = kept[k].column;
                    values[i * count + k] = kept[k].value;
                }
            }
        });
}

}  // namespace fastsoftimpute
