// Conditional means and variances under a given Gaussian.
#include <cmath>

#include "solvers/gaussian/conditioner.hpp"

namespace fastsoftimpute {
namespace {

using detail::Batch;
using detail::Conditioner;

void write_variances(Conditioner& conditioner, Batch batch, const detail::Normal& normal,
                     MatrixView values, Matrix& out) {
    if (batch.front().form != detail::Form::observed) {
        for (Index lane = 0; lane < std::ssize(batch); ++lane) {
            const auto cells = batch[lane].cells;
            for (const Index i : batch[lane].rows) {
                for (Index a = 0; a < std::ssize(cells); ++a) {
                    out(i, cells[a]) = conditioner.inverse(lane, a, a);
                }
            }
        }
        return;
    }
    for (Index j = 0; j < values.cols; ++j) {
        const auto explained = conditioner.explained(batch, j);
        for (Index lane = 0; lane < std::ssize(batch); ++lane) {
            const double left = std::max(normal.covariance(j, j) - explained[lane], 0.0);
            for (const Index i : batch[lane].rows) out(i, j) = std::isnan(values(i, j)) ? left : 0;
        }
    }
}

}  // namespace

Conditional condition(const GaussianView& gaussian, const GaussianRows& rows, bool variances,
                      const Options& options) {
    detail::Team team(options.threads, options.heartbeat);
    const detail::Context context{team, detail::chosen_kernels()};
    const MatrixView x = rows.values;
    const auto normal = detail::Normal::checked(context, gaussian, x.cols);
    const detail::Patterns patterns({x, rows.upper});
    Conditional found{Matrix(x.rows, x.cols), variances ? Matrix(x.rows, x.cols) : Matrix(),
                      std::vector<double>(x.rows)};

    const Conditioner::Sink sink = [&](Index i, const double* centred, double log_density) {
        const double* given = x.data + i * x.cols;
        double* out = &found.means(i, 0);
        for (Index j = 0; j < x.cols; ++j) {
            const double expected = normal.mean[j] + centred[j];
            out[j] = std::isnan(given[j]) ? expected : given[j];
        }
        found.log_density[i] = log_density;
    };
    const auto& batches = patterns.batches();
    const Index tasks =
        std::min<Index>(std::ssize(batches), 1 + static_cast<Index>(patterns.cycles() / 5e5));
    team.parallel_for(tasks, patterns.cycles(), [&](Index task) {
        Conditioner conditioner(context, normal, rows);
        for (Index b = task; b < std::ssize(batches); b += tasks) {
            const bool by_gaps = batches[b].front().form != detail::Form::observed;
            conditioner.complete(batches[b], variances && by_gaps, sink);
            if (variances) write_variances(conditioner, batches[b], normal, x, found.variances);
        }
    });
    return found;
}

}  // namespace fastsoftimpute
