#include "fastsoftimpute/unshrink.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>
#include <stdexcept>
#include <utility>
#include <vector>

#include "kernels/kernels.hpp"
#include "runtime/team.hpp"

namespace fastsoftimpute {
namespace {

constexpr Index piece_size = 8192;  // entries in one task
constexpr Index block_size = 64;    // entries whose terms stay in the first-level cache
constexpr Index max_slots = 64;     // partial sums, and so the most threads that find work
constexpr Index line = detail::line_bytes / sizeof(double);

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

// Runs add(slot, begin, end) over pieces of the entries. Submatrix p goes to slot p mod `slots`, in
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

// sum += termsᵀ · terms, on and above the diagonal, in strips as wide as the kernel's widest tile.
void add_gram(const detail::Kernels<double>& kernels, const Matrix& terms, Index count,
              Matrix& sum) {
    constexpr Index strip = 3 * line;
    const Index width = terms.cols();
    for (Index j = 0; j < width; j += strip) {
        const Index end = std::min(j + strip, width);
        kernels.product({.left = terms.data(),
                         .row_step = 1,
                         .depth_step = width,
                         .right = terms.data() + j,
                         .right_width = width,
                         .out = sum.data() + j,
                         .out_width = width,
                         .rows = end,
                         .cols = end - j,
                         .depth = count,
                         .add = true});
    }
}

}  // namespace

Matrix unshrinking_system(const Observed& data, const ModelView& model, const Options& options) {
    require_same_shape(data, model);
    const Index rank = model.u.cols;
    const Index width = (rank / line + 1) * line;
    const Index slots =
        std::clamp<Index>((Index{1} << 24) / (width * width), 1, max_slots);  // 128 MiB
    std::vector<Matrix> sums(std::min(slots, data.size() / piece_size + 1));
    for (Matrix& sum : sums) sum = Matrix(width, width);

    const auto& kernels = detail::chosen_kernels().doubles;
    const auto cycles = static_cast<double>(width * (width + 32)) / 16;
    for_pieces(data.size(), slots, cycles, options, [&](Index slot, Index begin, Index end) {
        Matrix terms(block_size, width);
        Index count = 0;
        for_entries(data, model, begin, end,
                    [&](const double* u, const double* v, double x, double w) {
                        const double root = std::sqrt(w);
                        double* term = &terms(count, 0);
                        for (Index t = 0; t < rank; ++t) term[t] = root * u[t] * v[t];
                        term[rank] = root * x;
                        if (++count == block_size)
                            add_gram(kernels, terms, std::exchange(count, 0), sums[slot]);
                    });
        add_gram(kernels, terms, count, sums[slot]);
    });

    Matrix total(rank + 1, rank + 1);
    for (Index s = 0; s <= rank; ++s) {
        for (Index t = s; t <= rank; ++t) {
            for (const Matrix& sum : sums) total(s, t) += sum(s, t);
            total(t, s) = total(s, t);
        }
    }
    return total;
}

double squared_error(const Observed& data, const ModelView& model, const Options& options) {
    require_same_shape(data, model);
    const Index rank = model.u.cols;
    std::array<double, max_slots> sums{};
    const auto cycles = static_cast<double>(rank + 10);
    for_pieces(data.size(), max_slots, cycles, options, [&](Index slot, Index begin, Index end) {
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
