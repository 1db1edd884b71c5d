// Kernels that pass over the entries. `Fixed` is the number of vectors in a dense row where that is
// known at compile time, which keeps the row in registers, and otherwise 0.
#pragma once

#include "kernels/simd.hpp"

namespace fastsoftimpute::detail {
namespace {  // NOLINT(cert-dcl59-cpp,misc-anonymous-namespace-in-header)

template <class Real>
constexpr Real ones_then_zeros[4 * batch] = {1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1};

template <class Real, int Fixed>
FSI_INLINE Size width_of(const Pass<Real>& pass) {
    return Fixed > 0 ? Size{Fixed} * lanes<Real> : pass.width;
}

// A row's last batch runs on into the next row, with weight 0: that is cheaper than a scalar tail
// and its mispredicted branch. This is 1 for each entry of the batch that is the row's own.
template <class Real>
FSI_INLINE const Real* presence(Size entry, Size row_end) {
    constexpr Size most = Size{2} * batch;
    return ones_then_zeros<Real> + (row_end - entry < most ? most - (row_end - entry) : 0);
}

template <class Real, int Count = batch_lanes<Real>>
FSI_INLINE Pack<Real, Count> values_at(const Entries<Real>& x, Size entry) {
    if (x.values) return load<Real, Count>(x.values + entry) - x.shift;
    if (!x.raw_values) return Pack<Real, Count>{};
    return load_scaled<Real, Count>(x.raw_values + entry, x.center, x.scale) - x.shift;
}

template <class Real, int Count = batch_lanes<Real>>
FSI_INLINE Pack<Real, Count> weights_at(const Entries<Real>& x, Size entry, const Real* present) {
    const auto mask = load<Real, Count>(present);
    if (x.weights) return mask * load<Real, Count>(x.weights + entry);
    if (!x.raw_weights) return mask;
    return mask * load_scaled<Real, Count>(x.raw_weights + entry, 0, x.weight_scale);
}

// w (x − fitted) for some entries, with 0 past the row's end. Adds w (x − fitted)² to `squares`.
template <class Real, int Count>
FSI_INLINE Pack<Real, Count> residuals_at(const Entries<Real>& x, Size entry, Size row_end,
                                          const Pack<Real, Count>& fitted,
                                          Pack<Real, Count>& squares) {
    const auto error = values_at<Real, Count>(x, entry) - fitted;
    const auto y = error * weights_at<Real, Count>(x, entry, presence<Real>(entry, row_end));
    squares += error * y;
    return y;
}

// Enough entries to hide the wait for main memory, unless their rows would crowd the first cache.
template <class Real>
FSI_INLINE Size ahead_for(Size width) {
    const Size lines = width * Size{sizeof(Real)} / line_bytes;
    return lookahead / (lines <= 2 ? 1 : (lines == 3 ? 2 : 4));
}

// Asks for the dense row that a later entry names. It mostly lies further off than the processor
// looks ahead by itself.
template <class Real>
FSI_INLINE void prefetch_row(const Real* rows, Size width, const std::int32_t* index) {
    const Real* row = rows + index[ahead_for<Real>(width)] * width;
    FSI_UNROLL
    for (std::size_t byte = 0; byte < static_cast<std::size_t>(width) * sizeof(Real);
         byte += line_bytes)
        prefetch(row, byte);
}

// The dense rows that a batch of entries names.
template <class Real, int Fixed>
FSI_INLINE void locate(const Pass<Real>& pass, Size entry, const Real** rows) {
    FSI_UNROLL
    for (int e = 0; e < batch; ++e)
        rows[e] = pass.other + pass.entries.index[entry + e] * width_of<Real, Fixed>(pass);
}

// The processor's own prefetcher loses these streams among the gathers.
constexpr Size entries_ahead = 256;

template <class Real>
FSI_INLINE void prefetch_entries(const Entries<Real>& x, Size entry, const Real* values) {
    prefetch(x.index + entry, entries_ahead * sizeof *x.index);
    if (values) {
        prefetch(values + entry, entries_ahead * sizeof *values);
    } else if (x.raw_values) {
        prefetch(x.raw_values + entry, entries_ahead * sizeof *x.raw_values);
    }
}

// The lanes of sums[e] add up to own · other_e.
template <class Real, int Fixed>
FSI_INLINE void dot_batch(const Pass<Real>& pass, Size entry, const Real* own, Vector<Real>* sums) {
    const Size width = width_of<Real, Fixed>(pass);
    const Real* other[batch];
    locate<Real, Fixed>(pass, entry, other);
    FSI_UNROLL
    for (int e = 0; e < batch; ++e) sums[e] = load(own) * load(other[e]);
    for (Size t = lanes<Real>; t < width; t += lanes<Real>) {
        const auto a = load(own + t);
        FSI_UNROLL
        for (int e = 0; e < batch; ++e) sums[e] += a * load(other[e] + t);
    }
}

// A dense row that is added to: in registers if the width is fixed, else in place.
template <class Real, int Fixed>
struct Accumulator {
    Real* home;
    Vector<Real> held[Fixed > 0 ? Fixed : 1];

    FSI_INLINE explicit Accumulator(Real* row) : home(row) {
        FSI_UNROLL
        for (int v = 0; v < Fixed; ++v) held[v] = load(home + v * lanes<Real>);
    }

    // Adds Σ_e coefficients[e] · other_e.
    FSI_INLINE void add_batch(const Pass<Real>& pass, Size entry, const Real* coefficients) {
        const Size width = width_of<Real, Fixed>(pass);
        const Real* other[batch];
        locate<Real, Fixed>(pass, entry, other);
        const Real* next[batch];
        locate<Real, Fixed>(pass, entry + (Fixed > 0 ? ahead_for<Real>(width) : batch), next);
        Vector<Real> c[batch];
        FSI_UNROLL
        for (int e = 0; e < batch; ++e) c[e] = broadcast(coefficients[e]);
        const auto combination = [&](Size t, const Vector<Real>& start) {
            if (t % (line_bytes / Size{sizeof(Real)}) == 0) {
                FSI_UNROLL
                for (int e = 0; e < batch; ++e) prefetch(next[e] + t, 0);
            }
            // Two chains, so that the additions overlap.
            auto even = load(other[0] + t) * c[0];
            auto odd = load(other[1] + t) * c[1];
            FSI_UNROLL
            for (int e = 2; e < batch; e += 2) {
                even += load(other[e] + t) * c[e];
                odd += load(other[e + 1] + t) * c[e + 1];
            }
            return start + (even + odd);
        };
        FSI_UNROLL
        for (int v = 0; v < Fixed; ++v) held[v] = combination(v * lanes<Real>, held[v]);
        if constexpr (Fixed == 0) {
            for (Size t = 0; t < width; t += lanes<Real>)
                store(home + t, combination(t, load(home + t)));
        }
    }

    FSI_INLINE void flush() {
        FSI_UNROLL
        for (int v = 0; v < Fixed; ++v) store(home + v * lanes<Real>, held[v]);
    }
};

// The gradient for rows of which a few fit in the registers, so that each is fetched once for both
// of its uses.
template <class Real, int Fixed>
double narrow_gradient(const Pass<Real> pass, const Real* own, Real* out, Real* residuals) {
    constexpr int room = registers / Fixed;
    constexpr int group =
        room >= 16 && lanes<Real> >= 8 ? 8 : (room >= 5 && lanes<Real> >= 4 ? 4 : 2);
    constexpr int chains = Fixed <= 2 ? 2 : 1;  // So that the additions overlap.
    constexpr Size width = Size{Fixed} * lanes<Real>;
    const Entries<Real>& x = pass.entries;
    const Size last = x.starts[pass.end];
    double loss = 0;
    for (Size i = pass.begin; i < pass.end; ++i, own += width, out += width) {
        const Size end = x.starts[i + 1];
        Vector<Real> a[Fixed];
        Vector<Real> sums[chains][Fixed] = {};
        FSI_UNROLL
        for (int v = 0; v < Fixed; ++v) {
            a[v] = load(own + v * lanes<Real>);
            sums[0][v] = load(out + v * lanes<Real>);
        }
        Pack<Real, group> squares{};
        for (Size entry = x.starts[i]; entry < end; entry += group) {
            prefetch_entries(x, entry, x.values);
            Vector<Real> other[group][Fixed];
            Vector<Real> dots[group];
            FSI_UNROLL
            for (int e = 0; e < group; ++e) {
                const Real* row = pass.other + x.index[entry + e] * width;
                FSI_UNROLL
                for (int v = 0; v < Fixed; ++v) {
                    other[e][v] = load(row + v * lanes<Real>);
                    dots[e] = v == 0 ? a[v] * other[e][v] : dots[e] + a[v] * other[e][v];
                }
                prefetch_row(pass.other, width, x.index + entry + e);
            }
            const auto y =
                residuals_at<Real, group>(x, entry, end, totals<Real, group>(dots), squares);
            FSI_UNROLL
            for (int e = 0; e < group; ++e) {
                FSI_UNROLL
                for (int v = 0; v < Fixed; ++v) sums[e % chains][v] += other[e][v] * y[e];
            }
            if (!residuals) continue;
            if (entry + group <= last) {  // Later rows overwrite any overrun.
                store(residuals + entry, y);
            } else {
                for (int e = 0; e < end - entry; ++e) residuals[entry + e] = y[e];
            }
        }
        FSI_UNROLL
        for (int v = 0; v < Fixed; ++v)
            store(out + v * lanes<Real>,
                  chains == 1 ? sums[0][v] : sums[0][v] + sums[chains - 1][v]);
        loss += total<Real>(squares);
    }
    return loss;
}

// For wider rows, a batch's residuals are found first, and then used while its rows are still in
// the first-level cache.
template <class Real>
double wide_gradient(const Pass<Real> pass, const Real* own, Real* out, Real* residuals) {
    const Entries<Real>& x = pass.entries;
    double loss = 0;
    alignas(line_bytes) Real y[batch] = {};
    for (Size i = pass.begin; i < pass.end; ++i, own += pass.width, out += pass.width) {
        const Size end = x.starts[i + 1];
        Accumulator<Real, 0> sum(out);
        BatchVector<Real> squares{};
        for (Size entry = x.starts[i]; entry < end; entry += batch) {
            Vector<Real> dots[batch];
            dot_batch<Real, 0>(pass, entry, own, dots);
            FSI_UNROLL
            for (int e = 0; e < batch; e += batch_lanes<Real>) {
                store(y + e, residuals_at<Real, batch_lanes<Real>>(
                                 x, entry + e, end, totals<Real>(dots + e), squares));
            }
            prefetch_entries(x, entry, x.values);
            sum.add_batch(pass, entry, y);
            const Size count = end - entry < batch ? end - entry : batch;
            if (residuals)
                std::memcpy(residuals + entry, y, static_cast<std::size_t>(count) * sizeof(Real));
        }
        loss += total<Real>(squares);
    }
    return loss;
}

// fit_of(row) returns a function that, given an entry, writes row · other for the batch from there.
template <class Real, class FitOf>
void sample_curvature(const Pass<Real> pass, const Real* own, Real* out, Size batches,
                      std::uint32_t phase, const FitOf& fit_of) {
    const Entries<Real>& x = pass.entries;
    for (Size i = pass.begin; i < pass.end; ++i, own += pass.width, ++out) {
        const Size start = x.starts[i];
        const Size end = x.starts[i + 1];
        if (start == end) continue;
        const Size all = (end - start + batch - 1) / batch;
        const Size stride = all <= batches ? 1 : (all + batches - 1) / batches;
        const Size skipped =
            (stride * ((phase + 40503U * static_cast<std::uint32_t>(i)) & 0xffffU)) >> 16;
        BatchVector<Real> squares{};
        Size taken = 0;
        const auto fit = fit_of(own);
        for (Size entry = start + skipped * batch; entry < end; entry += stride * batch) {
            BatchVector<Real> fitted[batch / batch_lanes<Real>];
            prefetch(x.index + entry, entries_ahead * sizeof *x.index);
            fit(entry, fitted);
            FSI_UNROLL
            for (int e = 0; e < batch; e += batch_lanes<Real>) {
                const auto q = fitted[e / batch_lanes<Real>];
                squares += q * weights_at(x, entry + e, presence<Real>(entry, end) + e) * q;
            }
            taken += end - entry < batch ? end - entry : batch;
        }
        *out += total<Real>(squares) * (static_cast<Real>(end - start) / static_cast<Real>(taken));
    }
}

template <class Real, int Fixed>
void multiply_at(const Pass<Real> pass, const Real* coefficients, Real* out) {
    constexpr int part = batch_lanes<Real>;
    const auto at = [=](Size entry) {
        return coefficients ? coefficients + entry : ones_then_zeros<Real>;
    };
    for (Size i = pass.begin; i < pass.end; ++i, out += pass.width) {
        const Size end = pass.entries.starts[i + 1];
        Size entry = pass.entries.starts[i];
        Accumulator<Real, Fixed> sum(out);
        for (; entry + batch <= end; entry += batch) {
            prefetch_entries(pass.entries, entry, coefficients);
            sum.add_batch(pass, entry, at(entry));
        }
        if (entry < end) {
            Real masked[batch];
            for (int e = 0; e < batch; e += part) {
                store(masked + e, load<Real, part>(at(entry) + e) *
                                      load<Real, part>(presence<Real>(entry, end) + e));
            }
            sum.add_batch(pass, entry, masked);
        }
        sum.flush();
    }
}

template <class Real, int Fixed>
void scatter_at(const Pass<Real> pass, const Real* coefficients, const Real* __restrict own,
                Real* __restrict out) {
    const Size width = width_of<Real, Fixed>(pass);
    for (Size i = pass.begin; i < pass.end; ++i, own += width) {
        const Size end = pass.entries.starts[i + 1];
        for (Size entry = pass.entries.starts[i]; entry < end; ++entry) {
            Real* to = out + pass.entries.index[entry] * width;
            const Real c = coefficients[entry];
            prefetch_row(out, width, pass.entries.index + entry);
            for (Size t = 0; t < width; t += lanes<Real>)
                store(to + t, load(to + t) + load(own + t) * c);
        }
    }
}

template <class Real>
void gram(const Pass<Real>& pass, const Real* coefficients, const double* weights, Real* pairs) {
    constexpr int part = batch_lanes<Real>;
    constexpr int parts = gram_lanes / part;
    const Entries<Real> x = pass.entries;
    const auto pair = [&](Size entry) { return pairs + Size{x.index[entry]} * 2 * gram_lanes; };
    for (Size i = pass.begin; i < pass.end; ++i) {
        const Size start = x.starts[i];
        const Size end = x.starts[i + 1];
        BatchVector<Real> sums[4][parts] = {};
        const auto gather = [&](int chain, Size entry) {
            FSI_UNROLL
            for (int v = 0; v < parts; ++v)
                sums[chain][v] += load<Real, part>(pair(entry) + v * part) * coefficients[entry];
        };
        Size entry = start;
        for (; entry + batch <= end; entry += batch) {
            prefetch_entries(x, entry, coefficients);
            FSI_UNROLL
            for (int e = 0; e < batch; ++e) gather(e % 4, entry + e);
        }
        for (; entry < end; ++entry) gather(0, entry);
        BatchVector<Real> y[parts];
        FSI_UNROLL
        for (int v = 0; v < parts; ++v) {
            y[v] = (sums[0][v] + sums[1][v] + (sums[2][v] + sums[3][v])) *
                   static_cast<Real>(weights ? weights[i] : 1);
        }
        for (entry = start; entry < end; ++entry) {
            Real* out = pair(entry) + gram_lanes;
            const Real c = coefficients[entry];
            FSI_UNROLL
            for (int v = 0; v < parts; ++v)
                store(out + v * part, load<Real, part>(out + v * part) + y[v] * c);
        }
    }
}

// Calls `body` with the width in vectors as a constant if that is at most `Most`, and else with 0.
template <class Real, int Most, class Body>
auto at_width(Size width, const Body& body) {
    if constexpr (Most > 0) {
        if (width != Size{Most} * lanes<Real>)
            return at_width<Real, Most - line_bytes / vector_bytes>(width, body);
    }
    return body.template operator()<Most>();
}

template <class Real>
double gradient(const Pass<Real>& pass, const Real* own, Real* out, Real* residuals) {
    return at_width<Real, registers / 4>(pass.width, [&]<int Fixed>() {
        if constexpr (Fixed == 0) {
            return wide_gradient(pass, own, out, residuals);
        } else {
            return narrow_gradient<Real, Fixed>(pass, own, out, residuals);
        }
    });
}

template <class Real>
void curvature(const Pass<Real>& pass, const Real* own, Real* out, Size batches,
               std::uint32_t phase) {
    at_width<Real, 4>(pass.width, [&]<int Fixed>() {
        sample_curvature(pass, own, out, batches, phase, [pass](const Real* row) {
            return [&pass, row](Size entry, BatchVector<Real>* fitted) {
                Vector<Real> dots[batch];
                dot_batch<Real, Fixed>(pass, entry, row, dots);
                FSI_UNROLL
                for (int e = 0; e < batch; e += batch_lanes<Real>)
                    *fitted++ = totals<Real>(dots + e);
            };
        });
    });
}

template <class Real>
void multiply(const Pass<Real>& pass, const Real* coefficients, Real* out) {
    at_width<Real, 4>(pass.width,
                      [&]<int Fixed>() { multiply_at<Real, Fixed>(pass, coefficients, out); });
}

template <class Real>
void scatter(const Pass<Real>& pass, const Real* coefficients, const Real* own, Real* out) {
    at_width<Real, 4>(pass.width,
                      [&]<int Fixed>() { scatter_at<Real, Fixed>(pass, coefficients, own, out); });
}

}  // namespace
}  // namespace fastsoftimpute::detail
