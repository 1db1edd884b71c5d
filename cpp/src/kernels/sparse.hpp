// Kernels that pass over the entries. `Fixed` is the number of vectors in a dense row where that is
// known at compile time, which keeps the row in registers, and otherwise 0.
#pragma once

#include "kernels/simd.hpp"

namespace fastsoftimpute::detail {
namespace {  // NOLINT(cert-dcl59-cpp,misc-anonymous-namespace-in-header)

template <class Real>
constexpr Real ones_then_zeros[2 * batch] = {1, 1, 1, 1, 1, 1, 1, 1};

template <class Real, int Fixed>
FSI_INLINE Size width_of(const Pass<Real>& pass) {
    return Fixed > 0 ? Size{Fixed} * lanes<Real> : pass.width;
}

// A row's last batch runs on into the next row, with weight 0: that is cheaper than a scalar tail
// and its mispredicted branch. This is 1 for each entry of the batch that is the row's own.
template <class Real>
FSI_INLINE const Real* presence(Size entry, Size row_end) {
    return ones_then_zeros<Real> + (row_end - entry < batch ? batch - (row_end - entry) : 0);
}

template <class Real>
FSI_INLINE BatchVector<Real> values_at(const Entries<Real>& x, Size entry) {
    constexpr int part = batch_lanes<Real>;
    if (x.values) return load<Real, part>(x.values + entry) - x.shift;
    if (!x.raw_values) return BatchVector<Real>{};
    return load_scaled<Real, part>(x.raw_values + entry, x.center, x.scale) - x.shift;
}

template <class Real>
FSI_INLINE BatchVector<Real> weights_at(const Entries<Real>& x, Size entry, const Real* present) {
    constexpr int part = batch_lanes<Real>;
    const auto mask = load<Real, part>(present);
    if (x.weights) return mask * load<Real, part>(x.weights + entry);
    if (!x.raw_weights) return mask;
    return mask * load_scaled<Real, part>(x.raw_weights + entry, 0, x.weight_scale);
}

// The dense rows that a batch of entries names.
template <class Real, int Fixed>
FSI_INLINE void locate(const Pass<Real>& pass, Size entry, const Real** rows) {
    FSI_UNROLL
    for (int e = 0; e < batch; ++e)
        rows[e] = pass.other + pass.entries.index[entry + e] * width_of<Real, Fixed>(pass);
}

// The processor's own prefetcher loses these streams among the gathers.
template <class Real>
FSI_INLINE void prefetch_entries(const Entries<Real>& x, Size entry, const Real* values) {
    constexpr Size ahead = 256;
    prefetch(x.index + entry, ahead * sizeof *x.index);
    if (values) {
        prefetch(values + entry, ahead * sizeof *values);
    } else if (x.raw_values) {
        prefetch(x.raw_values + entry, ahead * sizeof *x.raw_values);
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
        Vector<Real> c[batch];
        FSI_UNROLL
        for (int e = 0; e < batch; ++e) c[e] = broadcast(coefficients[e]);
        const auto combination = [&](Size t, const Vector<Real>& start) {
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

template <class Real, int Fixed>
double gradient_at(const Pass<Real> pass, const Real* own, Real* out, Real* residuals) {
    const Entries<Real>& x = pass.entries;
    double loss = 0;
    // The residuals of a run of entries are found first, and then used while their rows are still
    // in the first-level cache. Narrow rows need a longer run to keep the steps from waiting on
    // each other.
    constexpr Size run = Fixed == 1 || Fixed == 2 ? 2 * batch : batch;
    alignas(line_bytes) Real y[run] = {};
    for (Size i = pass.begin; i < pass.end; ++i, own += pass.width, out += pass.width) {
        const Size end = x.starts[i + 1];
        if (x.starts[i] == end) continue;
        Accumulator<Real, Fixed> sum(out);
        BatchVector<Real> squares{};
        for (Size first = x.starts[i]; first < end; first += run) {
            const Size count = end - first < run ? end - first : run;
            for (Size at = 0; at < count; at += batch) {
                const Size entry = first + at;
                Vector<Real> dots[batch];
                dot_batch<Real, Fixed>(pass, entry, own, dots);
                FSI_UNROLL
                for (int e = 0; e < batch; e += batch_lanes<Real>) {
                    const auto error = values_at(x, entry + e) - totals<Real>(dots + e);
                    const auto weighted =
                        error * weights_at(x, entry + e, presence<Real>(entry, end) + e);
                    squares += error * weighted;
                    store(y + at + e, weighted);
                }
            }
            for (Size at = 0; at < count; at += batch) {
                prefetch_entries(x, first + at, x.values);
                sum.add_batch(pass, first + at, y + at);
            }
            if (!residuals) continue;
            if (first + run <= x.starts[pass.end]) {  // Later rows overwrite any overrun.
                std::memcpy(residuals + first, y, sizeof y);
            } else {
                std::memcpy(residuals + first, y, static_cast<std::size_t>(count) * sizeof(Real));
            }
        }
        sum.flush();
        loss += total<Real>(squares);
    }
    return loss;
}

template <class Real, int Fixed>
void curvature_at(const Pass<Real> pass, const Real* own, Real* out, Size batches,
                  std::uint32_t phase) {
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
        for (Size entry = start + skipped * batch; entry < end; entry += stride * batch) {
            Vector<Real> dots[batch];
            dot_batch<Real, Fixed>(pass, entry, own, dots);
            FSI_UNROLL
            for (int e = 0; e < batch; e += batch_lanes<Real>) {
                const auto q = totals<Real>(dots + e);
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
    for (Size i = pass.begin; i < pass.end; ++i, out += pass.width) {
        const Size end = pass.entries.starts[i + 1];
        Size entry = pass.entries.starts[i];
        Accumulator<Real, Fixed> sum(out);
        for (; entry + batch <= end; entry += batch) {
            sum.add_batch(pass, entry, coefficients + entry);
        }
        if (entry < end) {
            Real masked[batch];
            for (int e = 0; e < batch; e += part) {
                store(masked + e, load<Real, part>(coefficients + entry + e) *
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

// Calls `body` with the width in vectors as a constant if it is at most three cache lines.
template <class Real, class Body>
auto at_width(Size width, const Body& body) {
    constexpr int line = line_bytes / vector_bytes;
    switch (width / lanes<Real> / line) {
        case 1:
            return body.template operator()<line>();
        case 2:
            return body.template operator()<(2 * line <= 4 ? 2 * line : 0)>();
        case 3:
            return body.template operator()<(3 * line <= 4 ? 3 * line : 0)>();
        default:
            return body.template operator()<0>();
    }
}

template <class Real>
double gradient(const Pass<Real>& pass, const Real* own, Real* out, Real* residuals) {
    return at_width<Real>(pass.width, [&]<int Fixed>() {
        return gradient_at<Real, Fixed>(pass, own, out, residuals);
    });
}

template <class Real>
void curvature(const Pass<Real>& pass, const Real* own, Real* out, Size batches,
               std::uint32_t phase) {
    at_width<Real>(pass.width,
                   [&]<int Fixed>() { curvature_at<Real, Fixed>(pass, own, out, batches, phase); });
}

template <class Real>
void multiply(const Pass<Real>& pass, const Real* coefficients, Real* out) {
    at_width<Real>(pass.width,
                   [&]<int Fixed>() { multiply_at<Real, Fixed>(pass, coefficients, out); });
}

template <class Real>
void scatter(const Pass<Real>& pass, const Real* coefficients, const Real* own, Real* out) {
    at_width<Real>(pass.width,
                   [&]<int Fixed>() { scatter_at<Real, Fixed>(pass, coefficients, own, out); });
}

}  // namespace
}  // namespace fastsoftimpute::detail
