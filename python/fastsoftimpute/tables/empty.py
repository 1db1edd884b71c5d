"""Columns with too little in them for any model: empty ones, and those with a single value."""

import re
from collections.abc import Hashable

import numpy as np
from numpy.typing import NDArray

from ..core.arrays import Floats
from .frames import Mask

# In a panel, this share of the columns differ from the next by less than half their own spread.
_PANEL_SHARE = 0.8
_LEAST_PANEL_COLUMNS = 4
# One number is a column's constant if this many cells hold it, and half the rows. In fewer it may
# be a tick in a box, whose gaps mean the opposite.
_LEAST_CONSTANT_CELLS = 2


def constants(values: Floats) -> Floats:
    """Return the value of each constant column, and NaN for the others."""
    least, counts = np.fmin.reduce(values), np.count_nonzero(~np.isnan(values), axis=0)
    enough = counts >= min(len(values), max(_LEAST_CONSTANT_CELLS, len(values) / 2))
    return np.where(enough & (least == np.fmax.reduce(values)), least, np.nan)


def stand_ins(
    values: Floats, empty: Mask, known: Mask, names: list[Hashable] | None
) -> NDArray[np.int64]:
    """Return a row of the `empty` columns that copy a `known` one, and a row of those.

    They copy their nearest neighbour if the names are in order, as years are, and the table shows
    that neighbours are alike.
    """
    none = np.zeros((2, 0), np.int64)
    if names is None or not empty.any():
        return none
    times = {j: _numbers_in(names[j]) for j in np.flatnonzero(empty | known).tolist()}
    targets = np.array([j for j, time in times.items() if time and empty[j]], np.int64)
    sources = np.array([j for j, time in times.items() if time and known[j]], np.int64)
    order = [time for time in times.values() if time]
    if order not in (sorted(set(order)), sorted(set(order), reverse=True)):
        return none
    if not _is_panel(values[:, sources]):
        return none
    nearest = np.searchsorted((sources[:-1] + sources[1:]) / 2, targets)
    return np.array([targets, sources[nearest]], np.int64)


def _numbers_in(name: Hashable) -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"\d+", str(name))))


def _is_panel(values: Floats) -> bool:
    if values.shape[1] < _LEAST_PANEL_COLUMNS:
        return False
    steps = np.abs(np.diff(values))
    spreads = np.abs(values - np.nanmean(values, axis=0))[:, 1:]
    both = ~np.isnan(steps)
    alike = 2 * steps.sum(axis=0, where=both) < spreads.sum(axis=0, where=both)
    return bool(alike.mean() >= _PANEL_SHARE)
