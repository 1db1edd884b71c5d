// Picking each row's best columns.
#include "fastsoftimpute/top_columns.hpp"

#include <tuple>

#include "convert.hpp"

namespace fastsoftimpute::bindings {
namespace {

using Starts = Array<std::int64_t>;
using Columns = Array<std::int32_t>;
using Factors = std::variant<Array<double>, Array<float>>;
using NeighbourArrays = std::tuple<Starts, Columns, Array<float>, Starts, Columns, Array<double>>;
using GateArrays = std::tuple<Array<double>, Factors, Array<double>, double, double>;

ColumnFactors as_factors(const Factors& factors) {
    const auto* floats = std::get_if<Array<float>>(&factors);
    if (floats == nullptr) return as_view(std::get<Array<double>>(factors));
    if (floats->ndim() != 2) throw std::invalid_argument("expected an array with two dimensions");
    return FloatMatrixView{floats->data(), floats->shape(0), floats->shape(1)};
}

py::tuple best_columns(const Array<double>& left, const Factors& right, const Array<double>& bias,
                       const Starts& starts, const Columns& excluded, Index count, int threads,
                       const std::optional<NeighbourArrays>& neighbours,
                       const std::optional<GateArrays>& gate, const Sketch* sketch) {
    ColumnScores scores{{as_view(left), as_factors(right), as_span(bias)}, {}, {}};
    if (neighbours) {
        const auto& [link_starts, links, strengths, chosen_starts, chosen, pulls] = *neighbours;
        scores.neighbours = {{as_span(link_starts), as_span(links)},
                             as_span(strengths),
                             {as_span(chosen_starts), as_span(chosen)},
                             as_span(pulls)};
    }
    if (gate) {
        const auto& [tastes, items, offsets, threshold, scale] = *gate;
        scores.gate = {{as_view(tastes), as_factors(items), as_span(offsets)}, threshold, scale};
    }
    Columns columns({scores.first.left.rows, count});
    Array<double> values({scores.first.left.rows, count});
    const auto size = static_cast<std::size_t>(columns.size());
    const std::span out_columns(columns.mutable_data(), size);
    const std::span out_values(values.mutable_data(), size);
    without_gil([&] {
        top_columns(scores, sketch, {as_span(starts), as_span(excluded)}, count, out_columns,
                    out_values, {.threads = threads, .heartbeat = check_signals});
    });
    return py::make_tuple(columns, values);
}

Array<double> bilinear_at(const Array<double>& left, const Factors& right,
                          const Array<double>& bias, const Columns& rows, const Columns& cols,
                          int threads) {
    const Bilinear matrix{as_view(left), as_factors(right), as_span(bias)};
    Array<double> values(rows.size());
    const std::span out(values.mutable_data(), static_cast<std::size_t>(values.size()));
    without_gil([&] {
        values_at(matrix, as_span(rows), as_span(cols), out,
                  {.threads = threads, .heartbeat = check_signals});
    });
    return values;
}

Sketch sketch_of(const Factors& right) {
    const ColumnFactors factors = as_factors(right);
    return without_gil([&] { return Sketch(factors); });
}

}  // namespace

void bind_top_columns(py::module_& module) {
    py::class_<Sketch>(module, "Sketch")
        .def(py::init(&sketch_of))
        .def("__len__", [](const Sketch& sketch) { return sketch.norms.size(); });
    module.def("bilinear_at", &bilinear_at);
    module.def("top_columns", &best_columns, py::arg("left"), py::arg("right"), py::arg("bias"),
               py::arg("starts"), py::arg("excluded"), py::arg("count"), py::arg("threads"),
               py::arg("neighbours") = py::none(), py::arg("gate") = py::none(),
               py::arg("sketch") = py::none());
}

}  // namespace fastsoftimpute::bindings
