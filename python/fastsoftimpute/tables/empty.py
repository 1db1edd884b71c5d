"""Columns with no observed value, about which a low-rank fit knows nothing."""

import warnings
from collections.abc import Hashable

import numpy as np
from numpy.typing import NDArray

from ..core.arrays import Floats
from .frames import listing

# In a panel, this share of the columns differ from the next by less than half their own spread.
_PANEL_SHARE = 0.8
_LEAST_PANEL_COLUMNS = 4


def stand_ins(
    values: Floats, empty: NDArray[np.bool_], columns: list[Hashable] | None
) -> NDArray[np.int64]:
    """Warn of the empty columns. Return a row of those that copy another, and a row of the others.

    They copy their nearest neighbour if the table shows that this predicts well, as it does for
    the years of a panel.
    """
    targets, known = np.flatnonzero(empty), np.flatnonzero(~empty)
    pairs = np.zeros((2, 0), np.int64)
    if len(targets) == 0:
        return pairs
    filling = "0, or the nearest bound"
    if _is_panel(values[:, known]):
        nearest = np.searchsorted((known[:-1] + known[1:]) / 2, targets)
        pairs = np.array([targets, known[nearest]], np.int64)
        filling = "copies of the nearest column, since neighbouring columns are alike in this table"
    names = [j if columns is None else columns[j] for j in targets.tolist()]
    warnings.warn(
        f"No value is observed in column{'s' * (len(names) > 1)} {listing(names)}: the gaps there "
        f"are filled with {filling}.",
        stacklevel=5,
    )
    return pairs


def _is_panel(values: Floats) -> bool:
    if values.shape[1] < _LEAST_PANEL_COLUMNS:
        return False
    steps = np.abs(np.diff(values))
    spreads = np.abs(values - np.nanmean(values, axis=0))[:, 1:]
    both = ~np.isnan(steps)
    alike = 2 * steps.sum(axis=0, where=both) < spreads.sum(axis=0, where=both)
    return bool(alike.mean() >= _PANEL_SHARE)
