#include "objective/data_term.hpp"

#include "objective/choices.hpp"
#include "objective/observed_cells.hpp"

namespace fastsoftimpute::detail {

template <class Real>
std::unique_ptr<DataTerm<Real>> data_term(const Subproblem& sub, const Factors<Real>& factors,
                                          Axis axis) {
    if (sub.has_background) return std::make_unique<Choices<Real>>(sub, factors, axis);
    return std::make_unique<ObservedCells<Real>>(sub, factors, axis);
}

template <class Real>
double loss_of(const Subproblem& sub, const Factors<Real>& factors) {
    const auto term = data_term(sub, factors, Axis::rows);
    return sub.sum_over_chunks(factors.width(), [&](Index begin, Index end) {
        Block<Real> unused(end - begin, factors.width());
        return term->descend({0, begin, end}, factors.a[begin], unused[0]);
    });
}

template std::unique_ptr<DataTerm<float>> data_term(const Subproblem&, const Factors<float>&, Axis);
template std::unique_ptr<DataTerm<double>> data_term(const Subproblem&, const Factors<double>&,
                                                     Axis);
template double loss_of(const Subproblem&, const Factors<float>&);
template double loss_of(const Subproblem&, const Factors<double>&);

}  // namespace fastsoftimpute::detail
