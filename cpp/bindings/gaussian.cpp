// Binds the Gaussian model of a table's rows.
#include "fastsoftimpute/gaussian.hpp"
#include "convert.hpp"
#include "fastsoftimpute/donors.hpp"

namespace fastsoftimpute::bindings {

void bind_gaussian(py::module_& module) {
    using Optional = std::optional<Array<double>>;
    module.def("fit_gaussian", [](const Array<double>& values, const Optional& upper,
                                  const Optional& weights, const Array<double>& prior,
                                  double prior_weight, bool fixed_mean, const Array<double>& mean,
                                  const Array<double>& covariance, double tol, Index max_iter,
                                  int threads) {
        const GaussianRows rows{as_view(values), upper ? as_view(*upper) : MatrixView{},
                                as_span(weights)};
        const GaussianPrior belief{as_view(prior), prior_weight, fixed_mean};
        const GaussianView start{as_span(mean), as_view(covariance)};
        const Options options{.tolerance = tol,
                              .max_iterations = max_iter,
                              .threads = threads,
                              .heartbeat = check_signals};
        auto found = without_gil([&] { return fit_gaussian(rows, belief, start, options); });
        return py::make_tuple(to_numpy(std::move(found.mean)),
                              to_numpy(std::move(found.covariance)), found.iterations);
    });
    module.def("condition", [](const Array<double>& values, const Optional& upper,
                               const Array<double>& mean, const Array<double>& covariance,
                               bool variances, int threads) {
        const GaussianRows rows{as_view(values), upper ? as_view(*upper) : MatrixView{}};
        const GaussianView gaussian{as_span(mean), as_view(covariance)};
        const Options options{.threads = threads, .heartbeat = check_signals};
        auto found = without_gil([&] { return condition(gaussian, rows, variances, options); });
        return py::make_tuple(to_numpy(std::move(found.means)),
                              to_numpy(std::move(found.variances)),
                              to_numpy(std::move(found.log_density)));
    });
    module.def("draw_gaps", [](const Array<double>& values, const Optional& upper,
                               const Array<double>& weights, const Array<double>& mean,
                               const Array<double>& covariance, const Array<double>& start,
                               const std::vector<std::tuple<Index, Index, double, double>>& given,
                               int sweeps, std::uint64_t seed) {
        const GaussianRows rows{as_view(values), upper ? as_view(*upper) : MatrixView{},
                                as_span(weights)};
        const GaussianView gaussian{as_span(mean), as_view(covariance)};
        const MatrixView completed = as_view(start);
        std::vector<DrawnColumn> columns;
        columns.reserve(given.size());
        for (const auto& [first, stop, low, high] : given)
            columns.push_back({first, stop, low, high});
        auto found = without_gil(
            [&] { return draw_gaps(gaussian, rows, completed, columns, sweeps, seed); });
        return py::make_tuple(to_numpy(std::move(found.values)), to_numpy(std::move(found.donors)));
    });
}

}  // namespace fastsoftimpute::bindings
