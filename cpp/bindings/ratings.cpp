// The loops behind the recommender's models.
#include "convert.hpp"
#include "inference/cooccurrence.hpp"
#include "inference/row_regressions.hpp"
#include "shards.hpp"

namespace fastsoftimpute::bindings {
namespace {

template <class Real>
py::tuple regress_rows(const Observed& data, const Array<Real>& basis,
                       const std::optional<Array<Real>>& basis_variances, const Array<Real>& prior,
                       const Array<Real>& precision, const Array<Real>& start, double noise,
                       Index steps, double tolerance, bool rough, int threads,
                       const py::object& comm) {
    const std::vector<py::ssize_t> shape{start.shape(0), start.shape(1)};
    Array<Real> solution(shape, start.data());
    Array<Real> variances(shape);
    const auto size = static_cast<std::size_t>(start.size());
    const detail::RowRegressions<Real> problem{shape[1],
                                               as_span(basis),
                                               as_span(basis_variances),
                                               as_span(prior),
                                               as_span(precision),
                                               {solution.mutable_data(), size},
                                               {variances.mutable_data(), size},
                                               rough};
    const Options options{.tolerance = tolerance,
                          .max_iterations = steps,
                          .threads = threads,
                          .heartbeat = check_signals,
                          .shards = to_shards(comm)};
    const double loss =
        without_gil([&] { return detail::regress_rows(data, problem, noise, options); });
    return py::make_tuple(solution, variances, loss);
}

py::tuple cooccurrence(const Observed& data, const Array<double>& row_weights,
                       const Array<double>& from, const Array<double>& to, Index count,
                       int threads) {
    auto found = without_gil([&] {
        return detail::cooccurrence(data, as_span(row_weights), as_span(from), as_span(to), count,
                                    {.threads = threads, .heartbeat = check_signals});
    });
    return py::make_tuple(to_numpy(std::move(found.starts)), to_numpy(std::move(found.columns)),
                          to_numpy(std::move(found.values)));
}

py::array sum_cooccurrence(const Observed& data, const Array<std::int64_t>& starts,
                           const Array<std::int32_t>& columns, const Array<float>& values,
                           const Array<std::int64_t>& cell_starts, const Array<std::int32_t>& cells,
                           int threads) {
    return to_numpy(without_gil([&] {
        return detail::sum_cooccurrence(data, {as_span(starts), as_span(columns)}, as_span(values),
                                        {as_span(cell_starts), as_span(cells)},
                                        {.threads = threads, .heartbeat = check_signals});
    }));
}

}  // namespace

void bind_ratings(py::module_& module) {
    module.def("regress_rows", &regress_rows<float>);
    module.def("regress_rows", &regress_rows<double>);
    module.def("cooccurrence", &cooccurrence);
    module.def("sum_cooccurrence", &sum_cooccurrence);
}

}  // namespace fastsoftimpute::bindings
