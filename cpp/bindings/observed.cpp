// Observed entries, and products with them.
#include "convert.hpp"
#include "fastsoftimpute/partial_svd.hpp"
#include "runtime/memory.hpp"

namespace fastsoftimpute::bindings {
namespace {

// A property that views one of the arrays, read-only, and keeps its owner alive.
template <class T>
auto viewing(std::span<const T> (Observed::*member)() const) {
    return [member](const py::object& self) {
        const std::span<const T> data = (self.cast<const Observed&>().*member)();
        py::array_t<T> array(std::ssize(data), data.data(), self);
        array.attr("setflags")(py::arg("write") = false);
        return array;
    };
}

template <class Int>
Observed from_triplets(Index m, Index n, const Array<Int>& rows, const Array<Int>& cols,
                       const Array<double>& values, const std::optional<Array<double>>& weights,
                       const py::object& duplicates, int threads) {
    const auto rule = choose<Duplicates>(duplicates, "duplicates",
                                         {{"'error'", Duplicates::error},
                                          {"'mean'", Duplicates::mean},
                                          {"'last'", Duplicates::last}});
    const Triplets<Int> entries{as_span(rows), as_span(cols), as_span(values), as_span(weights)};
    return without_gil([&] { return Observed::from_triplets(m, n, entries, rule, threads); });
}

}  // namespace

void bind_observed(py::module_& module) {
    module.attr("max_dimension") = max_dimension;
    module.attr("max_entries") = max_entries;
    module.attr("max_rank") = max_rank;
    module.def("require_memory", &detail::require_memory);

    py::class_<Observed>(module, "Observed")
        .def_static("from_triplets", &from_triplets<std::int32_t>)
        .def_static("from_triplets", &from_triplets<std::int64_t>)
        .def_static("from_dense",
                    [](const Array<double>& table, int threads) {
                        const MatrixView view = as_view(table);
                        return without_gil([&] { return Observed::from_dense(view, threads); });
                    })
        .def_property_readonly("shape",
                               [](const Observed& x) { return std::pair(x.rows(), x.cols()); })
        .def_property_readonly("row_starts", viewing(&Observed::row_starts))
        .def_property_readonly("col_indices", viewing(&Observed::col_indices))
        .def_property_readonly("values", viewing(&Observed::values))
        .def_property_readonly("weights", viewing(&Observed::weights));

    module.def("multiply", [](const Observed& sparse, const Array<double>& left,
                              const Array<double>& right, const Array<double>& block,
                              bool transposed, int threads) {
        const SparsePlusLowRank w{sparse, as_view(left), as_view(right)};
        const MatrixView x = as_view(block);
        return to_numpy(without_gil([&] {
            return transposed ? multiply_transposed(w, x, threads) : multiply(w, x, threads);
        }));
    });
    module.def("partial_svd",
               [](const Observed& sparse, const Array<double>& left, const Array<double>& right,
                  Index k, int threads, std::uint64_t seed) {
                   const SparsePlusLowRank w{sparse, as_view(left), as_view(right)};
                   Model found = without_gil([&] {
                       return partial_svd(
                           w, k, {.threads = threads, .seed = seed, .heartbeat = check_signals});
                   });
                   return py::make_tuple(to_numpy(std::move(found.u)), to_numpy(std::move(found.d)),
                                         to_numpy(std::move(found.v)));
               });
}

}  // namespace fastsoftimpute::bindings
