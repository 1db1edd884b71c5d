#include "fastsoftimpute/fold_in.hpp"

#include <Eigen/Cholesky>
#include <Eigen/Core>
#include <algorithm>
#include <cmath>
#include <stdexcept>
#include <string>

#include "linalg/block.hpp"

namespace fastsoftimpute {
namespace {

using Dense = Eigen::MatrixXd;
using Vector = Eigen::VectorXd;
using DenseMap = Eigen::Map<Dense>;

// Up to this many columns, all products between basis rows are tabulated once.
constexpr Index most_tabulated_columns = 256;
// Basis rows gathered for one update of a Gram matrix.
constexpr Index block_size = 128;
// A ridge below this share of the trace is lost in rounding, and Cholesky could fail.
constexpr double least_relative_ridge = 1e-14;

struct Row {
    std::span<const std::int32_t> cols;
    const double* values;
    const double* weights;  // or null

    Index size() const { return static_cast<Index>(cols.size()); }
    Index col(Index e) const { return cols[static_cast<std::size_t>(e)]; }
    double weight(Index e) const { return weights != nullptr ? weights[e] : 1.0; }
};

Row row_of(const Observed& data, Index i) {
    const auto begin = static_cast<std::size_t>(data.row_starts()[static_cast<std::size_t>(i)]);
    const auto end = static_cast<std::size_t>(data.row_starts()[static_cast<std::size_t>(i) + 1]);
    return {data.col_indices().subspan(begin, end - begin), data.values().data() + begin,
            data.weights().empty() ? nullptr : data.weights().data() + begin};
}

// What all rows share. Which form a row takes depends on that row alone, so its bits do too.
struct Columns {
    Columns(const FrozenColumns& frozen, const Observed& data)
        : given(frozen), basis(frozen.basis.data, frozen.basis.cols, frozen.basis.rows) {
        bool any_dual = false;
        bool any_nearly_full = false;
        for (Index i = 0; i < data.rows(); ++i) {
            const Row row = row_of(data, i);
            any_dual |= dual(row);
            any_nearly_full |= !dual(row) && nearly_full(row);
        }
        if (any_dual && basis.cols() <= most_tabulated_columns) kernel = basis.transpose() * basis;
        if (any_nearly_full) gram = basis * basis.transpose();
    }

    Index rank() const { return basis.rows(); }
    bool dual(const Row& row) const { return row.size() <= rank(); }
    bool nearly_full(const Row& row) const {
        return row.weights == nullptr && 2 * row.size() > basis.cols();
    }

    const FrozenColumns& given;
    Eigen::Map<const Dense> basis;  // rank × columns
    Dense kernel;                   // basisᵀ basis, or empty
    Dense gram;                     // basis basisᵀ, or empty
};

// With B the row's part of the basis, each form factors one matrix and solves for two right-hand
// sides, from the data and from the constant 1, after which α is a ratio of two numbers.
class RowSolver {
public:
    RowSolver(const Columns& columns, const detail::KernelSet& kernels)
        : columns_(columns),
          kernels_(kernels.doubles),
          rows_(block_size, columns.rank()),
          products_(columns.rank(), columns.rank()),
          system_(columns.rank() * columns.rank()),
          gathered_(columns.rank(), columns.rank()),
          data_(columns.rank()),
          ones_(columns.rank()) {}

    // Writes a, and returns α.
    double solve(const Row& row, Eigen::Map<Vector> factors) {
        if (row.size() == 0) return 0;
        const double ridge = columns_.given.ridge *
                             std::pow(static_cast<double>(row.size()), columns_.given.weighting);
        return columns_.dual(row) ? solve_dual(row, ridge, factors)
                                  : solve_primal(row, ridge, factors);
    }

private:
    double centred(const Row& row, Index e) const {
        return row.values[e] - columns_.given.center[static_cast<std::size_t>(row.col(e))];
    }

    bool has_offset() const { return columns_.given.offset_ridge.has_value(); }

    double offset(double slope, double curvature) const {
        curvature += columns_.given.offset_ridge.value_or(0);
        return has_offset() && curvature > 0 ? slope / curvature : 0;
    }

    // Replaces the lower triangle by L, and the right-hand sides b by L⁻¹ b.
    void factor(DenseMap& system) {
        if (Eigen::LLT<Eigen::Ref<Dense>>(system).info() != Eigen::Success) {
            throw std::invalid_argument("the column factors or the weights are too large to solve");
        }
        const auto lower = system.triangularView<Eigen::Lower>();
        lower.solveInPlace(data_.head(system.rows()));
        if (has_offset()) lower.solveInPlace(ones_.head(system.rows()));
    }

    // Returns L⁻ᵀ (data − α ones).
    auto substitute(const DenseMap& system, double alpha) {
        auto solution = data_.head(system.rows());
        solution -= alpha * ones_.head(system.rows());
        system.triangularView<Eigen::Lower>().transpose().solveInPlace(solution);
        return solution;
    }

    // a = Bᵀ (B Bᵀ + ridge W⁻¹)⁻¹ (x − α), in as many unknowns as the row has entries.
    double solve_dual(const Row& row, double ridge, Eigen::Map<Vector>& factors) {
        const Index size = row.size();
        DenseMap system(system_.data(), size, size);
        if (columns_.kernel.size() > 0) {
            for (Index e = 0; e < size; ++e) {
                const auto products = columns_.kernel.col(row.col(e));
                for (Index f = e; f < size; ++f) system(f, e) = products(row.col(f));
            }
        } else {
            for (Index e = 0; e < size; ++e) gathered_.col(e) = columns_.basis.col(row.col(e));
            system.setZero();
            system.selfadjointView<Eigen::Lower>().rankUpdate(gathered_.leftCols(size).transpose());
        }
        const double least = least_relative_ridge * system.trace();
        for (Index e = 0; e < size; ++e) {
            system(e, e) += std::max(ridge / row.weight(e), least);
            data_(e) = centred(row, e);
            ones_(e) = 1;
        }
        factor(system);
        const auto ones = ones_.head(size);
        const double alpha = offset(ridge * ones.dot(data_.head(size)), ridge * ones.squaredNorm());
        const auto dual = substitute(system, alpha);
        for (Index e = 0; e < size; ++e) factors += dual(e) * columns_.basis.col(row.col(e));
        return alpha;
    }

    // a = (Bᵀ W B + ridge)⁻¹ Bᵀ W (x − α), in as many unknowns as the rank.
    double solve_primal(const Row& row, double ridge, Eigen::Map<Vector>& factors) {
        double total = 0;
        double total_weight = 0;
        data_.setZero();
        ones_.setZero();
        for (Index e = 0; e < row.size(); ++e) {
            const double weighted = row.weight(e) * centred(row, e);
            total += weighted;
            total_weight += row.weight(e);
            data_ += weighted * columns_.basis.col(row.col(e));
            if (has_offset()) ones_ += row.weight(e) * columns_.basis.col(row.col(e));
        }
        if (columns_.rank() == 0) return offset(total, total_weight);

        DenseMap system(system_.data(), columns_.rank(), columns_.rank());
        const double trace = form_gram(row, system);
        system.diagonal().array() += std::max(ridge, least_relative_ridge * trace);
        factor(system);
        const double alpha = offset(total - ones_.dot(data_), total_weight - ones_.squaredNorm());
        factors = substitute(system, alpha);
        return alpha;
    }

    // Forms Bᵀ W B; for a nearly full row, as the whole Gram matrix less the gaps' part. Returns
    // the largest trace on the way, which sets the rounding error.
    double form_gram(const Row& row, DenseMap& system) {
        const bool by_gaps = columns_.nearly_full(row);
        Index held = 0;
        const auto flush = [&] {
            detail::add_outer_products(kernels_, rows_[0], rows_[0], held, columns_.rank(),
                                       products_);
            held = 0;
        };
        const auto add = [&](Index col, double weight) {
            Vector::Map(rows_[held++], columns_.rank()) =
                std::sqrt(weight) * columns_.basis.col(col);
            if (held == block_size) flush();
        };
        products_.clear(0, columns_.rank());
        if (by_gaps) {
            for (Index col = 0, e = 0; col < columns_.basis.cols(); ++col) {
                if (e < row.size() && row.col(e) == col) {
                    ++e;
                } else {
                    add(col, 1);
                }
            }
        } else {
            for (Index e = 0; e < row.size(); ++e) add(row.col(e), row.weight(e));
        }
        flush();
        const auto sum = products_.view(columns_.rank()).transpose();
        if (by_gaps) {
            system.triangularView<Eigen::Lower>() = columns_.gram - sum;
        } else {
            system.triangularView<Eigen::Lower>() = sum;
        }
        return by_gaps ? columns_.gram.trace() : system.trace();
    }

    const Columns& columns_;
    const detail::Kernels<double>& kernels_;
    detail::Block<double> rows_, products_;
    Vector system_;
    Dense gathered_;
    Vector data_;
    Vector ones_;
};

void check(const FrozenColumns& columns, const Observed& rows) {
    if (rows.cols() != columns.basis.rows) {
        throw std::invalid_argument("the new rows have " + std::to_string(rows.cols()) +
                                    " columns, but the fit has " +
                                    std::to_string(columns.basis.rows));
    }
    if (std::ssize(columns.center) != columns.basis.rows) {
        throw std::invalid_argument("center must hold one number for each column");
    }
    if (!(columns.ridge > 0 && std::isfinite(columns.ridge) && std::isfinite(columns.weighting) &&
          columns.offset_ridge.value_or(0) >= 0)) {
        throw std::invalid_argument("ridge must be above 0, and offset_ridge at least 0");
    }
}

}  // namespace

FoldedRows fold_in(const FrozenColumns& columns, const Observed& rows, const Options& options) {
    check(columns, rows);
    const Columns shared(columns, rows);
    const Index rank = shared.rank();
    FoldedRows folded{Matrix(rows.rows(), rank),
                      std::vector<double>(static_cast<std::size_t>(rows.rows()))};

    const auto width = static_cast<double>(rank + 1);
    const double length =
        static_cast<double>(rows.size()) / static_cast<double>(std::max<Index>(rows.rows(), 1));
    const double cost = 200 + length * width * std::min(length, width) / 4;
    const auto grain = static_cast<Index>(std::max(1.0, 3e5 / cost));
    const detail::KernelSet& kernels = detail::chosen_kernels();
    detail::Team team(options.threads, options.heartbeat);
    team.for_ranges(rows.rows(), grain, cost, [&](Index begin, Index end) {
        RowSolver solver(shared, kernels);
        for (Index i = begin; i < end; ++i) {
            const Eigen::Map<Vector> factors(folded.factors.data() + i * rank, rank);
            folded.offsets[static_cast<std::size_t>(i)] = solver.solve(row_of(rows, i), factors);
        }
    });
    return folded;
}

}  // namespace fastsoftimpute
