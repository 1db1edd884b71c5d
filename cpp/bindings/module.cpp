// The extension module fastsoftimpute._core. Each file beside this one binds one part of the
// engine.
#include <pybind11/pybind11.h>

namespace fastsoftimpute::bindings {
void bind_biscale(pybind11::module_& module);
void bind_fold_in(pybind11::module_& module);
void bind_observed(pybind11::module_& module);
void bind_ratings(pybind11::module_& module);
void bind_solve(pybind11::module_& module);
void bind_unshrink(pybind11::module_& module);
}  // namespace fastsoftimpute::bindings

PYBIND11_MODULE(_core, module) {
    fastsoftimpute::bindings::bind_observed(module);
    fastsoftimpute::bindings::bind_solve(module);
    fastsoftimpute::bindings::bind_fold_in(module);
    fastsoftimpute::bindings::bind_ratings(module);
    fastsoftimpute::bindings::bind_biscale(module);
    fastsoftimpute::bindings::bind_unshrink(module);
}
