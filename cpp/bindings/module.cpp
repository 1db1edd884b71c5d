// The extension module fastsoftimpute._core. Each file NAME.cpp beside this one binds one part of
// the engine in bind_NAME, and CMake lists them in FSI_BINDINGS as FSI_BINDING(NAME).
#include <pybind11/pybind11.h>

namespace fastsoftimpute::bindings {
#define FSI_BINDING(name) void bind_##name(pybind11::module_& module);
FSI_BINDINGS
#undef FSI_BINDING
}  // namespace fastsoftimpute::bindings

PYBIND11_MODULE(_core, module) {
#define FSI_BINDING(name) fastsoftimpute::bindings::bind_##name(module);
    FSI_BINDINGS
}
