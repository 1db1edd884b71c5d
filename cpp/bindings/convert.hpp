// Conversions between Python objects and the engine's types.
#pragma once

#include <pybind11/numpy.h>
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include <optional>
#include <span>
#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

#include "fastsoftimpute/model.hpp"
#include "fastsoftimpute/observed.hpp"
#include "fastsoftimpute/options.hpp"

namespace fastsoftimpute::bindings {

namespace py = pybind11;

template <class T>
using Array = py::array_t<T, py::array::c_style>;

template <class T>
std::span<const T> as_span(const Array<T>& array) {
    return {array.data(), static_cast<std::size_t>(array.size())};
}

template <class T>
std::span<const T> as_span(const std::optional<Array<T>>& array) {
    return array ? as_span(*array) : std::span<const T>{};
}

inline MatrixView as_view(const Array<double>& array) {
    if (array.ndim() != 2) throw std::invalid_argument("expected an array with two dimensions");
    return {array.data(), array.shape(0), array.shape(1)};
}

// The array takes over the container's memory.
template <class Container>
auto adopt(Container container, const std::vector<py::ssize_t>& shape) {
    auto owned = std::make_unique<Container>(std::move(container));
    auto* data = owned->data();
    const py::capsule owner(owned.get(), [](void* held) { delete static_cast<Container*>(held); });
    std::ignore = owned.release();
    return py::array_t<std::remove_pointer_t<decltype(data)>>(shape, data, owner);
}

inline py::array to_numpy(Matrix matrix) {
    const std::vector<py::ssize_t> shape{matrix.rows(), matrix.cols()};
    return adopt(std::move(matrix), shape);
}

template <class T>
py::array to_numpy(std::vector<T> vector) {
    const std::vector<py::ssize_t> shape{static_cast<py::ssize_t>(vector.size())};
    return adopt(std::move(vector), shape);
}

// The arrays of a Python Fit, kept alive for as long as the engine reads them.
class HeldModel {
public:
    explicit HeldModel(const py::handle& fit)
        : u_(fit.attr("u").cast<Array<double>>()),
          d_(fit.attr("d").cast<Array<double>>()),
          v_(fit.attr("v").cast<Array<double>>()),
          row_offsets_(fit.attr("row_offsets").cast<std::optional<Array<double>>>()),
          col_offsets_(fit.attr("col_offsets").cast<std::optional<Array<double>>>()),
          view_{as_view(u_),           as_span(d_),
                as_view(v_),           fit.attr("mean").cast<double>(),
                as_span(row_offsets_), as_span(col_offsets_)} {}

    const ModelView& view() const { return view_; }

private:
    Array<double> u_, d_, v_;
    std::optional<Array<double>> row_offsets_, col_offsets_;
    ModelView view_;
};

// The value that a Python argument names.
template <class Enum>
Enum choose(const py::handle& given, const char* argument,
            std::initializer_list<std::pair<const char*, Enum>> choices) {
    const auto text =
        py::repr(py::isinstance<py::str>(given) ? py::str(given.cast<std::string>()) : given)
            .cast<std::string>();
    std::string names;
    for (const auto& [name, value] : choices) {
        if (text == name) return value;
        names += (names.empty() ? "" : ", ") + std::string(name);
    }
    throw std::invalid_argument(std::string(argument) + " must be one of " + names + ", not " +
                                text);
}

// Runs the engine while other Python threads go on.
template <class Call>
auto without_gil(const Call& call) {
    const py::gil_scoped_release released;
    return call();
}

// A heartbeat that turns Ctrl-C into KeyboardInterrupt.
inline void check_signals() {
    const py::gil_scoped_acquire held;
    if (PyErr_CheckSignals() != 0) throw py::error_already_set();
}

}  // namespace fastsoftimpute::bindings
