// The penalty p on a singular value, and its thresholding step.
#pragma once

#include <algorithm>
#include <cmath>

#include "fastsoftimpute/problem.hpp"

namespace fastsoftimpute::detail {

struct Shrinkage {
    Penalty kind;
    double lambda;
    double gamma;
    // A soft penalty's slope rises to λ (1 + headroom) as d goes from 0 to the knee.
    double headroom = 0, knee = 1;

    double value(double d) const {
        if (kind == Penalty::soft)
            return lambda * (d + headroom * (d < knee ? d * d / (2 * knee) : d - knee / 2));
        if (kind == Penalty::hard) return lambda * lambda / 2;
        const double capped = std::min(d, gamma * lambda);
        return lambda * capped - capped * capped / (2 * gamma);
    }

    // p′(d). A concave p lies below its tangent, so a ridge of this size on the factors bounds it.
    double slope(double d) const {
        if (kind == Penalty::soft) return lambda * (1 + headroom * std::min(1.0, d / knee));
        return kind == Penalty::hard ? 0 : std::max(0.0, lambda - d / gamma);
    }

    // The largest σ that step() maps to 0.
    double threshold(double curvature) const {
        return lambda / (kind == Penalty::hard ? std::sqrt(curvature) : curvature);
    }

    // The d that minimises ½ · curvature · (d − σ)² + p(d), for σ above the threshold.
    double step(double sigma, double curvature) const {
        if (kind == Penalty::hard) return sigma;
        const double shrunk = sigma - lambda / curvature;
        return kind == Penalty::soft ? shrunk
                                     : std::min(sigma, shrunk / (1 - 1 / (gamma * curvature)));
    }
};

}  // namespace fastsoftimpute::detail
