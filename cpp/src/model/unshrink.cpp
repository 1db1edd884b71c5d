#include "fastsoftimpute/unshrink.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>
#include <stdexcept>
#include <vector>

#include "support/team.hpp"

namespace fastsoftimpute {
namespace {

constexpr Index piece_size = 8192;  // entries in one task

void require_same_shape(const Observed& data, const ModelView& model) {
    const Index rank = std::ssize(model.d);
    const auto fits = [](std::span<const double> offsets, Index size) {
        return offsets.empty() || std::ssize(offsets) == size;
    };
    if (model.u.rows != data.rows() || model.v.rows != data.cols() || model.u.cols != rank ||
        model.v.cols != rank || !fits(model.row_offsets, data.rows()) ||
        !fits(model.col_offsets, data.cols())) {
        throw std::invalid_argument(
            "the model's arrays do not match each other and the data's shape");
    }
}

// Calls visit(u_i, v_j, x_ij − mean − offsets, w_ij) for the entries in [begin, end).
template <class Visit>
void for_entries(const Observed& data, const ModelView& model, Index begin, Index end,
                 const Visit& visit) {
    const auto starts = data.row_starts();
    const auto cols = data.col_indices();
    const auto values = data.values();
    const auto weights = data.weights();
    const Index rank = model.u.cols;
    Index i = std::ranges::upper_bound(starts, begin) - starts.begin() - 1;
    for (Index e = begin; e < end; ++e) {
        while (starts[i + 1] <= e) ++i;
        const Index j = cols[e];
        double target = values[e] - model.mean;
        if (!model.row_offsets.empty()) target -= model.row_offsets[i];
        if (!model.col_offsets.empty()) target -= model.col_offsets[j];
        visit(model.u.data + i * rank, model.v.data + j * rank, target,
              weights.empty() ? 1.0 : weights[e]);
    }
}

// Runs add(slot, begin, end) over pieces of the entries. Piece p goes to slot p mod `slots`, in
// order, so each slot's sum is the same for any number of threads.
template <class Add>
void for_pieces(Index entries, Index slots, double cycles, const Options& options, const Add& add) {
    detail::Team team(options.threads, options.heartbeat);
    for (Index first = 0; first < entries; first += slots * piece_size) {
        const Index count = std::min(entries - first, slots * piece_size);
        team.for_ranges(count, piece_size, cycles, [&](Index begin, Index end) {
            add(begin / piece_size, first + begin, first + end);
        });
    }
}

}  // namespace

Matrix unshrinking_system(const Observed& data, const ModelView& model, const Options& options) {
    require_same_shape(data, model);
    const Index rank = model.u.cols;
    const Index size = rank + 1;
    // At most 64 partial sums, and at most 128 MiB of them.
    const Index slots = std::clamp<Index>((Index{1} << 24) / (size * size), 1, 64);
    std::vector<Matrix> sums;
    for (Index s = 0; s < std::min(slots, data.size() / piece_size + 1); ++s)
        sums.emplace_back(size, size);

    const auto cycles = static_cast<double>(size * size) / 4;
    for_pieces(data.size(), slots, cycles, options, [&](Index slot, Index begin, Index end) {
        std::vector<double> t(size);
        for_entries(data, model, begin, end,
                    [&](const double* u, const double* v, double x, double w) {
                        for (Index s = 0; s < rank; ++s) t[s] = u[s] * v[s];
                        t[rank] = x;
                        for (Index a = 0; a < size; ++a)
                            for (Index b = 0; b < size; ++b) sums[slot](a, b) += w * t[a] * t[b];
                    });
    });

    Matrix total(size, size);
    for (const Matrix& sum : sums) {
        std::transform(sum.data(), sum.data() + size * size, total.data(), total.data(),
                       std::plus{});
    }
    return total;
}

double squared_error(const Observed& data, const ModelView& model, const Options& options) {
    require_same_shape(data, model);
    const Index rank = model.u.cols;
    std::array<double, 64> sums{};
    const auto cycles = static_cast<double>(rank + 10);
    for_pieces(data.size(), sums.size(), cycles, options, [&](Index slot, Index begin, Index end) {
        double sum = 0;
        for_entries(data, model, begin, end,
                    [&](const double* u, const double* v, double x, double w) {
                        for (Index s = 0; s < rank; ++s) x -= u[s] * model.d[s] * v[s];
                        sum += w * x * x;
                    });
        sums[slot] += sum;
    });
    return std::accumulate(sums.begin(), sums.end(), 0.0);
}

}  // namespace fastsoftimpute
