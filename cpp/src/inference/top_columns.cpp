#include "fastsoftimpute/top_columns.hpp"

#include <algorithm>
#include <cmath>
#include <functional>
#include <limits>
#include <stdexcept>
#include <vector>

#include "inference/cosines.hpp"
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
constexpr Candidate none{std::numeric_limits<double>::quiet_NaN(), -1};
constexpr double lowest = std::numeric_limits<double>::lowest();

// Picks the best of one row after another, and keeps its memory between them.
class Selection {
public:
    explicit Selection(Index count) : count_(count), groups_(std::max<Index>(64, 4 * count)) {}

    // Only columns whose upper bound reaches the worst score kept are scored, so the likeliest go
    // first. Column j is in group j mod groups_. The count-th highest of the groups' maxima is a
    // bar that at least `count` bounds reach and few more, found with no branch for each column.
    template <class Score>
    const std::vector<Candidate>& of(std::span<const double> bounds, const Score& score) {
        const Index n = std::ssize(bounds);
        maxima_.assign(groups_, never);
        for (Index start = 0; start < n; start += groups_) {
            const double* first = bounds.data() + start;
            std::transform(first, first + std::min(groups_, n - start), maxima_.begin(),
                           maxima_.begin(),
                           [](double value, double most) { return value > most ? value : most; });
        }
        ranked_ = maxima_;
        std::ranges::nth_element(ranked_, ranked_.begin() + count_ - 1, std::greater());
        const double bar = std::max(ranked_[count_ - 1], lowest);

        kept_.clear();
        const auto score_between = [&](double least, double ceiling) {
            const auto reached = [&](double most) { return most >= least; };
            // Where most groups must be read, it is faster to read the columns in order.
            const Index step = std::ranges::count_if(maxima_, reached) > groups_ / 2 ? 1 : groups_;
            for (Index group = 0; group < step; ++group) {
                if (step > 1 && !reached(maxima_[group])) continue;
                for (Index j = group; j < n; j += step) {
                    if (reached(bounds[j]) && bounds[j] < ceiling && score.may_reach(j, worst()))
                        least = std::max(least, offer({score(j), static_cast<std::int32_t>(j)}));
                }
            }
        };
        score_between(bar, -never);
        if (worst() < bar) score_between(worst(), bar);
        std::ranges::sort_heap(kept_, better);
        kept_.resize(count_, none);
        return kept_;
    }

private:
    // The score to beat. kept_ is a heap with the worst first.
    double worst() const { return std::ssize(kept_) < count_ ? lowest : kept_.front().value; }

    double offer(const Candidate& candidate) {
        if (std::ssize(kept_) == count_) {
            if (!better(candidate, kept_.front())) return worst();
            std::ranges::pop_heap(kept_, better);
            kept_.pop_back();
        }
        kept_.push_back(candidate);
        std::ranges::push_heap(kept_, better);
        return worst();
    }

    Index count_, groups_;
    std::vector<double> maxima_, ranked_;
    std::vector<Candidate> kept_;
};

// Calls visit(position, column) for the set of row i, among `size` columns.
template <class Visit>
void for_each_in(const ColumnSets& sets, Index i, Index size, const Visit& visit) {
    const Index begin = sets.starts[i];
    const Index end = sets.starts[i + 1];
    if (begin < 0 || end < begin || end > std::ssize(sets.columns))
        throw std::invalid_argument("the starts of sets of columns must ascend within their array");
    for (Index e = begin; e < end; ++e) {
        if (sets.columns[e] < 0 || sets.columns[e] >= size)
            throw std::out_of_range("a column of a set is outside the matrix");
        visit(e, sets.columns[e]);
    }
}

double product_at(const Bilinear& term, Index i, Index j) {
    const Index rank = term.left.cols;
    const auto with = [&](const auto& right) {
        return detail::dot_in_double(term.left.data + i * rank, right.data + j * rank, rank);
    };
    return std::visit(with, term.right);
}

// At least 1 / (1 + exp(−x)), since (1 + y/16)¹⁶ is at most exp(y) where its base is positive.
double logistic_bound(double x) {
    double power = 1 - x / 16;
    power = power > 0 ? power : 0;
    for (int squaring = 0; squaring < 4; ++squaring) power *= power;
    return (1 + 1e-12) / (1 + power);
}

// Where the first term has no factors, a gate's are what tells the columns apart.
const Bilinear& bounded_term(const ColumnScores& scores, const Sketch* sketch) {
    return scores.gate && scores.first.left.cols == 0 && !sketch ? scores.gate->rating
                                                                 : scores.first;
}

// The scores of one row at a time: bounds on all, and any one exactly.
class RowScores {
public:
    RowScores(const ColumnScores& scores, const detail::Cosines& cosines)
        : scores_(scores),
          term_(bounded_term(scores, cosines.sketch())),
          cosines_(cosines),
          bounds_(std::ssize(scores.first.bias)) {}

    std::span<const double> bound(Index i, const float* cosines, const Excluded& excluded) {
        const Bilinear& first = scores_.first;
        const Index n = bounds_.size();
        row_ = i;
        rest_ = scores_.neighbours ? with_neighbours(*scores_.neighbours) : first.bias.data();
        const double* row = term_.left.data + i * term_.left.cols;
        const double norm = norm_ = detail::length_of(row, term_.left.cols);
        if (cosines_.sketch() != nullptr) sketched_.emplace(*cosines_.sketch(), row);
        const double* norms = cosines_.norms().data();
        const float slack = cosines_.slack();
        const double* rest = rest_;
        double* bounds = bounds_.data();
        const double* added = &term_ == &first ? rest : term_.bias.data();
        for (Index j = 0; j < n; ++j) bounds[j] = norm * norms[j] * (cosines[j] + slack) + added[j];
        if (scores_.gate && &term_ != &first) {
            const double threshold = scores_.gate->threshold;
            const double steepness = 1 / scores_.gate->scale;
            for (Index j = 0; j < n; ++j) {
                const double odds = (bounds[j] - threshold) * steepness;
                bounds[j] = rest[j] * logistic_bound(odds > -700 ? odds : -700);
            }
        }
        if (scores_.gate) {  // which moves a score towards 0
            for (Index j = 0; j < n; ++j) {
                const double least = bounds[j] == never ? never : 0;
                bounds[j] = bounds[j] > least ? bounds[j] : least;
            }
        }
        for_each_in(excluded, i, n, [&](Index, Index j) { bounds[j] = never; });
        return bounds_.span();
    }

    bool may_reach(Index j, double least) const {
        if (!sketched_ || (scores_.gate && least <= 0)) return true;
        const double cosine = sketched_->cosine(j) + cosines_.slack();
        return norm_ * cosines_.norms()[j] * cosine + rest_[j] >= least;
    }

    double operator()(Index j) const {
        const double c = product_at(scores_.first, row_, j) + rest_[j];
        if (!scores_.gate) return c;
        const auto& [rating, threshold, scale] = *scores_.gate;
        const double odds = (product_at(rating, row_, j) + rating.bias[j] - threshold) / scale;
        return c / (1 + std::exp(c > 0 ? -odds : odds));
    }

private:
    const double* with_neighbours(const NeighbourTerm& term) {
        const Index n = bounds_.size();
        sums_.assign(scores_.first.bias.begin(), scores_.first.bias.end());
        const double pull = term.pulls[row_];
        for_each_in(term.chosen, row_, n, [&](Index, Index k) {
            if (k + 1 >= std::ssize(term.links.starts)) return;
            for_each_in(term.links, k, n,
                        [&](Index e, Index j) { sums_[j] += pull * term.strengths[e]; });
        });
        return sums_.data();
    }

    const ColumnScores& scores_;
    const Bilinear& term_;  // The one that the cosines are of.
    const detail::Cosines& cosines_;
    detail::Buffer<double> bounds_;
    std::vector<double> sums_;
    const double* rest_ = nullptr;  // c, less the product of the factors
    std::optional<detail::SketchedRow> sketched_;
    Index row_ = 0;
    double norm_ = 0;
};

// Scores that are a bias alone put the columns in one order for every row.
void top_by_bias(std::span<const double> bias, const Excluded& excluded, Index count,
                 std::span<std::int32_t> columns, std::span<double> values) {
    const Index m = std::ssize(excluded.starts) - 1;
    const Index n = std::ssize(bias);
    std::vector<Candidate> order;
    for (std::int32_t j = 0; j < n; ++j) {
        if (bias[j] > never) order.push_back({bias[j], j});
    }
    Index most_excluded = 0;
    for (Index i = 0; i < m; ++i)
        most_excluded = std::max(most_excluded, excluded.starts[i + 1] - excluded.starts[i]);
    const Index needed = std::min<Index>(std::ssize(order), count + most_excluded);
    std::ranges::partial_sort(order, order.begin() + needed, better);

    std::vector<Index> excluded_from(n, -1);
    for (Index i = 0; i < m; ++i) {
        for_each_in(excluded, i, n, [&](Index, Index j) { excluded_from[j] = i; });
        for (Index k = 0, next = 0; k < count; ++k, ++next) {
            while (next < needed && excluded_from[order[next].column] == i) ++next;
            const Candidate& kept = next < needed ? order[next] : none;
            columns[i * count + k] = kept.column;
            values[i * count + k] = kept.value;
        }
    }
}

bool has_shape(const Bilinear& term, Index m, Index n) {
    const auto fits = [&](const auto& v) { return v.rows == n && v.cols == term.left.cols; };
    return term.left.rows == m && std::ssize(term.bias) == n && std::visit(fits, term.right);
}

bool has_rows(const NeighbourTerm& term, Index m) {
    return std::ssize(term.chosen.starts) == m + 1 && std::ssize(term.pulls) == m &&
           term.strengths.size() == term.links.columns.size();
}

}  // namespace

void values_at(const Bilinear& matrix, std::span<const std::int32_t> rows,
               std::span<const std::int32_t> cols, std::span<double> values,
               const Options& options) {
    const Index m = matrix.left.rows;
    const Index n = std::ssize(matrix.bias);
    if (!has_shape(matrix, m, n) || rows.size() != values.size() || cols.size() != values.size())
        throw std::invalid_argument("the arguments of values_at disagree in size");
    const auto fill = [&](Index begin, Index end) {
        for (Index e = begin; e < end; ++e) {
            if (rows[e] < 0 || rows[e] >= m || cols[e] < 0 || cols[e] >= n)
                throw std::out_of_range("a cell is outside the matrix");
            values[e] = product_at(matrix, rows[e], cols[e]) + matrix.bias[cols[e]];
        }
    };
    detail::Team(options.threads, options.heartbeat)
        .for_ranges(std::ssize(values), 8192, static_cast<double>(16 + matrix.left.cols), fill);
}

void top_columns(const ColumnScores& scores, const Sketch* sketch, const Excluded& excluded,
                 Index count, std::span<std::int32_t> columns, std::span<double> values,
                 const Options& options) {
    const MatrixView left = scores.first.left;
    const Index m = left.rows;
    const Index n = std::ssize(scores.first.bias);
    if (count < 0 || !has_shape(scores.first, m, n) || std::ssize(excluded.starts) != m + 1 ||
        (scores.gate && !has_shape(scores.gate->rating, m, n)) ||
        (scores.neighbours && !has_rows(*scores.neighbours, m)) ||
        std::ssize(columns) != m * count || values.size() != columns.size()) {
        throw std::invalid_argument("the arguments of top_columns disagree in size");
    }
    if (scores.gate && !(scores.gate->scale > 0))
        throw std::invalid_argument("the scale of a gate must be above 0");
    if (columns.empty()) return;

    if (left.cols == 0 && !scores.gate && !scores.neighbours)
        return top_by_bias(scores.first.bias, excluded, count, columns, values);

    const Bilinear& bounded = bounded_term(scores, sketch);
    const detail::Cosines cosines(bounded.right, sketch);
    const Index tile = cosines.tile();
    const Index width = cosines.width();
    const Index grain = tile * std::clamp<Index>(4'000'000 / (tile * width + 1), 1, 16);
    const auto best_of = [&](Index begin, Index end) {
        Selection selection(count);
        RowScores row(scores, cosines);
        detail::Buffer<float> tiled(std::min(tile, end - begin) * width);
        for (Index i = begin; i < end; ++i) {
            const Index held = (i - begin) % tile;
            if (held == 0) cosines.bound(bounded.left, i, std::min(end, i + tile), tiled.data());
            const auto& kept =
                selection.of(row.bound(i, tiled.data() + held * width, excluded), row);
            for (Index k = 0; k < count; ++k) {
                columns[i * count + k] = kept[k].column;
                values[i * count + k] = kept[k].value;
            }
        }
    };
    const double cost = static_cast<double>(n * (32 + bounded.left.cols)) / 16;
    detail::Team(options.threads, options.heartbeat).for_ranges(m, grain, cost, best_of);
}

}  // namespace fastsoftimpute
