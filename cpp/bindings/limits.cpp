// How much of the machine this process may use.
#include "runtime/limits.hpp"

#include <pybind11/pybind11.h>

namespace fastsoftimpute::bindings {

void bind_limits(pybind11::module_& module) {
    module.def("available_threads", [] { return detail::available_threads(); });
}

}  // namespace fastsoftimpute::bindings
