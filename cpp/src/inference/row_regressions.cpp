#include "inference/row_regressions.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <stdexcept>
#include <vector>

#include "data/layouts.hpp"
#include "linalg/packing.hpp"

namespace fastsoftimpute::detail {
namespace {

// The entries in a run of rows that one task solves, and the most rows in it.
constexpr Index entries_in_run = 4096;
constexpr Index most_rows_in_run = 256;
constexpr Index entries_worth_rounding = 200'000;

// The entries and the basis as the kernels take them. With fewer entries than columns, each entry
// gets its own copy of a basis row, so that a few rows cost nothing for the columns that they lack.
template <class Real>
class Design {
public:
    Design(const Context& context, const Csr<double>& data, const RowRegressions<Real>& problem)
        : kernels_(context.kernels<Real>()),
          data_(data),
          bfloat_(problem.rough && data.size() >= entries_worth_rounding ? kernels_.bfloat
                                                                         : nullptr) {
        const bool by_entry = data.size() < data.cols;
        if (by_entry) {
            index_ = Csr<double>::padded<std::int32_t>(data.size());
            std::iota(index_.data(), index_.data() + data.size(), 0);
        }
        if (data.weighted()) {
            weights_ = Csr<double>::padded<Real>(data.size());
            std::copy_n(data.weights.data(), data.size(), weights_.data());
        }

        const Index rank = problem.rank;
        const Index count = by_entry ? data.size() : data.cols;
        basis_ = Block<Real>::uninitialised(std::max<Index>(count, 1), rank);
        moments_ = Block<Real>::uninitialised(basis_.rows(), (bfloat_ ? 1 : 2) * width());
        basis_.clear(0, 1);
        moments_.clear(0, 1);
        context.team.for_ranges(count, 1024, static_cast<double>(rank), [&](Index at, Index end) {
            Block<Real> both(1, 2 * width());
            for (basis_.clear(at, end); at < end; ++at) {
                const Index from = (by_entry ? data.index[at] : at) * rank;
                Real* variances = both[0] + width();
                std::copy_n(problem.basis.data() + from, rank, basis_[at]);
                if (!problem.basis_variances.empty())
                    std::copy_n(problem.basis_variances.data() + from, rank, variances);
                for (Index t = 0; t < rank; ++t)
                    both[0][t] = basis_[at][t] * basis_[at][t] + variances[t];
                if (bfloat_) {
                    bfloat_->pack({both[0], 1, 2 * width(), moments_[at], width()}, Operand::other);
                } else {
                    std::copy_n(both[0], 2 * width(), moments_[at]);
                }
            }
        });
        if (bfloat_) packed_ = packed(context, basis_, stride());
    }

    Index width() const { return basis_.width(); }

    // out_i += Σ_j w (E b_j², Var b_j), side by side.
    void add_moments(Index begin, Index end, Real* out) const {
        Pass<Real> rows = pass(begin, end, moments_, bfloat_ != nullptr);
        if (!bfloat_) return kernels_.multiply(rows, weights_.data(), out);
        // That is the slope at zero, if every value is 1.
        rows.width = 2 * width();
        rows.entries.scale = 0;
        rows.entries.shift = -1;
        bfloat_->gradient(rows, width(), Block<Real>(end - begin, rows.width)[0], out);
    }

    // out_i += Σ_j w (x − own_i · b_j) b_j, with x = 0 unless `with_values`. Returns the loss.
    double add_slope(Index begin, Index end, const Real* own, Real* out, bool with_values) const {
        Pass<Real> rows = pass(begin, end, basis_, with_values);
        if (with_values || !bfloat_) return kernels_.gradient(rows, own, out, nullptr);
        rows.other = packed_.data();
        rows.far = is_far(packed_);
        return bfloat_->gradient(rows, stride(), own, out);
    }

private:
    Index stride() const { return packed_stride<Real>(width(), Precision::half); }

    Pass<Real> pass(Index begin, Index end, const Block<Real>& other, bool with_values) const {
        Entries<Real> entries{};
        entries.starts = data_.starts.data();
        entries.index = index_.size() > 0 ? index_.data() : data_.index.data();
        entries.weights = weights_.data();
        entries.raw_values = with_values ? data_.values.data() : nullptr;
        entries.scale = 1;
        return {entries, begin, end, other.width(), other[0]};
    }

    const Kernels<Real>& kernels_;
    const Csr<double>& data_;
    const BfloatKernels<Real>* bfloat_;  // If not null, `moments_` is packed.
    Buffer<Real> weights_, packed_;
    Buffer<std::int32_t> index_;
    Block<Real> basis_, moments_;
};

// Conjugate gradients on a run of rows, preconditioned by each row's exact diagonal. Each step is
// a pass over the entries and then an update, between which processes can add up their sums.
template <class Real>
class Run {
public:
    Run(const Design<Real>& design, const RowRegressions<Real>& problem, Index begin, Index end)
        : design_(design),
          problem_(problem),
          begin_(begin),
          end_(end),
          moments_(end - begin, 2 * design.width()),
          direction_(end - begin, problem.rank),
          product_(end - begin, problem.rank),
          slope_(end - begin, problem.rank),
          decrements_(static_cast<std::size_t>(end - begin)) {}

    // Returns this process's part of the loss at the start.
    double measure() {
        for (Index i = begin_; i < end_; ++i) {
            auto start = of(problem_.solution, i);
            start = precision_of(i).isInf().select(of(problem_.prior, i), start);
            of(direction_, i) = start;
        }
        design_.add_moments(begin_, end_, moments_[0]);
        return design_.add_slope(begin_, end_, direction_[0], product_[0], true);
    }

    // Sets the first directions, and returns what the variances add to the expected loss.
    double start(double noise, double tolerance) {
        double added = 0;
        for (Index i = begin_; i < end_; ++i) {
            const auto a = of(problem_.solution, i);
            const auto precision = precision_of(i);
            const auto squares = of(moments_, i);
            auto inverse = of(problem_.variances, i);
            auto ridge = ridge_of(i);
            inverse = (squares + precision).inverse();
            added += (ridge * a.square()).sum() + noise * (inverse * squares).sum();
            const auto finite = precision.isInf().select(Real{0}, precision);
            of(slope_, i) = of(product_, i) - ridge * a - finite * (a - of(problem_.prior, i));
            ridge += finite;
            of(direction_, i) = inverse * of(slope_, i);
            const Real first = (of(direction_, i) * of(slope_, i)).sum();
            decrement_of(i) = {first, static_cast<Real>(first * tolerance * tolerance)};
        }
        return added;
    }

    // Sets the product to minus the loss's Hessian times the direction.
    void multiply() {
        product_.clear(0, product_.rows());
        for (Index i = begin_; i < end_; ++i) {
            if (!decrement_of(i).met())
                design_.add_slope(i, i + 1, direction_[i - begin_], product_[i - begin_], false);
        }
    }

    // Returns whether any row has further to go.
    bool step() {
        bool more = false;
        for (Index i = begin_; i < end_; ++i) {
            Decrement& decrement = decrement_of(i);
            if (decrement.met()) continue;
            auto direction = of(direction_, i);
            auto product = of(product_, i);
            auto slope = of(slope_, i);
            const auto inverse = of(problem_.variances, i);
            product = ridge_of(i) * direction - product;
            const Real curvature = (direction * product).sum();
            const Real length = curvature > 0 ? decrement.now / curvature : 0;
            of(problem_.solution, i) += length * direction;
            slope -= length * product;
            const Real next = length > 0 ? (inverse * slope.square()).sum() : 0;
            direction = inverse * slope + next / decrement.now * direction;
            decrement.now = next;
            more |= !decrement.met();
        }
        return more;
    }

    Block<Real>& moments() { return moments_; }
    Block<Real>& product() { return product_; }

private:
    using Row = Eigen::Array<Real, Eigen::Dynamic, 1>;

    // slope · preconditioner⁻¹ slope
    struct Decrement {
        Real now, enough;
        bool met() const { return !(now > enough); }
    };

    template <class T>
    auto of(std::span<T> array, Index i) const {
        return Row::Map(array.data() + i * problem_.rank, problem_.rank);
    }
    auto of(Block<Real>& block, Index i) const {
        return Row::Map(block[i - begin_], problem_.rank);
    }
    auto precision_of(Index i) const {
        return of(problem_.precision, std::ssize(problem_.precision) > problem_.rank ? i : 0);
    }
    // The basis's variances act as a ridge, to which `start` adds the prior's precision.
    auto ridge_of(Index i) {
        return Row::Map(moments_[i - begin_] + design_.width(), problem_.rank);
    }
    Decrement& decrement_of(Index i) { return decrements_[static_cast<std::size_t>(i - begin_)]; }

    const Design<Real>& design_;
    const RowRegressions<Real>& problem_;
    Index begin_, end_;
    Block<Real> moments_, direction_, product_, slope_;
    std::vector<Decrement> decrements_;
};

// Where each run of rows starts, and where the last ends. Processes must agree on the runs.
std::vector<Index> cut_into_runs(const Csr<double>& data, bool shared) {
    std::vector<Index> cuts{0};
    for (Index i = 1; i <= data.rows; ++i) {
        const bool full = !shared && data.starts[i] - data.starts[cuts.back()] >= entries_in_run;
        if (full || i - cuts.back() == most_rows_in_run || i == data.rows) cuts.push_back(i);
    }
    return cuts;
}

template <class Real>
void check(const Observed& data, const RowRegressions<Real>& problem) {
    const Index theirs = data.cols() * problem.rank;
    const Index own = data.rows() * problem.rank;
    if (std::ssize(problem.basis) != theirs ||
        (!problem.basis_variances.empty() && std::ssize(problem.basis_variances) != theirs) ||
        std::ssize(problem.prior) != own ||
        (std::ssize(problem.precision) != own && std::ssize(problem.precision) != problem.rank) ||
        std::ssize(problem.solution) != own || std::ssize(problem.variances) != own) {
        throw std::invalid_argument("the arguments of regress_rows disagree in size");
    }
}

// One message for the same block of every run.
template <class Real, class Pick>
void sum_across(const Context& context, std::vector<Run<Real>>& runs, const Pick& pick) {
    std::vector<Real> message;
    for (auto& run : runs) {
        const Block<Real>& block = pick(run);
        message.insert(message.end(), block[0], block[block.rows()]);
    }
    context.sum(message.data(), std::ssize(message));
    const Real* next = message.data();
    for (auto& run : runs) {
        Block<Real>& block = pick(run);
        std::copy_n(next, block.rows() * block.width(), block[0]);
        next += block.rows() * block.width();
    }
}

}  // namespace

template <class Real>
double regress_rows(const Observed& data, const RowRegressions<Real>& problem, double noise,
                    const Options& options) {
    check(data, problem);
    const bool shared = options.shards.count > 1;
    Team team(options.threads, options.heartbeat);
    const Context context{team, chosen_kernels(), shared ? &options.shards : nullptr};
    const Csr<double>& entries = *data.layouts().entries;
    const Design<Real> design(context, entries, problem);
    const std::vector<Index> cuts = cut_into_runs(entries, shared);
    const std::size_t count = cuts.size() - 1;
    const auto each = [&](const auto& task) {
        const auto work = static_cast<double>((data.size() + 8 * data.rows()) * design.width());
        team.parallel_for(static_cast<Index>(count), work,
                          [&](Index k) { task(static_cast<std::size_t>(k)); });
    };
    std::vector<double> losses(count);
    std::vector<double> added(count);

    if (!shared) {  // A run takes all its steps while its part of the basis is in cache.
        each([&](std::size_t k) {
            Run<Real> run(design, problem, cuts[k], cuts[k + 1]);
            losses[k] = run.measure();
            added[k] = run.start(noise, options.tolerance);
            for (Index step = 0; step < options.max_iterations; ++step) {
                run.multiply();
                if (!run.step()) break;
            }
        });
    } else {
        std::vector<Run<Real>> runs;
        runs.reserve(count);
        for (std::size_t k = 0; k < count; ++k)
            runs.emplace_back(design, problem, cuts[k], cuts[k + 1]);
        each([&](std::size_t k) { losses[k] = runs[k].measure(); });
        sum_across(context, runs, std::mem_fn(&Run<Real>::moments));
        sum_across(context, runs, std::mem_fn(&Run<Real>::product));
        each([&](std::size_t k) { added[k] = runs[k].start(noise, options.tolerance); });
        for (Index step = 0; step < options.max_iterations; ++step) {
            each([&](std::size_t k) { runs[k].multiply(); });
            sum_across(context, runs, std::mem_fn(&Run<Real>::product));
            each([&](std::size_t k) { runs[k].step(); });
        }
    }
    return context.sum(std::accumulate(losses.begin(), losses.end(), 0.0)) +
           std::accumulate(added.begin(), added.end(), 0.0);
}

template double regress_rows(const Observed&, const RowRegressions<float>&, double, const Options&);
template double regress_rows(const Observed&, const RowRegressions<double>&, double,
                             const Options&);

}  // namespace fastsoftimpute::detail
