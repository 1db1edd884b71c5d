// Kernels that apply reflections and rotations to the rows of a square matrix, for its eigensystem.
#pragma once

#include "kernels/simd.hpp"

namespace fastsoftimpute::detail {
namespace {  // NOLINT(cert-dcl59-cpp,misc-anonymous-namespace-in-header)

template <class Real>
void update_and_multiply(const RankTwoUpdate<Real>& u, const Real* z, Real* out) {
    for (Size i = 0; i < u.count; ++i) {
        Real* row = u.rows + i * u.width;
        const auto c = broadcast(u.c[i]);
        const auto d = broadcast(u.d[i]);
        const auto update = [&](Size t) {
            const auto a = load(row + t) - c * load(u.x + t) - d * load(u.y + t);
            store(row + t, a);
            return a;
        };
        Vector<Real> even{};
        Vector<Real> odd{};
        for (Size t = 0; t < u.size; t += 2 * lanes<Real>) {
            even += update(t) * load(z + t);
            odd += update(t + lanes<Real>) * load(z + t + lanes<Real>);
        }
        out[i] = total<Real>(even + odd);
    }
}

template <class Real>
void rotate(Real* last, Size width, const Real* rotations, Size count) {
    constexpr int vectors = 2 * line_bytes / vector_bytes;
    Vector<Real> below[vectors];
    FSI_UNROLL
    for (int v = 0; v < vectors; ++v) below[v] = load(last + v * lanes<Real>);
    for (; count > 0; --count, rotations += 2, last -= width) {
        const auto c = broadcast(rotations[0]);
        const auto s = broadcast(rotations[1]);
        FSI_UNROLL
        for (int v = 0; v < vectors; ++v) {
            const auto above = load(last - width + v * lanes<Real>);
            store(last + v * lanes<Real>, s * above + c * below[v]);
            below[v] = c * above - s * below[v];
        }
    }
    FSI_UNROLL
    for (int v = 0; v < vectors; ++v) store(last + v * lanes<Real>, below[v]);
}

}  // namespace
}  // namespace fastsoftimpute::detail
