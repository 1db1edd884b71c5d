#include "linalg/operator.hpp"

namespace fastsoftimpute::detail {

Vector Operator::forward(const Vector& x) const {
    const Vector inner = right.view(rank).transpose() * x;
    Vector y(pattern.rows);
    const Index parts = pattern.parts(0);
    const auto work = static_cast<double>(pattern.size() + pattern.rows * rank);
    context.team.parallel_for(parts, work, [&](Index part) {
        const Index first = pattern.split(part, parts);
        const Index last = pattern.split(part + 1, parts);
        const std::int32_t* index = pattern.index.data();
        // NOLINTNEXTLINE(clang-analyzer-core.*): it loses track of Eigen's product on the stack.
        y.segment(first, last - first).noalias() =
            left.view(rank).middleRows(first, last - first) * inner;
        for (Index i = first; i < last; ++i) {
            Eigen::Array4d sums =
                Eigen::Array4d::Zero();  // Four chains hide the addition's latency.
            Index e = pattern.starts[i];
            for (; e + 4 <= pattern.starts[i + 1]; e += 4) {
                sums +=
                    Eigen::Array4d::Map(values + e) *
                    Eigen::Array4d(x[index[e]], x[index[e + 1]], x[index[e + 2]], x[index[e + 3]]);
            }
            for (; e < pattern.starts[i + 1]; ++e) y[i] += values[e] * x[index[e]];
            y[i] += sums.sum();
        }
    });
    return y;
}

Vector Operator::backward(const Vector& y) const {
    Vector sums(pattern.cols + rank);  // Sᵀy, then leftᵀy
    const auto add = [&](Index first, Index last, double* sum) {
        const std::int32_t* index = pattern.index.data();
        const double* value = values;
        for (Index i = first; i < last; ++i) {
            const double factor = y[i];
            for (Index e = pattern.starts[i], end = pattern.starts[i + 1]; e < end; ++e) {
                sum[index[e]] += value[e] * factor;
            }
        }
        Vector::Map(sum + pattern.cols, rank).noalias() =
            left.view(rank).middleRows(first, last - first).transpose() *
            y.segment(first, last - first);
    };
    sum_over_rows(context, pattern, sums.size(), 2, sums.data(), add);
    return sums.head(pattern.cols) + right.view(rank) * sums.tail(rank);
}

Block<double> Operator::forward(const Block<double>& x) const {
    Block<double> y = Sparse(context, pattern, values).times(x);
    add_product(context, left, cross(context.replicated(), right, rank, x, x.width()), y);
    return y;
}

Block<double> Operator::backward(const Block<double>& y) const {
    Block<double> x = Sparse(context, pattern, values).transposed_times(y);
    add_product(context, right, cross(context, left, rank, y, y.width()), x);
    return x;
}

}  // namespace fastsoftimpute::detail
