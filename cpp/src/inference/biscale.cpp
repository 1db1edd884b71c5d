#include "fastsoftimpute/biscale.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <stdexcept>

#include "runtime/team.hpp"

namespace fastsoftimpute {
namespace {

using std::size_t;
using Sums = std::array<double, 4>;

// A spread below this share of the values' size is rounding error.
constexpr double least_relative_spread = 8 * std::numeric_limits<double>::epsilon();
// The conditions can lack a solution: as a line's scale falls, it draws the other side's centres to
// itself, and falls further. A line has collapsed so if its scale has fallen this much more than is
// usual on its side. Short lines do it readily.
constexpr double short_line = 10;
constexpr double collapse_of_short_line = 1e-2;
constexpr double collapse_of_long_line = 1e-6;
constexpr Index most_chunks = 16;

// A margin while it is estimated. A "line" is a row or a column.
struct Side {
    Side(Margin& given, Index count)
        : margin(given),
          inverse_scale(given.scale.size()),
          has_spread(given.scale.size(), 1),
          first_scale(given.scale.size(), 0.0),
          collapsed(given.scale.size(), 0) {
        if (std::ssize(given.center) != count || std::ssize(given.scale) != count) {
            throw std::invalid_argument("each row and column needs one center and one scale");
        }
        invert_scales();
    }

    bool estimated() const { return margin.estimate_center || margin.estimate_scale; }
    void invert_scales() {
        std::ranges::transform(margin.scale, inverse_scale.begin(), [](double s) { return 1 / s; });
    }

    Margin& margin;
    std::vector<double> inverse_scale;
    std::vector<char> has_spread;
    std::vector<double> first_scale;  // 0 while the line has no scale of its own
    std::vector<char> collapsed;
    double drift = 1;  // the geometric mean of scale / first_scale
};

// Sums term(own line, other line, value, weight) over each row, or over each column.
template <bool by_row, class Term>
std::vector<Sums> sum_lines(const Observed& data, detail::Team& team, const Term& term) {
    const auto starts = data.row_starts();
    const auto cols = data.col_indices();
    const auto values = data.values();
    const auto weights = data.weights();
    const auto lines = static_cast<size_t>(by_row ? data.rows() : data.cols());
    // Each chunk of rows has its own sums for the columns, so there are few where columns are many.
    const Index least_entries = std::max<Index>(1 << 15, by_row ? 0 : 8 * data.cols());
    const auto chunks =
        static_cast<size_t>(std::clamp<Index>(data.size() / least_entries, 1, most_chunks));
    const auto first_row = [&](size_t chunk) {
        const auto entry = static_cast<Index>(values.size() * chunk / chunks);
        return static_cast<size_t>(std::ranges::lower_bound(starts, entry) - starts.begin());
    };

    std::vector<Sums> sums(by_row ? lines : lines * chunks);
    const double work = 5.0 * static_cast<double>(data.size());
    team.parallel_for(static_cast<Index>(chunks), work, [&](Index task) {
        const auto chunk = static_cast<size_t>(task);
        for (size_t i = first_row(chunk), end = first_row(chunk + 1); i < end; ++i) {
            Sums of_row{};
            for (auto e = static_cast<size_t>(starts[i]); e < static_cast<size_t>(starts[i + 1]);
                 ++e) {
                const auto j = static_cast<size_t>(cols[e]);
                const double weight = weights.empty() ? 1.0 : weights[e];
                const Sums terms = term(by_row ? i : j, by_row ? j : i, values[e], weight);
                Sums& total = by_row ? of_row : sums[chunk * lines + j];
                for (size_t t = 0; t < terms.size(); ++t) total[t] += terms[t];
            }
            if (by_row) sums[i] = of_row;
        }
    });
    for (size_t at = lines; at < sums.size(); ++at) {
        for (size_t t = 0; t < sums[at].size(); ++t) sums[at % lines][t] += sums[at][t];
    }
    sums.resize(lines);
    return sums;
}

// Measures the drift, and gives the lines with no scale of their own the others' geometric mean.
void fill_scales(Side& side) {
    auto& scale = side.margin.scale;
    double logs = 0;
    double first_logs = 0;
    double count = 0;
    for (size_t i = 0; i < scale.size(); ++i) {
        if (side.first_scale[i] == 0) continue;
        logs += std::log(scale[i]);
        first_logs += std::log(side.first_scale[i]);
        count += 1;
    }
    if (count == 0) return;
    side.drift = std::exp((logs - first_logs) / count);
    const double typical = std::exp(logs / count);
    for (size_t i = 0; i < scale.size(); ++i) {
        if (side.first_scale[i] == 0) scale[i] = typical;
    }
}

// Takes a line's fitted scale (0 if it has no spread), unless the line has collapsed.
bool accept_scale(Side& side, size_t line, double fitted, double count) {
    const double fall = count < short_line ? collapse_of_short_line : collapse_of_long_line;
    double& first = side.first_scale[line];
    if (fitted < fall * side.drift * first) {
        side.collapsed[line] = 1;
        first = 0;
    }
    const bool accepted = fitted > 0 && side.collapsed[line] == 0;
    side.has_spread[line] = static_cast<char>(accepted);
    if (accepted && first == 0) first = fitted / side.drift;
    return accepted;
}

// Meets one side's conditions with the other side held. Returns the mean square change in z.
template <bool by_row>
double update(const Observed& data, detail::Team& team, Side& own, const Side& other, bool first) {
    if (!own.estimated()) return 0;
    auto& center = own.margin.center;
    auto& scale = own.margin.scale;
    const auto residual = [&](size_t i, size_t j, double x) {
        return (x - other.margin.center[j] - center[i]) * other.inverse_scale[j];
    };
    double change = 0;
    double total_weight = 0;

    // The first mean is taken twice, which makes that of a constant line exact.
    std::vector<double> inverse_size(center.size());
    for (int pass = first && own.margin.estimate_center ? 0 : 1; pass < 2; ++pass) {
        const auto sums =
            sum_lines<by_row>(data, team, [&](size_t i, size_t j, double x, double w) {
                const double share = w * other.inverse_scale[j];
                const double size =
                    std::abs(x) + std::abs(center[i]) + std::abs(other.margin.center[j]);
                return Sums{w * residual(i, j, x), share, share * size, w};
            });
        change = total_weight = 0;
        for (size_t i = 0; i < sums.size(); ++i) {
            const auto [total, share, size, weight] = sums[i];
            inverse_size[i] = size > 0 ? weight / size : 0;
            total_weight += weight;
            if (weight == 0 || !own.margin.estimate_center) continue;
            center[i] += total / share;
            change += weight * std::pow(total / weight / scale[i], 2);
        }
    }

    if (own.margin.estimate_scale) {
        // Residuals are squared relative to the line's size, so that none overflows. Lines without
        // spread are left out: their zeros would make the two sides' conditions contradict.
        const auto sums =
            sum_lines<by_row>(data, team, [&](size_t i, size_t j, double x, double w) {
                const double relative = residual(i, j, x) * inverse_size[i];
                return other.has_spread[j] != 0 ? Sums{w * relative * relative, w, 1, 0} : Sums{};
            });
        for (size_t i = 0; i < sums.size(); ++i) {
            const auto [squares, weight, count, unused] = sums[i];
            const bool enough = count > (own.margin.estimate_center ? 1 : 0);
            const double spread = enough ? std::sqrt(squares / weight) : 0;
            const double fitted = spread > least_relative_spread ? spread / inverse_size[i] : 0;
            if (!accept_scale(own, i, fitted, count)) continue;
            change += weight * std::pow(std::log(fitted / scale[i]), 2);
            scale[i] = fitted;
        }
        if (other.estimated()) fill_scales(own);
        own.invert_scales();
    }
    return total_weight > 0 ? change / total_weight : 0;
}

}  // namespace

Biscaling biscale(const Observed& data, Margin rows, Margin cols, const Options& options) {
    Biscaling result{std::move(rows), std::move(cols)};
    Side row_side(result.rows, data.rows());
    Side col_side(result.cols, data.cols());
    detail::Team team(options.threads, options.heartbeat);
    for (Index iteration = 0; iteration < options.max_iterations; ++iteration) {
        // Columns go first, since they are the ones that have units.
        double squares = update<false>(data, team, col_side, row_side, iteration == 0);
        squares += update<true>(data, team, row_side, col_side, iteration == 0);
        if (!row_side.estimated() || !col_side.estimated()) break;  // one side is solved exactly
        result.change = std::sqrt(squares);
        if (iteration > 0 && result.change <= options.tolerance) break;
    }
    return result;
}

}  // namespace fastsoftimpute
