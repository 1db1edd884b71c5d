// The loss over the observed cells, for a matrix of which many are observed. Matrix products fit
// every cell, and the gaps are then left out, which is cheaper than a fetch for each entry.
#pragma once

#include "linalg/packing.hpp"
#include "objective/data_term.hpp"

namespace fastsoftimpute::detail {

template <class Real>
class DenseCells : public DataTerm<Real> {
public:
    DenseCells(const Subproblem& sub, const Factors<Real>& factors, Axis axis, Precision precision)
        : sub_(sub),
          factors_(factors),
          axis_(axis),
          kernels_(sub.context.kernels<Real>()),
          bfloat_(precision == Precision::full ? nullptr : kernels_.bfloat),
          product_(bfloat_ ? bfloat_->product : kernels_.product),
          panels_(sub.submatrix->panels<Real>(sub.context.team, sub.units)),
          width_(factors.width()),
          depth_(bfloat_ ? pairs_in(width_, precision) : width_),
          span_(panels_->span) {
        const Block<Real>& fixed = axis == Axis::rows ? factors.b : factors.a;
        if (bfloat_) {
            packed_ = packed(sub.context, fixed, depth_);
            interleaved_ = interleaved(sub.context, fixed);
        }
        fixed_ = bfloat_ ? packed_.data() : fixed[0];
        if (axis == Axis::cols) return;
        turned_ = Buffer<Real>(panels_->count * depth_ * span_);
        sub.context.team.parallel_for(
            panels_->count, static_cast<double>(turned_.size()), [&](Index panel) {
                turn(fixed_ + panel * span_ * depth_, panel, &turned_[panel * depth_ * span_]);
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
        Residual<Real> y(sub_, width_, true);
        y.loss = sub_.sum_over_chunks(width_, [&](Index begin, Index end) {
            y.times_b.clear(begin, end);
            return add_slopes({0, begin, end}, factors_.a[begin], 1, y.times_b[begin], &y.cells);
        });
        return y;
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
        for (Index t = 0; t < depth_; ++t) {
            for (Index j = 0; j < span_; ++j) *out++ = j < cols ? rows[j * depth_ + t] : 0;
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
        Buffer<Real> own_pairs(bfloat_ ? (run.end - run.begin) * depth_ : 0);
        if (bfloat_) {
            bfloat_->pack({own, run.end - run.begin, width_, own_pairs.data(), depth_},
                          Operand::own);
            own = own_pairs.data();
        }
        Buffer<Real> turned(rows ? 0 : depth_ * span_);
        if (!rows) turn(own, run.begin / span_, turned.data());
        double loss = 0;
        for (Index block = first; rows ? block < panels_->count : block * height < m;
             block += stride) {
            const Index panel = rows ? block : run.begin / span_;
            const Index top = rows ? run.begin : block * height;
            const Index count = rows ? run.end - top : std::min(height, m - top);
            product_({rows ? own : fixed_ + top * depth_, depth_, 1,
                      rows ? &turned_[panel * depth_ * span_] : turned.data(), span_, y.data(),
                      span_, count, span_, depth_, false});
            loss += kernels_.residuals(
                {panels_->at(top, panel), count * span_, stride * span_ * (rows ? m : height), keep,
                 static_cast<Real>(factors_.mean)},
                y.data());
            visit(Cells{y.data(), top, panel * span_, count, cols_in(panel), span_});
        }
        return loss;
    }

    // out += Y · b for the rows, and Yᵀ · a for the columns. Y goes into `kept`, unless that is
    // null.
    double add_slopes(const Run& run, const Real* own, Real keep, Real* out,
                      Block<Real>* kept = nullptr) const {
        const bool rows = axis_ == Axis::rows;
        const Index each = bfloat_ ? 2 : 1;  // Numbers in an element of the operands.
        const Block<Real>& right = bfloat_ ? interleaved_ : (rows ? factors_.b : factors_.a);
        Buffer<Real> pairs(bfloat_ ? Panels<Real>::height * span_ / 2 : 0);
        return for_blocks(run, own, keep, 1, 0, [&](const Cells& y) {
            for (Index i = 0; kept && i < y.rows; ++i) {
                std::copy_n(y.y + i * span_, Block<Real>::padded(y.cols),
                            (*kept)[y.first_row + i] + y.first_col);
            }
            const Real* left = bfloat_ ? pairs.data() : y.y;
            if (rows) {
                const Index count = y.rows * span_;
                if (bfloat_) bfloat_->pack({y.y, 1, count, pairs.data(), count / 2}, Operand::own);
                product_({left, span_ / each, 1, right[y.first_col / each], width_, out, width_,
                          y.rows, width_, (y.cols + each - 1) / each, true});
            } else {
                if (bfloat_) bfloat_->interleave({y.y, y.rows, span_, pairs.data(), span_});
                product_({left, 1, span_, right[y.first_row / each], width_, out, width_, y.cols,
                          width_, (y.rows + each - 1) / each, true});
            }
        });
    }

    const Subproblem& sub_;
    const Factors<Real>& factors_;
    Axis axis_;
    const Kernels<Real>& kernels_;
    const BfloatKernels<Real>* bfloat_;  // Null at full precision.
    void (*product_)(const Product<Real>&);
    std::shared_ptr<const Panels<Real>> panels_;
    Index width_, depth_, span_;  // A factor's row enters the fit as `depth_` numbers, or pairs.
    Buffer<Real> packed_;
    Block<Real> interleaved_;
    const Real* fixed_ = nullptr;  // The fixed factor's rows, as they enter the fit.
    Buffer<Real> turned_;          // Along the rows: each panel's of those, transposed.
};

}  // namespace fastsoftimpute::detail
