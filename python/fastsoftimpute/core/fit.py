"""A fitted low-rank matrix, and what is known about its quality."""

from contextlib import nullcontext
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .. import _core
from .arrays import Floats, as_indices, as_threads
from .axes import Axes, column_order
from .incomplete import Incomplete, require_dense_fits
from .saving import Savable
from .scaling import Scaling
from .threads import serial_blas

Offsets = Literal["rows", "cols", "both"] | None
Method = Literal["soft", "unshrunk", "hard", "concave", "variational"]
StopReason = Literal["converged", "rank_max", "max_iter", "precision", "callback"]


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Fit(Savable):
    """The matrix `mean + row_offsets[:, None] + col_offsets + u @ diag(d) @ v.T`.

    Attributes:
        u, d, v: Orthonormal columns, and positive singular values in descending order.
        mean, row_offsets, col_offsets: 0, None and None where they were not fitted.
        scaling: The map back to the user's units, if the data came from `biscale`.
        method, lam, gamma, offset_ridge, weighting: The problem that was solved.
        row_penalty, col_penalty: The diagonals of the penalty's weights; None if `weighting` is 0.
        objective: The value of what was minimised.
        squared_error: The weighted sum of squared errors on the observed entries.
        gap: At least (objective - minimum) / objective. NaN unless `method` is "soft".
        stationarity: A scale-free residual that is 0 at a fixed point.
        stop_reason: "converged", or what ended the solve first.
        history: A record for each iteration, with the fields iteration, rank, objective, gap, step
            (the Frobenius norm of the change) and seconds. NaN marks what was not measured.
        axes: The labels of the frame that was fitted; None for other data.
    """

    u: Floats
    d: Floats
    v: Floats
    mean: float
    row_offsets: Floats | None
    col_offsets: Floats | None
    scaling: Scaling | None
    method: Method
    lam: float
    gamma: float | None
    offset_ridge: float
    weighting: float
    row_penalty: Floats | None
    col_penalty: Floats | None
    objective: float
    squared_error: float
    gap: float
    stationarity: float
    stop_reason: StopReason
    n_iter: int
    history: NDArray[np.void]
    axes: Axes | None = None

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.u), len(self.v)

    @property
    def rank(self) -> int:
        return len(self.d)

    @property
    def converged(self) -> bool:
        return self.stop_reason == "converged"

    @property
    def offsets(self) -> Offsets:
        """Which offsets were fitted."""
        if self.row_offsets is None:
            return None if self.col_offsets is None else "cols"
        return "rows" if self.col_offsets is None else "both"

    def predict(self, rows: ArrayLike, cols: ArrayLike, *, n_threads: int | None = None) -> Floats:
        """Return the values at the cells `(rows, cols)`, which broadcast against each other."""
        rows, cols = np.broadcast_arrays(*as_indices(rows, cols))
        values = _core.predict(self, rows.ravel(), cols.ravel(), as_threads(n_threads))
        values = values.reshape(rows.shape)
        return values if self.scaling is None else self.scaling.restore(rows, cols, values)

    def to_dense(self) -> Floats:
        """Return the whole fitted matrix, at the observed cells too."""
        require_dense_fits(self.shape)
        table = (self.u * self.d) @ self.v.T
        if self.row_offsets is not None:
            table += self.row_offsets[:, None]
        if self.col_offsets is not None:
            table += self.col_offsets
        if self.mean:
            table += self.mean
        if self.scaling is None:
            return table
        return self.scaling.restore(np.arange(len(self.u))[:, None], np.arange(len(self.v)), table)

    def complete(self, X: Any, *, n_threads: int | None = None) -> Floats:
        """Return `X` as a dense array: its observed values as they are, its gaps from the fit.

        If `X` is a frame and so was what was fitted, their columns are matched by name.
        """
        X = Incomplete(X, n_threads=n_threads)
        if X.shape != self.shape:
            raise ValueError(f"X has the shape {X.shape}, but the fit has {self.shape}")
        with serial_blas() if n_threads == 1 else nullcontext():
            table, rows = self.to_dense(), X.rows
        if order := column_order(self.axes, X.axes, "X"):
            table = table.take(order, axis=1)
        table[rows, X.cols] = (
            X.values if X.scaling is None else X.scaling.restore(rows, X.cols, X.values)
        )
        return table

    def __repr__(self) -> str:
        return (
            f"Fit(method={self.method!r}, shape={self.shape}, rank={self.rank}, "
            f"lam={self.lam:.6g}, objective={self.objective:.8g}, gap={self.gap:.2g}, "
            f"stop_reason={self.stop_reason!r})"
        )


def leading_terms(fit: Fit, rank: int) -> Fit:
    """Cut the factors to at most `rank` terms. The objective and the gap remain those of `fit`."""
    return replace(fit, u=fit.u[:, :rank].copy(), d=fit.d[:rank], v=fit.v[:, :rank].copy())
