// The data term ½ Σ w (x − fitted)² over the observed cells.
#pragma once

#include "linalg/packing.hpp"
#include "objective/data_term.hpp"

namespace fastsoftimpute::detail {

template <class Real>
class ObservedCells : public DataTerm<Real> {
public:
    ObservedCells(const Subproblem& sub, const Factors<Real>& factors, Axis axis,
                  Precision precision)
        : sub_(sub),
          factors_(factors),
          axis_(axis),
          kernels_(sub.context.kernels<Real>()),
          tiles_(axis == Axis::cols ? sub.submatrix->tiles<Real>(sub.context.team, sub.units)
                                    : nullptr) {
        if (precision == Precision::full) return;
        stride_ = packed_stride<Real>(factors.width(), precision);
        packed_ = packed(sub.context, fixed(), stride_);
    }

    Index tiles() const override { return tiles_ ? tiles_->count : 1; }

    double descend(const Run& run, const Real* own, Real* out) const override {
        return gradient(pass(run), own, out);
    }

    void subtract_hessian(const Run& run, const Real* direction, Real* out) const override {
        Pass<Real> zeros = pass(run);  // With x = 0, minus the gradient at p is −Hp.
        zeros.entries.values = nullptr;
        zeros.entries.raw_values = nullptr;
        gradient(zeros, direction, out);
    }

    void add_curvature(const Run& run, const Real* direction, const Sample& sample,
                       Real* out) const override {
        const auto [batches, phase] = sample;
        if (stride_ == 0) return kernels_.curvature(pass(run), direction, out, batches, phase);
        kernels_.bfloat->curvature(pass(run), stride_, direction, out, batches, phase);
    }

    Residual<Real> residual() const override {
        Residual<Real> y(sub_, factors_.width(), false);
        y.loss = sub_.sum_over_chunks(factors_.width(), [&](Index begin, Index end) {
            y.times_b.clear(begin, end);
            return kernels_.gradient(pass({0, begin, end}), factors_.a[begin], y.times_b[begin],
                                     y.values.data());
        });
        return y;
    }

protected:
    const Block<Real>& fixed() const { return axis_ == Axis::rows ? factors_.b : factors_.a; }

    const Subproblem& sub_;
    const Factors<Real>& factors_;
    Axis axis_;
    const Kernels<Real>& kernels_;

private:
    double gradient(const Pass<Real>& over, const Real* own, Real* out) const {
        return stride_ > 0 ? kernels_.bfloat->gradient(over, stride_, own, out)
                           : kernels_.gradient(over, own, out, nullptr);
    }

    // The rows read the caller's entries and convert them on the way, which spares a copy.
    Pass<Real> pass(const Run& run) const {
        Entries<Real> entries{};
        if (tiles_) {
            const Csr<Real>& x = tiles_->entries;
            entries.starts = x.starts.data() + run.tile * sub_.cols.size();
            entries.index = x.index.data();
            entries.values = x.values.data();
            entries.weights = x.weights.data();
        } else {
            const Csr<double>& x = sub_.entries();
            entries.starts = x.starts.data();
            entries.index = x.index.data();
            entries.raw_values = x.values.data();
            entries.raw_weights = x.weights.data();
            entries.center = sub_.units.center;
            entries.scale = sub_.units.scale;
            entries.weight_scale = sub_.units.weight_scale;
        }
        entries.shift = static_cast<Real>(factors_.mean);
        return {entries,
                run.begin,
                run.end,
                factors_.width(),
                stride_ > 0 ? packed_.data() : fixed()[0],
                is_far(packed_)};
    }

    std::shared_ptr<const Tiles<Real>> tiles_;
    Buffer<Real> packed_;  // The fixed factor in bfloat16, if the precision is not full,
    Index stride_ = 0;     // and the pairs in each row of it.
};

}  // namespace fastsoftimpute::detail
