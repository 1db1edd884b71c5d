// Tall, narrow matrices such as the factors, and their products with small ones. Sums over rows run
// across the context's processes.
#pragma once

#include <cstring>

#include "linalg/small.hpp"
#include "runtime/memory.hpp"

namespace fastsoftimpute::detail {

// Row-major, with each row padded by zeros to whole cache lines.
template <class Real>
class Block {
public:
    static constexpr Index line = line_bytes / sizeof(Real);
    static Index padded(Index cols) { return std::max<Index>(1, (cols + line - 1) / line) * line; }

    Block() = default;
    Block(Index rows, Index cols) : Block(uninitialised(rows, cols)) { clear(0, rows); }
    Block(Team& team, Index rows, Index cols) : Block(uninitialised(rows, cols)) {
        for_rows(team, [&](Index begin, Index end) { clear(begin, end); });
    }
    static Block uninitialised(Index rows, Index cols) {
        Block block;
        block.rows_ = rows;
        block.width_ = padded(cols);
        block.data_ = Buffer<Real>(rows * block.width_);
        return block;
    }

    Index rows() const { return rows_; }
    Index width() const { return width_; }
    Real* operator[](Index row) { return data_.data() + row * width_; }
    const Real* operator[](Index row) const { return data_.data() + row * width_; }

    void clear(Index begin, Index end) { std::fill((*this)[begin], (*this)[end], Real{0}); }

    // Runs body(begin, end) over the rows in parallel.
    template <class Body>
    void for_rows(Team& team, const Body& body) const {
        team.for_ranges(rows_, 1024, static_cast<double>(width_) / 2, body);
    }

    // The first `cols` columns, as an Eigen matrix.
    auto view(Index cols) {
        return View<Dense>((*this)[0], rows_, cols, Eigen::OuterStride<>(width_));
    }
    auto view(Index cols) const {
        return View<const Dense>((*this)[0], rows_, cols, Eigen::OuterStride<>(width_));
    }

private:
    using Dense = Eigen::Matrix<Real, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;
    template <class Plain>
    using View = Eigen::Map<Plain, Eigen::Unaligned, Eigen::OuterStride<>>;

    Index rows_ = 0;
    Index width_ = 0;
    Buffer<Real> data_;
};

// A block of `width` dimensions whose first `cols` are value(row, dimension).
template <class Real, class Value>
Block<Real> tabulate(Team& team, Index rows, Index cols, Index width, const Value& value) {
    auto out = Block<Real>::uninitialised(rows, width);
    out.for_rows(team, [&](Index begin, Index end) {
        for (Index i = begin; i < end; ++i) {
            Real* row = out[i];
            for (Index t = 0; t < cols; ++t) row[t] = static_cast<Real>(value(i, t));
            std::fill(row + cols, row + out.width(), Real{0});
        }
    });
    return out;
}

// The first `cols` columns of x, each row times its scale.
template <class Real>
Block<Real> scale_rows(Team& team, const Block<Real>& x, Index cols, const Vector& scales) {
    return tabulate<Real>(team, x.rows(), cols, cols,
                          [&](Index i, Index t) { return x[i][t] * static_cast<Real>(scales[i]); });
}

template <class Real>
Block<Real> to_block(const Small& map) {
    Block<Real> block(map.rows(), map.cols());
    // Products that would be subnormal are slow on some processors, and lost in rounding anyway.
    const double negligible = sizeof(Real) == 4 ? 1e-24 : 1e-200;
    block.view(map.cols()) = (map.array().abs() < negligible).select(0, map).template cast<Real>();
    return block;
}

// Adds Σ_i x_i y_iᵀ over `count` rows, known to be symmetric, to the upper triangle of the first
// `cols` rows of `sum`. x and y are as wide as `sum`.
template <class Real>
void add_outer_products(const Kernels<Real>& kernels, const Real* x, const Real* y, Index count,
                        Index cols, Block<Real>& sum) {
    const Index width = sum.width();
    for (Index top = 0; top < cols; top += Block<Real>::line) {
        kernels.product({x + top, 1, width, y + top, width, sum[top] + top, width,
                         std::min(Block<Real>::line, cols - top), width - top, count, true});
    }
}

// xᵀ · diag(weights) · y over the first x_cols and y_cols columns. `weights` may be null.
template <class Real>
Small cross(const Context& context, const Block<Real>& x, Index x_cols, const Block<Real>& y,
            Index y_cols, const double* weights = nullptr);

template <class Real>
Small gram(const Context& context, const Block<Real>& x, Index cols,
           const double* weights = nullptr) {
    return cross(context, x, cols, x, cols, weights);
}

// Dimension by dimension.
struct Moments {
    Vector second;    // Σ_i weights[i] · x[i]²
    Vector kurtosis;  // Σ_i weights[i] · x[i]⁴ / second²
};

// `squares` is roughly each dimension's squared norm, to keep the fourth powers in range.
template <class Real>
Moments moments(const Context& context, const Block<Real>& x, const double* weights,
                const Vector& squares);

// out += x · map, where map has a row for each column of x that is read.
template <class Real>
void add_product(const Context& context, const Block<Real>& x, const Small& map, Block<Real>& out);

// x ← x · map, in place if the width allows.
template <class Real>
void transform(const Context& context, Block<Real>& x, const Small& map);

// Replaces the first `cols` columns by an orthonormal basis of their span.
void orthonormalise(const Context& context, Block<double>& x, Index cols);

// u · diag(d) · vᵀ, with orthonormal u and v and positive, descending d.
struct LowRank {
    Block<double> u;
    Vector d;
    Block<double> v;

    Index rank() const { return d.size(); }
    void truncate(Index rank) { d.conservativeResize(std::min(rank, d.size())); }
};

// The SVD of left · rightᵀ, over `cols` columns, less the values that are rounding error. The rows
// of `left` are spread over the processes.
LowRank decompose(const Context& context, Block<double> left, Block<double> right, Index cols);

}  // namespace fastsoftimpute::detail
