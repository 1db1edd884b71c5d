"""Standardising the rows and the columns of an incomplete matrix at once."""

import warnings
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from .. import _core
from ..core.arrays import Floats, as_count, as_floats, as_threads
from ..core.incomplete import Incomplete
from ..core.scaling import Scaling
from ..core.solve import ConvergenceWarning


class Margin(NamedTuple):
    """The rows' or the columns' centres and scales, and which of them are to be estimated."""

    center: Floats
    scale: Floats
    estimate_center: bool
    estimate_scale: bool


def biscale(
    X: Any,
    *,
    row_center: ArrayLike = True,
    row_scale: ArrayLike = True,
    col_center: ArrayLike = True,
    col_scale: ArrayLike = True,
    tol: float = 1e-6,
    max_iter: int = 1000,
    n_threads: int | None = None,
) -> Incomplete:
    """Return `X` with mean 0 and mean square 1 over the entries of each row and each column.

    The result's `scaling` holds the centres and scales and maps both ways. Fits of the result
    predict in the units of `X`.

    A row or column with no spread (empty, constant, or with one entry) gets no scale of its own:
    it takes 1, or the typical scale of its side when both sides are estimated. So does one whose
    scale collapses towards 0 because its conditions cannot be met.

    Args:
        X: An `Incomplete`, or anything that it takes. Its weights weight the moments.
        row_center, row_scale, col_center, col_scale: True estimates it, False leaves it out, and
            an array is used as it is.
        tol: Stop when an iteration moves the standardised values by less than this, as a root
            mean square. With one side alone, one iteration is exact.
        max_iter: The most iterations to run.
        n_threads: As in `soft_impute`.
    """
    X = Incomplete(X, n_threads=n_threads)
    if X.comm is not None:
        raise ValueError("biscale needs the whole matrix in one process")
    if X.scaling is not None:
        raise ValueError("X is already scaled; call biscale once, on the original values")
    scaling = estimate_scaling(
        X, (row_center, row_scale), (col_center, col_scale), tol, max_iter, n_threads
    )
    rows = X.rows
    values = scaling.standardise(rows, X.cols, X.values)
    scaled = Incomplete.from_triplets(rows, X.cols, values, X.shape, X.weights, n_threads=n_threads)
    scaled.scaling, scaled.axes = scaling, X.axes
    return scaled


def estimate_scaling(
    X: Incomplete,
    rows: tuple[ArrayLike, ArrayLike],
    cols: tuple[ArrayLike, ArrayLike],
    tol: float = 0.0,
    max_iter: int = 1,
    n_threads: int | None = None,
) -> Scaling:
    """Return the scaling for each side's `(center, scale)`, which are as in `biscale`."""
    if not tol >= 0:
        raise ValueError(f"tol must be at least 0, not {tol}")
    *vectors, change = _core.biscale(
        X._observed,
        as_margin(*rows, X.shape[0], "row"),
        as_margin(*cols, X.shape[1], "col"),
        tol,
        as_count(max_iter, "max_iter", 1),
        as_threads(n_threads),
    )
    warn_unless_settled(change, tol, max_iter, stacklevel=4)
    return Scaling(*vectors)


def warn_unless_settled(change: float, tol: float, max_iter: int, stacklevel: int) -> None:
    if not change <= tol:
        warnings.warn(
            f"biscale has not converged: its last iteration moved the values by {change:.2g} "
            f"(tol={tol:g}). The scaling is still invertible. Raise max_iter={max_iter}, or leave "
            "out row_scale or col_scale.",
            ConvergenceWarning,
            stacklevel=stacklevel,
        )


def as_margin(center: ArrayLike, scale: ArrayLike, count: int, side: str) -> Margin:
    centers, estimate_center = _start(center, 0.0, count, f"{side}_center")
    scales, estimate_scale = _start(scale, 1.0, count, f"{side}_scale")
    if (scales <= 0).any():
        raise ValueError(f"{side}_scale must be above 0, but holds {scales.min()}")
    return Margin(centers, scales, estimate_center, estimate_scale)


def _start(given: ArrayLike, neutral: float, count: int, name: str) -> tuple[Floats, bool]:
    """Return the vector to start from, and whether it is to be estimated."""
    if isinstance(given, bool | np.bool_):
        return np.full(count, neutral), bool(given)
    vector = as_floats(given, name)
    if vector.shape != (count,) or not np.isfinite(vector).all():
        raise ValueError(f"{name} must be True, False or {count} finite numbers")
    return vector, False
