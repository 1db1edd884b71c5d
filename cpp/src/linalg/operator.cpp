#include "linalg/operator.hpp"

namespace fastsoftimpute::detail {

namespace {

// Row i of the sparse part, times x.
double row_times(const Operator& w, Index i, const double* x) {
    const std::int32_t* index = w.pattern.index.data();
    const Index end = w.pattern.starts[i + 1];
    Eigen::Array4d sums = Eigen::Array4d::Zero();  // Four chains hide the addition's latency.
    Index e = w.pattern.starts[i];
    for (; e + 4 <= end; e += 4) {
        sums += Eigen::Array4d::Map(w.values + e) *
                Eigen::Array4d(x[index[e]], x[index[e + 1]], x[index[e + 2]], x[index[e + 3]]);
    }
    double rest = 0;
    for (; e < end; ++e) rest += w.values[e] * x[index[e]];
    return sums.sum() + rest;
}

// The stored matrix's transpose times the vector whose elements are element(i).
template <class Element>
Vector add_up_rows(const Operator& w, double cost, const Element& element) {
    const Index n = w.pattern.cols;
    Vector sums(n + w.rank);  // Sᵀy, then leftᵀy
    const auto add = [&](Index first, Index last, double* sum) {
        const std::int32_t* index = w.pattern.index.data();
        const double* values = w.values;
        for (Index i = first; i < last; ++i) {
            const double y = element(i);
            for (Index e = w.pattern.starts[i], end = w.pattern.starts[i + 1]; e < end; ++e)
                sum[index[e]] += values[e] * y;
            Vector::Map(sum + n, w.rank) += y * Vector::Map(w.left[i], w.rank);
        }
    };
    sum_over_rows(w.context, w.pattern, sums.size(), cost, sums.data(), add);
    return sums.head(n) + w.right.view(w.rank) * sums.tail(w.rank);
}

// Element i of the stored matrix times x.
auto product_with(const Operator& w, const Vector& x) {
    return [&w, &x, inner = Vector(w.right.view(w.rank).transpose() * x)](Index i) {
        return row_times(w, i, x.data()) + Vector::Map(w.left[i], w.rank).dot(inner);
    };
}

}  // namespace

Vector Operator::forward(const Vector& x) const {
    const auto element = product_with(*this, x);
    Vector y(pattern.rows);
    const Index parts = pattern.parts(0);
    const auto work = static_cast<double>(pattern.size() + pattern.rows * rank);
    context.team.parallel_for(parts, work, [&](Index part) {
        const Index last = pattern.split(part + 1, parts);
        for (Index i = pattern.split(part, parts); i < last; ++i) y[i] = element(i);
    });
    return y;
}

Vector Operator::backward(const Vector& y) const {
    return add_up_rows(*this, 2, [&](Index i) { return y[i]; });
}

// The time goes in reading the entries, so both products are made in one pass where they can be.
Vector Operator::gram_times(const Vector& x) const {
    return flipped ? forward(backward(x)) : add_up_rows(*this, 3, product_with(*this, x));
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
