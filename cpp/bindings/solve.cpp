// Solving, and predicting from the result.
#include <array>

#include "convert.hpp"
#include "fastsoftimpute/solve.hpp"
#include "shards.hpp"

namespace fastsoftimpute::bindings {
namespace {

using namespace py::literals;

Offsets to_offsets(const py::object& name) {
    return choose<Offsets>(name, "offsets",
                           {{"None", Offsets::none},
                            {"'rows'", Offsets::rows},
                            {"'cols'", Offsets::cols},
                            {"'both'", Offsets::both}});
}

py::dict to_fields(Result result, const Problem& problem) {
    constexpr std::array reasons{"converged", "rank_max", "max_iter", "precision", "callback"};
    const auto optional = [](bool present, std::vector<double>& values) -> py::object {
        if (!present) return py::none();
        return to_numpy(std::move(values));
    };
    const auto fitted = [&](Offsets side) {
        return problem.offsets == side || problem.offsets == Offsets::both;
    };
    Model& model = result.model;
    return py::dict("u"_a = to_numpy(std::move(model.u)), "d"_a = to_numpy(std::move(model.d)),
                    "v"_a = to_numpy(std::move(model.v)), "mean"_a = model.mean,
                    "row_offsets"_a = optional(fitted(Offsets::rows), model.row_offsets),
                    "col_offsets"_a = optional(fitted(Offsets::cols), model.col_offsets),
                    "row_penalty"_a = optional(problem.weighting > 0, result.row_penalty),
                    "col_penalty"_a = optional(problem.weighting > 0, result.col_penalty),
                    "objective"_a = result.objective, "squared_error"_a = result.squared_error,
                    "offset_ridge"_a = result.offset_ridge, "gap"_a = result.gap,
                    "stationarity"_a = result.stationarity,
                    "stop_reason"_a = reasons.at(static_cast<std::size_t>(result.stop)),
                    "n_iter"_a = result.iterations,
                    "history"_a = to_numpy(std::move(result.history)));
}

// The fields that lambda_max reads.
Problem to_problem(const Observed& data, const py::kwargs& given) {
    Problem problem{.data = data,
                    .offsets = to_offsets(given["offsets"]),
                    .offset_ridge = given["offset_ridge"].cast<std::optional<double>>(),
                    .weighting = given["weighting"].cast<double>()};
    if (!given["background"].is_none()) {
        const auto [p, q] = given["background"].cast<std::pair<Array<double>, Array<double>>>();
        problem.background = {{p.data(), p.data() + p.size()}, {q.data(), q.data() + q.size()}};
    }
    return problem;
}

py::dict solve_observed(const Observed& data, const py::kwargs& given) {
    Problem problem = to_problem(data, given);
    problem.lambda = given["lam"].cast<double>();
    problem.penalty = choose<Penalty>(
        given["penalty"], "penalty",
        {{"'soft'", Penalty::soft}, {"'concave'", Penalty::concave}, {"'hard'", Penalty::hard}});
    problem.gamma = given["gamma"].cast<double>();
    const py::object callback = given["callback"];
    const py::object comm = given["comm"];
    Options options{
        .tolerance = given["tol"].cast<double>(),
        .rank_max = given["rank_max"].cast<std::optional<Index>>(),
        .solver = choose<Solver>(given["solver"], "solver",
                                 {{"'auto'", Solver::automatic}, {"'svd'", Solver::svd}}),
        .max_iterations = given["max_iter"].cast<Index>(),
        .threads = given["threads"].cast<int>(),
        .seed = given["seed"].cast<std::uint64_t>(),
        .heartbeat = check_signals,
        .shards = to_shards(comm),
        .bound_gap = given["bound_gap"].cast<bool>()};
    if (!callback.is_none()) {
        options.on_progress = [&callback](const Progress& progress) {
            const py::gil_scoped_acquire held;
            return !py::bool_(callback(Progress(progress)));
        };
    }
    std::optional<HeldModel> held;
    std::optional<ModelView> start;
    if (!given["warm_start"].is_none()) start = held.emplace(given["warm_start"]).view();
    return to_fields(without_gil([&] { return solve(problem, options, start); }), problem);
}

template <class Int>
Array<double> predict_cells(const py::object& fit, const Array<Int>& rows, const Array<Int>& cols,
                            int threads) {
    const HeldModel model(fit);
    Array<double> out(rows.size());
    const std::span values(out.mutable_data(), static_cast<std::size_t>(out.size()));
    try {
        without_gil([&] { predict(model.view(), as_span(rows), as_span(cols), values, threads); });
    } catch (const std::out_of_range& error) {
        throw py::value_error(error.what());
    }
    return out;
}

}  // namespace

void bind_solve(py::module_& module) {
    PYBIND11_NUMPY_DTYPE(Progress, iteration, rank, objective, gap, step, seconds);
    py::class_<Progress>(module, "Progress")
        .def_readonly("iteration", &Progress::iteration)
        .def_readonly("rank", &Progress::rank)
        .def_readonly("objective", &Progress::objective)
        .def_readonly("gap", &Progress::gap)
        .def_readonly("step", &Progress::step)
        .def_readonly("seconds", &Progress::seconds)
        .def("__repr__", [](const Progress& p) {
            return py::str("Progress(iteration={}, rank={}, objective={:.8g}, gap={:.2g})")
                .format(p.iteration, p.rank, p.objective, p.gap);
        });

    module.def("solve", &solve_observed);
    module.def("lambda_max", [](const Observed& data, const py::kwargs& given) {
        const Problem problem = to_problem(data, given);
        const py::object comm = given["comm"];
        const Options options{.threads = given["threads"].cast<int>(),
                              .heartbeat = check_signals,
                              .shards = to_shards(comm)};
        return without_gil([&] { return lambda_max(problem, options); });
    });
    module.def("predict", &predict_cells<std::int32_t>);
    module.def("predict", &predict_cells<std::int64_t>);
    module.def("kernel_level", &kernel_level,
               "The kernels in use: 'avx512_bf16', 'avx512', 'avx2' or 'baseline'.");
    module.def("kernel_levels", &kernel_levels,
               "The kernels that this processor can run, best first.");
}

}  // namespace fastsoftimpute::bindings
