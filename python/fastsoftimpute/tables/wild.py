"""Typos and missing-value codes: values so far from a column's others that they measure nothing.

Both are cut off from the rest by an empty stretch, which the tail of a skewed column is not.
"""

import re

import numpy as np

from ..core.arrays import Floats, Indices
from .frames import Mask

_LEAST_CELLS = 8
# A typo lies this many times the width of the other values beyond them. Above positive values, its
# logarithm also lies this many interquartile ranges beyond theirs.
_TYPO_WIDTHS, _TYPO_LOG_RANGES = 3, 2
# A repeated value is a code this many widths away: if it is 99, 998 or the like; if it is the only
# negative one; or whatever it is, but for 0.
_NINES_WIDTHS, _NEGATIVE_WIDTHS, _ANY_WIDTHS = 0.75, 0.2, 5
_NINES = re.compile(r"-?(9+|9+[678]|88+|77+|666+)(\.9+|\.0)")
# So is 0, as far away as a negative code, in at most this share of a column with this many values.
_ZEROS_SHARE, _ZEROS_VALUES = 0.05, 25
# In a column with none of these, a cell of a later table is wild this many widths away.
_LATER_WIDTHS = 20


def find_fences(values: Floats) -> Floats:
    """Return a row of lower and a row of upper fences, beyond which a column's cells are wild."""
    fences = np.tile([[-np.inf], [np.inf]], values.shape[1])
    ordered = np.sort(values, axis=0)
    for j in np.flatnonzero(_has_far_pile(ordered)).tolist():
        fences[:, j] = _code_fences(ordered[~np.isnan(ordered[:, j]), j])
        ordered[:, j] = np.sort(without_wild(ordered[:, j], fences[:, j]))

    typos = np.array([-_typo_fences(np.sort(-ordered, axis=0)), _typo_fences(ordered)])
    # A row that is far out in many columns is a giant or a dwarf, not a row of typos.
    far = is_wild(values, typos) & ~is_wild(values, fences)
    giants = far.sum(axis=1) >= np.maximum(2, 0.3 * np.count_nonzero(~np.isnan(values), axis=1))
    typos[:, far[giants].any(axis=0)] = [[-np.inf], [np.inf]]

    fences[0] = np.maximum(fences[0], _zero_fences(ordered))
    least, most = np.fmin.reduce(ordered), np.fmax.reduce(ordered)
    enough = (most > least) & (np.count_nonzero(~np.isnan(ordered), axis=0) >= _LEAST_CELLS)
    reach = np.where(enough, _LATER_WIDTHS * (most - least), np.nan)
    low = np.fmax.reduce([fences[0], typos[0], least - reach])
    return np.array([low, np.fmin.reduce([fences[1], typos[1], most + reach])])


def is_wild(values: Floats, fences: Floats) -> Mask:
    return np.asarray((values < fences[0]) | (values > fences[1]))


def without_wild(values: Floats, fences: Floats) -> Floats:
    return np.where(is_wild(values, fences), np.nan, values)


def _at(ordered: Floats, places: Indices) -> Floats:
    """Return each column's value at its own place."""
    return np.asarray(ordered[np.clip(places, 0, len(ordered) - 1), np.arange(ordered.shape[1])])


def _has_far_pile(ordered: Floats) -> Mask:
    """A quick test that most columns fail: a repeated value beside a long empty stretch."""
    steps = np.diff(ordered, axis=0)
    span = np.fmax.reduce(ordered) - ordered[0]
    long = (steps > span * _NEGATIVE_WIDTHS / 2) & (steps > 1)
    tied = steps == 0
    return np.asarray((long[1:] & tied[:-1]).any(axis=0) | (long[:-1] & tied[1:]).any(axis=0))


def _code_fences(column: Floats) -> tuple[float, float]:
    """Look for up to three codes at each end of a sorted column."""
    distinct, counts = np.unique(column, return_counts=True)
    low, high = -np.inf, np.inf
    if len(column) < _LEAST_CELLS:
        return low, high
    for _ in range(2):  # a code at one end can hide one at the other
        for size in (3, 2, 1):
            if _are_codes(distinct[-size:], counts[-size:], distinct[:-size]):
                high = (distinct[-size] + distinct[-size - 1]) / 2
                distinct, counts = distinct[:-size], counts[:-size]
            if _are_codes(distinct[:size], counts[:size], distinct[size:]):
                low = (distinct[size] + distinct[size - 1]) / 2
                distinct, counts = distinct[size:], counts[size:]
    return low, high


def _are_codes(far: Floats, counts: Indices, rest: Floats) -> bool:
    if len(rest) < 2 or counts.max() < 2 or not far.all():
        return False
    distance = max(far[0] - rest[-1], rest[0] - far[-1])
    widths = distance / (rest[-1] - rest[0])
    if all(_NINES.fullmatch(repr(x)) for x in far.tolist()) and widths >= _NINES_WIDTHS:
        return True
    if far[-1] < 0 <= rest[0] and not (far % 1).any() and counts.min() > 1:
        return bool(distance >= 2 and widths >= _NEGATIVE_WIDTHS and len(rest) > 2)
    return bool(len(far) == 1 and len(rest) >= _LEAST_CELLS and widths >= _ANY_WIDTHS)


def _zero_fences(ordered: Floats) -> Floats:
    """Return a fence above the zeros of each sorted column in which they stand for no reading."""
    counts, zeros = (np.count_nonzero(x, axis=0) for x in (~np.isnan(ordered), ordered == 0))
    least, near, most = (_at(ordered, x) for x in (zeros, zeros + 3, counts - 1 - counts // 100))
    found = (ordered[0] == 0) & (zeros <= _ZEROS_SHARE * counts) & (least > 3 * (near - least))
    found &= least > _NEGATIVE_WIDTHS * (most - least)
    found &= np.count_nonzero(np.diff(ordered, axis=0) > 0, axis=0) >= _ZEROS_VALUES
    return np.where(found, least / 2, -np.inf)


def _typo_fences(ordered: Floats) -> Floats:
    """Return a fence under the few highest cells of each sorted column, or inf."""
    counts = np.count_nonzero(~np.isnan(ordered), axis=0)
    few = np.minimum(counts // 10 + (counts < 10), np.maximum(3, counts // 100))
    bottom, first = _at(ordered, few), np.count_nonzero(ordered <= 0, axis=0)
    positive = counts - first  # the others are zeros, in the columns where logarithms count
    quartiles = [_at(ordered, first + positive * k // 4) for k in (1, 3)]
    fences = np.full(len(counts), np.inf)
    with np.errstate(all="ignore"):
        ratio = (quartiles[1] / quartiles[0]) ** _TYPO_LOG_RANGES
        for size in range(1, few.max() + 1):
            last, far = _at(ordered, counts - size - 1), _at(ordered, counts - size)
            found = (size <= few) & (counts >= _LEAST_CELLS) & (last > bottom)
            found &= (far - last > _TYPO_WIDTHS * (last - bottom)) & (
                (bottom < 0) | (far > ratio * last)
            )
            fences = np.where(found, (last + far) / 2, fences)
    return fences
