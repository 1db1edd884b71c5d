#include "objective/data_term.hpp"

#include "objective/choices.hpp"
#include "objective/dense_cells.hpp"
#include "objective/observed_cells.hpp"

namespace fastsoftimpute::detail {
namespace {

// For a single pass, a dense copy of the entries would not repay its making.
template <class Real>
std::unique_ptr<DataTerm<Real>> on_entries(const Subproblem& sub, const Factors<Real>& factors,
                                           Axis axis, Precision precision = Precision::full) {
    if (sub.has_background) return std::make_unique<Choices<Real>>(sub, factors, axis, precision);
    return std::make_unique<ObservedCells<Real>>(sub, factors, axis, precision);
}

}  // namespace

template <class Real>
std::unique_ptr<DataTerm<Real>> data_term(const Subproblem& sub, const Factors<Real>& factors,
                                          Axis axis, Precision precision) {
    if (sub.dense) return std::make_unique<DenseCells<Real>>(sub, factors, axis, precision);
    return on_entries(sub, factors, axis, precision);
}

template <class Real>
Residual<Real> residual_of(const Subproblem& sub, const Factors<Real>& factors) {
    return on_entries(sub, factors, Axis::rows)->residual();
}

template <class Real>
double loss_of(const Subproblem& sub, const Factors<Real>& factors) {
    const auto term = on_entries(sub, factors, Axis::rows);
    return sub.sum_over_chunks(factors.width(), [&](Index begin, Index end) {
        Block<Real> unused(end - begin, factors.width());
        return term->descend({0, begin, end}, factors.a[begin], unused[0]);
    });
}

template std::unique_ptr<DataTerm<float>> data_term(const Subproblem&, const Factors<float>&, Axis,
                                                    Precision);
template std::unique_ptr<DataTerm<double>> data_term(const Subproblem&, const Factors<double>&,
                                                     Axis, Precision);
template Residual<float> residual_of(const Subproblem&, const Factors<float>&);
template Residual<double> residual_of(const Subproblem&, const Factors<double>&);
template double loss_of(const Subproblem&, const Factors<float>&);
template double loss_of(const Subproblem&, const Factors<double>&);

}  // namespace fastsoftimpute::detail
