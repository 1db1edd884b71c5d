"""Counts and rearrangements of a matrix of events."""

import numpy as np
from numpy.typing import NDArray

from ..core.arrays import Floats
from ..core.incomplete import Incomplete
from .rows import entries_of, rows_of


def revalued(
    X: Incomplete, values: Floats, weights: Floats | None, n_threads: int | None = 1
) -> Incomplete:
    """Return a matrix with the cells of `X`, and other values and weights."""
    made = Incomplete.from_triplets(X.rows, X.cols, values, X.shape, weights, n_threads=n_threads)
    return Incomplete(made, comm=X.comm)


def row_counts(X: Incomplete) -> Floats:
    return np.diff(X.indptr).astype(np.float64)


def column_counts(X: Incomplete) -> Floats:
    """Return the entries in each column, on all processes together."""
    counts = np.zeros(X.shape[1])
    for start in range(0, X.nnz, 2**24):  # bincount copies its argument to a wider type
        counts += np.bincount(X.cols[start : start + 2**24], minlength=len(counts))
    return X.sum_across(counts)


def some_rows(X: Incomplete, rows: NDArray[np.intp], n_threads: int | None) -> Incomplete:
    """Return a matrix of these rows alone, on this process alone."""
    starts, at = entries_of(X.indptr, rows)
    own, shape = rows_of(starts), (len(rows), X.shape[1])
    weights = None if X.weights is None else X.weights[at]
    return X.from_triplets(own, X.cols[at], X.values[at], shape, weights, n_threads=n_threads)


def transposed(X: Incomplete, n_threads: int | None) -> Incomplete:
    """Return the transpose of this process's rows."""
    shape = X.shape[1], X.shape[0]
    return X.from_triplets(X.cols, X.rows, X.values, shape, X.weights, n_threads=n_threads)
