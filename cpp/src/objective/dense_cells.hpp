// The loss over the observed cells, for a matrix of which many are observed. Matrix products fit
// every cell, and the gaps are then left out, which is cheaper than a fetch for each entry.
#pragma once

#include "objective/observed_cells.hpp"

namespace fastsoftimpute::detail {

template <class Real>
class DenseCells : public DataTerm<Real> {
public:
    DenseCells(const Subproblem& sub, const Factors<Real>& factors, Axis axis)
        : sub_(sub),
          factors_(factors),
          axis_(axis),
          kernels_(sub.context.kernels<Real>()),
          panels_(sub.submatrix->panels<Real>(sub.context.team, sub.units)),
          width_(factors.width()),
          span_(panels_->span) {
        if (axis == Axis::cols) return;
        turned_ = Buffer<Real>(panels_->count * width_ * span_);
        sub.context.team.parallel_for(
            panels_->count, static_cast<double>(turned_.size()), [&](Index panel) {
                turn(factors.b[panel * span_], panel, &turned_[panel * width_ * span_]);
            });
    }

    Index tiles() const override { return 1; }

    double descend(const Run& run, const Real* own, Real* out) const override {
        return add_slopes(run, own, 1, out);
    }

    // With x = 0, minus the gradient at p is −Hp.
    void subtract_hessian(const Run& run, const Real* direction, Real* out) const override {
        add_slopes(run, direction, 0, out);
    }

    void add_curvature(const Run& run, const Real* direction, const Sample& sample,
                       Real* out) const override {
        const bool rows = axis_ == Axis::rows;
        const Index across = rows ? sub_.cols.size() : sub_.rows.size();
        // Neighbouring cells are often alike, so a sample of blocks must hold eight times as many
        // entries as one of batches, even in the run's emptiest row.
        const Vector& counts = rows ? sub_.rows.mass : sub_.cols.mass;
        const auto fewest =
            static_cast<Index>(counts.segment(run.begin, run.end - run.begin).minCoeff());
        const Index shards = !rows && sub_.context.shards ? sub_.context.shards->count : 1;
        const Index stride =
            std::clamp<Index>(fewest / (sample.batches * 8 * batch * shards), 1, most_stride);
        Sums squares = Sums::Zero(run.end - run.begin);
        Index seen = 0;
        for_blocks(run, direction, 0, stride, (sample.phase >> 4U) % stride, [&](const Cells& y) {
            const auto squared = y.view().square();
            if (rows) {
                squares += squared.rowwise().sum();
            } else {
                squares += squared.colwise().sum().transpose();
            }
            seen += rows ? y.cols : y.rows;
        });
        if (seen == 0) return;
        Sums::Map(out, squares.size()) +=
            squares * (static_cast<Real>(across) / static_cast<Real>(seen));
    }

    Residual<Real> residual() const override {
        return ObservedCells<Real>(sub_, factors_, Axis::rows).residual();
    }

private:
    static constexpr Index most_stride = 8;
    using Sums = Eigen::Array<Real, Eigen::Dynamic, 1>;

    // The residuals of some rows in one panel, with zeros in the gaps.
    struct Cells {
        const Real* y;
        Index first_row, first_col, rows, cols, span;

        auto view() const {
            using Rows = Eigen::Array<Real, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;
            return Eigen::Map<const Rows, 0, Eigen::OuterStride<>>(y, rows, cols,
                                                                   Eigen::OuterStride<>(span));
        }
    };

    Index cols_in(Index panel) const { return std::min(span_, sub_.cols.size() - panel * span_); }

    // Transposes the factor rows of a panel's columns.
    void turn(const Real* rows, Index panel, Real* out) const {
        const Index cols = cols_in(panel);
        for (Index t = 0; t < width_; ++t) {
            for (Index j = 0; j < span_; ++j) *out++ = j < cols ? rows[j * width_ + t] : 0;
        }
    }

    // Visits every `stride`-th block that the run crosses, with the residuals of `keep` times the
    // data. Returns the sum of their squares. A run of columns is one panel.
    template <class Visit>
    double for_blocks(const Run& run, const Real* own, Real keep, Index stride, Index first,
                      const Visit& visit) const {
        constexpr Index height = Panels<Real>::height;
        const bool rows = axis_ == Axis::rows;
        const Index m = sub_.rows.size();
        Buffer<Real> y(height * span_);
        Buffer<Real> turned(rows ? 0 : width_ * span_);
        if (!rows) turn(own, run.begin / span_, turned.data());
        double loss = 0;
        for (Index block = first; rows ? block < panels_->count : block * height < m;
             block += stride) {
            const Index panel = rows ? block : run.begin / span_;
            const Index top = rows ? run.begin : block * height;
            const Index count = rows ? run.end - top : std::min(height, m - top);
            kernels_.product({rows ? own : factors_.a[top], width_, 1,
                              rows ? &turned_[panel * width_ * span_] : turned.data(), span_,
                              y.data(), span_, count, span_, width_, false});
            loss += kernels_.residuals(
                {panels_->at(top, panel), count * span_, stride * span_ * (rows ? m : height), keep,
                 static_cast<Real>(factors_.mean)},
                y.data());
            visit(Cells{y.data(), top, panel * span_, count, cols_in(panel), span_});
        }
        return loss;
    }

    // out += Y · b for the rows, and Yᵀ · a for the columns.
    double add_slopes(const Run& run, const Real* own, Real keep, Real* out) const {
        return for_blocks(run, own, keep, 1, 0, [&](const Cells& y) {
            if (axis_ == Axis::rows) {
                kernels_.product({y.y, span_, 1, factors_.b[y.first_col], width_, out, width_,
                                  y.rows, width_, y.cols, true});
            } else {
                kernels_.product({y.y, 1, span_, factors_.a[y.first_row], width_, out, width_,
                                  y.cols, width_, y.rows, true});
            }
        });
    }

    const Subproblem& sub_;
    const Factors<Real>& factors_;
    Axis axis_;
    const Kernels<Real>& kernels_;
    std::shared_ptr<const Panels<Real>> panels_;
    Index width_, span_;
    Buffer<Real> turned_;  // Along the rows: each panel's rows of b, transposed.
};

}  // namespace fastsoftimpute::detail
