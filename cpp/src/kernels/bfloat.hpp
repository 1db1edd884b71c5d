// Kernels that multiply in bfloat16 and add in float32. One instruction then does the work of two,
// on half the bytes. kernels.hpp describes the layout of the pairs.
#pragma once

#include <immintrin.h>

#include "kernels/dense.hpp"
#include "kernels/sparse.hpp"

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

// Two packed rows of half a line each, in one vector.
FSI_INLINE Pairs two_rows(const Pass<float>& pass, Size first, Size second) {
    const auto row = [&](Size entry) {
        return load<float, 8>(pass.other + Size{pass.entries.index[entry]} * 8);
    };
    return joined(row(first), row(second));
}

double half_line_gradient(const Pass<float> pass, const float* own, float* out) {
    constexpr int group = 2 * batch;
    const Entries<float>& x = pass.entries;
    double loss = 0;
    for (Size i = pass.begin; i < pass.end; ++i, own += line, out += line) {
        const Size end = x.starts[i + 1];
        const Pairs a = rounded(load(own), load(own));
        Floats first[2] = {};
        Floats last[2] = {};
        Floats squares{};
        for (Size entry = x.starts[i]; entry < end; entry += group) {
            prefetch_entries(x, entry, x.values);
            if (x.raw_values) prefetch_entries(x, entry + batch, x.values);
            if (pass.far) {
                FSI_UNROLL
                for (int e = 0; e < group; ++e) prefetch_row(pass.other, 8, x.index + entry + e);
            }
            Pairs other[batch];
            Floats dots[batch];
            FSI_UNROLL
            for (int e = 0; e < batch; ++e) {
                other[e] = two_rows(pass, entry + e, entry + e + batch);
                dots[e] = add_products(Floats{}, a, other[e]);
            }
            const Pairs y = in_pairs(
                residuals_at<float, group>(x, entry, end, fold_all<float, batch>(dots), squares));
            FSI_UNROLL
            for (int k = 0; k < batch / 2; ++k) {
                const Pairs c = spread(y, k, k + batch / 2);
                const Pairs* two = other + 2 * k;
                first[k % 2] = add_products(first[k % 2], c, first_of_both(two[0], two[1]));
                last[k % 2] = add_products(last[k % 2], c, last_of_both(two[0], two[1]));
            }
        }
        const Floats firsts = first[0] + first[1];
        const Floats lasts = last[0] + last[1];
        add_to(out, lower_sums(firsts, lasts) + upper_sums(firsts, lasts));
        loss += total<float>(squares);
    }
    return loss;
}

// Rows of `Vectors` vectors, packed into `Lines` lines, that stay in the registers for both uses.
template <int Vectors, int Lines>
double held_gradient(const Pass<float> pass, const float* own, float* out) {
    constexpr int group = 4;
    constexpr int summed = (Vectors + 1) / 2;
    constexpr int chains = summed == 1 ? 2 : 1;  // So that the additions overlap.
    constexpr Size width = Vectors * line;
    const Entries<float>& x = pass.entries;
    double loss = 0;
    for (Size i = pass.begin; i < pass.end; ++i, own += width, out += width) {
        const Size end = x.starts[i + 1];
        Pairs a[Lines];
        FSI_UNROLL
        for (int l = 0; l < Lines; ++l) a[l] = packed_line(own, width, l, Operand::own);
        Floats first[chains][summed] = {};
        Floats last[chains][summed] = {};
        Pack<float, group> squares{};
        for (Size entry = x.starts[i]; entry < end; entry += group) {
            prefetch_entries(x, entry, x.values);
            Pairs other[group][Lines];
            Floats dots[group] = {};
            FSI_UNROLL
            for (int e = 0; e < group; ++e) {
                const float* row = pass.other + x.index[entry + e] * (Lines * line);
                FSI_UNROLL
                for (int l = 0; l < Lines; ++l) {
                    other[e][l] = load(row + l * line);
                    dots[e] = add_products(dots[e], a[l], other[e][l]);
                }
                prefetch_row(pass.other, Lines * line, x.index + entry + e);
            }
            const Pairs y = in_pairs(
                residuals_at<float, group>(x, entry, end, totals<float, group>(dots), squares));
            FSI_UNROLL
            for (int k = 0; k < group / 2; ++k) {
                const Pairs c = spread(y, k, k);
                const auto* two = other + 2 * k;
                FSI_UNROLL
                for (int l = 0; l < summed; ++l) {
                    Floats& firsts = first[k % chains][l];
                    Floats& lasts = last[k % chains][l];
                    firsts = add_products(firsts, c, first_of_both(two[0][l], two[1][l]));
                    lasts = add_products(lasts, c, last_of_both(two[0][l], two[1][l]));
                }
            }
        }
        FSI_UNROLL
        for (int v = 0; v < Vectors; ++v) {
            const Floats firsts =
                chains == 1 ? first[0][v / 2] : first[0][0] + first[chains - 1][0];
            const Floats lasts = chains == 1 ? last[0][v / 2] : last[0][0] + last[chains - 1][0];
            add_to(out + v * line,
                   v % 2 == 0 ? lower_sums(firsts, lasts) : upper_sums(firsts, lasts));
        }
        loss += total<float>(squares);
    }
    return loss;
}

// own · other_e for a batch, over the first `lines` lines. a(l) gives a line of own.
template <class Line>
FSI_INLINE Eight packed_dots(const Pass<float>& pass, Size stride, Size entry, Size lines,
                             const Line& a) {
    Floats dots[batch] = {};
    for (Size l = 0; l < lines; ++l) {
        const Pairs own = a(l);
        FSI_UNROLL
        for (int e = 0; e < batch; ++e) {
            const float* row = pass.other + pass.entries.index[entry + e] * stride;
            dots[e] = add_products(dots[e], own, load(row + l * line));
        }
    }
    return totals<float>(dots);
}

// For wider rows, a batch's residuals are found first, and then used while its rows are still in
// the first-level cache.
double wide_packed_gradient(const Pass<float> pass, Size stride, const float* own, float* out) {
    const Entries<float>& x = pass.entries;
    double loss = 0;
    for (Size i = pass.begin; i < pass.end; ++i, own += pass.width, out += pass.width) {
        const Size end = x.starts[i + 1];
        const auto a = [&](Size l) { return packed_line(own, pass.width, l, Operand::own); };
        Eight squares{};
        for (Size entry = x.starts[i]; entry < end; entry += batch) {
            prefetch_entries(x, entry, x.values);
            const Pairs y = in_pairs(residuals_at<float, batch>(
                x, entry, end, packed_dots(pass, stride, entry, stride / line, a), squares));
            for (Size t = 0; t < pass.width; t += 2 * line) {
                const float* column = pass.other + t / 2;
                Floats first{};
                Floats last{};
                FSI_UNROLL
                for (int e = 0; e < batch; e += 2) {
                    const std::int32_t* at = x.index + entry + e;
                    const Pairs c = spread(y, e / 2, e / 2);
                    const Pairs even = load(column + at[0] * stride);
                    const Pairs odd = load(column + at[1] * stride);
                    first = add_products(first, c, first_of_both(even, odd));
                    last = add_products(last, c, last_of_both(even, odd));
                    prefetch(column + at[2 * batch] * stride, 0);
                    prefetch(column + at[2 * batch + 1] * stride, 0);
                }
                add_to(out + t, lower_sums(first, last));
                if (t + line < pass.width) add_to(out + t + line, upper_sums(first, last));
            }
        }
        loss += total<float>(squares);
    }
    return loss;
}

double packed_gradient(const Pass<float>& pass, Size stride, const float* own, float* out) {
    if (stride < line) return half_line_gradient(pass, own, out);
    return at_width<float, 8>(pass.width, [&]<int Vectors>() {
        if constexpr (Vectors == 0) {
            return wide_packed_gradient(pass, stride, own, out);
        } else if (2 * stride > pass.width) {
            return held_gradient<Vectors, Vectors / 2 + 1>(pass, own, out);
        } else {
            return held_gradient<Vectors, (Vectors + 1) / 2>(pass, own, out);
        }
    });
}

// A step's length needs no more digits than bfloat16 has, so an extra line is left out.
void packed_curvature(const Pass<float>& given, Size stride, const float* own, float* out,
                      Size batches, std::uint32_t phase) {
    const Pass<float> pass = given;
    if (stride < line) {
        return sample_curvature(pass, own, out, batches, phase, [&](const float* row) {
            return [&, a = rounded(load(row), load(row))](Size entry, Eight* fitted) {
                Floats dots[batch / 2];
                FSI_UNROLL
                for (int e = 0; e < batch / 2; ++e)
                    dots[e] = add_products(Floats{}, a, two_rows(pass, entry + e, entry + e + 4));
                const Floats parts = fold_all<float, batch / 2>(dots);
                *fitted = shuffle<float, 0, 1, 2, 3, 8, 9, 10, 11>(parts, parts) +
                          shuffle<float, 4, 5, 6, 7, 12, 13, 14, 15>(parts, parts);
            };
        });
    }
    const Size lines = (pass.width / line + 1) / 2;
    at_width<float, 4>(lines * line, [&]<int Lines>() {
        sample_curvature(pass, own, out, batches, phase, [&](const float* row) {
            struct {
                Pairs line[Lines + 1];
            } held{};
            FSI_UNROLL
            for (int l = 0; l < Lines; ++l)
                held.line[l] = packed_line(row, pass.width, l, Operand::own);
            return [&, row, held](Size entry, Eight* fitted) {
                *fitted = packed_dots(pass, stride, entry, Lines > 0 ? Lines : lines, [&](Size l) {
                    return Lines > 0 ? held.line[l] : packed_line(row, pass.width, l, Operand::own);
                });
            };
        });
    });
}

struct AddProducts {
    FSI_INLINE static Floats step(const Floats& sum, const Pairs& right, float left) {
        return add_products(sum, right, broadcast(left));
    }
};

constexpr BfloatKernels<float> bfloat_table = {pack, interleave, packed_gradient, packed_curvature,
                                               product<float, AddProducts>};

}  // namespace
}  // namespace fastsoftimpute::detail
