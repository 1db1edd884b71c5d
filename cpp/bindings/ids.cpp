// Numbering ids.
#include "fastsoftimpute/ids.hpp"
#include "convert.hpp"

namespace fastsoftimpute::bindings {
namespace {

// Returns the codes and positions from number_ids(ids..., codes).
template <class... Ids>
py::tuple numbered(py::ssize_t count, const Ids&... ids) {
    Array<std::int32_t> codes(count);
    const std::span out(codes.mutable_data(), static_cast<std::size_t>(count));
    auto positions = without_gil([&] { return number_ids(ids..., out); });
    return py::make_tuple(codes, to_numpy(std::move(positions)));
}

template <class Int>
py::tuple number_integers(const Array<Int>& ids) {
    return numbered(ids.size(), as_span(ids));
}

py::tuple number_records(const Array<std::uint8_t>& ids) {
    const std::span bytes(reinterpret_cast<const char*>(ids.data()),
                          static_cast<std::size_t>(ids.size()));
    return numbered(ids.shape(0), bytes, static_cast<std::size_t>(ids.shape(1)));
}

}  // namespace

void bind_ids(py::module_& module) {
    module.def("number_integers", &number_integers<std::int32_t>);
    module.def("number_integers", &number_integers<std::int64_t>);
    module.def("number_records", &number_records);
}

}  // namespace fastsoftimpute::bindings
