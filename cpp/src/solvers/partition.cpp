#include "solvers/partition.hpp"

#include <numeric>

#include "objective/offsets.hpp"
#include "runtime/agreement.hpp"

namespace fastsoftimpute::detail {
namespace {

double total(const std::vector<double>& values) {
    return std::accumulate(values.begin(), values.end(), 0.0);
}

std::vector<double> penalty_weights(const Context& context, std::vector<double> counts,
                                    double exponent) {
    const double entries = context.sum(total(counts));
    const double occupied =
        context.sum(static_cast<double>(std::ssize(counts) - std::ranges::count(counts, 0.0)));
    for (double& count : counts)
        count = count > 0 ? std::pow(count * occupied / entries, exponent) : 1;
    return counts;
}

// Adds to the count of each row or column that has entries its total weight in the background.
void count_background(std::vector<double>& counts, const std::vector<double>& own, double across) {
    for (std::size_t i = 0; i < counts.size(); ++i)
        counts[i] += counts[i] > 0 ? own[i] * across : 0;
}

}  // namespace

Partition::Partition(const Problem& given, const Options& options)
    : problem(given),
      layouts(given.data.layouts()),
      team(options.threads, options.heartbeat),
      context(agreed_context(team, options.shards)) {
    const auto cols = static_cast<double>(problem.data.cols());
    const double most_cols = context.max(cols);
    require(most_cols == -context.max(-cols), "every process must give the same number of columns");
    const auto summary = summary_of(team, layouts);
    std::vector<double> col_counts = summary->cols.count;
    context.sum(col_counts.data(), std::ssize(col_counts));
    const auto find = [&] {
        return std::make_shared<const Components>(
            find_components(context, *layouts.entries, col_counts));
    };
    components = context.shards ? find() : layouts.components.get(0, find);
    if (problem.weighting > 0) {
        std::vector<double> row_counts = summary->rows.count;
        if (const auto& background = problem.background) {
            count_background(row_counts, background->rows, total(background->cols));
            count_background(col_counts, background->cols, context.sum(total(background->rows)));
        }
        weights = {penalty_weights(context, row_counts, problem.weighting),
                   penalty_weights(context.replicated(), col_counts, problem.weighting)};
    }
}

Subproblem Partition::component(const Context& on, Index c) const {
    return {on, cut_submatrix(on.team, layouts, c, components->rows[c], components->cols[c]),
            problem, weights};
}

Subproblem Partition::whole() {
    Subproblem sub = joined();
    if (!sub.has_offsets() || problem.offset_ridge) return sub;
    // A path asks for it at every λ. With other processes it depends on their rows too.
    const auto estimate = [&] {
        return std::make_shared<const double>(estimate_offset_ridge(sub));
    };
    sub.offset_ridge =
        *(context.shards ? estimate()
                         : layouts.offset_ridges.get(static_cast<int>(problem.offsets), estimate));
    return sub;
}

Subproblem Partition::joined() {
    if (context.shards) return {context, whole_matrix(team, layouts), problem, weights};
    if (components->count == 1) return component(context, 0);
    std::vector<std::int32_t> rows = components->rows.members;
    std::vector<std::int32_t> cols = components->cols.members;
    std::ranges::sort(rows);
    std::ranges::sort(cols);
    return {context, cut_submatrix(team, layouts, components->count, rows, cols), problem, weights};
}

std::vector<Survivor> Partition::screen(Index rank_max, double& screened_loss) const {
    const Csr<double>& x = *layouts.entries;
    const bool hard = problem.penalty == Penalty::hard;
    // An entry's square in the matrix whose singular values are compared with λ, in units of λ².
    const auto square = [&](Index i, Index e) {
        if (x.values[e] == 0) return 0.0;
        const double y =
            (hard ? std::sqrt(x.weight(e)) : x.weight(e)) * x.values[e] / problem.lambda;
        return hard || weights.cols.empty() ? y * y
                                            : y * y / (weights.rows[i] * weights.cols[x.index[e]]);
    };
    std::vector<Survivor> survivors;
    Index surely_active = 0;
    for (Index c = 0; c < components->count; ++c) {
        Survivor part{c, 0, 0};
        double squares = 0;
        double largest = 0;
        for (const std::int32_t i : components->rows[c]) {
            part.entries += x.starts[i + 1] - x.starts[i];
            for (Index e = x.starts[i]; e < x.starts[i + 1]; ++e) {
                part.loss += x.weight(e) * x.values[e] * x.values[e];
                if (squares > 1) continue;
                squares += square(i, e);
                largest = std::max(largest, square(i, e));
            }
        }
        if (squares > 1) {
            survivors.push_back(part);
            surely_active += largest > 1 ? 1 : 0;
        } else {
            screened_loss += part.loss;
        }
    }
    const Index least_rank = std::min(surely_active, rank_max);
    require_rank(least_rank, 8.0 * static_cast<double>(std::max(x.rows, x.cols)));
    std::ranges::stable_sort(survivors, std::greater{}, &Survivor::entries);
    return survivors;
}

}  // namespace fastsoftimpute::detail
