// Picking each row's best columns.
#include "fastsoftimpute/top_columns.hpp"
#include "convert.hpp"

namespace fastsoftimpute::bindings {
namespace {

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

void bind_top_columns(py::module_& module) { module.def("top_columns", &best_columns); }

}  // namespace fastsoftimpute::bindings
