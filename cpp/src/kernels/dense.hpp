// Kernels on tall, narrow matrices. Rows are whole vectors and stay in cache, so nothing is packed.
#pragma once

#include "kernels/simd.hpp"

namespace fastsoftimpute::detail {
namespace {  // NOLINT(cert-dcl59-cpp,misc-anonymous-namespace-in-header)

struct AddProduct {
    template <class V, class Real>
    FSI_INLINE static V step(const V& sum, const V& right, Real left) {
        return sum + right * left;
    }
};

// The Rows × Vectors corner of a product at (i, j), held in registers.
template <class Real, class Term, int Rows, int Vectors>
void product_tile(const Product<Real>& p, Size i, Size j) {
    Vector<Real> sums[Rows][Vectors] = {};
    const Real* left = p.left + i * p.row_step;
    const Real* right = p.right + j;
    for (Size depth = p.depth; depth > 0; --depth, left += p.depth_step, right += p.right_width) {
        FSI_UNROLL
        for (int r = 0; r < Rows; ++r) {
            FSI_UNROLL
            for (int v = 0; v < Vectors; ++v) {
                sums[r][v] =
                    Term::step(sums[r][v], load(right + v * lanes<Real>), left[r * p.row_step]);
            }
        }
    }
    FSI_UNROLL
    for (int r = 0; r < Rows; ++r) {
        FSI_UNROLL
        for (int v = 0; v < Vectors; ++v) {
            Real* out = p.out + (i + r) * p.out_width + j + v * lanes<Real>;
            store(out, p.add ? load(out) + sums[r][v] : sums[r][v]);
        }
    }
}

template <class Real, class Term, int Vectors>
void product_strip(const Product<Real>& p, Size j) {
    constexpr int rows = vector_bytes == 64 || Vectors == 1 ? 8 : 4;  // 32 registers, or 16
    Size i = 0;
    for (; i + rows <= p.rows; i += rows) product_tile<Real, Term, rows, Vectors>(p, i, j);
    for (; i < p.rows; ++i) product_tile<Real, Term, 1, Vectors>(p, i, j);
}

template <class Real, class Term = AddProduct>
void product(const Product<Real>& p) {
    for (Size j = 0; j < p.cols;) {
        const Size left = (p.cols - j) / lanes<Real>;
        const Size vectors = left == 4 ? 2 : (left < 3 ? left : 3);
        if (vectors == 3) product_strip<Real, Term, 3>(p, j);
        if (vectors == 2) product_strip<Real, Term, 2>(p, j);
        if (vectors == 1) product_strip<Real, Term, 1>(p, j);
        j += vectors * lanes<Real>;
    }
}

template <class Real>
double residuals(const Gapped<Real>& given, Real* fitted) {
    const Gapped<Real> x = given;
    Vector<Real> squares{};
    for (Size at = 0; at < x.count; at += lanes<Real>) {
        prefetch(x.cells + at, static_cast<std::size_t>(x.ahead) * sizeof(Real));
        const auto cells = load(x.cells + at);
        const auto y = zero_for_nan((cells - x.shift) * x.keep - load(fitted + at), cells);
        squares += y * y;
        store(fitted + at, y);
    }
    return total<Real>(squares);
}

template <class Real>
void moments(const Real* rows, const double* weights, const Real* scales, Size count, Size width,
             Real* out) {
    for (Size t = 0; t < width; t += lanes<Real>) {
        Vector<Real> second{};
        Vector<Real> fourth{};
        for (Size i = 0; i < count; ++i) {
            const auto a = load(rows + i * width + t);
            const auto square = a * load(scales + t) * a;
            const auto weighted = square * static_cast<Real>(weights[i]);
            second += weighted;
            fourth += weighted * square;
        }
        store(out + t, load(out + t) + second);
        store(out + width + t, load(out + width + t) + fourth);
    }
}

template <class Real>
void extrapolate(Real* now, Real* before, const Real* momentum, Size count, Size width) {
    for (Size i = 0; i < count; ++i, now += width, before += width) {
        for (Size t = 0; t < width; t += lanes<Real>) {
            const auto x = load(now + t);
            store(now + t, x + (x - load(before + t)) * load(momentum + t));
            store(before + t, x);
        }
    }
}

}  // namespace
}  // namespace fastsoftimpute::detail
