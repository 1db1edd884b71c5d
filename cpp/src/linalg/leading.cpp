#include "linalg/leading.hpp"

#include <Spectra/SymEigsSolver.h>

#include "linalg/block_lanczos.hpp"
#include "runtime/message.hpp"

namespace fastsoftimpute::detail {
namespace {

// G / scale + I, where G is WᵀW away from the vectors already found. Spectra's tests are absolute
// near zero: on G itself it throws, or reports wrong values, when W is tiny or of low rank.
class ShiftedGram {
public:
    using Scalar = double;

    ShiftedGram(const Operator& w, const LowRank& found) : w_(w), found_(found) {}

    Index rows() const { return w_.cols(); }
    Index cols() const { return w_.cols(); }

    // Estimates ‖G‖ by power steps, and returns it.
    double calibrate(Vector x) {
        for (int step = 0; step < 3; ++step) {
            x = gram(x.stableNormalized());
            scale_ = x.stableNorm();
        }
        return scale_;
    }

    void perform_op(const double* x, double* y) const {
        const auto in = Vector::Map(x, rows());
        Vector::Map(y, rows()) = gram(in) / scale_ + in;
    }

    Vector deflate(const Vector& x) const {
        if (found_.rank() == 0) return x;
        const auto v = found_.v.view(found_.rank());
        return x - v * (v.transpose() * x);
    }

private:
    Vector gram(const Vector& x) const { return deflate(w_.gram_times(deflate(x))); }

    const Operator& w_;
    const LowRank& found_;
    double scale_ = 1;
};

// Up to `count` right singular vectors beyond those found: none if only rounding error is left.
Small next_vectors(const Operator& w, const LowRank& found, Index count, double accuracy,
                   Random& random) {
    const Index n = w.cols();
    const Random stream = random.next();
    const Vector start = Vector::NullaryExpr(n, [&](Index j) { return stream.at(j); });
    ShiftedGram shifted(w, found);
    const double noise = found.rank() == 0 ? 0 : 1e-14 * found.d[0];
    if (shifted.calibrate(start) <= noise * noise) return Small(n, 0);
    Spectra::SymEigsSolver<ShiftedGram> solver(shifted, count,
                                               std::min(n, std::max(2 * count + 1, count + 14)));
    solver.init(start.data());
    solver.compute(Spectra::SortRule::LargestAlge, 1000, accuracy);
    Small vectors = solver.eigenvectors();
    require<std::runtime_error>(vectors.cols() > 0, "the partial SVD did not converge");
    for (Index t = 0; t < vectors.cols(); ++t) vectors.col(t) = shifted.deflate(vectors.col(t));
    return vectors;
}

// The SVD of W restricted to the span of `basis`. It recovers σ from W·V, not from its square.
LowRank restrict_to(const Operator& w, Block<double> basis, Index count) {
    Block<double> image = w.times(basis);
    return decompose(w.context, std::move(image), std::move(basis), count);
}

LowRank restrict_to(const Operator& w, const Small& basis) {
    Block<double> v(basis.rows(), basis.cols());
    v.view(basis.cols()) = basis;
    return restrict_to(w, std::move(v), basis.cols());
}

// WᵀW v − σ² v for each triplet.
Block<double> residuals(const Operator& w, const LowRank& z) {
    const Index rank = z.rank();
    Team& team = w.context.team;
    const Block<double> back = w.transposed_times(tabulate<double>(
        team, z.u.rows(), rank, rank, [&](Index i, Index t) { return z.u[i][t]; }));
    return tabulate<double>(team, back.rows(), rank, rank, [&](Index j, Index t) {
        return (back[j][t] - z.v[j][t] * z.d[t]) * z.d[t];
    });
}

// How many of the first triplets have residuals as small as were asked for.
Index count_sound(const LowRank& z, const Block<double>& residual, double accuracy) {
    const Vector errors = residual.view(z.rank()).colwise().norm();
    Index sound = 0;
    while (sound < z.rank() && errors[sound] <= 100 * accuracy * z.d[0] * z.d[0]) ++sound;
    return sound;
}

void trim(const Wanted& wanted, LowRank& z) {
    z.truncate(std::min(wanted.most, (z.d.array() > wanted.above).count()));
}

LowRank by_block_steps(const Operator& w, const Wanted& wanted, Random& random) {
    const Subspace found = leading_subspace(w, wanted, random);
    LowRank z = restrict_to(
        w, scale_rows(w.context.team, found.vectors, found.count, Vector::Ones(w.cols())),
        found.count);
    trim(wanted, z);
    return z;
}

// Compares rough counts of cycles for an SVD of all of W and for Lanczos.
bool whole_is_cheaper(const Operator& w, Index count) {
    const auto n = static_cast<double>(w.cols());
    const double m = w.context.sum(static_cast<double>(w.rows()));
    const double entries = w.context.sum(static_cast<double>(w.pattern.size()));
    const double products = 4 * static_cast<double>(count) + 30;
    const double whole = entries * n / 4 + m * n * (n / 3 + 10) + 10 * n * n * n;
    return n <= 20 || whole < products * (3 * entries + (m + n) * static_cast<double>(w.rank) +
                                          n * products + 1e4);
}

}  // namespace

LowRank leading_triplets(const Operator& w, Wanted wanted, Random& random) {
    const Index n = w.cols();
    LowRank found{Block<double>(w.rows(), 0), {}, Block<double>(n, 0)};

    // Lanczos sees one vector of a tied value, so the search goes on from new random starts until
    // it finds nothing that belongs among the leading values.
    Index count = std::min(wanted.first_try, wanted.most);
    bool only_checking = wanted.by_blocks && 4 * block_size(wanted) < n &&
                         !whole_is_cheaper(w, wanted.near_count / 4);
    if (only_checking) {
        found = by_block_steps(w, wanted, random);
        // The block began at random too, so a search for larger values would only repeat it.
        if (found.rank() == wanted.most && block_size(wanted) > wanted.near_count) return found;
        // What is left is near the threshold, where its value matters more than its vector.
        if (found.rank() > 0) wanted.accuracy = std::min(3e-3, std::sqrt(wanted.accuracy));
        count = std::clamp<Index>(wanted.most - found.rank(), 1, 2);
    }
    for (int round = 0; count > 0; ++round) {
        require<std::runtime_error>(round < 100 + wanted.most, "the partial SVD did not converge");
        if (n <= 2 * (found.rank() + count) + 1 || whole_is_cheaper(w, count)) {
            found = restrict_to(w, Small::Identity(n, n));
            trim(wanted, found);
            break;
        }
        const bool full = found.rank() == wanted.most;
        const double bar = full ? found.d[found.rank() - 1] * (1 + wanted.accuracy) : wanted.above;
        const auto top_of = [&](const Small& vectors) {
            return vectors.cols() == 0
                       ? 0
                       : std::sqrt(w.context.sum(w.times(Vector(vectors.col(0))).squaredNorm()));
        };
        // A rough search is enough to show that what is left is well under the bar.
        constexpr double rough = 1e-3;
        if (only_checking && wanted.accuracy < rough / 100 &&
            top_of(next_vectors(w, found, 1, rough, random)) * (1 + 2 * rough) <= bar)
            break;
        const Small fresh = next_vectors(w, found, count, wanted.accuracy, random);
        if (top_of(fresh) <= bar) break;

        const Index before = found.rank();
        Small basis(n, before + fresh.cols());
        basis << found.v.view(before), fresh;
        found = restrict_to(w, complete_basis(basis, basis.cols()));
        const bool passed_threshold =
            found.rank() < basis.cols() || found.d[found.rank() - 1] <= wanted.above;
        trim(wanted, found);
        found.truncate(count_sound(found, residuals(w, found), wanted.accuracy));
        only_checking = passed_threshold || found.rank() == wanted.most;
        if (only_checking && !wanted.check_ties) break;
        if (only_checking && wanted.near_count > 0 && wanted.accuracy >= rough / 100)
            break;  // The next call goes on.
        count = only_checking && round == 0
                    ? 1
                    : std::min(wanted.most,
                               std::max<Index>(4, found.rank() - before + found.rank() / 4));
        if (found.rank() < wanted.most) count = std::min(count, wanted.most - found.rank());
    }
    return found;
}

}  // namespace fastsoftimpute::detail
