#include "solvers/diagonal_blocks.hpp"

namespace fastsoftimpute::detail {
namespace {

struct Triplet {
    double value;
    std::size_t block;
    Index column;
};

std::vector<Triplet> by_size(const std::vector<DiagonalBlock>& blocks) {
    std::vector<Triplet> triplets;
    for (std::size_t p = 0; p < blocks.size(); ++p) {
        for (Index t = 0; t < blocks[p].z.rank(); ++t) triplets.push_back({blocks[p].z.d[t], p, t});
    }
    std::ranges::stable_sort(triplets, std::greater{}, &Triplet::value);
    return triplets;
}

// The SVD of left · diag(d) · rightᵀ, whose elements left(i, t) and right(j, t) are given. Its
// scale is kept out of the decomposition, whose Gram matrices would overflow.
template <class Left, class Right>
LowRank redecompose(const Context& context, Index rows, Index cols, const Vector& d,
                    const Left& left, const Right& right) {
    const Index rank = d.size();
    const double scale = rank > 0 ? d[0] : 1;
    const Vector shares = d / scale;
    LowRank z =
        decompose(context, tabulate<double>(context.team, rows, rank, rank, left),
                  tabulate<double>(context.team, cols, rank, rank,
                                   [&](Index j, Index t) { return right(j, t) * shares[t]; }),
                  rank);
    z.d *= scale;
    return z;
}

void remove_weights(const Context& context, const PenaltyWeights& weights, DiagonalBlock& block) {
    const auto unweighted = [](const Block<double>& vectors, const std::vector<double>& penalty,
                               const std::vector<std::int32_t>& ids) {
        return [&vectors, scales = Vector(Vector::NullaryExpr(std::ssize(ids), [&](Index i) {
                              return 1 / std::sqrt(penalty[ids[i]]);
                          }))](Index i, Index t) { return vectors[i][t] * scales[i]; };
    };
    block.z = redecompose(context, std::ssize(block.row_ids), std::ssize(block.col_ids), block.z.d,
                          unweighted(block.z.u, weights.rows, block.row_ids),
                          unweighted(block.z.v, weights.cols, block.col_ids));
}

std::vector<std::int32_t> positions(const std::vector<std::int32_t>& ids, Index size) {
    std::vector<std::int32_t> position(size);
    for (std::int32_t i = 0; i < std::ssize(ids); ++i) position[ids[i]] = i;
    return position;
}

}  // namespace

DiagonalBlock to_diagonal_block(const Subproblem& sub, LowRank z) {
    DiagonalBlock block{std::move(z), sub.submatrix->row_ids, sub.submatrix->col_ids};
    block.z.d /= sub.units.scale;
    if (sub.submatrix->transposed) {
        std::swap(block.z.u, block.z.v);
        std::swap(block.row_ids, block.col_ids);
    }
    return block;
}

std::vector<DiagonalBlock> split(const Context& context, const DiagonalBlock& whole,
                                 const Components& components, Index rows, Index cols,
                                 double negligible) {
    const LowRank& z = whole.z;
    const std::vector<std::int32_t> row_at = positions(whole.row_ids, rows);
    const std::vector<std::int32_t> col_at = positions(whole.col_ids, cols);
    // ‖U_c d^½‖_F · ‖V_c d^½‖_F bounds a component's singular values, and spares most of them an
    // SVD.
    const auto squares = [&](const Groups& groups, const Block<double>& vectors,
                             const std::vector<std::int32_t>& at) {
        Vector sums = Vector::Zero(components.count);
        for (Index c = 0; c < components.count; ++c) {
            for (const std::int32_t i : groups[c])
                sums[c] += vectors.view(z.rank()).row(at[i]).cwiseAbs2().dot(z.d);
        }
        return sums;
    };
    Vector row_squares = squares(components.rows, z.u, row_at);
    context.sum(row_squares.data(), row_squares.size());
    const Vector bounds =
        row_squares.cwiseSqrt().cwiseProduct(squares(components.cols, z.v, col_at).cwiseSqrt());

    std::vector<DiagonalBlock> blocks;
    for (Index c = 0; c < components.count; ++c) {
        if (bounds[c] <= negligible) continue;
        const auto row_ids = components.rows[c];
        const auto col_ids = components.cols[c];
        LowRank svd = redecompose(
            context, std::ssize(row_ids), std::ssize(col_ids), z.d,
            [&](Index i, Index t) { return z.u[row_at[row_ids[i]]][t]; },
            [&](Index j, Index t) { return z.v[col_at[col_ids[j]]][t]; });
        svd.truncate((svd.d.array() > negligible).count());
        blocks.push_back(
            {std::move(svd), {row_ids.begin(), row_ids.end()}, {col_ids.begin(), col_ids.end()}});
    }
    return blocks;
}

LowRank join(const Subproblem& sub, const std::vector<DiagonalBlock>& blocks, Index rows,
             Index cols) {
    const Submatrix& submatrix = *sub.submatrix;
    const auto& row_ids = submatrix.transposed ? submatrix.col_ids : submatrix.row_ids;
    const auto& col_ids = submatrix.transposed ? submatrix.row_ids : submatrix.col_ids;
    const std::vector<std::int32_t> row_at = positions(row_ids, rows);
    const std::vector<std::int32_t> col_at = positions(col_ids, cols);
    Index rank = 0;
    for (const DiagonalBlock& block : blocks) rank += block.z.rank();
    LowRank z{Block<double>(sub.context.team, std::ssize(row_ids), rank), Vector(rank),
              Block<double>(sub.context.team, std::ssize(col_ids), rank)};
    Index first = 0;
    for (const DiagonalBlock& block : blocks) {
        const Index count = block.z.rank();
        for (Index i = 0; i < std::ssize(block.row_ids); ++i)
            std::copy_n(block.z.u[i], count, z.u[row_at[block.row_ids[i]]] + first);
        for (Index j = 0; j < std::ssize(block.col_ids); ++j)
            std::copy_n(block.z.v[j], count, z.v[col_at[block.col_ids[j]]] + first);
        z.d.segment(first, count) = block.z.d * sub.units.scale;
        first += count;
    }
    if (submatrix.transposed) std::swap(z.u, z.v);
    return z;
}

std::vector<Index> allot_ranks(const std::vector<DiagonalBlock>& blocks, Index rank_max) {
    std::vector<Index> ranks(blocks.size());
    for (const Triplet& triplet : by_size(blocks)) {
        if (rank_max-- <= 0) break;
        ++ranks[triplet.block];
    }
    return ranks;
}

void assemble(const Context& context, std::vector<DiagonalBlock> blocks,
              const PenaltyWeights& weights, Index rows, Index cols, Model& model) {
    if (!weights.cols.empty()) {
        for (DiagonalBlock& block : blocks) remove_weights(context, weights, block);
    }
    const std::vector<Triplet> triplets = by_size(blocks);
    const Index rank = std::ssize(triplets);
    require_rank(rank, 8.0 * static_cast<double>(std::max(rows, cols)));
    release_spare_memory();  // The result's memory comes from elsewhere.
    model.u = Matrix(rows, rank);
    model.v = Matrix(cols, rank);
    std::vector<std::vector<Index>> columns(blocks.size());
    for (const Triplet& triplet : triplets) {
        columns[triplet.block].push_back(model.rank());
        model.d.push_back(triplet.value);
    }
    for (std::size_t p = 0; p < blocks.size(); ++p) {
        const auto place = [&](const Block<double>& vectors, const std::vector<std::int32_t>& ids,
                               Matrix& out) {
            if (columns[p].empty()) return;
            vectors.for_rows(context.team, [&](Index begin, Index end) {
                for (Index i = begin; i < end; ++i) {
                    for (std::size_t t = 0; t < columns[p].size(); ++t)
                        out(ids[i], columns[p][t]) = vectors[i][t];
                }
            });
        };
        place(blocks[p].z.u, blocks[p].row_ids, model.u);
        place(blocks[p].z.v, blocks[p].col_ids, model.v);
    }
}

}  // namespace fastsoftimpute::detail
