"""Standardising a sparse matrix whose absent entries are zeros, without making it dense."""

import math
from typing import Any

import numpy as np
import scipy.sparse
from numpy.typing import ArrayLike

from ..core.arrays import as_count
from ..core.linalg import SparsePlusLowRank
from ..core.scaling import Scaling
from .biscaling import Margin, as_margin, warn_unless_settled

# A variance below this share of the terms that cancel in it is rounding error.
_LEAST_RELATIVE_VARIANCE = 1e-13


def biscale_sparse(
    S: Any,
    *,
    row_center: ArrayLike = True,
    row_scale: ArrayLike = True,
    col_center: ArrayLike = True,
    col_scale: ArrayLike = True,
    tol: float = 1e-6,
    max_iter: int = 1000,
) -> tuple[SparsePlusLowRank, Scaling]:
    """Do as `biscale` does for a complete matrix held in SciPy's sparse form.

    Returns the standardised matrix, as an operator for `partial_svd`, and the scaling. A row or
    column with no spread keeps the scale 1.
    """
    S = scipy.sparse.csr_array(S, dtype=np.float64)
    if 0 in S.shape or not np.isfinite(S.data).all():
        raise ValueError("S must have rows and columns, and finite values")
    squares = S.multiply(S)
    rows = as_margin(row_center, row_scale, S.shape[0], "row")
    cols = as_margin(col_center, col_scale, S.shape[1], "col")
    for _ in range(as_count(max_iter, "max_iter", 1)):
        cols, col_change = _update(S.T, squares.T, cols, rows)
        rows, row_change = _update(S, squares, rows, cols)
        if (change := math.sqrt(col_change + row_change)) <= tol:
            break
    warn_unless_settled(change, tol, max_iter, stacklevel=3)

    a, b = 1 / rows.scale, 1 / cols.scale
    scaled = S.multiply(a[:, None]).multiply(b)
    matrix = SparsePlusLowRank(scaled, -np.c_[a * rows.center, a], np.c_[b, b * cols.center])
    return matrix, Scaling(rows.center, cols.center, rows.scale, cols.scale)


def _update(S: Any, squares: Any, own: Margin, other: Margin) -> tuple[Margin, float]:
    """Meet the conditions on the rows of `S`. Also returns the mean square change in z."""
    center, scale, inverse, shift = own.center, own.scale, 1 / other.scale, other.center
    if own.estimate_center:
        center = (S @ inverse - shift @ inverse) / inverse.sum()
    if own.estimate_scale:
        # The mean over j of ((x - center - shift_j) / scale_j)², expanded to skip the zeros.
        w = inverse**2 / len(inverse)
        size = squares @ w + center**2 * w.sum() + shift**2 @ w
        variance = size - 2 * (center * (S @ w - shift @ w) + S @ (shift * w))
        scale = np.sqrt(np.where(variance > _LEAST_RELATIVE_VARIANCE * size, variance, 1))
    moves = ((center - own.center) * inverse.mean() / scale) ** 2 + np.log(scale / own.scale) ** 2
    return own._replace(center=center, scale=scale), float(moves.mean())
