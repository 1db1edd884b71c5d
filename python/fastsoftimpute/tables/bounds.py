"""The range that each column's fills are kept in."""

import numbers
from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np

from ..core.arrays import Floats

# A rating scale or a flag: at least this many whole numbers, which span at most this much.
_SCALE_CELLS, _SCALE_SPAN = 20, 10
# A floor or a ceiling: an extreme value that at least this many cells, and this share, sit on.
_PILE_CELLS, _PILE_SHARE = 3, 0.01


def resolve_bounds(
    bounds: Any, values: Floats, extremes: Floats, columns: Sequence[Hashable] | None
) -> Floats:
    """Return a row of lower and a row of upper bounds, for `SoftImputer`'s `bounds`.

    `extremes` holds the least and the greatest value of each column, NaN where it is empty.
    """
    n = values.shape[1]
    if isinstance(bounds, Mapping):
        limits = _natural_bounds(values, extremes)
        names = range(n) if columns is None else columns
        for key, pair in bounds.items():
            chosen = [j for j, name in enumerate(names) if name == key]
            if not chosen and isinstance(key, numbers.Integral) and 0 <= int(key) < n:
                chosen = [int(key)]
            if not chosen:
                raise ValueError(f"bounds names the column {key!r}, which X does not have")
            limits[:, chosen] = _as_limits(pair, 1, f"bounds[{key!r}]")
        return limits
    if isinstance(bounds, str) and bounds == "auto":
        return _natural_bounds(values, extremes)
    return _as_limits(bounds, n, "bounds")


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


def _natural_bounds(values: Floats, extremes: Floats) -> Floats:
    """Return the limits that the observed values suggest.

    The observed range itself would be too tight: the hidden value may be the column's largest.
    """
    least, most = extremes
    span = most - least
    low, high = least - span, most + span
    low = np.where(least >= 0, np.maximum(low, 0), low)
    high = np.where(most <= 0, np.minimum(high, 0), high)
    for whole in (1, 100):  # shares and percentages
        high = np.where((least >= 0) & (most <= whole), np.minimum(high, whole), high)

    counts = len(values) - np.count_nonzero(np.isnan(values), axis=0)
    is_scale = (counts >= _SCALE_CELLS) & (span <= _SCALE_SPAN) & (extremes % 1 == 0).all(axis=0)
    candidates = values[:, is_scale]
    is_scale[is_scale] = ~(candidates > np.floor(candidates)).any(axis=0)
    pile = np.maximum(_PILE_CELLS, _PILE_SHARE * counts)
    low = np.where(is_scale | (np.count_nonzero(values == least, axis=0) >= pile), least, low)
    high = np.where(is_scale | (np.count_nonzero(values == most, axis=0) >= pile), most, high)
    return np.where(counts > 0, [low, high], [[-np.inf], [np.inf]])
