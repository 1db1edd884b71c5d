#include "objective/subproblem.hpp"

namespace fastsoftimpute::detail {
namespace {

Vector to_vector(const std::vector<double>& values) {
    return Vector::Map(values.data(), std::ssize(values));
}

// Few enough rows for their scratch to stay in cache, and few enough entries to share out evenly.
std::vector<Index> cut_into_chunks(const Vector& counts) {
    const double most = std::clamp(counts.sum() / 128, 2048.0, 32768.0);
    std::vector<Index> chunks{0};
    double held = 0;
    for (Index i = 0; i < counts.size(); ++i) {
        held += counts[i];
        if (held < most && i + 1 - chunks.back() < 64 && i + 1 < counts.size()) continue;
        chunks.push_back(i + 1);
        held = 0;
    }
    return chunks;
}

std::vector<Index> cut_evenly(Index size, Index step) {
    std::vector<Index> chunks;
    for (Index begin = 0; begin < size; begin += step) chunks.push_back(begin);
    chunks.push_back(size);
    return chunks;
}

// In a matrix product, a cell costs about this share of what an entry costs that is fetched alone.
// With fewer columns there would be too few panels for the threads.
bool suits_products(const Subproblem& sub) {
    constexpr double cost_of_cell = 0.4;
    constexpr Index least_cols = 32;
    const Index span = panel_span(sub.cols.size());
    const Index padded = (sub.cols.size() + span - 1) / span * span;
    if (sub.has_background || sub.cols.size() < least_cols) return false;
    // The products cannot take entry weights, on this process or any other.
    const double cells = sub.has_entry_weights() ? std::numeric_limits<double>::infinity()
                                                 : static_cast<double>(sub.rows.size() * padded);
    return sub.entry_count >= cost_of_cell * sub.context.sum(cells);
}

// `entries_context` sums a member's entries over the processes that hold them.
Side make_side(const Context& context, const Context& entries_context, const Margin& margin,
               const std::vector<std::int32_t>& ids, const std::vector<double>& penalty,
               bool weighted, bool has_offsets) {
    Vector counts = to_vector(margin.count);
    Vector mass = to_vector(margin.mass);
    entries_context.sum(counts.data(), counts.size());
    entries_context.sum(mass.data(), mass.size());
    const Vector d = Vector::NullaryExpr(
        counts.size(), [&](Index i) { return penalty.empty() ? 1 : penalty[ids[i]]; });
    const Vector occupied = (counts.array() > 0).cast<double>();
    return {.context = context,
            .mass = mass,
            .penalty = d,
            .inverse_penalty = d.cwiseInverse(),
            .root_penalty = d.cwiseSqrt(),
            .inverse_root_penalty = d.cwiseSqrt().cwiseInverse(),
            .background = {},
            .occupied = occupied,
            .occupied_count = context.sum(occupied.sum()),
            .weighted = weighted,
            .has_offsets = has_offsets,
            .chunks = cut_into_chunks(counts)};
}

bool fits_offsets(const Problem& problem, bool rows) {
    return problem.offsets == Offsets::both ||
           problem.offsets == (rows ? Offsets::rows : Offsets::cols);
}

// max w / (D_i · D_j) over the entries.
double steepest_entry(const Subproblem& sub) {
    const Csr<double>& x = sub.entries();
    const Index parts = x.parts(0);
    Vector most = Vector::Zero(parts);
    sub.context.team.parallel_for(parts, 2 * sub.entry_count, [&](Index part) {
        double found = 0;
        const double bound = sub.cols.inverse_penalty.maxCoeff() * sub.submatrix->summary->heaviest;
        for (Index i = x.split(part, parts), last = x.split(part + 1, parts); i < last; ++i) {
            const double row = sub.rows.inverse_penalty[i];
            for (Index e = x.starts[i]; e < x.starts[i + 1] && row * bound > found; ++e) {
                found = std::max(found, x.weight(e) * row * sub.cols.inverse_penalty[x.index[e]]);
            }
        }
        most[part] = found;
    });
    return sub.context.max(most.maxCoeff()) * sub.units.weight_scale;
}

// Z is zero wherever there are no entries to draw it away, so the background ends there too.
void add_background(const Background& background, Subproblem& sub) {
    const Submatrix& at = *sub.submatrix;
    const auto pick = [](const std::vector<double>& all, const std::vector<std::int32_t>& ids,
                         const Side& side) {
        return Vector(Vector::NullaryExpr(side.size(),
                                          [&](Index i) { return all[ids[i]] * side.occupied[i]; }));
    };
    Vector p = pick(at.transposed ? background.cols : background.rows, at.row_ids, sub.rows);
    Vector q = pick(at.transposed ? background.rows : background.cols, at.col_ids, sub.cols);
    const double largest = q.maxCoeff();
    if (largest == 0) return;
    p *= largest * sub.units.weight_scale;
    q /= largest;
    sub.rows.mass += p * q.sum();
    sub.cols.mass += q * sub.context.sum(p.sum());
    const double steepest_row =
        p.size() > 0 ? p.cwiseProduct(sub.rows.inverse_penalty).maxCoeff() : 0;
    sub.lipschitz +=
        sub.context.max(steepest_row) * q.cwiseProduct(sub.cols.inverse_penalty).maxCoeff();
    sub.rows.background = std::move(p);
    sub.cols.background = std::move(q);
    sub.has_background = true;
}

}  // namespace

void require_rank(Index rank, double bytes_for_each) {
    require<std::length_error>(rank <= max_rank, "the rank would be at least ", rank,
                               ", past the limit of ", max_rank, "; raise lam or set rank_max");
    require_memory(static_cast<double>(rank) * bytes_for_each, message("a fit of rank ", rank));
}

Subproblem::Subproblem(const Context& on, std::shared_ptr<const Submatrix> part,
                       const Problem& problem, const PenaltyWeights& weights)
    : context(on),
      submatrix(std::move(part)),
      rows(make_side(context, context.replicated(), submatrix->summary->rows, submatrix->row_ids,
                     submatrix->transposed ? weights.cols : weights.rows, problem.weighting > 0,
                     fits_offsets(problem, !submatrix->transposed))),
      cols(make_side(context.replicated(), context, submatrix->summary->cols, submatrix->col_ids,
                     submatrix->transposed ? weights.rows : weights.cols, problem.weighting > 0,
                     fits_offsets(problem, submatrix->transposed))),
      entry_count(context.sum(static_cast<double>(entries().size()))),
      full_rank(static_cast<Index>(std::min(rows.occupied_count, cols.occupied_count))) {
    const Summary& summary = *submatrix->summary;
    const double most = context.max(summary.most);
    const double least = -context.max(-summary.least);
    if (has_offsets()) {
        units.center = std::clamp(context.sum(summary.weighted_sum) / cols.mass.sum(), least, most);
    }
    const double spread = std::max(most - units.center, units.center - least);
    constant = spread <= 1e-300;
    units.scale = constant ? 1 : 1 / spread;
    units.weight_scale = 1 / context.max(summary.heaviest);
    rows.mass *= units.weight_scale;
    cols.mass *= units.weight_scale;
    if (problem.weighting > 0) lipschitz = steepest_entry(*this);
    if (problem.background) add_background(*problem.background, *this);
    total_mass = cols.mass.sum();
    dense = suits_products(*this);
    if (dense) {
        rows.chunks = cut_evenly(rows.size(), Panels<float>::height);
        cols.chunks = cut_evenly(cols.size(), panel_span(cols.size()));
    }

    // The objective is scale² · weight_scale times the user's. The bounds on λ are far beyond where
    // it makes any difference, and keep its powers finite.
    const bool hard = problem.penalty == Penalty::hard;
    const double lambda =
        problem.lambda * units.scale * (hard ? std::sqrt(units.weight_scale) : units.weight_scale);
    shrinkage = {problem.penalty, std::clamp(lambda, hard ? 0 : 1e-40, 1e40),
                 problem.gamma / units.weight_scale};
    offset_ridge = std::min(problem.offset_ridge.value_or(0) * units.weight_scale, 1e24);
}

double Subproblem::objective(double loss, const Vector& d, double offset_squares) const {
    double sum = (loss + offset_ridge * offset_squares) / 2;
    for (const double value : d) sum += shrinkage.value(value);
    return sum;
}

double Subproblem::squares(const OffsetValues& offsets) const {
    return has_offsets() ? context.sum(offsets.rows.squaredNorm()) + offsets.cols.squaredNorm() : 0;
}

Point Subproblem::point_from(const std::optional<ModelView>& model) const {
    Point point{{Block<double>(rows.size(), 0), {}, Block<double>(cols.size(), 0)},
                {0, Vector::Zero(rows.size()), Vector::Zero(cols.size())}};
    // Constant entries have no scale to measure a start by, and need none.
    if (!model || constant) return point;
    ModelView start = *model;
    if (submatrix->transposed) {
        std::swap(start.u, start.v);
        std::swap(start.row_offsets, start.col_offsets);
    }
    // A start that is far larger than the entries is further from the minimum than zero is.
    const auto too_large = [&](std::span<const double> values, double limit) {
        return std::ranges::any_of(
            values, [&](double value) { return std::abs(value) * units.scale > limit; });
    };
    const double cells =
        context.sum(static_cast<double>(start.u.rows)) * static_cast<double>(start.v.rows);
    const bool far = too_large(start.d, 8 * std::sqrt(cells)) ||
                     too_large(start.row_offsets, 100) || too_large(start.col_offsets, 100);
    if (shrinkage.kind == Penalty::soft && context.sum(far ? 1.0 : 0.0) > 0) return point;

    // Columns that belong to other components are zero here.
    std::vector<Index> kept;
    for (Index t = 0; t < std::ssize(start.d); ++t) {
        if (std::ranges::any_of(submatrix->col_ids, [&](Index j) { return start.v(j, t) != 0; }))
            kept.push_back(t);
    }
    const auto factor = [&](const Side& side, MatrixView vectors,
                            const std::vector<std::int32_t>& ids) {
        const Vector roots = Vector::NullaryExpr(
            std::ssize(kept), [&](Index t) { return std::sqrt(start.d[kept[t]] * units.scale); });
        return tabulate<double>(context.team, side.size(), roots.size(), roots.size(),
                                [&](Index i, Index t) {
                                    return vectors(ids[i], kept[t]) * roots[t] *
                                           (side.root_penalty[i] * side.occupied[i]);
                                });
    };
    point.z = decompose(context, factor(rows, start.u, submatrix->row_ids),
                        factor(cols, start.v, submatrix->col_ids), std::ssize(kept));
    point.z.truncate(full_rank);

    const auto offsets = [&](const Side& side, std::span<const double> given,
                             const std::vector<std::int32_t>& ids, Vector& out) {
        if (!side.has_offsets || given.empty()) return;
        for (Index i = 0; i < side.size(); ++i)
            out[i] = given[ids[i]] * units.scale * side.occupied[i];
    };
    offsets(rows, start.row_offsets, submatrix->row_ids, point.offsets.rows);
    offsets(cols, start.col_offsets, submatrix->col_ids, point.offsets.cols);
    if (has_offsets())
        point.offsets.mean = std::clamp((start.mean - units.center) * units.scale, -2.0, 2.0);
    return point;
}

}  // namespace fastsoftimpute::detail
