// Kernels that pass over the entries. `Fixed` is the number of vectors in a dense row where that is
// known at compile time, which keeps the row in registers, and otherwise 0.
#pragma once

#include "kernels/simd.hpp"

namespace fastsoftimpute::detail {
namespace {  // NOLINT(cert-dcl59-cpp,misc-anonymous-namespace-in-header)

template <class Real>
constexpr Real ones_then_zeros[2 * batch] = {1, 1, 1, 1, 1, 1, 1, 1};

// `batch` entries of a row and the dense rows that they name. A row's last batch runs on into the
// next row, with weight 0: that is cheaper than a scalar tail and its mispredicted branch.
template <class Real, int Fixed>
struct Batch {
    static constexpr int step = lanes<Real>;
    static constexpr int part = part_lanes<Real>;
    const Real* other[batch];
    const Real* present;
    Size first, width;

    FSI_INLINE Batch(const Pass<Real>& pass, Size entry, Size row_end)
        : present(ones_then_zeros<Real> +
                  (row_end - entry < batch ? batch - (row_end - entry) : 0)),
          first(entry),
          width(Fixed > 0 ? Size{Fixed} * step : pass.width) {
        FSI_UNROLL
        for (int e = 0; e < batch; ++e)
            other[e] = pass.other + pass.entries.index[entry + e] * width;
    }

    FSI_INLINE void dot(const Real* own, Vector<Real>* sums) const {
        FSI_UNROLL
        for (int e = 0; e < batch; ++e) sums[e] = load(own) * load(other[e]);
        for (Size t = step; t < width; t += step) {
            const auto a = load(own + t);
            FSI_UNROLL
            for (int e = 0; e < batch; ++e) sums[e] += a * load(other[e] + t);
        }
    }

    FSI_INLINE void accumulate(const Real* coefficients, Real* out) const {
        Real c[batch];
        FSI_UNROLL
        for (int e = 0; e < batch; ++e) c[e] = coefficients[e];
        for (Size t = 0; t < width; t += step) {
            // Two chains, so that the additions overlap.
            auto even = load(other[0] + t) * c[0];
            auto odd = load(other[1] + t) * c[1];
            FSI_UNROLL
            for (int e = 2; e < batch; e += 2) {
                even += load(other[e] + t) * c[e];
                odd += load(other[e + 1] + t) * c[e + 1];
            }
            store(out + t, load(out + t) + (even + odd));
        }
    }

    FSI_INLINE Part<Real> values(const Entries<Real>& x, int e) const {
        if (x.values) return load<Real, part>(x.values + first + e) - x.shift;
        if (!x.raw_values) return Part<Real>{};
        return load_scaled<Real, part>(x.raw_values + first + e, x.center, x.scale) - x.shift;
    }

    FSI_INLINE Part<Real> weights(const Entries<Real>& x, int e) const {
        const auto mask = load<Real, part>(present + e);
        if (x.weights) return mask * load<Real, part>(x.weights + first + e);
        if (!x.raw_weights) return mask;
        return mask * load_scaled<Real, part>(x.raw_weights + first + e, 0, x.weight_scale);
    }
};

// A dense row that is added to: in registers if the width is fixed, else in place.
template <class Real, int Fixed>
struct Accumulator {
    Real* home;
    Real held[Fixed > 0 ? Fixed * lanes<Real> : 1];

    FSI_INLINE explicit Accumulator(Real* row) : home(row) {
        for (int t = 0; t < Fixed * lanes<Real>; t += lanes<Real>) store(held + t, load(home + t));
    }
    FSI_INLINE Real* data() { return Fixed > 0 ? held : home; }
    FSI_INLINE void flush() {
        for (int t = 0; t < Fixed * lanes<Real>; t += lanes<Real>) store(home + t, load(held + t));
    }
};

template <class Real, int Fixed>
double gradient_at(const Pass<Real> pass, const Real* own, Real* out, Real* residuals) {
    constexpr int part = part_lanes<Real>;
    const Entries<Real>& x = pass.entries;
    double loss = 0;
    for (Size i = pass.begin; i < pass.end; ++i, own += pass.width, out += pass.width) {
        const Size end = x.starts[i + 1];
        if (x.starts[i] == end) continue;
        Accumulator<Real, Fixed> sum(out);
        Part<Real> squares{};
        for (Size entry = x.starts[i]; entry < end; entry += batch) {
            const Batch<Real, Fixed> entries(pass, entry, end);
            Vector<Real> dots[batch];
            entries.dot(own, dots);
            Real y[batch];
            FSI_UNROLL
            for (int e = 0; e < batch; e += part) {
                const auto error = entries.values(x, e) - totals<Real>(dots + e);
                const auto weighted = error * entries.weights(x, e);
                squares += error * weighted;
                store(y + e, weighted);
            }
#ifdef __GNUC__
            asm(""
                : "+m"(y));  // Broadcasts from memory are free; from a register each is a shuffle.
#endif
            entries.accumulate(y, sum.data());
            if (!residuals) continue;
            if (entry + batch <= x.starts[pass.end]) {  // Any overrun is overwritten by later rows.
                std::memcpy(residuals + entry, y, sizeof y);
            } else {
                for (int e = 0; e < batch && entry + e < end; ++e) residuals[entry + e] = y[e];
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
        Part<Real> squares{};
        Size taken = 0;
        for (Size entry = start + skipped * batch; entry < end; entry += stride * batch) {
            const Batch<Real, Fixed> entries(pass, entry, end);
            Vector<Real> dots[batch];
            entries.dot(own, dots);
            FSI_UNROLL
            for (int e = 0; e < batch; e += part_lanes<Real>) {
                const auto q = totals<Real>(dots + e);
                squares += q * entries.weights(x, e) * q;
            }
            taken += end - entry < batch ? end - entry : batch;
        }
        *out += total<Real>(squares) * (static_cast<Real>(end - start) / static_cast<Real>(taken));
    }
}

template <class Real, int Fixed>
void multiply_at(const Pass<Real> pass, const Real* coefficients, Real* out) {
    constexpr int part = part_lanes<Real>;
    for (Size i = pass.begin; i < pass.end; ++i, out += pass.width) {
        const Size end = pass.entries.starts[i + 1];
        Size entry = pass.entries.starts[i];
        Accumulator<Real, Fixed> sum(out);
        for (; entry + batch <= end; entry += batch) {
            Batch<Real, Fixed>(pass, entry, end).accumulate(coefficients + entry, sum.data());
        }
        if (entry < end) {
            const Batch<Real, Fixed> entries(pass, entry, end);
            Real masked[batch];
            for (int e = 0; e < batch; e += part) {
                store(masked + e, load<Real, part>(coefficients + entry + e) *
                                      load<Real, part>(entries.present + e));
            }
            entries.accumulate(masked, sum.data());
        }
        sum.flush();
    }
}

template <class Real, int Fixed>
void scatter_at(const Pass<Real> pass, const Real* coefficients, const Real* __restrict own,
                Real* __restrict out) {
    const Size width = Fixed > 0 ? Size{Fixed} * lanes<Real> : pass.width;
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
