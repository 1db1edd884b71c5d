// A model's values at given cells.
#include <Eigen/Core>

#include "fastsoftimpute/model.hpp"
#include "objective/checks.hpp"
#include "runtime/message.hpp"
#include "runtime/team.hpp"

namespace fastsoftimpute {
namespace {

template <class Int>
void predict_cells(const ModelView& model, std::span<const Int> rows, std::span<const Int> cols,
                   std::span<double> out, int threads) {
    using detail::require;
    detail::check_model(model);
    require(rows.size() == out.size() && cols.size() == out.size(),
            "rows, cols and out must be equally long");
    for (std::size_t e = 0; e < out.size(); ++e) {
        if (rows[e] >= 0 && rows[e] < model.u.rows && cols[e] >= 0 && cols[e] < model.v.rows)
            continue;
        throw std::out_of_range(detail::message("the index (", rows[e], ", ", cols[e],
                                                ") is outside the shape ", model.u.rows, " x ",
                                                model.v.rows));
    }
    const Index rank = std::ssize(model.d);
    const auto row = [rank](const double* matrix, Index i) {
        return Eigen::ArrayXd::Map(matrix + i * rank, rank);
    };
    detail::Team(threads).for_ranges(
        std::ssize(out), 8192, static_cast<double>(rank) / 2 + 5, [&](Index begin, Index end) {
            for (Index e = begin; e < end; ++e) {
                const Index i = rows[e];
                const Index j = cols[e];
                out[e] =
                    (row(model.u.data, i) * row(model.d.data(), 0) * row(model.v.data, j)).sum() +
                    model.mean + (model.row_offsets.empty() ? 0 : model.row_offsets[i]) +
                    (model.col_offsets.empty() ? 0 : model.col_offsets[j]);
            }
        });
}

}  // namespace

void predict(const ModelView& model, std::span<const std::int32_t> rows,
             std::span<const std::int32_t> cols, std::span<double> out, int threads) {
    predict_cells(model, rows, cols, out, threads);
}

void predict(const ModelView& model, std::span<const std::int64_t> rows,
             std::span<const std::int64_t> cols, std::span<double> out, int threads) {
    predict_cells(model, rows, cols, out, threads);
}

}  // namespace fastsoftimpute
