#include "problems.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>
#include <random>

namespace fastsoftimpute::tests {
namespace {

// Entry i of the t-th orthonormal cosine vector of this length.
double cosine(Index length, Index t, Index i) {
    const auto size = static_cast<double>(length);
    const double angle = std::numbers::pi * static_cast<double>(t * (2 * i + 1)) / (2 * size);
    return std::sqrt((t == 0 ? 1 : 2) / size) * std::cos(angle);
}

double dot(const std::vector<double>& a, const std::vector<double>& b) {
    return std::inner_product(a.begin(), a.end(), b.begin(), 0.0);
}

// ‖R‖₂ by the power method on RᵀR, for R with these values on the pattern of the entries.
double spectral_norm(const Entries& pattern, const std::vector<double>& values) {
    std::vector<double> x(pattern.n);
    std::iota(x.begin(), x.end(), 1.0);
    for (int step = 0; step < 500; ++step) {
        const double norm = std::sqrt(dot(x, x));
        std::vector<double> y(pattern.m);
        for (std::size_t e = 0; e < values.size(); ++e) {
            y[pattern.rows[e]] += values[e] * x[pattern.cols[e]] / norm;
        }
        x.assign(x.size(), 0);
        for (std::size_t e = 0; e < values.size(); ++e) {
            x[pattern.cols[e]] += values[e] * y[pattern.rows[e]];
        }
    }
    return std::pow(dot(x, x), 0.25);
}

bool same_bits(const Matrix& a, const Matrix& b) {
    return a.rows() == b.rows() && a.cols() == b.cols() &&
           std::equal(a.data(), a.data() + a.rows() * a.cols(), b.data());
}

}  // namespace

void Entries::add(Index row, Index col, double value) {
    rows.push_back(static_cast<std::int32_t>(row));
    cols.push_back(static_cast<std::int32_t>(col));
    values.push_back(value);
}

Observed Entries::observed(int threads) const {
    return Observed::from_triplets(m, n, Triplets<std::int32_t>{rows, cols, values},
                                   Duplicates::error, threads);
}

Entries Entries::slice(Index begin, Index end) const {
    Entries part{end - begin, n};
    for (std::size_t e = 0; e < values.size(); ++e) {
        if (begin <= rows[e] && rows[e] < end) part.add(rows[e] - begin, cols[e], values[e]);
    }
    return part;
}

Entries noisy_low_rank(Index m, Index n, double density) {
    // The generator's output is the same in every standard library; a distribution's is not.
    std::mt19937 random(7);
    const auto uniform = [&] { return static_cast<double>(random()) / 0x1p32; };
    constexpr Index rank = 3;
    std::vector<double> factors((m + n) * rank);
    for (double& factor : factors) factor = 2 * uniform() - 1;

    Entries entries{m, n};
    for (Index i = 0; i < m; ++i) {
        for (Index j = 0; j < n; ++j) {
            if (uniform() >= density) continue;
            const double* left = &factors[i * rank];
            const double* right = &factors[(m + j) * rank];
            entries.add(i, j, std::inner_product(left, left + rank, right, (uniform() - 0.5) / 5));
        }
    }
    return entries;
}

Entries with_spectrum(Index m, Index n, const std::vector<double>& singular_values) {
    Entries entries{m, n};
    for (Index i = 0; i < m; ++i) {
        for (Index j = 0; j < n; ++j) {
            double value = 0;
            for (Index t = 0; t < std::ssize(singular_values); ++t) {
                value += singular_values[t] * cosine(m, t, i) * cosine(n, t, j);
            }
            entries.add(i, j, value);
        }
    }
    return entries;
}

Problem problem_at(const Entries& entries, double fraction) {
    Problem problem{entries.observed()};
    problem.lambda = fraction * lambda_max(problem);
    return problem;
}

double value_at(const Model& model, Index row, Index col) {
    double value = model.mean;
    if (!model.row_offsets.empty()) value += model.row_offsets[row];
    if (!model.col_offsets.empty()) value += model.col_offsets[col];
    for (Index t = 0; t < model.rank(); ++t)
        value += model.u(row, t) * model.d[t] * model.v(col, t);
    return value;
}

Bounds bounds_of(const Entries& entries, double lambda, const Model& model) {
    std::vector<double> residual = entries.values;
    for (std::size_t e = 0; e < residual.size(); ++e) {
        residual[e] -= value_at(model, entries.rows[e], entries.cols[e]);
    }
    // Any Y on the observed cells with ‖Y‖₂ ≤ λ gives the lower bound ⟨Y, X⟩ − ½‖Y‖².
    const double scale = std::min(1.0, lambda / spectral_norm(entries, residual));
    const double half_error = dot(residual, residual) / 2;
    return {half_error + lambda * std::accumulate(model.d.begin(), model.d.end(), 0.0),
            scale * dot(residual, entries.values) - scale * scale * half_error};
}

bool same_bits(const Model& a, const Model& b) {
    return a.d == b.d && same_bits(a.u, b.u) && same_bits(a.v, b.v) && a.mean == b.mean &&
           a.row_offsets == b.row_offsets && a.col_offsets == b.col_offsets;
}

}  // namespace fastsoftimpute::tests
