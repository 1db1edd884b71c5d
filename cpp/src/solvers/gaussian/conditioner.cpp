#include "solvers/gaussian/conditioner.hpp"

#include <cmath>
#include <numbers>
#include <utility>

#include "runtime/message.hpp"

namespace fastsoftimpute::detail {
namespace {

const double log_two_pi = std::log(2 * std::numbers::pi);

Small with_padding(const Small& square) {
    Small out = Small::Zero(padded(square.rows()), square.cols());
    out.topRows(square.rows()) = square;
    return out;
}

// A standard normal below β has the mean −ratio and the variance 1 − ratio (ratio + β).
struct Tail {
    double ratio, log_mass;
};

Tail tail_below(double beta) {
    const double log_height = -(beta * beta + log_two_pi) / 2;
    if (beta < -30) {  // Φ underflows: the continued fraction for Mills' ratio
        const double ratio = -beta - 1 / (beta + 2 / beta);
        return {ratio, log_height - std::log(ratio)};
    }
    const double mass = std::erfc(-beta / std::numbers::sqrt2) / 2;
    return {std::exp(log_height) / mass, std::log(mass)};
}

}  // namespace

std::optional<Normal> Normal::of(const Context& context, const Vector& mean,
                                 const Small& covariance) {
    if (!covariance.allFinite() || !(covariance.diagonal().minCoeff() > 0)) return {};
    // `whiten` raises the diagonal until it succeeds, which shows in the first pivot.
    const Whitening root = whiten(context, covariance, 1e-15);
    if (root.factor(0, 0) * root.factor(0, 0) > (1 + 1e-9) * covariance(0, 0)) return {};
    return Normal{mean, with_padding(covariance),
                  with_padding(times(context, root.inverse, root.inverse.transpose())),
                  root.inverse, 2 * root.factor.diagonal().array().log().sum()};
}

Normal Normal::checked(const Context& context, const GaussianView& gaussian, Index size) {
    require(size > 0, "the table has no columns");
    require(std::ssize(gaussian.mean) == size && gaussian.covariance.rows == size &&
                gaussian.covariance.cols == size,
            "the mean and the covariance must match the table's ", size, " columns");
    const Vector mean = Eigen::Map<const Vector>(gaussian.mean.data(), size);
    require(mean.allFinite(), "the mean must be finite");
    auto normal = of(context, mean, Eigen::Map<const Small>(gaussian.covariance.data, size, size));
    if (!normal) throw std::invalid_argument("the covariance must be positive definite");
    return std::move(*normal);
}

Conditioner::Conditioner(const Context& context, const Normal& normal, const GaussianRows& rows)
    : kernels_(context.level.doubles),
      normal_(normal),
      rows_(rows),
      width_(padded(rows.values.cols)),
      sides_(width_ * systems),
      centred_(width_ * systems, 0),
      weights_(width_ * systems),
      products_(width_ * systems) {}

void Conditioner::complete(Batch batch, bool inverted, const Sink& sink) {
    factorise(batch);
    const bool limited = batch.front().form == Form::limited;
    std::size_t turns = 0;
    for (const Group& group : batch) turns = std::max(turns, group.rows.size());
    for (std::size_t turn = 0; turn < turns; ++turn) {
        solve_rows(batch, turn);
        if (limited) kernels_.invert(matrices_.data(), size_);
        for (Index lane = 0; lane < std::ssize(batch); ++lane) {
            const Group& group = batch[lane];
            if (turn >= group.rows.size()) continue;
            if (limited) cut_off(group, lane);
            sink(group.rows[turn], &centred_[lane * width_], log_densities_[lane]);
        }
    }
    if (inverted && !limited) kernels_.invert(matrices_.data(), size_);
}

// Smaller systems are extended by the identity, which changes no bit of their solutions.
void Conditioner::factorise(Batch batch) {
    size_ = std::ssize(batch.front().cells);
    if (matrices_.size() < size_ * size_ * systems) {
        matrices_ = Buffer<double>(size_ * size_ * systems);
    }
    const bool observed = batch.front().form == Form::observed;
    const Small& source = observed ? normal_.covariance : normal_.precision;
    for (Index a = 0; a < size_; ++a) {
        for (Index lane = 0; lane < systems; ++lane) {
            double* row = &matrices_[a * size_ * systems + lane];
            if (lane < std::ssize(batch) && a < std::ssize(batch[lane].cells)) {
                const std::int32_t* cells = batch[lane].cells.data();
                const double* from = &source(0, cells[a]);
                for (Index b = 0; b <= a; ++b) row[b * systems] = from[cells[b]];
            } else {
                for (Index b = 0; b <= a; ++b) row[b * systems] = a == b ? 1 : 0;
            }
        }
    }
    kernels_.factorise(matrices_.data(), size_);

    for (Index lane = 0; lane < std::ssize(batch); ++lane) {  // |S_OO| = |S| |P_MM|
        double sum = observed ? 0 : normal_.log_determinant;
        double product = 1;
        for (Index a = 0; a < size_; ++a) {
            product *= inverse(lane, a, a);
            if (product < 1e-100 || product > 1e100) sum -= std::log(std::exchange(product, 1));
        }
        const Index cells = std::ssize(batch[lane].cells);
        const auto seen = static_cast<double>(observed ? cells : rows_.values.cols - cells);
        log_determinants_[lane] = sum - std::log(product) + seen * log_two_pi;
    }
}

void Conditioner::multiply(const Small& symmetric, const double* rows, Index count) {
    kernels_.product({rows, width_, 1, symmetric.data(), width_, products_.data(), width_, count,
                      width_, symmetric.cols(), false});
}

// With x zero in the gaps: x_M = −P_MM⁻¹ (P x)_M, or x_M = S_MO S_OO⁻¹ x_O.
void Conditioner::solve_rows(Batch batch, std::size_t turn) {
    const Index cols = rows_.values.cols;
    const bool observed = batch.front().form == Form::observed;
    const auto each_lane = [&](const auto& body) {
        for (Index lane = 0; lane < std::ssize(batch); ++lane) {
            if (turn < batch[lane].rows.size()) body(lane, batch[lane].cells, lane * width_);
        }
    };
    Index count = 0;
    each_lane([&](Index lane, auto /*cells*/, Index at) {
        const Eigen::Map<const Vector> row(rows_.values.data + batch[lane].rows[turn] * cols, cols);
        double* centred = &centred_[at];
        const double* mean = normal_.mean.data();
        for (Index j = 0; j < cols; ++j) {
            const double x = row[j] - mean[j];
            centred[j] = std::isnan(x) ? 0 : x;
        }
        count = lane + 1;
    });
    if (!observed) multiply(normal_.precision, centred_.data(), count);
    const Buffer<double>& known = observed ? centred_ : products_;
    std::fill_n(sides_.data(), size_ * systems, 0);
    each_lane([&](Index lane, auto cells, Index at) {
        for (Index a = 0; a < std::ssize(cells); ++a) {
            sides_[a * systems + lane] = known[at + cells[a]];
        }
    });
    kernels_.substitute(matrices_.data(), size_, sides_.data());

    if (observed) {
        std::fill_n(weights_.data(), count * width_, 0);
        each_lane([&](Index lane, auto cells, Index at) {
            for (Index a = 0; a < std::ssize(cells); ++a) {
                weights_[at + cells[a]] = sides_[a * systems + lane];
            }
        });
        multiply(normal_.covariance, weights_.data(), count);
    }
    each_lane([&](Index lane, auto cells, Index at) {
        Eigen::Map<Vector> centred(&centred_[at], width_);
        const Eigen::Map<const Vector> product(&products_[at], width_);
        if (observed) {
            centred = product;
        } else {
            for (Index a = 0; a < std::ssize(cells); ++a) {
                centred[cells[a]] = -sides_[a * systems + lane];
            }
        }
        // Either way this is x_O · S_OO⁻¹ x_O.
        const double distance =
            centred.dot(Eigen::Map<const Vector>(&(observed ? weights_ : products_)[at], width_));
        log_densities_[lane] = -(distance + log_determinants_[lane]) / 2;
    });
}

// Each limit in turn gives its gap the moments of the cut-off normal, and the other gaps follow by
// regression on it. This is exact for one limit in a row, and assumed-density filtering for more.
void Conditioner::cut_off(const Group& group, Index lane) {
    const auto cells = group.cells;
    double* centred = &centred_[lane * width_];
    double* column = weights_.data();
    for (Index c = 0; c < std::ssize(cells); ++c) {
        const double limit = rows_.upper(group.rows[0], cells[c]) - normal_.mean[cells[c]];
        if (!std::isfinite(limit)) continue;
        const double spread = std::sqrt(inverse(lane, c, c));
        const double beta = (limit - centred[cells[c]]) / spread;
        const Tail tail = tail_below(beta);
        const double lost = std::clamp(tail.ratio * (tail.ratio + beta), 0.0, 1 - 1e-6);
        log_densities_[lane] += tail.log_mass;
        for (Index a = 0; a < std::ssize(cells); ++a) column[a] = inverse(lane, c, a) / spread;
        for (Index a = 0; a < std::ssize(cells); ++a) {
            centred[cells[a]] -= tail.ratio * column[a];
            double* row = &matrices_[a * size_ * systems + lane];
            const double factor = lost * column[a];
            for (Index b = 0; b < std::ssize(cells); ++b) row[b * systems] -= factor * column[b];
        }
    }
}

std::array<double, systems> Conditioner::explained(Batch batch, Index j) {
    const double* column = &normal_.covariance(0, j);
    std::fill_n(sides_.data(), size_ * systems, 0);
    const auto each_cell = [&](const auto& body) {
        for (Index lane = 0; lane < std::ssize(batch); ++lane) {
            double* side = &sides_[lane];
            for (const std::int32_t cell : batch[lane].cells) {
                body(lane, *side, column[cell]);
                side += systems;
            }
        }
    };
    each_cell([](Index /*lane*/, double& side, double covariance) { side = covariance; });
    kernels_.substitute(matrices_.data(), size_, sides_.data());
    std::array<double, systems> sums{};
    each_cell([&](Index lane, double side, double covariance) { sums[lane] += side * covariance; });
    return sums;
}

}  // namespace fastsoftimpute::detail
