// Expectation maximisation for a Gaussian, accelerated by squared extrapolation (SQUAREM).
#include <cmath>
#include <numeric>

#include "runtime/message.hpp"
#include "solvers/gaussian/conditioner.hpp"

namespace fastsoftimpute {
namespace detail {
namespace {

// The rows are shared among a number of sums that depends on the table alone, so that the result
// does not depend on the threads. Each is worth at least this many cycles, and many times its size.
constexpr Index most_sums = 32;
constexpr double least_cycles = 3e5, least_cycles_per_element = 200;
// Completed rows are added to the second moments this many at a time, in strips of the triangle.
constexpr Index pending_rows = 32, strip = 24;

// Weighted sums over rows, about the current mean. Only the matrices' upper triangles count.
struct Sums {
    Vector first;
    Small second;         // of x xᵀ, and of the gaps' covariance in the forms that give it
    Small inverses;       // of S_OO⁻¹, for the rows in the observed form
    double observed = 0;  // the weight of those rows
    double log_likelihood = 0;

    explicit Sums(Index size)
        : first(Vector::Zero(padded(size))),
          second(Small::Zero(padded(size), size)),
          inverses(Small::Zero(size, size)) {}

    void operator+=(const Sums& other) {
        first += other.first;
        second += other.second;
        inverses += other.inverses;
        observed += other.observed;
        log_likelihood += other.log_likelihood;
    }
};

struct Estimate {
    Vector mean;
    Small covariance;
};

class Maximiser {
public:
    Maximiser(const Context& context, const GaussianRows& rows, const GaussianPrior& prior)
        : context_(context),
          rows_(rows),
          prior_(prior),
          patterns_(rows),
          size_(rows.values.cols),
          mass_(rows.weights.empty()
                    ? static_cast<double>(rows.values.rows)
                    : std::accumulate(rows.weights.begin(), rows.weights.end(), 0.0)) {
        require(prior.covariance.rows == size_ && prior.covariance.cols == size_,
                "the prior must have a row and a column for each column of the table");
        require(prior.weight >= 0 && std::isfinite(prior.weight) && mass_ + prior.weight > 0,
                "the prior's weight must be at least 0, and above 0 if the rows have none");
    }

    // Returns the next estimate, and the penalised log likelihood of `now`.
    std::pair<Estimate, double> step(const Normal& now) const {
        const auto elements = static_cast<double>(size_ * size_);
        const double worth = std::max(least_cycles, least_cycles_per_element * elements);
        const auto count = std::min(most_sums, 1 + static_cast<Index>(patterns_.cycles() / worth));
        std::vector<Sums> parts(count, Sums(size_));
        context_.team.parallel_for(count, patterns_.cycles(),
                                   [&](Index part) { expect(now, part, count, parts[part]); });
        Sums& sums = parts[0];
        for (Index part = 1; part < count; ++part) sums += parts[part];

        const Small covariance = now.covariance.topRows(size_);
        Small scatter = sums.second.topRows(size_);
        if (sums.observed > 0) {  // These rows' gaps have the covariance S − S_·O S_OO⁻¹ S_O·.
            const Small inverses = sums.inverses.selfadjointView<Eigen::Upper>();
            scatter += sums.observed * covariance -
                       times(context_, covariance, times(context_, inverses, covariance));
        }
        Vector shift = Vector::Zero(size_);
        if (!prior_.fixed_mean && mass_ > 0) shift = sums.first.head(size_) / mass_;
        const Eigen::Map<const Small> prior(prior_.covariance.data, size_, size_);
        scatter += prior_.weight * prior - mass_ * shift * shift.transpose();
        scatter /= mass_ + prior_.weight;
        const double penalty =
            now.log_determinant + now.precision.topRows(size_).cwiseProduct(prior).sum();
        return {{now.mean + shift, scatter.selfadjointView<Eigen::Upper>()},
                sums.log_likelihood - prior_.weight * penalty / 2};
    }

private:
    double weight(Index row) const { return rows_.weights.empty() ? 1 : rows_.weights[row]; }

    void expect(const Normal& now, Index part, Index parts, Sums& sums) const {
        const Index width = padded(size_);
        Small plain(width, pending_rows);
        Small weighted(width, pending_rows);
        Index pending = 0;
        const auto flush = [&] {
            for (Index j = 0; j < size_; j += strip) {
                context_.level.doubles.product(
                    {&weighted(j, 0), 1, width, plain.data(), width, &sums.second(0, j), width,
                     std::min(strip, size_ - j), std::min(j + strip, width), pending, true});
            }
            pending = 0;
        };
        const Conditioner::Sink sink = [&](Index row, const double* centred, double log_density) {
            plain.col(pending) = Eigen::Map<const Vector>(centred, width);
            weighted.col(pending) = weight(row) * plain.col(pending);
            sums.first += weighted.col(pending);
            sums.log_likelihood += weight(row) * log_density;
            if (++pending == pending_rows) flush();
        };
        Conditioner conditioner(context_, now, rows_);
        for (Index b = part; b < std::ssize(patterns_.batches()); b += parts) {
            const Batch batch = patterns_.batches()[b];
            conditioner.complete(batch, true, sink);
            add_inverses(conditioner, batch, sums);
        }
        flush();
    }

    void add_inverses(const Conditioner& conditioner, Batch batch, Sums& sums) const {
        const bool observed = batch.front().form == Form::observed;
        std::array<double, systems> masses{};
        for (Index lane = 0; lane < std::ssize(batch); ++lane) {
            for (const Index row : batch[lane].rows) masses[lane] += weight(row);
            if (observed) sums.observed += masses[lane];
        }
        for (Index a = 0; a < std::ssize(batch.front().cells); ++a) {
            for (Index lane = 0; lane < std::ssize(batch); ++lane) {
                const auto cells = batch[lane].cells;
                if (a >= std::ssize(cells)) break;
                double* to = &(observed ? sums.inverses : sums.second)(0, cells[a]);
                const double mass = masses[lane];
                for (Index b = 0; b <= a; ++b)
                    to[cells[b]] += mass * conditioner.inverse(lane, a, b);
            }
        }
    }

    const Context& context_;
    const GaussianRows& rows_;
    const GaussianPrior& prior_;
    Patterns patterns_;
    Index size_;
    double mass_;
};

Estimate estimate_of(const Normal& normal) {
    return {normal.mean, normal.covariance.topRows(normal.mean.size())};
}

// a · x + b · y
Estimate combine(double a, const Estimate& x, double b, const Estimate& y) {
    return {a * x.mean + b * y.mean, a * x.covariance + b * y.covariance};
}

// The size of a change in the units in which `scale` is white, for each dimension. Directions of
// little variance, which decide the fills of a smooth table, count as much as the others.
double length(const Context& context, const Estimate& change, const Normal& scale) {
    const Small& w = scale.whitening;
    const double squares =
        (w.transpose() * change.mean).squaredNorm() +
        times(context, w.transpose(), times(context, change.covariance, w)).squaredNorm();
    return std::sqrt(squares / static_cast<double>(w.rows()));
}

// Where steps shrink by the factor ρ, the limit lies reach = 1 / (1 − ρ) steps ahead. Two steps
// estimate it, and the jump there is kept if it stays positive definite and gains likelihood.
FittedGaussian maximise(const Context& context, const Maximiser& maximiser, Normal now,
                        const Options& options) {
    FittedGaussian fitted;
    const auto step = [&](const Normal& from) {
        ++fitted.iterations;
        return maximiser.step(from);
    };
    Estimate first = step(now).first;
    double slowest = 2;  // Just after a jump, the faster directions hide the slow ones.
    double longest = 4;
    for (bool done = false;;) {
        auto middle = Normal::of(context, first.mean, first.covariance);
        if (!middle) break;  // Rounding has overtaken a covariance that tends to singular.
        const Estimate origin = estimate_of(now);
        now = std::move(*middle);
        if (done || fitted.iterations >= options.max_iterations) break;
        const Estimate slope = combine(1, first, -1, origin);
        const double stride = length(context, slope, now);
        if (slowest * stride < options.tolerance) break;
        const auto [second, objective] = step(now);
        const Estimate bend = combine(1, combine(1, second, -1, first), -1, slope);
        first = second;
        const double reach = std::min(longest, stride / (length(context, bend, now) + 1e-300));
        slowest = std::max(slowest, reach);
        done = (slowest - 1) * stride < options.tolerance ||
               fitted.iterations >= options.max_iterations;

        double jump = reach;
        std::optional<Normal> ahead;
        while (!done && !ahead && jump > 1.1) {
            const Estimate target = combine(1, origin, jump, combine(2, slope, jump, bend));
            ahead = Normal::of(context, target.mean, target.covariance);
            if (!ahead) jump = (jump + 1) / 2;
        }
        if (!ahead) continue;
        auto [third, gained] = step(*ahead);
        const bool kept = gained >= objective;
        longest = kept ? std::max(longest, 3 * jump) : std::max(2.0, jump / 3);
        if (kept) std::tie(now, first) = std::pair(std::move(*ahead), std::move(third));
    }
    first = estimate_of(now);
    const Index size = first.mean.size();
    fitted.mean.assign(first.mean.begin(), first.mean.end());
    fitted.covariance = Matrix(size, size);
    Eigen::Map<Small>(fitted.covariance.data(), size, size) = first.covariance;
    return fitted;
}

}  // namespace
}  // namespace detail

FittedGaussian fit_gaussian(const GaussianRows& rows, const GaussianPrior& prior,
                            const GaussianView& start, const Options& options) {
    detail::Team team(options.threads, options.heartbeat);
    const detail::Context context{team, detail::chosen_kernels()};
    const auto first = detail::Normal::checked(context, start, rows.values.cols);
    return detail::maximise(context, detail::Maximiser(context, rows, prior), first, options);
}

}  // namespace fastsoftimpute
