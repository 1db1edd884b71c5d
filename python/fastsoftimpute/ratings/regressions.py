"""The regression that gives a user's factors from frozen items, or an item's from frozen users."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .. import _core
from ..core.arrays import Floats, as_threads
from ..core.incomplete import Incomplete
from .matrices import revalued

Reals = NDArray[np.floating[Any]]

MOST_STEPS = 500
# The fall in a row's gradient at which it counts as solved, by the bytes in a number.
_TOLERANCES = {4: 1e-4, 8: 1e-7}


class Solved(NamedTuple):
    """Each row's a, its variances over that of the noise, and the expected loss at the start."""

    rows: Reals
    variances: Reals
    loss: float


@dataclass(frozen=True, eq=False)
class Regressions:
    """Row i takes the a that minimises

        Σ_j w_ij E(x_ij - a · b_j)² + Σ_t precision_it (a_t - prior_it)²,

    where b_j has the mean `basis[j]` and the independent `variances[j]`, if any. `prior` and
    `precision` broadcast over the rows, and an infinite precision holds a_t at its prior. The
    arithmetic is in the type of `basis`.
    """

    basis: Reals
    variances: Reals | None
    prior: Reals | float
    precision: Reals

    def solve(
        self,
        X: Incomplete,
        n_threads: int | None,
        start: Reals | None = None,
        steps: int = MOST_STEPS,
        noise: float = 0.0,
        columns_across: Any = None,
    ) -> Solved:
        """Solve each row of `X` from its own entries alone, by conjugate gradients.

        With fewer `steps` than would solve it, the curvatures may be taken to three digits.
        `columns_across` is a communicator whose processes each hold some columns of every row.
        """
        shape, kind = (X.shape[0], self.basis.shape[1]), self.basis.dtype
        prior, first = (
            np.ascontiguousarray(np.broadcast_to(np.asarray(array, kind), shape))
            for array in (self.prior, self.prior if start is None else start)
        )
        precision = np.ascontiguousarray(self.precision, kind)
        problem = X._observed, self.basis, self.variances, prior, precision, first, noise
        settings = steps, _TOLERANCES[kind.itemsize], steps < MOST_STEPS, as_threads(n_threads)
        return Solved(*_core.regress_rows(*problem, *settings, columns_across))

    def contributions(self, X: Incomplete, target: Reals) -> Floats:
        """Return what each entry of the one row of `X` adds to a · `target`, beyond the prior.

        With the curvature A, that is w_j (x_j - prior · b_j) b_j · A⁻¹ target.
        """
        adjoint = Regressions(self.basis, self.variances, target / self.precision, self.precision)
        zeros = revalued(X, np.zeros(X.nnz), X.weights)
        (direction,) = adjoint.solve(zeros, 1, start=np.zeros_like(target)).rows
        basis = self.basis[X.cols].astype(np.float64)
        surprises = X.values - (basis * self.prior).sum(axis=1)
        return np.asarray(
            (1.0 if X.weights is None else X.weights) * surprises * (basis @ direction)
        )
