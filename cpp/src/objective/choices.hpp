// The data term for implicit feedback: the observed cells, plus ½ Σ p_i q_j z_ij² over all cells.
//
// For row i the second sum is ½ p_i aᵀ G a with G = Bᵀ diag(q) B, so it costs a product with one
// small matrix, and nothing for each cell.
#pragma once

#include "objective/observed_cells.hpp"

namespace fastsoftimpute::detail {

template <class Real>
class Choices : public ObservedCells<Real> {
    using Cells = ObservedCells<Real>;

public:
    Choices(const Subproblem& sub, const Factors<Real>& factors, Axis axis, Precision precision)
        : Cells(sub, factors, axis, precision),
          weights_(axis == Axis::rows ? sub.rows.background : sub.cols.background),
          width_(factors.width()) {
        // G covers this process's rows alone, since the sweep adds the terms across the processes.
        const Vector& across = axis == Axis::rows ? sub.cols.background : sub.rows.background;
        gram_ =
            to_block<Real>(gram(sub.context.replicated(), this->fixed(), width_, across.data()));
    }

    double descend(const Run& run, const Real* own, Real* out) const override {
        return Cells::descend(run, own, out) + descend_background(run, own, out);
    }

    void subtract_hessian(const Run& run, const Real* direction, Real* out) const override {
        Cells::subtract_hessian(run, direction, out);
        descend_background(run, direction, out);
    }

    void add_curvature(const Run& run, const Real* direction, const Sample& sample,
                       Real* out) const override {
        Cells::add_curvature(run, direction, sample, out);
        for_products(run, direction, [&](Index row, Real weight, const auto& x, const auto& gx) {
            out[row] += weight * x.dot(gx);
        });
    }

    // The background's residual is −diag(p) A · (diag(q) B)ᵀ.
    Residual<Real> residual() const override {
        const Subproblem& sub = this->sub_;
        const Factors<Real>& factors = this->factors_;
        Residual<Real> y = Cells::residual();
        y.loss += sub.sum_over_chunks(width_, [&](Index begin, Index end) {
            return descend_background({0, begin, end}, factors.a[begin], y.times_b[begin]);
        });
        y.rank = factors.rank();
        y.left = scale_rows(sub.context.team, factors.a, y.rank, -sub.rows.background);
        y.right = scale_rows(sub.context.team, factors.b, y.rank, sub.cols.background);
        return y;
    }

private:
    using Row = Eigen::Matrix<Real, Eigen::Dynamic, 1>;

    // Calls visit(row in the run, its weight, x, Gx). The background counts in the first tile.
    template <class Visit>
    void for_products(const Run& run, const Real* x, const Visit& visit) const {
        if (run.tile > 0) return;
        const Index count = run.end - run.begin;
        auto products = Block<Real>::uninitialised(count, width_);
        this->kernels_.product(
            {x, width_, 1, gram_[0], width_, products[0], width_, count, width_, width_, false});
        for (Index row = 0; row < count; ++row) {
            visit(row, static_cast<Real>(weights_[run.begin + row]),
                  Row::Map(x + row * width_, width_), Row::Map(products[row], width_));
        }
    }

    double descend_background(const Run& run, const Real* own, Real* out) const {
        double loss = 0;
        for_products(run, own, [&](Index row, Real weight, const auto& x, const auto& gx) {
            Row::Map(out + row * width_, width_) -= weight * gx;
            loss += weight * x.dot(gx);
        });
        return loss;
    }

    const Vector& weights_;
    Index width_;
    Block<Real> gram_;
};

}  // namespace fastsoftimpute::detail
