// The problem on one submatrix, in solver units, and a point of that problem.
#pragma once

#include <optional>

#include "data/submatrix.hpp"
#include "fastsoftimpute/result.hpp"
#include "linalg/block.hpp"
#include "objective/shrinkage.hpp"

namespace fastsoftimpute::detail {

// Refuses a rank past the limit, or one that memory plainly cannot hold.
void require_rank(Index rank, double bytes_for_each);

// The diagonals of D_r and D_c for the whole matrix; empty when they are 1.
struct PenaltyWeights {
    std::vector<double> rows, cols;
};

// The rows, or the columns.
struct Side {
    Context context;  // Its sums run over all of this side, wherever that is held.
    Vector mass;      // The total weight of the cells of each.
    Vector penalty;   // D
    Vector inverse_penalty, root_penalty, inverse_root_penalty;
    Vector background;  // p or q, if the problem has them.
    Vector occupied;    // 1 where there are entries, else 0
    double occupied_count = 0;
    bool weighted = false;
    bool has_offsets = false;
    std::vector<Index> chunks;  // Boundaries of runs of about equal work.

    Index size() const { return mass.size(); }
    const double* metric() const { return weighted ? penalty.data() : nullptr; }
    const double* inverse_metric() const { return weighted ? inverse_penalty.data() : nullptr; }
};

// Vectors that are not fitted are zero.
struct OffsetValues {
    double mean = 0;
    Vector rows, cols;
};

// z is D_r^½ Z D_c^½, whose singular values are the ones penalised.
struct Point {
    LowRank z;
    OffsetValues offsets;
};

struct Subproblem {
    Subproblem(const Context& on, std::shared_ptr<const Submatrix> part, const Problem& problem,
               const PenaltyWeights& weights);

    Context context;
    std::shared_ptr<const Submatrix> submatrix;
    Side rows, cols;
    Units units;
    Shrinkage shrinkage{};
    double offset_ridge = 0;
    double entry_count = 0;  // Over all processes, as are the next two.
    double total_mass = 0;
    Index full_rank = 0;
    double lipschitz = 1;  // An L for which ½L‖change in z‖² bounds the curvature of the loss.
    bool has_background = false;
    bool dense = false;     // The sweeps work on every cell. Chunks of columns are then panels.
    bool constant = false;  // Every entry is units.center.

    const Csr<double>& entries() const { return *submatrix->entries; }
    // The mean weight of a cell, counting gaps as 0: the loss's curvature along a typical
    // direction.
    double density() const { return total_mass / (rows.occupied_count * cols.occupied_count); }
    bool has_offsets() const { return rows.has_offsets || cols.has_offsets; }
    bool has_entry_weights() const { return entries().weighted(); }

    // Rough cycles for a pass over the entries along one side, with factors of this width.
    double pass_cost(const Side& side, Index width) const {
        const Index each_row = has_background ? width / 2 : 8;
        return static_cast<double>((entries().size() + each_row * side.size()) * width) / 4;
    }

    // The sum of term(begin, end) over the chunks of rows, on all the processes.
    template <class Term>
    double sum_over_chunks(Index width, const Term& term) const {
        Vector terms(std::ssize(rows.chunks) - 1);
        context.team.parallel_for(terms.size(), pass_cost(rows, width), [&](Index chunk) {
            terms[chunk] = term(rows.chunks[chunk], rows.chunks[chunk + 1]);
        });
        return context.sum(terms.sum());
    }

    // ½ loss + Σ p(d) + ½ρ‖offsets‖², where loss = Σ w · error².
    double objective(double loss, const Vector& d, double offset_squares) const;
    double squares(const OffsetValues& offsets) const;
    double to_user_objective(double value) const {
        return value / units.scale / units.scale / units.weight_scale;
    }

    // This submatrix's part of a model of the whole matrix, or zero.
    Point point_from(const std::optional<ModelView>& model) const;
};

// What a solver returns. Its numbers are in solver units.
struct Solution {
    Point point;
    double loss = 0;
    double slack = 0;  // At least objective − minimum.
    double stationarity = 0;
    Stop stop = Stop::converged;
};

}  // namespace fastsoftimpute::detail
