// The sums behind fastsoftimpute.unshrink.
#include "fastsoftimpute/unshrink.hpp"
#include "convert.hpp"

namespace fastsoftimpute::bindings {
namespace {

template <class Sum>
auto run(const Sum& sum, const Observed& data, const py::handle& fit, int threads) {
    const HeldModel model(fit);
    const Options options{.threads = threads, .heartbeat = check_signals};
    return without_gil([&] { return sum(data, model.view(), options); });
}

}  // namespace

void bind_unshrink(py::module_& module) {
    module.def("unshrinking_system", [](const Observed& data, const py::handle& fit, int threads) {
        return to_numpy(run(unshrinking_system, data, fit, threads));
    });
    module.def("squared_error", [](const Observed& data, const py::handle& fit, int threads) {
        return run(squared_error, data, fit, threads);
    });
}

}  // namespace fastsoftimpute::bindings
