"""Errors of a fit, summed across the processes that share its rows."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..core.arrays import Floats
from ..core.fit import Fit
from ..core.incomplete import Incomplete


def sum_across(comm: Any, values: ArrayLike) -> Floats:
    """Add an array across the processes of an mpi4py communicator, or of None: this one alone."""
    mine = np.array(values, dtype=np.float64, order="C", ndmin=1)
    if comm is None:
        return mine
    total = np.empty_like(mine)
    comm.Allreduce(mine, total)
    return total


def total_weight(X: Incomplete, comm: Any = None) -> float:
    """Return the sum of the entries' weights, each 1 unless given."""
    return float(sum_across(comm, X.nnz if X.weights is None else X.weights.sum())[0])


class Validation:
    """Held-out cells, which score fits by their weighted RMSE in the units of the cells' values."""

    def __init__(
        self, cells: Any, shape: tuple[int, int], n_threads: int | None = None, comm: Any = None
    ) -> None:
        self._cells = Incomplete(cells, n_threads=n_threads)
        if sum_across(comm, self._cells.shape != shape)[0]:
            raise ValueError(
                "validation must have the shape of X"
                + (f", {shape}, not {self._cells.shape}" if comm is None else " on every process")
            )
        self._weight = total_weight(self._cells, comm)
        if self._weight == 0:
            raise ValueError("validation has no observed cells")
        self._rows, self._n_threads, self._comm = self._cells.rows, n_threads, comm

    def error(self, fit: Fit) -> float:
        cells, scaling = self._cells, self._cells.scaling
        if scaling is fit.scaling:  # no need to go to the user's units and back
            fit, scaling = replace(fit, scaling=None), None
        errors = fit.predict(self._rows, cells.cols, n_threads=self._n_threads)
        if scaling is not None:
            errors = scaling.standardise(self._rows, cells.cols, errors)
        errors -= cells.values
        errors *= errors
        if cells.weights is not None:
            errors *= cells.weights
        return math.sqrt(sum_across(self._comm, errors.sum())[0] / self._weight)
