// How much of the machine this process may use.
#include "runtime/limits.hpp"

#include <pybind11/pybind11.h>

#include "runtime/memory.hpp"

namespace fastsoftimpute::bindings {

void bind_limits(pybind11::module_& module) {
    module.def("available_threads", [] { return detail::available_threads(); });
    module.def("with_recycling", [](const pybind11::function& calls) {
        detail::Recycling recycling;  // NOLINT(misc-const-correctness)
        return calls();
    });
}

}  // namespace fastsoftimpute::bindings
