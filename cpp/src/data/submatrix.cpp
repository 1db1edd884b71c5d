#include "data/submatrix.hpp"

#include <limits>
#include <numeric>

namespace fastsoftimpute::detail {
namespace {

// A tile's factors should fit in the last-level cache. Tiles pay only while a column keeps a few
// batches of entries in each.
Index tile_height(const Csr<double>& x) {
    const double for_full_batches = 64 * static_cast<double>(x.rows) * static_cast<double>(x.cols) /
                                    static_cast<double>(std::max<Index>(1, x.size()));
    const double height = std::max(40'000.0, for_full_batches);
    const auto count = std::max<Index>(1, static_cast<Index>(static_cast<double>(x.rows) / height));
    return x.rows / count + 1;
}

Csr<double> restrict_to(Team& team, const Csr<double>& x, std::span<const std::int32_t> rows,
                        std::span<const std::int32_t> cols) {
    Csr<double> out(std::ssize(rows), std::ssize(cols));
    out.starts[0] = 0;
    for (Index i = 0; i < out.rows; ++i) {
        out.starts[i + 1] = out.starts[i] + x.starts[rows[i] + 1] - x.starts[rows[i]];
    }
    out.reserve(out.size(), x.weighted());
    // A table of all the columns would make each of many small components cost as much as the
    // whole.
    const bool by_table = out.size() > x.cols / 16;
    Buffer<std::int32_t> table(by_table ? x.cols : 0);
    for (std::int32_t j = 0; by_table && j < out.cols; ++j) table[cols[j]] = j;
    const auto renumber = [&](std::int32_t j) {
        return by_table
                   ? table[j]
                   : static_cast<std::int32_t>(std::ranges::lower_bound(cols, j) - cols.begin());
    };
    const Index parts = out.parts(0);
    team.parallel_for(parts, 3.0 * static_cast<double>(out.size()), [&](Index part) {
        out.for_part(part, parts, [&](Index i, Index e) {
            const Index from = x.starts[rows[i]] + e - out.starts[i];
            out.index[e] = renumber(x.index[from]);
            out.values[e] = x.values[from];
            if (x.weighted()) out.weights[e] = x.weights[from];
        });
    });
    return out;
}

std::shared_ptr<Submatrix> uncut(Team& team, const Layouts& layouts) {
    auto submatrix = std::make_shared<Submatrix>();
    submatrix->entries = layouts.entries;
    submatrix->summary = summary_of(team, layouts);
    submatrix->row_ids.resize(layouts.entries->rows);
    submatrix->col_ids.resize(layouts.entries->cols);
    std::iota(submatrix->row_ids.begin(), submatrix->row_ids.end(), 0);
    std::iota(submatrix->col_ids.begin(), submatrix->col_ids.end(), 0);
    return submatrix;
}

}  // namespace

std::shared_ptr<const Summary> summary_of(Team& team, const Layouts& layouts) {
    return layouts.summary.get(
        0, [&] { return std::make_shared<Summary>(summarise(team, *layouts.entries)); });
}

std::shared_ptr<const Submatrix> whole_matrix(Team& team, const Layouts& layouts) {
    return layouts.submatrices.get(-1, [&] { return uncut(team, layouts); });
}

std::shared_ptr<const Submatrix> cut_submatrix(Team& team, const Layouts& layouts, Index key,
                                               std::span<const std::int32_t> rows,
                                               std::span<const std::int32_t> cols) {
    return layouts.submatrices.get(key, [&]() -> std::shared_ptr<const Submatrix> {
        const Csr<double>& x = *layouts.entries;
        Index size = 0;
        for (const std::int32_t i : rows) size += x.starts[i + 1] - x.starts[i];
        // A few empty rows and columns cost less than a copy without them.
        const Index empty = x.rows + x.cols - std::ssize(rows) - std::ssize(cols);
        const bool in_place = size == x.size() && empty <= size / 200;
        const bool wide =
            cols.size() > 2 * rows.size() || (cols.size() > rows.size() && rows.size() <= 128);
        if (in_place && !wide) return whole_matrix(team, layouts);

        auto submatrix = in_place ? uncut(team, layouts) : std::make_shared<Submatrix>();
        if (!in_place) {
            submatrix->entries = std::make_shared<Csr<double>>(restrict_to(team, x, rows, cols));
            submatrix->row_ids.assign(rows.begin(), rows.end());
            submatrix->col_ids.assign(cols.begin(), cols.end());
        }
        if (wide) {
            submatrix->transposed = true;
            submatrix->entries =
                std::make_shared<Csr<double>>(transpose(team, *submatrix->entries));
            std::swap(submatrix->row_ids, submatrix->col_ids);
        }
        submatrix->summary = std::make_shared<Summary>(summarise(team, *submatrix->entries));
        return submatrix;
    });
}

template <class Real>
std::shared_ptr<const Tiles<Real>> Submatrix::tiles(Team& team, const Units& units) const {
    return std::get<Cache<Units, Tiles<Real>>>(cached).get(units, [&] {
        const Csr<double>& x = *entries;
        const Index height = tile_height(x);
        const Index count = x.rows / height + 1;
        const auto visit = [&](Index part, Index parts, const auto& emit) {
            const Units unit = units;
            const std::int32_t* index = x.index.data();
            const double* values = x.values.data();
            const double* weights = x.weights.data();
            for (Index i = x.split(part, parts), last = x.split(part + 1, parts); i < last; ++i) {
                const Index first_of_tile = i / height * x.cols;
                for (Index e = x.starts[i], end = x.starts[i + 1]; e < end; ++e) {
                    emit(first_of_tile + index[e], i, (values[e] - unit.center) * unit.scale,
                         weights ? weights[e] * unit.weight_scale : 1);
                }
            }
        };
        return std::make_shared<Tiles<Real>>(Tiles<Real>{
            count,
            sort_into_rows<Real>(team, count * x.cols, x.rows, x.size(), x.weighted(), visit)});
    });
}

template <class Real>
std::shared_ptr<const Panels<Real>> Submatrix::panels(Team& team, const Units& units) const {
    return std::get<Cache<Units, Panels<Real>>>(cached).get(units, [&] {
        const Csr<double>& x = *entries;
        const Index span = panel_span(x.cols);
        const Index count = (x.cols + span - 1) / span;
        Buffer<Real> cells(count * x.rows * span);
        const auto cost = static_cast<double>(2 * x.cols);
        team.for_ranges(x.rows, Panels<Real>::height, cost, [&](Index begin, Index end) {
            const Units unit = units;
            Buffer<Real> row(count * span);
            for (Index i = begin; i < end; ++i) {
                std::ranges::fill(row.span(), std::numeric_limits<Real>::quiet_NaN());
                for (Index e = x.starts[i], last = x.starts[i + 1]; e < last; ++e)
                    row[x.index[e]] = static_cast<Real>((x.values[e] - unit.center) * unit.scale);
                for (Index panel = 0; panel < count; ++panel)
                    std::copy_n(&row[panel * span], span, &cells[(panel * x.rows + i) * span]);
            }
        });
        return std::make_shared<Panels<Real>>(Panels<Real>{x.rows, span, count, std::move(cells)});
    });
}

template std::shared_ptr<const Panels<float>> Submatrix::panels(Team&, const Units&) const;
template std::shared_ptr<const Panels<double>> Submatrix::panels(Team&, const Units&) const;
template std::shared_ptr<const Tiles<float>> Submatrix::tiles(Team&, const Units&) const;
template std::shared_ptr<const Tiles<double>> Submatrix::tiles(Team&, const Units&) const;

}  // namespace fastsoftimpute::detail
