// From a problem to a result: finds the components, gives each to a solver, and adds up the
// answers.
#include "fastsoftimpute/solve.hpp"

#include "certificate/certificate.hpp"
#include "objective/checks.hpp"
#include "objective/data_term.hpp"
#include "solvers/diagonal_blocks.hpp"
#include "solvers/multipliers.hpp"
#include "solvers/partition.hpp"
#include "solvers/solvers.hpp"

namespace fastsoftimpute {
namespace detail {
namespace {

// Smaller components are solved side by side, on one thread each.
constexpr Index entries_worth_a_team = 20'000;

// Totals over components, in the user's units.
struct Tally {
    double loss = 0;
    double objective = 0;
    double slack = 0;
    double stationarity = 0;
    Index rank = 0;
    Index iterations = 0;
    Stop stop = Stop::converged;

    void add(const Tally& other) {
        loss += other.loss;
        objective += other.objective;
        slack += other.slack;
        rank += other.rank;
        stationarity = std::max(stationarity, other.stationarity);
        iterations = std::max(iterations, other.iterations);
        stop = std::max(stop, other.stop);
    }
};

Tally tally_of(const Subproblem& sub, const Solution& solution, Index iterations) {
    const Point& point = solution.point;
    return {
        sub.to_user_objective(solution.loss),
        sub.to_user_objective(sub.objective(solution.loss, point.z.d, sub.squares(point.offsets))),
        sub.to_user_objective(solution.slack),
        solution.stationarity,
        point.z.rank(),
        iterations,
        solution.stop};
}

class Driver {
public:
    Driver(const Problem& problem, const Options& options,
           const std::optional<ModelView>& warm_start, double risk)
        : options_(options),
          warm_start_(warm_start),
          partition_(problem, options),
          problem_(problem),
          rank_max_(options.rank_max.value_or(max_dimension)),
          risk_(risk) {}

    Result run() && {
        const Offsets offsets = problem_.offsets;
        result_.offset_ridge = problem_.offset_ridge.value_or(0);
        if (offsets == Offsets::rows || offsets == Offsets::both)
            result_.model.row_offsets.resize(problem_.data.rows());
        if (offsets == Offsets::cols || offsets == Offsets::both)
            result_.model.col_offsets.resize(problem_.data.cols());
        // A mean ties the components together, and so does the need to keep processes in step.
        const bool tied = offsets != Offsets::none || partition_.context.shards;
        const Index count = partition_.components->count;
        const Tally total = count == 1 || (tied && count > 0) ? solve_together() : solve_apart();

        assemble(partition_.context, std::move(blocks_), partition_.weights, problem_.data.rows(),
                 problem_.data.cols(), result_.model);
        result_.objective = total.objective;
        result_.squared_error = total.loss;
        result_.gap = gap(total.slack, total.objective);
        result_.stationarity = total.stationarity;
        result_.stop = total.stop;
        result_.iterations = total.iterations;
        result_.row_penalty = std::move(partition_.weights.rows);
        result_.col_penalty = std::move(partition_.weights.cols);
        return std::move(result_);
    }

private:
    double gap(double slack, double objective) const {
        if (problem_.penalty != Penalty::soft) return unmeasured;
        return objective == 0 ? 0 : slack / objective;
    }

    // With `others`, the rest of the matrix, it also reports its progress.
    std::pair<Solution, Tally> solve_subproblem(const Subproblem& sub, double tolerance,
                                                Index rank_max, const Tally* others) {
        Point start = sub.point_from(warm_start_);
        const bool by_svd = options_.solver == Solver::svd;
        if (problem_.penalty == Penalty::hard && !by_svd && !options_.rank_max)
            rank_max = start.z.rank();
        Monitor monitor{tolerance,
                        rank_max,
                        options_.max_iterations,
                        Random(options_.seed),
                        Certifier(tolerance, risk_, options_.seed),
                        options_.bound_gap};
        if (others) {
            result_.history.clear();
            monitor.observer = [&](Index iteration, const Snapshot& state) {
                const double objective = others->objective + sub.to_user_objective(state.objective);
                const Progress& progress = result_.history.emplace_back(
                    Progress{iteration, others->rank + state.rank, objective,
                             gap(others->slack + sub.to_user_objective(state.slack), objective),
                             state.step / sub.units.scale, seconds_since(started_)});
                const bool stop = options_.on_progress && !options_.on_progress(progress);
                return sub.context.sum(stop ? 1.0 : 0.0) == 0;
            };
        }
        Solution solution =
            (by_svd ? solve_by_svd : solve_by_sweeps)(sub, std::move(start), monitor);
        const Tally tally = tally_of(sub, solution, monitor.iterations);
        return {std::move(solution), tally};
    }

    Tally solve_together() {
        const Subproblem sub = partition_.whole();
        const Tally nothing;
        auto [solution, tally] = solve_subproblem(sub, options_.tolerance, rank_max_, &nothing);
        store_offsets(sub, solution.point.offsets);
        blocks_.push_back(to_diagonal_block(sub, std::move(solution.point.z)));
        // With no penalty, a solution of given rank may need its values between the components.
        if (partition_.components->count == 1 || problem_.penalty == Penalty::hard) return tally;

        const double negligible =
            resolution(options_.tolerance) * sub.shrinkage.lambda / sub.lipschitz / sub.units.scale;
        blocks_ = split(partition_.context, blocks_[0], *partition_.components,
                        problem_.data.rows(), problem_.data.cols(), negligible);
        const std::vector<Index> ranks = allot_ranks(blocks_, rank_max_);
        for (std::size_t p = 0; p < blocks_.size(); ++p) blocks_[p].z.truncate(ranks[p]);
        // The bound on the minimum still holds; the objective is measured again.
        solution.point.z = join(sub, blocks_, problem_.data.rows(), problem_.data.cols());
        solution.loss = loss_of(sub, to_factors<double>(sub, solution.point, 0));
        Tally after = tally_of(sub, solution, tally.iterations);
        after.slack = tally.slack + std::max(0.0, after.objective - tally.objective);
        if (after.rank == rank_max_ && gap(after.slack, after.objective) > options_.tolerance)
            after.stop = std::max(after.stop, Stop::rank_max);
        return after;
    }

    void store_offsets(const Subproblem& sub, const OffsetValues& offsets) {
        if (!sub.has_offsets()) return;
        if (!problem_.offset_ridge)
            result_.offset_ridge = sub.offset_ridge / sub.units.weight_scale;
        Model& model = result_.model;
        model.mean = sub.units.center + offsets.mean / sub.units.scale;
        const auto place = [&](const Vector& values, const std::vector<std::int32_t>& ids,
                               std::vector<double>& out) {
            for (Index i = 0; !out.empty() && i < values.size(); ++i)
                out[ids[i]] = values[i] / sub.units.scale;
        };
        const bool transposed = sub.submatrix->transposed;
        place(offsets.rows, sub.submatrix->row_ids,
              transposed ? model.col_offsets : model.row_offsets);
        place(offsets.cols, sub.submatrix->col_ids,
              transposed ? model.row_offsets : model.col_offsets);
    }

    Tally solve_apart() {
        double screened_loss = 0;
        const std::vector<Survivor> survivors = partition_.screen(rank_max_, screened_loss);
        const Tally screened{screened_loss, screened_loss / 2};
        const Index count = std::ssize(survivors);
        // Under a bound on the rank, each may be solved twice.
        if (count > 1) risk_ /= 2 * static_cast<double>(count);
        std::vector<Tally> tallies(count);
        blocks_.resize(count);
        const auto sum_from = [&](Index first) {
            Tally total = screened;
            for (Index s = first; s < count; ++s) total.add(tallies[s]);
            return total;
        };
        const auto solve_one = [&](const Context& context, Index s, Index rank_max) {
            // A single t scales the whole dual point, so a small block's error would cost a large
            // one.
            const double share = std::clamp(survivors[s].loss / survivors[0].loss, 1e-3, 1.0);
            const double tolerance =
                std::max(options_.tolerance * share, std::min(options_.tolerance, 1e-9));
            const Subproblem sub = partition_.component(context, survivors[s].component);
            const Tally others = s == 0 ? sum_from(1) : Tally{};
            auto [solution, tally] =
                solve_subproblem(sub, tolerance, rank_max, s == 0 ? &others : nullptr);
            tallies[s] = tally;
            blocks_[s] = to_diagonal_block(sub, std::move(solution.point.z));
        };
        // The largest goes last, so that its reports can cover the whole matrix.
        const auto solve_all = [&](const std::vector<Index>& ranks, const auto& is_due) {
            const Index large = std::min(
                count, std::max<Index>(1, std::ranges::count_if(survivors, [](const Survivor& s) {
                                           return s.entries >= entries_worth_a_team;
                                       })));
            partition_.team.parallel_for(
                count - large, 1e5 * static_cast<double>(count - large), [&](Index s) {
                    Team alone(1);
                    if (is_due(large + s))
                        solve_one({alone, partition_.context.level}, large + s, ranks[large + s]);
                });
            for (Index s = large - 1; s >= 0; --s) {
                if (is_due(s)) solve_one(partition_.context, s, ranks[s]);
            }
        };
        solve_all(std::vector<Index>(count, rank_max_), [](Index) { return true; });
        const std::vector<Index> ranks = allot_ranks(blocks_, rank_max_);
        solve_all(ranks, [&](Index s) { return ranks[s] < blocks_[s].z.rank(); });

        Tally total = sum_from(0);
        const bool soft = problem_.penalty == Penalty::soft;
        if (soft && total.stop != Stop::callback &&
            gap(total.slack, total.objective) <= options_.tolerance)
            total.stop = Stop::converged;
        return total;
    }

    std::chrono::steady_clock::time_point started_ = std::chrono::steady_clock::now();
    const Options& options_;
    const std::optional<ModelView>& warm_start_;
    Partition partition_;
    const Problem& problem_;
    Index rank_max_;
    double risk_;  // For each solve of a subproblem.
    std::vector<DiagonalBlock> blocks_;
    Result result_;
};

}  // namespace
}  // namespace detail

Result solve(const Problem& problem, const Options& options,
             const std::optional<ModelView>& warm_start) {
    detail::check_options(options);
    detail::check_data_term(problem);
    detail::check_penalty(problem, options);
    detail::Recycling recycling;  // NOLINT(misc-const-correctness)
    if (warm_start) detail::check_warm_start(problem, *warm_start);
    return detail::solve_with_multipliers(problem, options, warm_start, [](const auto&... given) {
        return detail::Driver(given...).run();
    });
}

double lambda_max(const Problem& problem, const Options& options) {
    detail::check_options(options);
    detail::check_data_term(problem);
    detail::Recycling recycling;  // NOLINT(misc-const-correctness)
    detail::Partition partition(problem, options);
    if (partition.components->count == 0) return 0;
    const detail::Subproblem sub = partition.whole();
    detail::Random random(options.seed);
    // Rounded up, so that the fit at this λ has rank 0.
    return detail::norm_at_zero(sub, random) / sub.units.scale / sub.units.weight_scale *
           (1 + 1e-14);
}

}  // namespace fastsoftimpute
