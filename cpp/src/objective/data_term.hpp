// The loss, as the solvers see it. With one factor held fixed it is a least-squares problem for
// each row of the other, and a data term gives those problems' gradients and curvatures.
//
// Each call covers a run of rows, so the virtual call costs nothing beside the loops behind it.
#pragma once

#include <memory>

#include "objective/residual.hpp"

namespace fastsoftimpute::detail {

// Which factor moves: a for the rows, b for the columns.
enum class Axis : std::uint8_t { rows, cols };

// Rows [begin, end) of the moving factor, against one tile of the fixed one. Arrays that go with a
// run start at row `begin`. Adding over the tiles, and over the processes, gives the whole.
struct Run {
    Index tile, begin, end;
};

// A long row's curvature may be estimated from this many batches of its entries.
struct Sample {
    Index batches;
    std::uint32_t phase;  // Which ones.
};

template <class Real>
class DataTerm {
public:
    DataTerm() = default;
    DataTerm(const DataTerm&) = delete;
    DataTerm& operator=(const DataTerm&) = delete;
    virtual ~DataTerm() = default;

    virtual Index tiles() const = 0;

    // Adds minus the gradient at `own` to `out`, and returns twice the loss.
    virtual double descend(const Run& run, const Real* own, Real* out) const = 0;
    // Subtracts the Hessian times `direction` from `out`.
    virtual void subtract_hessian(const Run& run, const Real* direction, Real* out) const = 0;
    // Adds directionᵀ · Hessian · direction to `out`, one number for each row.
    virtual void add_curvature(const Run& run, const Real* direction, const Sample& sample,
                               Real* out) const = 0;

    // Only along the rows: the residual of the factors that the term was made from.
    virtual Residual<Real> residual() const = 0;
};

// The subproblem's loss. The term refers to `factors`, whose fixed side must not change meanwhile.
template <class Real>
std::unique_ptr<DataTerm<Real>> data_term(const Subproblem& sub, const Factors<Real>& factors,
                                          Axis axis, Precision precision = Precision::full);

// With a value for each entry, whichever way the sweeps work.
template <class Real>
Residual<Real> residual_of(const Subproblem& sub, const Factors<Real>& factors);

// Twice the loss, with no memory for each entry.
template <class Real>
double loss_of(const Subproblem& sub, const Factors<Real>& factors);

}  // namespace fastsoftimpute::detail
