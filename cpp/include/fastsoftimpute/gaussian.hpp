// A multivariate normal distribution for the rows of a dense table in which NaN marks a gap.
#pragma once

#include <span>
#include <vector>

#include "fastsoftimpute/matrix.hpp"
#include "fastsoftimpute/options.hpp"

namespace fastsoftimpute {

struct GaussianView {
    std::span<const double> mean;
    MatrixView covariance;  ///< Positive definite.
};

struct GaussianRows {
    MatrixView values;
    /// Empty, or of the shape of `values`: a gap with a finite number here lies below it.
    MatrixView upper = {};
    /// Empty, or one for each row, at least 0. Only fitting reads them.
    std::span<const double> weights = {};
};

/// The covariance is (Σ w E[(x − mean)(x − mean)ᵀ] + weight · covariance) / (Σ w + weight).
struct GaussianPrior {
    MatrixView covariance;
    double weight = 1;
    bool fixed_mean = false;  ///< Whether the mean stays that of the start.
};

struct FittedGaussian {
    std::vector<double> mean;
    Matrix covariance;
    Index iterations = 0;
};

/// Expectation maximisation from `start`. It ends when the estimated distance to the maximum, in
/// standard deviations, is under the tolerance. Also reads max_iterations, threads and heartbeat.
FittedGaussian fit_gaussian(const GaussianRows& rows, const GaussianPrior& prior,
                            const GaussianView& start, const Options& options = {});

struct Conditional {
    Matrix means;                     ///< The table, with each gap's expected value.
    Matrix variances;                 ///< 0 at observed cells. Empty unless asked for.
    std::vector<double> log_density;  ///< Of each row's observed cells.
};

/// Each row's gaps given its own observed cells. Reads threads and heartbeat.
Conditional condition(const GaussianView& gaussian, const GaussianRows& rows, bool variances,
                      const Options& options = {});

}  // namespace fastsoftimpute
