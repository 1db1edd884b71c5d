// The residual Y, which is minus the loss's gradient in Z. For every data term it is a sparse
// matrix on the observed cells plus one of low rank. Ỹ stands for D_r^-½ Y D_c^-½.
#pragma once

#include "linalg/dense.hpp"
#include "linalg/leading.hpp"
#include "objective/factors.hpp"

namespace fastsoftimpute::detail {

template <class Real>
class Residual {
public:
    // Uninitialised, for factors of this width. It has either `values` or `cells`.
    Residual(const Subproblem& sub, Index width, bool in_cells);

    Block<Real> times(const Block<Real>& x) const;             // Y · x
    Block<Real> transposed_times(const Block<Real>& x) const;  // Yᵀ · x
    // out = scale · ỸᵀỸ · x, over gram_lanes columns. The caller keeps `scratch` between calls.
    void gram_times(const Block<Real>& x, double scale, Block<Real>& out,
                    Block<Real>& scratch) const;

    // The leading singular triplets of z + step · Ỹ. It overwrites `values`.
    LowRank triplets_after_step(const LowRank& z, double step, Wanted wanted, Random& random)
        requires std::is_same_v<Real, double>;

    Buffer<Real> values;      // One for each entry: w · (x − fitted).
    Block<Real> cells;        // The same for each cell, with zeros in the gaps.
    Block<Real> left, right;  // Y holds left · rightᵀ too, over `rank` columns.
    Index rank = 0;
    Block<Real> times_b;  // Y · b, which comes free from the same pass.
    double loss = 0;      // Twice the loss: Σ Y²/w.

private:
    Sparse<Real> sparse() const { return {sub_->context, sub_->entries(), values.data()}; }
    Dense<Real> dense() const { return {sub_->context, sub_->entries(), cells}; }
    bool in_cells() const { return cells.width() > 0; }

    const Subproblem* sub_;
};

}  // namespace fastsoftimpute::detail
