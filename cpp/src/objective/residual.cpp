#include "objective/residual.hpp"

namespace fastsoftimpute::detail {

template <class Real>
Residual<Real>::Residual(const Subproblem& sub, Index width, bool in_cells)
    : times_b(Block<Real>::uninitialised(sub.rows.size(), width)), sub_(&sub) {
    if (in_cells) {
        cells = Block<Real>::uninitialised(sub.rows.size(), sub.cols.size());
    } else {
        values = Csr<Real>::template padded<Real>(sub.entries().size());
    }
}

template <class Real>
Block<Real> Residual<Real>::times(const Block<Real>& x) const {
    Block<Real> out = in_cells() ? dense().times(x) : sparse().times(x);
    if (rank > 0)
        add_product(sub_->context, left, cross(sub_->cols.context, right, rank, x, x.width()), out);
    return out;
}

template <class Real>
Block<Real> Residual<Real>::transposed_times(const Block<Real>& x) const {
    Block<Real> out = in_cells() ? dense().transposed_times(x) : sparse().transposed_times(x);
    if (rank > 0)
        add_product(sub_->context, right, cross(sub_->context, left, rank, x, x.width()), out);
    return out;
}

template <class Real>
void Residual<Real>::gram_times(const Block<Real>& x, double scale, Block<Real>& out,
                                Block<Real>& scratch) const {
    const Vector scales = std::sqrt(scale) * sub_->cols.inverse_root_penalty;
    const double* weights = sub_->rows.inverse_metric();
    // Without a term of low rank, both products take one pass.
    if (in_cells()) return dense().gram_times(x, scales, weights, out);
    if (rank == 0) return sparse().gram_times(x, scales, weights, out, scratch);
    Team& team = sub_->context.team;
    const Block<Real> image = times(scale_rows(team, x, gram_lanes, scales));
    const Block<Real> back =
        transposed_times(scale_rows(team, image, gram_lanes, sub_->rows.inverse_penalty));
    out = scale_rows(team, back, gram_lanes, scales);
}

template <class Real>
LowRank Residual<Real>::triplets_after_step(const LowRank& z, double step, Wanted wanted,
                                            Random& random)
    requires std::is_same_v<Real, double>
{
    const Context& context = sub_->context;
    const Csr<double>& x = sub_->entries();
    const Vector by_row = step * sub_->rows.inverse_root_penalty;
    const Vector& by_col = sub_->cols.inverse_root_penalty;
    if (sub_->rows.weighted || step != 1)
        x.for_part(0, 1, [&](Index i, Index e) { values[e] *= by_row[i] * by_col[x.index[e]]; });
    const Index k = z.rank();
    const Block<double> u = tabulate<double>(
        context.team, x.rows, k + rank, k + rank,
        [&](Index i, Index t) { return t < k ? z.u[i][t] : left[i][t - k] * by_row[i]; });
    const Block<double> v = tabulate<double>(
        context.team, x.cols, k + rank, k + rank,
        [&](Index j, Index t) { return t < k ? z.v[j][t] * z.d[t] : right[j][t - k] * by_col[j]; });
    const bool flipped = !context.shards && x.rows < x.cols;
    wanted.near = flipped ? &z.u : &z.v;
    LowRank found =
        leading_triplets({context, x, values.data(), u, v, k + rank, flipped}, wanted, random);
    if (flipped) std::swap(found.u, found.v);
    return found;
}

template class Residual<float>;
template class Residual<double>;

}  // namespace fastsoftimpute::detail
