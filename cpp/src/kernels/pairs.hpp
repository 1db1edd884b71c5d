// Pairs of bfloat16 numbers, whose products add up in float32. One instruction then does the work
// of two, on half the bytes. kernels.hpp describes the layout of a packed row.
#pragma once

#include <immintrin.h>

#include "kernels/simd.hpp"

namespace fastsoftimpute::detail {
namespace {  // NOLINT(cert-dcl59-cpp,misc-anonymous-namespace-in-header)

// NOLINTBEGIN(portability-simd-intrinsics,*-cstyle-cast,*-c-style-cast,*-readability-casting)
using Floats = Vector<float>;
using Pairs = Vector<float>;  // Each lane holds two numbers.
using Eight = Pack<float, 8>;
constexpr Size line = lanes<float>;

// Lane l of `sum` gains the products of both numbers in lane l.
FSI_INLINE Floats add_products(const Floats& sum, const Pairs& x, const Pairs& y) {
    return (Floats)_mm512_dpbf16_ps((__m512)sum, (__m512bh)x, (__m512bh)y);
}

FSI_INLINE Pairs rounded(const Floats& first, const Floats& second) {
    return (Pairs)_mm512_cvtne2ps_pbh((__m512)second, (__m512)first);
}

// What bfloat16 loses of x.
FSI_INLINE Eight remainder(const Eight& x) {
    return x - (Eight)_mm256_slli_epi32(_mm256_cvtepu16_epi32((__m128i)_mm256_cvtneps_pbh(x)), 16);
}

// Of every eight numbers in x and y, the first four or the last, in pairs of one from each.
FSI_INLINE Pairs first_of_both(const Pairs& x, const Pairs& y) {
    return (Pairs)_mm512_unpacklo_epi16((__m512i)x, (__m512i)y);
}
FSI_INLINE Pairs last_of_both(const Pairs& x, const Pairs& y) {
    return (Pairs)_mm512_unpackhi_epi16((__m512i)x, (__m512i)y);
}

// Lane `low` of v in the lower half, and lane `high` in the upper.
FSI_INLINE Pairs spread(const Pairs& v, int low, int high) {
    const __m512i lanes = _mm512_mask_set1_epi32(_mm512_set1_epi32(low), 0xff00, high);
    return (Pairs)_mm512_maskz_permutexvar_ps(0xffff, lanes, (__m512)v);
}

template <class V>
FSI_INLINE Pairs in_pairs(const V& v) {
    if constexpr (sizeof v == 64) {
        return rounded(v, v);
    } else if constexpr (sizeof v == 32) {
        return (Pairs)_mm512_zextsi128_si512((__m128i)_mm256_cvtneps_pbh(v));
    } else {
        return (Pairs)_mm512_zextsi128_si512((__m128i)_mm_cvtneps_pbh(v));
    }
}
// NOLINTEND(portability-simd-intrinsics,*-cstyle-cast,*-c-style-cast,*-readability-casting)

FSI_INLINE Floats joined(const Eight& low, const Eight& high) {
    return shuffle<float, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15>(low, high);
}

// Sums over first_of_both and last_of_both, back in the order of the numbers.
FSI_INLINE Floats lower_sums(const Floats& first, const Floats& last) {
    return shuffle<float, 0, 1, 2, 3, 16, 17, 18, 19, 4, 5, 6, 7, 20, 21, 22, 23>(first, last);
}
FSI_INLINE Floats upper_sums(const Floats& first, const Floats& last) {
    return shuffle<float, 8, 9, 10, 11, 24, 25, 26, 27, 12, 13, 14, 15, 28, 29, 30, 31>(first,
                                                                                        last);
}

FSI_INLINE void add_to(float* to, const Floats& v) { store(to, load(to) + v); }

// Cache line `at` of a packed row.
FSI_INLINE Pairs packed_line(const float* row, Size width, Size at, Operand operand) {
    const auto part = [&](Size t) {
        if (t != width) return t < width ? load(row + t) : Floats{};
        const Eight x = load<float, split_dimensions>(row);
        return operand == Operand::own ? joined(remainder(x), x) : joined(x, remainder(x));
    };
    return rounded(part(2 * at * line), part((2 * at + 1) * line));
}

void pack(const Packing<float>& p, Operand operand) {
    for (Size i = 0; i < p.count; ++i) {
        const float* row = p.rows + i * p.width;
        float* out = p.out + i * p.out_width;
        Size t = 0;
        for (; t + line <= p.out_width; t += line)
            store(out + t, packed_line(row, p.width, t / line, operand));
        if (t == p.out_width) continue;
        const Pairs last = packed_line(row, p.width, t / line, operand);
        std::memcpy(out + t, &last, sizeof last / 2);
    }
}

void interleave(const Packing<float>& p) {
    for (Size i = 0; i < p.count; i += 2) {
        const float* row = p.rows + i * p.width;
        for (Size t = 0; t < p.width; t += line) {
            const Floats x = load(row + t);
            const Floats y = i + 1 < p.count ? load(row + p.width + t) : Floats{};
            const Pairs both = first_of_both(
                rounded(shuffle<float, 0, 1, 2, 3, 0, 1, 2, 3, 4, 5, 6, 7, 4, 5, 6, 7>(x, x),
                        shuffle<float, 8, 9, 10, 11, 8, 9, 10, 11, 12, 13, 14, 15, 12, 13, 14, 15>(
                            x, x)),
                rounded(shuffle<float, 0, 1, 2, 3, 0, 1, 2, 3, 4, 5, 6, 7, 4, 5, 6, 7>(y, y),
                        shuffle<float, 8, 9, 10, 11, 8, 9, 10, 11, 12, 13, 14, 15, 12, 13, 14, 15>(
                            y, y)));
            store(p.out + i / 2 * p.out_width + t, both);
        }
    }
}

// The step of a matrix product.
struct AddProducts {
    FSI_INLINE static Floats step(const Floats& sum, const Pairs& right, float left) {
        return add_products(sum, right, broadcast(left));
    }
};

}  // namespace
}  // namespace fastsoftimpute::detail
