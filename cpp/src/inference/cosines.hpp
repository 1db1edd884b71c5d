// Cheap upper bounds on the cosines between a row's factors and every column's.
//
// Directions have no scale, so low precision serves whatever the unit of the data.
#pragma once

#include <array>
#include <cmath>
#include <vector>

#include "fastsoftimpute/top_columns.hpp"
#include "kernels/kernels.hpp"
#include "runtime/memory.hpp"

namespace fastsoftimpute::detail {

// Summed in a fixed order, so that a score does not depend on the processor or on the batch.
template <class A, class B>
double dot_in_double(const A* a, const B* b, Index size) {
    std::array<double, 8> sums{};
    Index t = 0;
    for (; t + 8 <= size; t += 8) {
        for (Index l = 0; l < 8; ++l) sums[l] += static_cast<double>(a[t + l]) * b[t + l];
    }
    for (; t < size; ++t) sums[0] += static_cast<double>(a[t]) * b[t];
    return ((sums[0] + sums[4]) + (sums[2] + sums[6])) +
           ((sums[1] + sums[5]) + (sums[3] + sums[7]));
}

template <class T>
double length_of(const T* row, Index size) {
    return std::sqrt(dot_in_double(row, row, size));
}

// The bound for one column at a time, from its bytes.
class SketchedRow {
public:
    SketchedRow(const Sketch& sketch, const double* row);
    double cosine(Index j) const;

private:
    const Sketch& sketch_;
    std::vector<std::int16_t> words_;
    double step_ = 0, error_ = 0;
};

// The bounds for all columns, by a product in floats for a tile of rows. With a sketch they are
// all 1, and only the columns that are not ruled out by their norms go on to a SketchedRow.
class Cosines {
public:
    Cosines(const ColumnFactors& right, const Sketch* sketch);

    // The rows that are best bounded together.
    Index tile() const;
    // The floats that `bound` writes for each row: the columns, and some padding.
    Index width() const { return width_; }
    const Sketch* sketch() const { return sketch_; }
    const std::vector<double>& norms() const { return norms_; }
    // What rounding may have taken from a bound.
    float slack() const { return static_cast<float>(rank_ + 8) * 0x1p-23F; }

    void bound(MatrixView left, Index begin, Index end, float* out) const;

private:
    const Kernels<float>& kernels_ = chosen_kernels().floats;
    const Sketch* sketch_;
    Index rank_ = 0, width_ = 0;
    std::vector<double> norms_;
    Buffer<float> packed_;  // the directions, transposed in panels that stay in cache
};

}  // namespace fastsoftimpute::detail
