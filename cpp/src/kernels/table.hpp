// The kernels at whatever level the including file is compiled for.
#pragma once

#include "kernels/cholesky.hpp"
#include "kernels/dense.hpp"
#include "kernels/descent.hpp"
#include "kernels/rotations.hpp"
#include "kernels/sparse.hpp"

namespace fastsoftimpute::detail {
namespace {  // NOLINT(cert-dcl59-cpp,misc-anonymous-namespace-in-header)

template <class Real>
constexpr Kernels<Real> table = {gradient<Real>,
                                 curvature<Real>,
                                 multiply<Real>,
                                 scatter<Real>,
                                 gram<Real>,
                                 start_descent<Real>,
                                 continue_descent<Real>,
                                 finish_descent<Real>,
                                 product<Real>,
                                 residuals<Real>,
                                 update_and_multiply<Real>,
                                 rotate<Real>,
                                 moments<Real>,
                                 extrapolate<Real>,
                                 factorise<Real>,
                                 substitute<Real>,
                                 invert<Real>};

}  // namespace
}  // namespace fastsoftimpute::detail
