// Binds the estimation of row and column centres and scales.
#include <tuple>

#include "convert.hpp"
#include "fastsoftimpute/biscale.hpp"

namespace fastsoftimpute::bindings {
namespace {

// (center, scale, estimate_center, estimate_scale)
using MarginTuple = std::tuple<Array<double>, Array<double>, bool, bool>;

Margin as_margin(const MarginTuple& given) {
    const auto center = as_span(std::get<0>(given));
    const auto scale = as_span(std::get<1>(given));
    return {{center.begin(), center.end()},
            {scale.begin(), scale.end()},
            std::get<2>(given),
            std::get<3>(given)};
}

}  // namespace

void bind_biscale(py::module_& module) {
    module.def("biscale", [](const Observed& data, const MarginTuple& rows, const MarginTuple& cols,
                             double tol, Index max_iter, int threads) {
        const Options options{.tolerance = tol,
                              .max_iterations = max_iter,
                              .threads = threads,
                              .heartbeat = check_signals};
        const Margin row_start = as_margin(rows);
        const Margin col_start = as_margin(cols);
        auto found = without_gil([&] { return biscale(data, row_start, col_start, options); });
        return py::make_tuple(to_numpy(std::move(found.rows.center)),
                              to_numpy(std::move(found.cols.center)),
                              to_numpy(std::move(found.rows.scale)),
                              to_numpy(std::move(found.cols.scale)), found.change);
    });
}

}  // namespace fastsoftimpute::bindings
