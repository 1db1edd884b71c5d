"""The range that each column's fills are kept in, and the detection limits above its gaps."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ..core.arrays import Floats, as_floats
from .frames import Mask, Table, find_columns
from .kinds import skewness

# A rating scale or a flag has at least this many whole numbers, and one of these highest values.
_SCALE_CELLS, _SCALE_TOPS = 20, (1, 2, 3, 4, 5, 6, 7, 10)
# A floor or a ceiling holds this share of the cells, and this many more than twice a usual value.
_PILE_SHARE, _PILE_CELLS = 0.01, 3
# Shares and percentages end at 0, 1 or 100 if the last 5% of the way holds this share of the cells.
_CROWDED = 0.15
_NUMBERS = None, "integer"  # among `Table.types`


def resolve_bounds(bounds: Any, table: Table, evident: Floats) -> Floats:
    """Return a row of lower and a row of upper bounds, for `SoftImputer`'s `bounds`."""
    if isinstance(bounds, Mapping):
        limits = evident.copy()
        for key, chosen in zip(bounds, find_columns(bounds, table, "bounds"), strict=True):
            limits[:, chosen] = _as_limits(bounds[key], 1, f"bounds[{key!r}]")
        return limits
    if isinstance(bounds, str) and bounds == "auto":
        return evident
    return _as_limits(bounds, evident.shape[1], "bounds")


def _as_limits(pair: Any, n: int, name: str) -> Floats:
    limits = np.empty((2, n))
    try:
        low, high = (None, None) if pair is None else pair
        limits[0] = -np.inf if low is None else low
        limits[1] = np.inf if high is None else high
    except (TypeError, ValueError):
        forms = "'auto', None, a dict by column, or " if name == "bounds" else ""
        raise ValueError(f"{name} must be {forms}a pair (low, high), not {pair!r}") from None
    if not ((limits[0] <= limits[1]) & (limits[0] < np.inf) & (limits[1] > -np.inf)).all():
        raise ValueError(f"{name} must have low <= high, not {pair!r}")
    return limits


def evident_bounds(values: Floats, whole: Mask, skewed: Mask) -> Floats:
    """Return the limits for which the observed values are evidence.

    Their range is none: the gaps often lie beyond it. `skewed` marks the columns that thin out
    towards 0 as a log-normal does.
    """
    ordered = np.sort(values, axis=0)
    least, most = ordered[0], np.fmax.reduce(ordered)
    counts = np.count_nonzero(~np.isnan(values), axis=0)
    low = np.where((least == 0) | skewed, 0, -np.inf)
    high = np.where((most <= 0) & (least < 0) & ((most == 0) | skewness(-values)[1]), 0, np.inf)
    for top in (100, 1):
        inside = (least >= 0) & (most <= top) & (counts >= _SCALE_CELLS)
        crowded = np.count_nonzero(values > 0.95 * top, axis=0) >= _CROWDED * counts
        high = np.where(inside & crowded, top, high)
        low = np.where(inside & crowded & (least < 0.05 * top), 0, low)

    scale = whole & (counts >= _SCALE_CELLS) & np.isin(most, _SCALE_TOPS)
    scale &= (least == 0) | (least == 1) | (least == -most)
    others = np.maximum(np.count_nonzero(np.diff(ordered, axis=0) > 0, axis=0), 1)
    limits = np.array([low, high])
    for side, end in enumerate((least, most)):
        pile = np.count_nonzero(values == end, axis=0)
        needed = np.maximum(_PILE_SHARE * counts, _PILE_CELLS + 2 * (counts - pile) / others)
        limits[side] = np.where((scale | (pile >= needed)) & (most > least), end, limits[side])
    return limits


def resolve_below(below: Any, table: Table) -> dict[int, Floats]:
    """Return each named column's limit: one number, or one for each row with NaN for none."""
    if below is None:
        return {}
    if not isinstance(below, Mapping):
        numbers = [j for j in range(table.values.shape[1]) if table.types.get(j) in _NUMBERS]
        gaps = np.isnan(table.values)
        partly = np.asarray(gaps.any(axis=0) & ~gaps.all(axis=0))
        return {j: _as_limit(below, table, j) for j in numbers if partly[j]}
    found = zip(below.values(), find_columns(below, table, "below"), strict=True)
    return {j: _as_limit(limit, table, j) for limit, chosen in found for j in chosen}


def _as_limit(limit: Any, table: Table, j: int) -> Floats:
    name, column = f"below[{table.name(j)!r}]", table.values[:, j]
    if table.types.get(j) not in _NUMBERS:
        raise ValueError(f"{name} is a detection limit, but the column does not hold numbers")
    least = np.fmin.reduce(column)
    if isinstance(limit, str):
        if limit != "min":
            raise ValueError(f"{name} must be a number, one for each row or 'min', not {limit!r}")
        return np.array([least])
    limits = as_floats(limit, name)
    if limits.shape == column.shape and not np.isinf(limits).any():
        return limits
    if limits.ndim or not np.isfinite(limits):
        raise ValueError(f"{name} must be a finite number, or one for each of {len(column)} rows")
    if least < limits:
        raise ValueError(
            f"{name} is {limits:g}, but the column holds {least:g}; a detection limit cannot lie "
            "above an observed value"
        )
    return limits[None]
