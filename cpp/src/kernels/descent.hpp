// Kernels that step each row a towards the minimum of ½ Σ_j w (x − a·b_j)² + ½ D Σ_t ridge_t a_t².
// The preconditioner is the diagonal M = mass · curvature + D · ridge.
#pragma once

#include "kernels/simd.hpp"

namespace fastsoftimpute::detail {
namespace {  // NOLINT(cert-dcl59-cpp,misc-anonymous-namespace-in-header)

// Keeps 0/0 out of empty rows and unused dimensions.
template <class Real>
constexpr Real tiny = static_cast<Real>(sizeof(Real) == 4 ? 1e-30 : 1e-250);

template <class Real>
struct DescentRow {
    const Dimensions<Real>& dimension;
    Real mass, penalty;
    Real *a, *g, *p;

    FSI_INLINE DescentRow(const Descent<Real>& rows, Size i)
        : dimension(rows.dimensions),
          mass(static_cast<Real>(rows.mass[i])),
          penalty(static_cast<Real>(rows.penalty[i])),
          a(rows.own + i * rows.width),
          g(rows.slope + i * rows.width),
          p(rows.direction + i * rows.width) {}

    FSI_INLINE Vector<Real> ridge(Size t) const {
        return load(dimension.ridge + t) * penalty + load(dimension.flat_ridge + t);
    }
    FSI_INLINE Vector<Real> model(Size t) const { return load(dimension.curvature + t) * mass; }
    FSI_INLINE Vector<Real> diagonal(Size t) const { return model(t) + ridge(t) + tiny<Real>; }
    FSI_INLINE void move(Size t, Real step) const {
        store(a + t, load(a + t) + load(p + t) * load(dimension.relaxation + t) * step);
    }
};

template <class Real>
FSI_INLINE Real ratio(Real top, Real bottom) {
    return bottom > tiny<Real> ? top / bottom : 0;
}

template <class Real>
double start_descent(const Descent<Real>& rows, const Real* gradient) {
    double penalty = 0;
    for (Size i = 0; i < rows.count; ++i, gradient += rows.width) {
        const DescentRow<Real> row(rows, i);
        Vector<Real> decrement{};
        Vector<Real> squares{};
        for (Size t = 0; t < rows.width; t += lanes<Real>) {
            const auto a = load(row.a + t);
            const auto g = load(gradient + t) - row.ridge(t) * a;
            const auto scaled = g / row.diagonal(t);
            const auto searched = load(row.dimension.searched + t);
            store(row.a + t, a + scaled * load(row.dimension.fixed_step + t));
            store(row.g + t, g * searched);
            store(row.p + t, scaled * searched);
            decrement += g * (scaled * searched);
            squares += a * row.ridge(t) * a;
        }
        rows.decrement[i] = total<Real>(decrement);
        penalty += total<Real>(squares);
    }
    return penalty;
}

template <class Real>
void continue_descent(const Descent<Real>& rows, const Real* hessian_product) {
    for (Size i = 0; i < rows.count; ++i, hessian_product += rows.width) {
        const DescentRow<Real> row(rows, i);
        const auto hessian_p = [&](Size t) {
            return row.ridge(t) * load(row.p + t) -
                   load(hessian_product + t) * load(row.dimension.searched + t);
        };
        Vector<Real> bend{};
        for (Size t = 0; t < rows.width; t += lanes<Real>) bend += load(row.p + t) * hessian_p(t);
        const Real step = ratio(rows.decrement[i], total<Real>(bend));
        Vector<Real> decrement{};
        for (Size t = 0; t < rows.width; t += lanes<Real>) {
            row.move(t, step);
            const auto g = load(row.g + t) - hessian_p(t) * step;
            store(row.g + t, g);
            decrement += g * (g / row.diagonal(t));
        }
        // Once a row is solved, what is left of g is rounding, perhaps where the Hessian is
        // singular.
        const Real left = total<Real>(decrement);
        const Real going = left > rows.decrement[i] * Real(1e-6) ? 1 : 0;
        const Real carried = ratio(left, rows.decrement[i]);
        for (Size t = 0; t < rows.width; t += lanes<Real>) {
            const auto g = load(row.g + t) * going;
            store(row.g + t, g);
            store(row.p + t, g / row.diagonal(t) + load(row.p + t) * (carried * going));
        }
        rows.decrement[i] = left * going;
    }
}

template <class Real>
void finish_descent(const Descent<Real>& rows, const Real* curvature, Real trust) {
    for (Size i = 0; i < rows.count; ++i) {
        const DescentRow<Real> row(rows, i);
        Vector<Real> ridge{};
        Vector<Real> model{};
        for (Size t = 0; t < rows.width; t += lanes<Real>) {
            const auto p = load(row.p + t);
            ridge += p * row.ridge(t) * p;
            model += p * row.model(t) * p;
        }
        const Real least = trust * total<Real>(model);
        const Real bend = total<Real>(ridge) + (curvature[i] > least ? curvature[i] : least);
        const Real step = ratio(rows.decrement[i], bend);
        for (Size t = 0; t < rows.width; t += lanes<Real>) row.move(t, step);
    }
}

}  // namespace
}  // namespace fastsoftimpute::detail
