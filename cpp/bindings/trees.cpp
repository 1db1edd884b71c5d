// Binds boosted trees. Each call takes one thread, and Python runs the columns side by side.
#include "fastsoftimpute/trees.hpp"
#include "convert.hpp"

namespace fastsoftimpute::bindings {

void bind_trees(py::module_& module) {
    module.def("boost", [](const Array<double>& features, const Array<double>& targets,
                           const Array<std::int32_t>& parts, Index boosters, int depth, double rate,
                           Index rounds, double least_gain, std::uint64_t seed) {
        const MatrixView x = as_view(features);
        const MatrixView y = as_view(targets);
        const Boosting boosting{boosters, depth, rate, rounds, least_gain, seed};
        auto trees = without_gil([&] { return boost(x, y, as_span(parts), boosting); });
        return py::make_tuple(to_numpy(std::move(trees.features)),
                              to_numpy(std::move(trees.thresholds)),
                              to_numpy(std::move(trees.leaves)));
    });
    module.def("predict_trees", [](const Array<double>& features,
                                   const std::optional<Array<std::int32_t>>& parts, Index boosters,
                                   const Array<std::int32_t>& splits,
                                   const Array<double>& thresholds, const Array<double>& leaves) {
        const TreesView trees{boosters, as_span(splits), as_view(thresholds), as_view(leaves)};
        const MatrixView x = as_view(features);
        return to_numpy(without_gil([&] { return predict(trees, x, as_span(parts)); }));
    });
}

}  // namespace fastsoftimpute::bindings
