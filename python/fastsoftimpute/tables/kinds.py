"""What a column's values say about it: whether it only labels rows, and whether it wants logs."""

import re

import numpy as np

from ..core.arrays import Floats
from ..core.labels import label_kind, noun
from .frames import UNREAD, Mask, Table

# Text with more levels than this is names, if most are used once or the column is called so.
_FEW_LEVELS = 20
_LONGEST_LABEL = 80  # characters, on average
_DATE = re.compile(
    r"\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\w{1,3}[-/.]\d{2,4}$|(\S+ )?\d\d?[:.]\d\d[:.]\d\d"
)
# In a wide table, numbers that label the rows stand within this many columns of an edge.
_EDGE_COLUMNS = 100
# A column is skewed from this gain in log likelihood a cell, which a log-normal has at σ = 0.4.
_SKEWED_GAIN = 0.1
# It is modelled in logs from this gain and this σ. All skewed columns are, if three and half of the
# numbers gain this much, as in a panel of sizes: columns that go together need one scale.
_ALONE_GAIN, _ALONE_SPREAD, _TOGETHER_GAIN = 1.0, 1.7, 0.5
_LEAST_CELLS, _MOST_ZEROS = 5, 0.1


def passed_through(table: Table, whole: Mask, numbers: bool) -> dict[int, str]:
    """Return what each column is that measures nothing. `numbers` says to judge those too."""
    found = {j: kind for j, kind in table.types.items() if kind in UNREAD}
    for j, levels in table.levels.items():
        if kind := _text_kind(table, j, levels):
            found[j] = kind
    if numbers and table.columns is not None:
        count = len(whole)
        for j in np.flatnonzero(whole).tolist():
            column = table.values[:, j]
            if j in table.levels or min(j, count - j) > _EDGE_COLUMNS:
                continue
            kind = label_kind(str(table.columns[j]), column)
            # A year or a count of the rows may carry a trend, and has no gap to fill wrongly.
            if kind == "an id" or (kind == "a date" and np.nanmax(column) > 3000):
                found[j] = kind
    return found


def _text_kind(table: Table, j: int, levels: list[object]) -> str | None:
    cells = np.count_nonzero(~np.isnan(table.values[:, j]))
    text = [x for x in levels[:100] if isinstance(x, str)]
    if table.types[j] == "text" and text:
        if all(map(_DATE.match, text)):
            return "a date"
        if np.mean(list(map(len, text))) > _LONGEST_LABEL:
            return "free text"
        if len(levels) == cells > 2:
            return "names"
    if len(levels) > _FEW_LEVELS:
        if noun(str(table.name(j))) in ("id", "uid", "uuid"):
            return "an id"
        if 2 * len(levels) > cells:
            return "names"
    return None


def skewness(values: Floats) -> tuple[Floats, Mask, Mask]:
    """Return a shift that makes each column positive, which are skewed, and which extremely so.

    The measure is how much likelier the values are under a log-normal than under a normal.
    """
    counts = np.count_nonzero(~np.isnan(values), axis=0)
    least, zeros = np.fmin.reduce(values), np.count_nonzero(values == 0, axis=0)
    able = (least >= 0) & (least < np.fmax.reduce(values))
    able &= (counts >= _LEAST_CELLS) & (zeros <= _MOST_ZEROS * counts)
    shift, gain = np.zeros((2, values.shape[1]))
    positive = values[:, able]
    smallest = np.fmin.reduce(np.where(positive > 0, positive, np.nan))
    shift[able] = np.where(zeros[able] > 0, smallest, 0)
    positive += shift[able]
    logs = np.log(positive)
    (_, spread), (mean, log_spread) = moments(positive), moments(logs)
    gain[able] = np.log(spread / log_spread) - mean
    skewed = (gain > _SKEWED_GAIN) & (gain * counts > 3)
    if np.count_nonzero(gain > _TOGETHER_GAIN) >= max(3, np.count_nonzero(counts) / 2):
        return shift, skewed, skewed.copy()
    logged = gain > _ALONE_GAIN
    logged[able] &= log_spread > _ALONE_SPREAD
    return shift, skewed, logged


def moments(values: Floats) -> tuple[Floats, Floats]:
    """Return the means and standard deviations, or 1 for none, with no square that overflows."""
    least = np.nan_to_num(np.fmin.reduce(values))
    span = np.nan_to_num(np.fmax.reduce(values) - least)
    shares, gaps = (values - least) / np.where(span > 0, span, 1), np.isnan(values)
    counts = np.maximum(len(values) - np.count_nonzero(gaps, axis=0), 1)
    shares[gaps] = 0
    mean = shares.sum(axis=0) / counts
    shares -= mean
    shares[gaps] = 0
    spread = np.sqrt(np.einsum("ij,ij->j", shares, shares) / counts)
    return least + span * mean, np.where(span > 0, span * spread, 1)
