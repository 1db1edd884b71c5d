// A part of a matrix, or all of it, laid out for the solvers.
#pragma once

#include <compare>
#include <span>
#include <vector>

#include "data/layouts.hpp"
#include "data/summary.hpp"

namespace fastsoftimpute::detail {

// The solvers see x as (x − center) · scale and w as w · weight_scale, so that neither exceeds 1.
struct Units {
    double center = 0;
    double scale = 1;
    double weight_scale = 1;

    auto operator<=>(const Units&) const = default;
};

// The entries by column, in solver units. Rows are cut into tiles whose factors fit in cache: with
// n columns, sparse row t · n + j holds column j's entries in tile t.
template <class Real>
struct Tiles {
    Index count;
    Csr<Real> entries;
};

// How many columns go in a panel. Wide panels suit the products, and narrow ones the threads.
inline Index panel_span(Index cols) { return cols >= 768 ? 48 : 16; }

// Every cell in solver units, with NaN in the gaps. Columns are cut into panels, each stored row by
// row, so that a block of cells is contiguous whichever factor moves.
template <class Real>
struct Panels {
    static constexpr Index height = 64;  // The most rows in a block.

    Index rows, span, count;
    Buffer<Real> cells;

    const Real* at(Index row, Index panel) const {
        return cells.data() + (panel * rows + row) * span;
    }
};

struct Submatrix {
    std::shared_ptr<const Csr<double>> entries;
    std::shared_ptr<const Summary> summary;
    bool transposed = false;  // The columns are meant to be the short side.
    // The matrix's own number for each row and column of `entries`.
    std::vector<std::int32_t> row_ids, col_ids;

    template <class Real>
    std::shared_ptr<const Tiles<Real>> tiles(Team& team, const Units& units) const;
    template <class Real>
    std::shared_ptr<const Panels<Real>> panels(Team& team, const Units& units) const;

    std::tuple<Cache<Units, Tiles<float>>, Cache<Units, Tiles<double>>, Cache<Units, Panels<float>>,
               Cache<Units, Panels<double>>>
        cached;
};

std::shared_ptr<const Summary> summary_of(Team& team, const Layouts& layouts);

// The whole matrix as it is stored.
std::shared_ptr<const Submatrix> whole_matrix(Team& team, const Layouts& layouts);

// The given rows and columns, ascending, which must hold all of each other's entries. The submatrix
// is kept with the layouts under `key`, which is not negative.
std::shared_ptr<const Submatrix> cut_submatrix(Team& team, const Layouts& layouts, Index key,
                                               std::span<const std::int32_t> rows,
                                               std::span<const std::int32_t> cols);

}  // namespace fastsoftimpute::detail
