// Independent Lanczos recurrences on a symmetric matrix S, from random starts, and what they prove
// about its largest eigenvalue.
//
// The j-th Lanczos vector is p_j(S) x / ‖x‖, a unit vector. So if S v = μ v for a unit v, then
// |vᵀx| ≤ ‖x‖ / |p_j(μ)|. Beyond its largest root p_j rises, and once it is large at some θ there,
// a μ ≥ θ would need every start to be nearly orthogonal to v.
#pragma once

#include <vector>

#include "linalg/block.hpp"

namespace fastsoftimpute::detail {

template <class Real>
class Lanczos {
public:
    static constexpr Index width = gram_lanes;

    // Each start is uniform on a cube [−1, 1]ⁿ, or the projection of one on an invariant subspace.
    // Then P(|vᵀx| ≤ ε) ≤ √2 ε for each unit v in that subspace, by Ball's bound on a cube's
    // sections, and so all of them fall under ε with a chance of at most `risk`.
    Lanczos(Block<Real> starts, double theta, double risk)
        : current_(std::move(starts)),
          previous_(current_.rows(), width),
          next_(current_.rows(), width),
          sum_(current_.rows(), width),
          theta_(theta),
          needed_(normalise(current_) * std::sqrt(2.0) / std::pow(risk, 1.0 / width)) {}

    // multiply(x, out) sets out = S x.
    template <class Multiply>
    void step(const Multiply& multiply) {
        multiply(current_, next_);
        const Numbers back = steps_.empty() ? Numbers::Zero() : steps_.back().coupling;
        add(next_, -back, previous_);
        const Numbers diagonal = dots(next_, current_);
        add(next_, -diagonal, current_);
        add(sum_, value_.min(1e15).max(0), current_);
        steps_.push_back({diagonal, normalise(next_)});
        advance(theta_, steps_.size() - 1, before_, value_);
        std::swap(previous_, current_);
        std::swap(current_, next_);
    }

    // Whether no eigenvalue reaches `bound`, but for the risk.
    bool proves(double bound) const {
        Numbers before = Numbers::Zero();
        Numbers value = Numbers::Ones();
        Eigen::Array<bool, 1, width> open = needed_ > 1;
        for (std::size_t s = 0; s < steps_.size() && open.any(); ++s) {
            advance(bound, s, before, value);
            if ((open && !(value > 0)).any()) return false;  // A root lies past the bound.
            open = open && value < needed_;
        }
        return !open.any();
    }

    // Whether the last step found a Ritz value of at least θ.
    bool refutes() const { return (value_ <= 0).any(); }

    // Then x = Σ p_j(θ) q_j, the direction of conjugate gradients on θI − S, has xᵀSx ≥ θ xᵀx.
    Vector counterexample() const {
        Eigen::Index lane = 0;
        value_.minCoeff(&lane);
        return sum_.view(width).col(lane).template cast<double>().normalized();
    }

    double top_ritz_value() const {
        double top = 0;
        const Index count = std::ssize(steps_);
        for (Index t = 0; t < width && count > 0; ++t) {
            const auto diagonal = [&](Index s) { return steps_[s].diagonal[t]; };
            const auto coupling = [&](Index s) { return steps_[s].coupling[t]; };
            top = std::max(top, top_of_tridiagonal(Vector::NullaryExpr(count, diagonal),
                                                   Vector::NullaryExpr(count - 1, coupling)));
        }
        return top;
    }

private:
    using Numbers = Eigen::Array<double, 1, width>;  // One for each recurrence.
    using Row = Eigen::Array<Real, 1, width>;
    struct Step {
        Numbers diagonal, coupling;  // α and β
    };

    // p_{s+1} = ((x − α_s) p_s − β_{s−1} p_{s−1}) / β_s. A recurrence that has spanned an invariant
    // subspace has β = 0, and one that has grown past any need is scaled back into range.
    void advance(double x, std::size_t s, Numbers& before, Numbers& value) const {
        const Numbers back = s == 0 ? Numbers::Zero() : steps_[s - 1].coupling;
        const Numbers next = ((x - steps_[s].diagonal) * value - back * before) /
                             steps_[s].coupling.max(1e-30 * theta_);
        const Numbers scale = (1e100 / next.abs()).min(1);
        before = value * scale;
        value = next * scale;
    }

    static void add(Block<Real>& x, const Numbers& factors, const Block<Real>& z) {
        Row narrow;
        narrow = factors.template cast<Real>();
        for (Index j = 0; j < x.rows(); ++j)
            Row::MapAligned(x[j]) += Row::MapAligned(z[j]) * narrow;
    }

    static Numbers dots(const Block<Real>& x, const Block<Real>& z) {
        constexpr Index panel = 64;  // Bounds the rounding of float32 sums.
        Numbers sum = Numbers::Zero();
        for (Index first = 0; first < x.rows(); first += panel) {
            Row part = Row::Zero();
            for (Index j = first; j < std::min(x.rows(), first + panel); ++j)
                part += Row::MapAligned(x[j]) * Row::MapAligned(z[j]);
            sum += part.template cast<double>();
        }
        return sum;
    }

    static Numbers normalise(Block<Real>& x) {
        Numbers norms = dots(x, x).sqrt();
        const Row scales = (norms > 0).select(norms.inverse(), 0).template cast<Real>();
        for (Index j = 0; j < x.rows(); ++j) Row::MapAligned(x[j]) *= scales;
        return norms;
    }

    Block<Real> current_, previous_, next_, sum_;
    double theta_;
    Numbers needed_;  // ‖x‖ / ε
    std::vector<Step> steps_;
    Numbers before_ = Numbers::Zero(), value_ = Numbers::Ones();  // The last two p(θ).
};

}  // namespace fastsoftimpute::detail
