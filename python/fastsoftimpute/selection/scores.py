"""Errors on held-out cells, summed across the processes that share their rows."""

import math
from dataclasses import replace
from typing import Any

from ..core.axes import require_same_order
from ..core.fit import Fit
from ..core.incomplete import Incomplete


class Validation:
    """Cells held out of `X`, which score fits by their weighted RMSE in the cells' own units."""

    def __init__(self, cells: Any, X: Incomplete, n_threads: int | None = None) -> None:
        self._cells = Incomplete(cells, n_threads=n_threads, comm=X.comm)
        if X.sum_across(self._cells.shape != X.shape)[0]:
            shapes = f", {X.shape}, not {self._cells.shape}"
            where = shapes if X.comm is None else " on every process"
            raise ValueError(f"validation must have the shape of X{where}")
        require_same_order(X.axes, self._cells.axes, "validation")
        self._weight = self._cells.total_weight()
        if self._weight == 0:
            raise ValueError("validation has no observed cells")
        self._rows, self._n_threads = self._cells.rows, n_threads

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
        return math.sqrt(cells.sum_across(errors.sum())[0] / self._weight)
