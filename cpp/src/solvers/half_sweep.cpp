#include "solvers/half_sweep.hpp"

#include <numeric>

#include "objective/data_term.hpp"

namespace fastsoftimpute::detail {
namespace {

// A sampled curvature counts as at least this share of the diagonal model's, in case the sample
// missed the few entries that matter.
constexpr double trust_in_model = 0.5;

template <class Real>
Block<Real> dimension_settings(const Subproblem& sub, const Factors<Real>& factors,
                               const Pace& pace, const Vector& energy, const Side& side,
                               Index offset_dimension) {
    Block<Real> table(6, factors.width());
    auto dimensions = table.view(factors.width());
    const auto set = [&](Index t, double ridge, double flat_ridge, double searched,
                         double fixed_step, double relaxation) {
        dimensions.col(t) = Eigen::Vector<double, 6>(ridge, flat_ridge, energy[t] / sub.total_mass,
                                                     searched, fixed_step, relaxation)
                                .cast<Real>();
    };
    for (Index t = 0; t < factors.width(); ++t) set(t, 0, 0, 0, 0, 0);
    for (Index t = 0; t < factors.rank(); ++t)
        set(t, pace.shrinkage.slope(factors.d[t]), 0, 1, 0, pace.relaxation[t]);
    // A guard's curvature is λ and nothing else, so it needs no search.
    for (Index t = factors.rank(); t < factors.dimensions(); ++t)
        set(t, pace.shrinkage.lambda, 0, 0, pace.guard_relaxation, 0);
    if (side.has_offsets) set(offset_dimension, 0, sub.offset_ridge, 1, 0, pace.offset_relaxation);
    return table;
}

// The steps of a run of chunks. A single chunk is done by one thread while it is in cache. All the
// chunks at once go stage by stage, which lets a stage cross tiles or be summed across processes.
template <class Real>
class Stages {
public:
    struct Job {
        const Context& context;  // Sums the entries of a row of `own` over the processes.
        const Side& side;
        const DataTerm<Real>& term;
        Block<Real>& own;
        Dimensions<Real> dimensions;
        const Pace& pace;
        Sample sample;
        double work;
        Block<Real>* gradient;
        Vector& losses;
        Vector& decrements;
        Vector& leftovers;
        Vector& ridges;
    };

    Stages(const Job& job, Index first_chunk, Index last_chunk)
        : job_(job),
          kernels_(job.context.template kernels<Real>()),
          first_chunk_(first_chunk),
          last_chunk_(last_chunk),
          first_(job.side.chunks[first_chunk]),
          count_(job.side.chunks[last_chunk] - first_),
          width_(job.own.width()),
          scratch_(Block<Real>::uninitialised(3 * count_, width_)),
          numbers_(2 * count_, 0) {}

    void run() {
        Real* gradient = job_.gradient ? (*job_.gradient)[first_] : scratch_[2 * count_];
        gather(gradient, width_, [&](Index chunk, const Run& run, Real* out) {
            job_.losses[chunk] += job_.term.descend(run, job_.own[run.begin], out);
        });
        each([&](Index chunk, Index row, const Descent<Real>& rows) {
            job_.ridges[chunk] = kernels_.start_descent(rows, gradient + row * width_);
            job_.decrements[chunk] =
                std::accumulate(rows.decrement, rows.decrement + rows.count, 0.0) / 2;
        });
        for (Index step = 1; step < job_.pace.steps; ++step) {
            Real* hessian_product = scratch_[2 * count_];
            gather(hessian_product, width_, [&](Index, const Run& run, Real* out) {
                job_.term.subtract_hessian(run, direction(run.begin), out);
            });
            each([&](Index, Index row, const Descent<Real>& rows) {
                kernels_.continue_descent(rows, hessian_product + row * width_);
            });
        }
        Real* curvature = numbers_.data() + count_;
        gather(curvature, 1, [&](Index, const Run& run, Real* out) {
            job_.term.add_curvature(run, direction(run.begin), job_.sample, out);
        });
        const auto trust = static_cast<Real>(job_.pace.sampled ? trust_in_model : 1e-4);
        each([&](Index chunk, Index row, const Descent<Real>& rows) {
            job_.leftovers[chunk] =
                std::accumulate(rows.decrement, rows.decrement + rows.count, 0.0) / 2;
            kernels_.finish_descent(rows, curvature + row, trust);
        });
    }

private:
    const Real* direction(Index row) const { return scratch_[count_ + row - first_]; }

    template <class Body>
    void for_chunks(double work, const Body& body) {
        if (last_chunk_ - first_chunk_ == 1) return body(first_chunk_);
        job_.context.team.parallel_for(last_chunk_ - first_chunk_, work,
                                       [&](Index c) { body(first_chunk_ + c); });
    }

    // Sums a kernel's `stride` numbers for each row over the tiles and the processes.
    template <class Kernel>
    void gather(Real* out, Index stride, const Kernel& kernel) {
        const Index tiles = job_.term.tiles();
        for (Index tile = 0; tile < tiles; ++tile) {
            for_chunks(job_.work / static_cast<double>(tiles), [&](Index chunk) {
                const Run run{tile, job_.side.chunks[chunk], job_.side.chunks[chunk + 1]};
                Real* rows = out + (run.begin - first_) * stride;
                if (tile == 0) std::fill_n(rows, (run.end - run.begin) * stride, Real{0});
                kernel(chunk, run, rows);
            });
        }
        job_.context.sum(out, count_ * stride);
    }

    template <class Kernel>
    void each(const Kernel& kernel) {
        for_chunks(static_cast<double>(count_ * width_), [&](Index chunk) {
            const Index begin = job_.side.chunks[chunk];
            const Index row = begin - first_;
            kernel(chunk, row,
                   Descent<Real>{job_.dimensions, job_.side.chunks[chunk + 1] - begin, width_,
                                 job_.side.mass.data() + begin, job_.side.penalty.data() + begin,
                                 job_.own[begin], scratch_[row], scratch_[count_ + row],
                                 numbers_.data() + row});
        });
    }

    const Job& job_;
    const Kernels<Real>& kernels_;
    Index first_chunk_, last_chunk_, first_, count_, width_;
    Block<Real> scratch_;   // g, then p, then a gathered vector
    Buffer<Real> numbers_;  // decrements, then curvatures
};

// `gradient` is null for the rows.
template <class Real>
HalfSweep sweep(const Subproblem& sub, Factors<Real>& factors, const Pace& pace,
                Block<Real>* gradient) {
    const bool rows = gradient == nullptr;
    const Side& side = rows ? sub.rows : sub.cols;
    const Side& across = rows ? sub.cols : sub.rows;
    const Block<Real>& other = rows ? factors.b : factors.a;
    const Moments spread = moments(across.context, other, across.mass.data(), factors.squares());
    const Block<Real> dimensions =
        dimension_settings(sub, factors, pace, spread.second, side,
                           rows ? factors.row_offset_dimension() : factors.col_offset_dimension());
    const Index chunks = std::ssize(side.chunks) - 1;
    const auto term = data_term(sub, factors, rows ? Axis::rows : Axis::cols, pace.precision);
    const Index tiles = term->tiles();
    const Index segments = tiles * (across.context.shards ? across.context.shards->count : 1);
    Vector losses = Vector::Zero(chunks);
    Vector decrements = Vector::Zero(chunks);
    Vector leftovers = Vector::Zero(chunks);
    Vector ridges = Vector::Zero(chunks);
    // In batches. A sample's relative variance is the dimensions' kurtosis over its size, and it
    // counts as far as the loss makes their curvature. Strong dimensions that sit on a few entries
    // therefore get no sampling.
    const Vector variances =
        spread.kurtosis.head(factors.rank()).cwiseProduct(pace.loss_shares.cwiseAbs2());
    const double kurtosis = sub.total_mass * (factors.rank() > 0 ? variances.maxCoeff() : 0);
    const auto sample = static_cast<Index>(std::clamp(kurtosis / 2, 6.0, 1e9));

    const typename Stages<Real>::Job job{
        across.context,
        side,
        *term,
        rows ? factors.a : factors.b,
        {dimensions[0], dimensions[1], dimensions[2], dimensions[3], dimensions[4], dimensions[5]},
        pace,
        {pace.sampled ? (sample + segments - 1) / segments : max_dimension, pace.phase},
        sub.pass_cost(side, factors.width()),
        gradient,
        losses,
        decrements,
        leftovers,
        ridges};
    if (tiles > 1 || across.context.shards) {
        Stages<Real>(job, 0, chunks).run();
    } else {
        sub.context.team.parallel_for(
            chunks, job.work, [&](Index chunk) { Stages<Real>(job, chunk, chunk + 1).run(); });
    }
    return {sub.context.sum(losses.sum()), side.context.sum(decrements.sum()),
            side.context.sum(leftovers.sum()), side.context.sum(ridges.sum()), spread};
}

}  // namespace

template <class Real>
HalfSweep sweep_rows(const Subproblem& sub, Factors<Real>& factors, const Pace& pace) {
    return sweep<Real>(sub, factors, pace, nullptr);
}

template <class Real>
HalfSweep sweep_cols(const Subproblem& sub, Factors<Real>& factors, const Pace& pace,
                     Block<Real>& gradient) {
    if (gradient.width() != factors.width())
        gradient = Block<Real>::uninitialised(sub.cols.size(), factors.width());
    return sweep(sub, factors, pace, &gradient);
}

template HalfSweep sweep_rows(const Subproblem&, Factors<float>&, const Pace&);
template HalfSweep sweep_rows(const Subproblem&, Factors<double>&, const Pace&);
template HalfSweep sweep_cols(const Subproblem&, Factors<float>&, const Pace&, Block<float>&);
template HalfSweep sweep_cols(const Subproblem&, Factors<double>&, const Pace&, Block<double>&);

}  // namespace fastsoftimpute::detail
