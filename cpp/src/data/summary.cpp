#include "data/summary.hpp"

#include <array>
#include <numeric>

namespace fastsoftimpute::detail {
namespace {

void add_range(const Csr<double>& x, Index begin, Index end, Summary& to) {
    // Independent chains: a single one would wait on its own latency.
    constexpr Index chains = 4;
    std::array<double, chains> least{};
    std::array<double, chains> most{};
    std::array<double, chains> sum{};
    least.fill(to.least);
    most.fill(to.most);
    const auto add = [&](std::size_t chain, Index e) {
        least[chain] = std::min(least[chain], x.values[e]);
        most[chain] = std::max(most[chain], x.values[e]);
        sum[chain] += x.weight(e) * x.values[e];
    };
    Index e = begin;
    for (; e + chains <= end; e += chains) {
        for (std::size_t chain = 0; chain < chains; ++chain)
            add(chain, e + static_cast<Index>(chain));
    }
    for (; e < end; ++e) add(0, e);
    to.least = std::ranges::min(least);
    to.most = std::ranges::max(most);
    to.weighted_sum = std::accumulate(sum.begin(), sum.end(), 0.0);
    if (begin == end) return;
    to.heaviest = x.weighted() ? *std::max_element(&x.weights[begin], &x.weights[end]) : 1;
}

}  // namespace

Summary summarise(Team& team, const Csr<double>& x) {
    const Index parts = x.parts(x.cols);
    Summary all;
    all.rows.count.resize(x.rows);
    all.rows.mass.resize(x.rows);
    std::vector<Summary> partial(parts);
    team.parallel_for(parts, 3.0 * static_cast<double>(x.size()), [&](Index part) {
        Margin& cols = partial[part].cols;
        const Index first = x.split(part, parts);
        const Index last = x.split(part + 1, parts);
        add_range(x, x.starts[first], x.starts[last], partial[part]);
        std::vector<std::int32_t> counts(x.cols);
        for (Index e = x.starts[first], end = x.starts[last]; e < end; ++e) ++counts[x.index[e]];
        cols.count.assign(counts.begin(), counts.end());
        for (Index i = first; i < last; ++i) {
            all.rows.count[i] = static_cast<double>(x.starts[i + 1] - x.starts[i]);
        }
        if (!x.weighted()) return;
        cols.mass.resize(x.cols);
        x.for_part(part, parts, [&](Index i, Index e) {
            all.rows.mass[i] += x.weights[e];
            cols.mass[x.index[e]] += x.weights[e];
        });
    });
    all.cols = std::move(partial[0].cols);
    for (const Summary& part : partial) {
        all.least = std::min(all.least, part.least);
        all.most = std::max(all.most, part.most);
        all.heaviest = std::max(all.heaviest, part.heaviest);
        all.weighted_sum += part.weighted_sum;
        for (std::size_t j = 0; j < part.cols.count.size(); ++j)
            all.cols.count[j] += part.cols.count[j];
        for (std::size_t j = 0; j < part.cols.mass.size(); ++j)
            all.cols.mass[j] += part.cols.mass[j];
    }
    if (!x.weighted()) {
        all.rows.mass = all.rows.count;
        all.cols.mass = all.cols.count;
    }
    return all;
}

}  // namespace fastsoftimpute::detail
