// Kernels that pass over the entries, with the dense rows packed in pairs of bfloat16.
#pragma once

#include "kernels/pairs.hpp"
#include "kernels/sparse.hpp"

namespace fastsoftimpute::detail {
namespace {  // NOLINT(cert-dcl59-cpp,misc-anonymous-namespace-in-header)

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
                const Pairs* two = other + Size{2} * k;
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
                const auto* two = other + Size{2} * k;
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
    constexpr Size ahead = lookahead / 4;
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
                    prefetch(column + at[ahead] * stride, 0);
                    prefetch(column + at[ahead + 1] * stride, 0);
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

}  // namespace
}  // namespace fastsoftimpute::detail
