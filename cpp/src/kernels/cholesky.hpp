// Small positive definite systems, side by side: element (i, j) of a cache line's worth of matrices
// lies at (i · size + j), one matrix to a lane, so that every step is a whole vector operation.
#pragma once

#include "kernels/simd.hpp"

namespace fastsoftimpute::detail {
namespace {  // NOLINT(cert-dcl59-cpp,misc-anonymous-namespace-in-header)

// One vector's share of the matrices.
template <class Real>
struct Interleaved {
    static constexpr Size line = line_bytes / sizeof(Real);
    Real* data;
    Size size;

    Real* at(Size i, Size j) const { return data + (i * size + j) * line; }

    // a_ij −= Σ a_ik a_jk over k in [begin, end), for Rows rows from i.
    template <int Rows>
    FSI_INLINE void eliminate(Size i, Size j, Size begin, Size end) const {
        Vector<Real> sums[Rows];
        FSI_UNROLL
        for (int r = 0; r < Rows; ++r) sums[r] = load(at(i + r, j));
        for (Size k = begin; k < end; ++k) {
            const auto pivot_row = load(at(j, k));
            FSI_UNROLL
            for (int r = 0; r < Rows; ++r) sums[r] -= load(at(i + r, k)) * pivot_row;
        }
        FSI_UNROLL
        for (int r = 0; r < Rows; ++r) store(at(i + r, j), sums[r]);
    }

    // The same for every row below j.
    void eliminate_below(Size j, Size begin, Size end) const {
        Size i = j + 1;
        for (; i + 6 <= size; i += 6) eliminate<6>(i, j, begin, end);
        for (; i + 2 <= size; i += 2) eliminate<2>(i, j, begin, end);
        if (i < size) eliminate<1>(i, j, begin, end);
    }
};

template <class Real>
void factorise(Real* matrices, Size size) {
    for (Size lane = 0; lane < Interleaved<Real>::line; lane += lanes<Real>) {
        const Interleaved<Real> a{matrices + lane, size};
        for (Size j = 0; j < size; ++j) {  // Until its turn, a row holds L D.
            auto pivot = load(a.at(j, j));
            for (Size k = 0; k < j; ++k) {
                const auto scaled = load(a.at(j, k));
                const auto multiplier = scaled * load(a.at(k, k));
                pivot -= scaled * multiplier;
                store(a.at(j, k), multiplier);
                store(a.at(k, j), multiplier);
            }
            store(a.at(j, j), broadcast<Real>(1) / pivot);
            a.eliminate_below(j, 0, j);
        }
    }
}

template <class Real>
void substitute(Real* factors, Size size, Real* sides) {
    for (Size lane = 0; lane < Interleaved<Real>::line; lane += lanes<Real>) {
        const Interleaved<Real> a{factors + lane, size};
        const Interleaved<Real> b{sides + lane, 1};
        for (Size i = 0; i < size; ++i) {
            auto x = load(b.at(i, 0));
            for (Size k = 0; k < i; ++k) x -= load(a.at(i, k)) * load(b.at(k, 0));
            store(b.at(i, 0), x);
        }
        for (Size i = size - 1; i >= 0; --i) {
            auto x = load(b.at(i, 0)) * load(a.at(i, i));
            for (Size k = size - 1; k > i; --k) x -= load(a.at(i, k)) * load(b.at(k, 0));
            store(b.at(i, 0), x);
        }
    }
}

// Takahashi's recurrence, from the last column: C_ij = δ_ij / d_j − Σ_{k>j} C_ik L_kj.
template <class Real>
void invert(Real* factors, Size size) {
    for (Size lane = 0; lane < Interleaved<Real>::line; lane += lanes<Real>) {
        const Interleaved<Real> a{factors + lane, size};
        for (Size j = size - 1; j >= 0; --j) {
            for (Size i = j + 1; i < size; ++i) store(a.at(i, j), Vector<Real>{});
            a.eliminate_below(j, j + 1, size);
            auto diagonal = load(a.at(j, j));
            for (Size i = j + 1; i < size; ++i) {
                const auto element = load(a.at(i, j));
                diagonal -= element * load(a.at(j, i));
                store(a.at(j, i), element);
            }
            store(a.at(j, j), diagonal);
        }
    }
}

}  // namespace
}  // namespace fastsoftimpute::detail
