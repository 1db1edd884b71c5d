// What Recommender needs beyond a solve: numbering ids, and picking the best items.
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

py::tuple best_columns(const Array<double>& left, const Array<double>& right,
                       const Array<double>& bias, const Array<std::int64_t>& starts,
                       const Array<std::int32_t>& excluded, Index count, int threads) {
    const MatrixView view = as_view(left);
    const MatrixView items = as_view(right);
    Array<std::int32_t> columns({view.rows, count});
    Array<double> values({view.rows, count});
    const auto size = static_cast<std::size_t>(columns.size());
    const std::span out_columns(columns.mutable_data(), size);
    const std::span out_values(values.mutable_data(), size);
    without_gil([&] {
        top_columns(view, items, as_span(bias), {as_span(starts), as_span(excluded)}, count,
                    out_columns, out_values, {.threads = threads, .heartbeat = check_signals});
    });
    return py::make_tuple(columns, values);
}

}  // namespace

void bind_ratings(py::module_& module) {
    module.def("number_integers", &number_integers<std::int32_t>);
    module.def("number_integers", &number_integers<std::int64_t>);
    module.def("number_records", &number_records);
    module.def("top_columns", &best_columns);
}

}  // namespace fastsoftimpute::bindings
