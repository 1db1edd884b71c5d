#include "solvers/parts.hpp"

namespace fastsoftimpute::detail {
namespace {

struct Triplet {
    double value;
    std::size_t part;
    Index column;
};

std::vector<Triplet> by_size(const std::vector<Part>& parts) {
    std::vector<Triplet> triplets;
    for (std::size_t p = 0; p < parts.size(); ++p) {
        for (Index t = 0; t < parts[p].z.rank(); ++t) triplets.push_back({parts[p].z.d[t], p, t});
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

void remove_weights(const Context& context, const PenaltyWeights& weights, Part& part) {
    const auto unweighted = [](const Block<double>& vectors, const std::vector<double>& penalty,
                               const std::vector<std::int32_t>& ids) {
        return [&vectors, scales = Vector(Vector::NullaryExpr(std::ssize(ids), [&](Index i) {
                              return 1 / std::sqrt(penalty[ids[i]]);
                          }))](Index i, Index t) { return vectors[i][t] * scales[i]; };
    };
    part.z = redecompose(context, std::ssize(part.row_ids), std::ssize(part.col_ids), part.z.d,
                         unweighted(part.z.u, weights.rows, part.row_ids),
                         unweighted(part.z.v, weights.cols, part.col_ids));
}

std::vector<std::int32_t> positions(const std::vector<std::int32_t>& ids, Index size) {
    std::vector<std::int32_t> position(size);
    for (std::int32_t i = 0; i < std::ssize(ids); ++i) position[ids[i]] = i;
    return position;
}

}  // namespace

Part to_part(const Task& task, LowRank z) {
    Part part{std::move(z), task.piece->row_ids, task.piece->col_ids};
    part.z.d /= task.units.scale;
    if (task.piece->transposed) {
        std::swap(part.z.u, part.z.v);
        std::swap(part.row_ids, part.col_ids);
    }
    return part;
}

std::vector<Part> split(const Context& context, const Part& whole, const Components& components,
                        Index rows, Index cols, double negligible) {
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

    std::vector<Part> parts;
    for (Index c = 0; c < components.count; ++c) {
        if (bounds[c] <= negligible) continue;
        const auto row_ids = components.rows[c];
        const auto col_ids = components.cols[c];
        LowRank block = redecompose(
            context, std::ssize(row_ids), std::ssize(col_ids), z.d,
            [&](Index i, Index t) { return z.u[row_at[row_ids[i]]][t]; },
            [&](Index j, Index t) { return z.v[col_at[col_ids[j]]][t]; });
        block.truncate((block.d.array() > negligible).count());
        parts.push_back(
            {std::move(block), {row_ids.begin(), row_ids.end()}, {col_ids.begin(), col_ids.end()}});
    }
    return parts;
}

LowRank join(const Task& task, const std::vector<Part>& parts, Index rows, Index cols) {
    const Piece& piece = *task.piece;
    const auto& row_ids = piece.transposed ? piece.col_ids : piece.row_ids;
    const auto& col_ids = piece.transposed ? piece.row_ids : piece.col_ids;
    const std::vector<std::int32_t> row_at = positions(row_ids, rows);
    const std::vector<std::int32_t> col_at = positions(col_ids, cols);
    Index rank = 0;
    for (const Part& part : parts) rank += part.z.rank();
    LowRank z{Block<double>(task.context.team, std::ssize(row_ids), rank), Vector(rank),
              Block<double>(task.context.team, std::ssize(col_ids), rank)};
    Index first = 0;
    for (const Part& part : parts) {
        const Index count = part.z.rank();
        for (Index i = 0; i < std::ssize(part.row_ids); ++i)
            std::copy_n(part.z.u[i], count, z.u[row_at[part.row_ids[i]]] + first);
        for (Index j = 0; j < std::ssize(part.col_ids); ++j)
            std::copy_n(part.z.v[j], count, z.v[col_at[part.col_ids[j]]] + first);
        z.d.segment(first, count) = part.z.d * task.units.scale;
        first += count;
    }
    if (piece.transposed) std::swap(z.u, z.v);
    return z;
}

std::vector<Index> allot_ranks(const std::vector<Part>& parts, Index rank_max) {
    std::vector<Index> ranks(parts.size());
    for (const Triplet& triplet : by_size(parts)) {
        if (rank_max-- <= 0) break;
        ++ranks[triplet.part];
    }
    return ranks;
}

void assemble(const Context& context, std::vector<Part> parts, const PenaltyWeights& weights,
              Index rows, Index cols, Model& model) {
    if (!weights.cols.empty()) {
        for (Part& part : parts) remove_weights(context, weights, part);
    }
    const std::vector<Triplet> triplets = by_size(parts);
    const Index rank = std::ssize(triplets);
    require_rank(rank, 8.0 * static_cast<double>(std::max(rows, cols)));
    model.u = Matrix(rows, rank);
    model.v = Matrix(cols, rank);
    std::vector<std::vector<Index>> columns(parts.size());
    for (const Triplet& triplet : triplets) {
        columns[triplet.part].push_back(model.rank());
        model.d.push_back(triplet.value);
    }
    for (std::size_t p = 0; p < parts.size(); ++p) {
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
        place(parts[p].z.u, parts[p].row_ids, model.u);
        place(parts[p].z.v, parts[p].col_ids, model.v);
    }
}

}  // namespace fastsoftimpute::detail
