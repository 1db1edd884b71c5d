// Copies of factors in bfloat16, for sweeps that are still far from needing all their digits.
#pragma once

#include "linalg/block.hpp"

namespace fastsoftimpute::detail {

// The pairs that the products of two packed rows need.
inline Index pairs_in(Index width, Precision precision) {
    return width / 2 + (precision == Precision::split ? split_dimensions : 0);
}

// For rows that are fetched one by one. A row that crossed into a cache line would cost all of it.
template <class Real>
Index packed_stride(Index width, Precision precision) {
    const Index pairs = pairs_in(width, precision);
    return pairs < Block<Real>::line ? pairs : Block<Real>::padded(pairs);
}

template <class Real>
bool is_far(const Buffer<Real>& rows) {
    return rows.size() * sizeof(Real) > 1'000'000;
}

// Each row in `out_width` pairs.
template <class Real>
Buffer<Real> packed(const Context& context, const Block<Real>& x, Index out_width) {
    Buffer<Real> out(x.rows() * out_width);
    x.for_rows(context.team, [&](Index begin, Index end) {
        context.kernels<Real>().bfloat->pack(
            {x[begin], end - begin, x.width(), &out[begin * out_width], out_width}, Operand::other);
    });
    return out;
}

// Each two rows as one row of pairs.
template <class Real>
Block<Real> interleaved(const Context& context, const Block<Real>& x) {
    auto out = Block<Real>::uninitialised((x.rows() + 1) / 2, x.width());
    out.for_rows(context.team, [&](Index begin, Index end) {
        context.kernels<Real>().bfloat->interleave({x[2 * begin],
                                                    std::min(2 * end, x.rows()) - 2 * begin,
                                                    x.width(), out[begin], x.width()});
    });
    return out;
}

}  // namespace fastsoftimpute::detail
