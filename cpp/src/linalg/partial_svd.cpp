// The public face of Operator and leading_triplets.
#include "fastsoftimpute/partial_svd.hpp"

#include "data/layouts.hpp"
#include "linalg/leading.hpp"

namespace fastsoftimpute {
namespace {

using namespace detail;

Block<double> to_block(Team& team, MatrixView x, double scale = 1) {
    return tabulate<double>(team, x.rows, x.cols, x.cols,
                            [&](Index i, Index t) { return x(i, t) * scale; });
}

template <class Dense>
Matrix to_matrix(const Dense& x) {
    Matrix out(x.rows(), x.cols());
    Small::Map(out.data(), x.cols(), x.rows()) = x.transpose();
    return out;
}

double largest(const double* values, Index count) {
    return count == 0 ? 0 : Vector::Map(values, count).cwiseAbs().maxCoeff();
}

const Csr<double>& checked_entries(const SparsePlusLowRank& w) {
    const Csr<double>& s = *w.sparse.layouts().entries;
    require(w.left.cols == w.right.cols &&
                (w.left.cols == 0 || (w.left.rows == s.rows && w.right.rows == s.cols)),
            "left and right must be ", s.rows, " x r and ", s.cols, " x r");
    return s;
}

Matrix product(const SparsePlusLowRank& matrix, MatrixView block, bool flipped, int threads) {
    const Csr<double>& s = checked_entries(matrix);
    Team team(threads);
    const Index rank = matrix.left.cols;
    const Block<double> left = to_block(team, {matrix.left.data, s.rows, rank});
    const Block<double> right = to_block(team, {matrix.right.data, s.cols, rank});
    const Operator w{{team, chosen_kernels()}, s, s.values.data(), left, right, rank, flipped};
    require(block.rows == w.cols(), "the other operand must have ", w.cols(), " rows, not ",
            block.rows);
    if (block.cols == 1) return to_matrix(w.times(Vector(Vector::Map(block.data, block.rows))));
    return to_matrix(w.times(to_block(team, block)).view(block.cols));
}

// The vectors of zero singular values are any that complete the basis.
Matrix completed(const Block<double>& vectors, Index rank, Index k) {
    if (rank == k) return to_matrix(vectors.view(k));
    Small basis = complete_basis(vectors.view(rank), k);
    basis.leftCols(rank) = vectors.view(rank);
    return to_matrix(basis);
}

}  // namespace

Matrix multiply(const SparsePlusLowRank& matrix, MatrixView block, int threads) {
    return product(matrix, block, false, threads);
}

Matrix multiply_transposed(const SparsePlusLowRank& matrix, MatrixView block, int threads) {
    return product(matrix, block, true, threads);
}

Model partial_svd(const SparsePlusLowRank& matrix, Index k, const Options& options) {
    const Csr<double>& s = checked_entries(matrix);
    require(k >= 0 && k <= std::min(s.rows, s.cols), "k must be between 0 and ",
            std::min(s.rows, s.cols), ", not ", k);
    require<std::length_error>(k <= max_rank, "k = ", k, " is past the limit of ", max_rank);
    require_memory(32.0 * static_cast<double>(k) * static_cast<double>(s.rows + s.cols),
                   message("a partial SVD of rank ", k));
    Team team(options.threads, options.heartbeat);

    // Scaled so that the fourth powers in the residuals of WᵀW neither overflow nor vanish.
    const Index rank = matrix.left.cols;
    const double left_size = largest(matrix.left.data, s.rows * rank);
    const double right_size = largest(matrix.right.data, s.cols * rank);
    const double size =
        std::max({largest(s.values.data(), s.size()), left_size * right_size, 1e-300});
    const double right_scale = right_size > 0 ? 1 / right_size : 0;
    Buffer<double> values = Csr<double>::padded<double>(s.size());
    Vector::Map(values.data(), s.size()) = Vector::Map(s.values.data(), s.size()) / size;
    const Block<double> left = to_block(team, {matrix.left.data, s.rows, rank}, right_size / size);
    const Block<double> right = to_block(team, {matrix.right.data, s.cols, rank}, right_scale);
    const Operator w{{team, chosen_kernels()}, s, values.data(), left, right, rank,
                     s.rows < s.cols};

    Random random(options.seed);
    LowRank found = leading_triplets(w, {.first_try = k, .most = k}, random);
    if (w.flipped) std::swap(found.u, found.v);
    Model model;
    model.u = completed(found.u, found.rank(), k);
    model.v = completed(found.v, found.rank(), k);
    model.d.resize(k);
    Vector::Map(model.d.data(), found.rank()) = found.d * size;
    return model;
}

}  // namespace fastsoftimpute
