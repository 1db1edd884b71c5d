#include "fastsoftimpute/top_columns.hpp"

#include <algorithm>
#include <functional>
#include <limits>
#include <stdexcept>
#include <vector>

#include "kernels/kernels.hpp"
#include "runtime/memory.hpp"
#include "runtime/team.hpp"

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
    Selection(Index size, Index count)
        : size_(size), count_(count), groups_(std::max<Index>(64, 4 * count)) {}

    // Column j is in group j mod groups_. The count-th highest of the groups' maxima is a bar that
    // the best columns all reach and few others do, and it is found with no branch for each column.
    const std::vector<Candidate>& of(double* values, std::span<const std::int32_t> excluded) {
        const Index n = size_;
        for (const std::int32_t column : excluded) {
            if (column < 0 || column >= n)
                throw std::out_of_range("an excluded column is outside the matrix");
            values[column] = never;
        }
        maxima_.assign(groups_, never);
        for (Index start = 0; start < n; start += groups_) {
            const double* first = values + start;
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
                if (values[j] >= bar) kept_.push_back({values[j], static_cast<std::int32_t>(j)});
            }
        }
        std::ranges::partial_sort(kept_, kept_.begin() + std::min<Index>(count_, std::ssize(kept_)),
                                  better);
        kept_.resize(count_, {std::numeric_limits<double>::quiet_NaN(), -1});
        return kept_;
    }

private:
    Index size_, count_, groups_;
    std::vector<double> maxima_, ranked_;
    std::vector<Candidate> kept_;
};

// The right factor with the bias as its last column, transposed in panels that stay in cache.
class Scorer {
public:
    static constexpr Index panel = 48;

    Scorer(MatrixView right, std::span<const double> bias)
        : depth_(right.cols + 1),
          width_((right.rows + panel - 1) / panel * panel),
          packed_(depth_ * width_, 0) {
        for (Index j = 0; j < right.rows; ++j) {
            double* column = packed_.data() + j / panel * panel * depth_ + j % panel;
            for (Index t = 0; t < right.cols; ++t) column[t * panel] = right(j, t);
            column[right.cols * panel] = bias[j];
        }
    }

    Index width() const { return width_; }

    // The scores of the rows [begin, end) of `left`.
    void score(MatrixView left, Index begin, Index end, double* out) const {
        std::vector<double> rows((end - begin) * depth_, 1);
        for (Index i = begin; i < end; ++i)
            std::copy_n(left.data + i * left.cols, left.cols, &rows[(i - begin) * depth_]);
        for (Index j = 0; j < width_; j += panel) {
            kernels_.product({rows.data(), depth_, 1, packed_.data() + j * depth_, panel, out + j,
                              width_, end - begin, panel, depth_, false});
        }
    }

private:
    const detail::Kernels<double>& kernels_ = detail::chosen_kernels().doubles;
    Index depth_, width_;
    detail::Buffer<double> packed_;
};

}  // namespace

void top_columns(MatrixView left, MatrixView right, std::span<const double> bias,
                 const Excluded& excluded, Index count, std::span<std::int32_t> columns,
                 std::span<double> values, const Options& options) {
    const auto& starts = excluded.starts;
    if (count < 0 || left.cols != right.cols || std::ssize(bias) != right.rows ||
        std::ssize(columns) != left.rows * count || values.size() != columns.size() ||
        std::ssize(starts) != left.rows + 1) {
        throw std::invalid_argument("the arguments of top_columns disagree in size");
    }
    if (starts.front() < 0 || starts.back() > std::ssize(excluded.columns) ||
        !std::ranges::is_sorted(starts)) {
        throw std::invalid_argument(
            "the starts of the excluded columns must ascend within their array");
    }
    if (count == 0) return;
    const Scorer scorer(right, bias);
    constexpr Index together = 8;  // The rows of the product's register tile.
    const Index grain =
        together * std::clamp<Index>(2'000'000 / (together * scorer.width() + 1), 1, 16);
    const auto best_of = [&](Index begin, Index end) {
        Selection selection(right.rows, count);
        detail::Buffer<double> scores(std::min(together, end - begin) * scorer.width());
        for (Index i = begin; i < end; ++i) {
            const Index held = (i - begin) % together;
            if (held == 0) scorer.score(left, i, std::min(end, i + together), scores.data());
            const auto& kept =
                selection.of(scores.data() + held * scorer.width(),
                             excluded.columns.subspan(starts[i], starts[i + 1] - starts[i]));
            for (Index k = 0; k < count; ++k) {
                columns[i * count + k] = kept[k].column;
                values[i * count + k] = kept[k].value;
            }
        }
    };
    const double cost = static_cast<double>(right.rows * (16 + right.cols)) / 16;
    detail::Team(options.threads, options.heartbeat).for_ranges(left.rows, grain, cost, best_of);
}

}  // namespace fastsoftimpute
