"""Sums and fixed effects over a table of units by periods in which NaN marks a gap."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..core.arrays import Floats

Mask = NDArray[np.bool_]


def mean_of(values: Floats, axis: int) -> Floats:
    """Return the means of the known values, and NaN where there are none."""
    known = ~np.isnan(values)
    return ratio(values.sum(axis=axis, where=known), known.sum(axis=axis))


def ratio(sums: Any, counts: Any) -> Floats:
    """Divide, with NaN for a count of 0."""
    quotients: Floats = sums / np.where(counts > 0, counts, np.nan)
    return quotients


def any_in(cells: Mask, axis: int) -> Mask:
    """Mark the periods (axis 0) or the units (axis 1) that have one of these cells."""
    return np.asarray(cells.any(axis=axis))


def linked(known: Mask) -> tuple[Mask, Mask]:
    """Return the units and periods that a chain of known cells joins to the fullest period.

    Only among them do the cells determine a unit's level plus a period's.
    """
    periods = np.arange(known.shape[1]) == known.sum(axis=0).argmax()
    while True:
        units = any_in(known[:, periods], 1)
        reached = any_in(known[units], 0)
        if reached.all():
            return any_in(known, 1), reached
        if reached.sum() <= periods.sum():
            return units, reached
        periods = reached


def two_way(table: Floats) -> tuple[Floats, Floats]:
    """Return the periods' effects, and the residuals of least squares on units and periods.

    The known cells must be `linked`.
    """
    known = (~np.isnan(table)).astype(float)
    within = table - mean_of(table, 1)[:, None]
    # The normal equations with the units' levels eliminated. Adding 11ᵀ fixes the effects' sum,
    # and a period without cells counts one, which keeps them regular.
    normal = 1 - (known.T / np.maximum(known.sum(axis=1), 1)) @ known
    normal[np.diag_indices_from(normal)] += np.maximum(known.sum(axis=0), 1)
    effects = np.linalg.solve(normal, np.nansum(within, axis=0))
    residuals = within - effects
    return effects, residuals - mean_of(residuals, 1)[:, None]


def relative_volatility(deviations: Floats, typical: Floats) -> Floats:
    """Return how much each row varies from period to period, where `typical` counts as 1.

    `typical` holds the variances of the changes. Each row is credited with ten typical changes
    beside its own, so that a short or a flat one is not taken for noiseless.
    """
    squares = np.diff(deviations) ** 2 / typical
    return ratio(np.nansum(squares, axis=1) + 10, (~np.isnan(squares)).sum(axis=1) + 10)
