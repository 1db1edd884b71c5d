// Binds the ridge solve for new rows.
#include "fastsoftimpute/fold_in.hpp"
#include "convert.hpp"

namespace fastsoftimpute::bindings {

void bind_fold_in(py::module_& module) {
    module.def("fold_in",
               [](const Observed& rows, const Array<double>& basis, const Array<double>& center,
                  double ridge, double weighting, std::optional<double> offset_ridge, int threads) {
                   const FrozenColumns columns{as_view(basis), as_span(center), ridge, weighting,
                                               offset_ridge};
                   const Options options{.threads = threads, .heartbeat = check_signals};
                   auto folded = without_gil([&] { return fold_in(columns, rows, options); });
                   return py::make_tuple(to_numpy(std::move(folded.factors)),
                                         to_numpy(std::move(folded.offsets)));
               });
}

}  // namespace fastsoftimpute::bindings
