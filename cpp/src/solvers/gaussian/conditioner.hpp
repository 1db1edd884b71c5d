// The distribution of rows' gaps given their observed cells, a batch of patterns at a time.
#pragma once

#include <array>
#include <functional>
#include <optional>

#include "linalg/small.hpp"
#include "runtime/memory.hpp"
#include "solvers/gaussian/patterns.hpp"

namespace fastsoftimpute::detail {

// The length of a row of `size` numbers once it is padded for the kernels.
inline Index padded(Index size) { return (size + systems - 1) / systems * systems; }

// A Gaussian, with what conditioning needs of it.
struct Normal {
    Vector mean;
    Small covariance, precision;  // Each column is padded with zeros.
    Small whitening;              // W, with P = W Wᵀ
    double log_determinant;

    // Empty unless the covariance is positive definite, to within rounding.
    static std::optional<Normal> of(const Context& context, const Vector& mean,
                                    const Small& covariance);
    // Throws if `gaussian` does not suit a table with `size` columns.
    static Normal checked(const Context& context, const GaussianView& gaussian, Index size);
};

// One thread's workspace.
class Conditioner {
public:
    // Takes a row's number, its expected values less the mean, and its log density.
    using Sink = std::function<void(Index row, const double* centred, double log_density)>;

    Conditioner(const Context& context, const Normal& normal, const GaussianRows& rows);

    // Passes each row of the batch to `sink`. With `inverted`, inverse() may be called afterwards.
    void complete(Batch batch, bool inverted, const Sink& sink);

    // An element of the inverse of a group's system: the gaps' covariance, or else S_OO⁻¹.
    double inverse(Index lane, Index a, Index b) const {
        return matrices_[(a * size_ + b) * systems + lane];
    }

    // After complete(batch, false), in the observed form: S_jO S_OO⁻¹ S_Oj for each group.
    std::array<double, systems> explained(Batch batch, Index j);

private:
    void factorise(Batch batch);
    void solve_rows(Batch batch, std::size_t turn);
    void multiply(const Small& symmetric, const double* rows, Index count);
    void cut_off(const Group& group, Index lane);

    const Kernels<double>& kernels_;
    const Normal& normal_;
    const GaussianRows& rows_;
    Index width_;
    Index size_ = 0;
    Buffer<double> matrices_, sides_, centred_, weights_, products_;
    std::array<double, systems> log_determinants_{}, log_densities_{};
};

}  // namespace fastsoftimpute::detail
