// From a problem to a result: finds the components, gives each to a solver, and adds up the
// answers.
#include "fastsoftimpute/solve.hpp"

#include <numeric>

#include "solvers/certificate.hpp"
#include "solvers/checks.hpp"
#include "solvers/monitor.hpp"
#include "solvers/parts.hpp"

namespace fastsoftimpute {
namespace detail {
namespace {

// Smaller components are solved side by side, on one thread each.
constexpr Index entries_worth_a_team = 20'000;

std::vector<double> penalty_weights(const Context& context, std::vector<double> counts,
                                    double exponent) {
    const double total = context.sum(std::accumulate(counts.begin(), counts.end(), 0.0));
    const double occupied =
        context.sum(static_cast<double>(std::ssize(counts) - std::ranges::count(counts, 0.0)));
    for (double& count : counts)
        count = count > 0 ? std::pow(count * occupied / total, exponent) : 1;
    return counts;
}

// The data as one call sees it.
class Setting {
public:
    Setting(const Problem& given, const Options& options)
        : problem(given),
          store(given.data.store()),
          team(options.threads, options.heartbeat),
          context{team, chosen_kernels(), options.shards.count > 1 ? &options.shards : nullptr} {
        const auto cols = static_cast<double>(problem.data.cols());
        const bool agreed = context.max(cols) == -context.max(-cols);
        require(agreed, "every process must give the same number of columns");
        const auto summary = summary_of(team, store);
        std::vector<double> col_counts = summary->cols.count;
        context.sum(col_counts.data(), std::ssize(col_counts));
        const auto find = [&] {
            return std::make_shared<const Components>(
                find_components(context, *store.entries, col_counts));
        };
        components = context.shards ? find() : store.components.get(0, find);
        if (problem.weighting > 0) {
            weights = {penalty_weights(context, summary->rows.count, problem.weighting),
                       penalty_weights(context.replicated(), col_counts, problem.weighting)};
        }
    }

    Task component(const Context& on, Index c) const {
        return {on, cut_piece(on.team, store, c, components->rows[c], components->cols[c]), problem,
                weights};
    }

    // All the components as one task.
    Task whole() {
        if (context.shards) return {context, whole_piece(team, store), problem, weights};
        if (components->count == 1) return component(context, 0);
        std::vector<std::int32_t> rows = components->rows.members;
        std::vector<std::int32_t> cols = components->cols.members;
        std::ranges::sort(rows);
        std::ranges::sort(cols);
        return {context, cut_piece(team, store, components->count, rows, cols), problem, weights};
    }

    const Problem& problem;
    const Store& store;
    Team team;
    Context context;
    std::shared_ptr<const Components> components;
    PenaltyWeights weights;
};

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

Tally tally_of(const Task& task, const Solution& solution, Index iterations) {
    const Point& point = solution.point;
    return {task.to_user_objective(solution.loss),
            task.to_user_objective(
                task.objective(solution.loss, point.z.d, task.squares(point.offsets))),
            task.to_user_objective(solution.slack),
            solution.stationarity,
            point.z.rank(),
            iterations,
            solution.stop};
}

class Driver {
public:
    Driver(const Problem& problem, const Options& options,
           const std::optional<ModelView>& warm_start)
        : options_(options),
          warm_start_(warm_start),
          setting_(problem, options),
          problem_(problem),
          rank_max_(options.rank_max.value_or(max_dimension)) {}

    Result run() && {
        const Offsets offsets = problem_.offsets;
        if (offsets == Offsets::rows || offsets == Offsets::both)
            result_.model.row_offsets.resize(problem_.data.rows());
        if (offsets == Offsets::cols || offsets == Offsets::both)
            result_.model.col_offsets.resize(problem_.data.cols());
        // A mean ties the components together, and so does the need to keep processes in step.
        const bool tied = offsets != Offsets::none || setting_.context.shards;
        const Index count = setting_.components->count;
        const Tally total = count == 1 || (tied && count > 0) ? solve_together() : solve_apart();

        assemble(setting_.context, std::move(parts_), setting_.weights, problem_.data.rows(),
                 problem_.data.cols(), result_.model);
        result_.objective = total.objective;
        result_.squared_error = total.loss;
        result_.gap = gap(total.slack, total.objective);
        result_.stationarity = total.stationarity;
        result_.stop = total.stop;
        result_.iterations = total.iterations;
        result_.row_penalty = std::move(setting_.weights.rows);
        result_.col_penalty = std::move(setting_.weights.cols);
        return std::move(result_);
    }

private:
    double gap(double slack, double objective) const {
        if (problem_.penalty != Penalty::soft) return unmeasured;
        return objective == 0 ? 0 : slack / objective;
    }

    // With `others`, the rest of the matrix, it also reports its progress.
    std::pair<Solution, Tally> solve_task(const Task& task, double tolerance, Index rank_max,
                                          const Tally* others) {
        Point start = task.point_from(warm_start_);
        const bool by_svd = options_.solver == Solver::svd;
        if (problem_.penalty == Penalty::hard && !by_svd && !options_.rank_max)
            rank_max = start.z.rank();
        Monitor monitor{tolerance, rank_max, options_.max_iterations, Random(options_.seed)};
        if (others) {
            result_.history.clear();
            monitor.observer = [&](Index iteration, const Snapshot& state) {
                const double objective =
                    others->objective + task.to_user_objective(state.objective);
                const Progress& progress = result_.history.emplace_back(Progress{
                    iteration, others->rank + state.rank, objective,
                    gap(others->slack + task.to_user_objective(state.slack), objective),
                    state.step / task.units.scale,
                    std::chrono::duration<double>(std::chrono::steady_clock::now() - started_)
                        .count()});
                const bool stop = options_.on_progress && !options_.on_progress(progress);
                return task.context.sum(stop ? 1.0 : 0.0) == 0;
            };
        }
        Solution solution =
            (by_svd ? solve_by_svd : solve_by_sweeps)(task, std::move(start), monitor);
        const Tally tally = tally_of(task, solution, monitor.iterations);
        return {std::move(solution), tally};
    }

    Tally solve_together() {
        const Task task = setting_.whole();
        const Tally nothing;
        auto [solution, tally] = solve_task(task, options_.tolerance, rank_max_, &nothing);
        store_offsets(task, solution.point.offsets);
        parts_.push_back(to_part(task, std::move(solution.point.z)));
        // With no penalty, a solution of given rank may need its values between the components.
        if (setting_.components->count == 1 || problem_.penalty == Penalty::hard) return tally;

        const double negligible = resolution(options_.tolerance) * task.shrinkage.lambda /
                                  task.lipschitz / task.units.scale;
        parts_ = split(setting_.context, parts_[0], *setting_.components, problem_.data.rows(),
                       problem_.data.cols(), negligible);
        const std::vector<Index> ranks = allot_ranks(parts_, rank_max_);
        for (std::size_t p = 0; p < parts_.size(); ++p) parts_[p].z.truncate(ranks[p]);
        // The bound on the minimum still holds; the objective is measured again.
        solution.point.z = join(task, parts_, problem_.data.rows(), problem_.data.cols());
        solution.loss = residual_of(task, to_factors<double>(task, solution.point, 0)).loss;
        Tally after = tally_of(task, solution, tally.iterations);
        after.slack = tally.slack + std::max(0.0, after.objective - tally.objective);
        if (after.rank == rank_max_ && gap(after.slack, after.objective) > options_.tolerance)
            after.stop = std::max(after.stop, Stop::rank_max);
        return after;
    }

    void store_offsets(const Task& task, const OffsetValues& offsets) {
        if (!task.has_offsets()) return;
        Model& model = result_.model;
        model.mean = task.units.center + offsets.mean / task.units.scale;
        const auto place = [&](const Vector& values, const std::vector<std::int32_t>& ids,
                               std::vector<double>& out) {
            for (Index i = 0; !out.empty() && i < values.size(); ++i)
                out[ids[i]] = values[i] / task.units.scale;
        };
        const bool transposed = task.piece->transposed;
        place(offsets.rows, task.piece->row_ids,
              transposed ? model.col_offsets : model.row_offsets);
        place(offsets.cols, task.piece->col_ids,
              transposed ? model.row_offsets : model.col_offsets);
    }

    struct Survivor {
        Index component;
        Index entries;
        double loss;  // At Z = 0.
    };

    // Z is zero on a component whose entries have a norm of at most λ. Those go into `total`.
    std::vector<Survivor> screen(Tally& total) const {
        const Csr<double>& x = *setting_.store.entries;
        const PenaltyWeights& weights = setting_.weights;
        const bool hard = problem_.penalty == Penalty::hard;
        std::vector<Survivor> survivors;
        Index surely_active = 0;
        for (Index c = 0; c < setting_.components->count; ++c) {
            Survivor part{c, 0, 0};
            double squares = 0;  // Of the residual, in units of λ.
            double largest = 0;
            for (const std::int32_t i : setting_.components->rows[c]) {
                part.entries += x.starts[i + 1] - x.starts[i];
                for (Index e = x.starts[i]; e < x.starts[i + 1]; ++e) {
                    const double y = x.values[e] == 0
                                         ? 0
                                         : (hard ? std::sqrt(x.weight(e)) : x.weight(e)) *
                                               x.values[e] / problem_.lambda;
                    const double square =
                        hard || weights.cols.empty()
                            ? y * y
                            : y * y / (weights.rows[i] * weights.cols[x.index[e]]);
                    squares += square;
                    largest = std::max(largest, square);
                    part.loss += x.weight(e) * x.values[e] * x.values[e];
                }
            }
            if (squares > 1) {
                survivors.push_back(part);
                surely_active += largest > 1 ? 1 : 0;
            } else {
                total.add({part.loss, part.loss / 2});
            }
        }
        const Index least_rank = std::min(surely_active, rank_max_);
        require<std::length_error>(least_rank <= max_rank, "the rank would be at least ",
                                   least_rank, ", past the limit of ", max_rank,
                                   "; raise lam or set rank_max");
        require_memory(
            8.0 * static_cast<double>(least_rank) * static_cast<double>(std::max(x.rows, x.cols)),
            message("a fit of rank ", least_rank));
        std::ranges::stable_sort(survivors, std::greater{}, &Survivor::entries);
        return survivors;
    }

    Tally solve_apart() {
        Tally screened;
        const std::vector<Survivor> survivors = screen(screened);
        const Index count = std::ssize(survivors);
        std::vector<Tally> tallies(count);
        parts_.resize(count);
        const auto sum_from = [&](Index first) {
            Tally total = screened;
            for (Index s = first; s < count; ++s) total.add(tallies[s]);
            return total;
        };
        const auto solve_one = [&](const Context& context, Index s, Index rank_max) {
            // A single t scales the whole dual point, so a small part's error would cost a large
            // one.
            const double share = std::clamp(survivors[s].loss / survivors[0].loss, 1e-3, 1.0);
            const double tolerance =
                std::max(options_.tolerance * share, std::min(options_.tolerance, 1e-9));
            const Task task = setting_.component(context, survivors[s].component);
            const Tally others = s == 0 ? sum_from(1) : Tally{};
            auto [solution, tally] =
                solve_task(task, tolerance, rank_max, s == 0 ? &others : nullptr);
            tallies[s] = tally;
            parts_[s] = to_part(task, std::move(solution.point.z));
        };
        // The largest goes last, so that its reports can cover the whole matrix.
        const auto solve_all = [&](const std::vector<Index>& ranks, const auto& is_due) {
            const Index large = std::min(
                count, std::max<Index>(1, std::ranges::count_if(survivors, [](const Survivor& s) {
                                           return s.entries >= entries_worth_a_team;
                                       })));
            setting_.team.parallel_for(
                count - large, 1e5 * static_cast<double>(count - large), [&](Index s) {
                    Team alone(1);
                    if (is_due(large + s))
                        solve_one({alone, setting_.context.level}, large + s, ranks[large + s]);
                });
            for (Index s = large - 1; s >= 0; --s) {
                if (is_due(s)) solve_one(setting_.context, s, ranks[s]);
            }
        };
        solve_all(std::vector<Index>(count, rank_max_), [](Index) { return true; });
        const std::vector<Index> ranks = allot_ranks(parts_, rank_max_);
        solve_all(ranks, [&](Index s) { return ranks[s] < parts_[s].z.rank(); });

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
    Setting setting_;
    const Problem& problem_;
    Index rank_max_;
    std::vector<Part> parts_;
    Result result_;
};

}  // namespace
}  // namespace detail

Result solve(const Problem& problem, const Options& options,
             const std::optional<ModelView>& warm_start) {
    detail::check_options(options);
    detail::check_offsets_and_weighting(problem);
    detail::check_penalty(problem, options);
    if (warm_start) detail::check_warm_start(problem, *warm_start);
    return detail::Driver(problem, options, warm_start).run();
}

double lambda_max(const Problem& problem, const Options& options) {
    detail::check_options(options);
    detail::check_offsets_and_weighting(problem);
    detail::Setting setting(problem, options);
    if (setting.components->count == 0) return 0;
    const detail::Task task = setting.whole();
    detail::Random random(options.seed);
    // Rounded up, so that the fit at this λ has rank 0.
    return detail::norm_at_zero(task, random) / task.units.scale / task.units.weight_scale *
           (1 + 1e-14);
}

}  // namespace fastsoftimpute
