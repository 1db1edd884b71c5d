// W = S + left · rightᵀ, applied without being formed, in O(entries + (m + n) · rank).
#pragma once

#include "linalg/sparse.hpp"

namespace fastsoftimpute::detail {

struct Operator {
    Context context;
    const Csr<double>& pattern;
    const double* values;
    const Block<double>& left;
    const Block<double>& right;
    Index rank;
    bool flipped = false;  // Act as Wᵀ. Only for one process.

    Index rows() const { return flipped ? pattern.cols : pattern.rows; }
    Index cols() const { return flipped ? pattern.rows : pattern.cols; }

    Vector times(const Vector& x) const { return flipped ? backward(x) : forward(x); }
    Vector transposed_times(const Vector& y) const { return flipped ? forward(y) : backward(y); }
    Vector gram_times(const Vector& x) const;  // WᵀW x
    Block<double> times(const Block<double>& x) const { return flipped ? backward(x) : forward(x); }
    Block<double> transposed_times(const Block<double>& y) const {
        return flipped ? forward(y) : backward(y);
    }

private:
    Vector forward(const Vector& x) const;
    Vector backward(const Vector& y) const;
    Block<double> forward(const Block<double>& x) const;
    Block<double> backward(const Block<double>& y) const;
};

}  // namespace fastsoftimpute::detail
