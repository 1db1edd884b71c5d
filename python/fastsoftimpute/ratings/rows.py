"""Picking rows, dense or of unequal length. Row -1 is that of an unknown id, and is empty."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..core.arrays import Floats
from ..core.ids import Codes

Mask = NDArray[np.bool_]
Starts = NDArray[np.int64]


class ColumnSets(NamedTuple):
    """Row i has the columns `cols[starts[i]:starts[i + 1]]`."""

    starts: Starts
    cols: Codes

    def take(self, rows: NDArray[Any]) -> "ColumnSets":
        starts, entries = entries_of(self.starts, rows)
        return ColumnSets(starts, self.cols[entries])

    def union(self, other: "ColumnSets") -> "ColumnSets":
        order = np.argsort(np.append(rows_of(self.starts), rows_of(other.starts)), kind="stable")
        return ColumnSets(self.starts + other.starts, np.append(self.cols, other.cols)[order])


def starts_of(counts: NDArray[Any]) -> Starts:
    """Return where each of several rows of these lengths starts, and where the last one ends."""
    starts = np.zeros(len(counts) + 1, np.int64)
    counts.cumsum(out=starts[1:])
    return starts


def rows_of(starts: Starts) -> Codes:
    """Return the row that each entry belongs to."""
    return np.arange(len(starts) - 1, dtype=np.int32).repeat(starts[1:] - starts[:-1])


def entries_of(starts: Starts, rows: NDArray[Any]) -> tuple[Starts, Starts]:
    """Return the starts of `rows` put end to end, and their entries."""
    first = starts[rows]
    counts = (starts[rows + 1] - first) * (rows >= 0)
    taken = starts_of(counts)
    return taken, np.arange(taken[-1]) + (first - taken[:-1]).repeat(counts)


def rows_or_zeros(array: Floats, rows: NDArray[Any]) -> Floats:
    """Return `array[rows]`, with zeros where `rows` is -1."""
    if len(array) == 0:
        return np.zeros((len(rows), *array.shape[1:]))
    taken: Floats = array[rows]
    taken[rows < 0] = 0
    return taken


def among(cells: NDArray[np.int64], ascending: NDArray[np.int64]) -> Mask:
    """Return `np.isin(cells, ascending)`, without its search for repeats."""
    return np.searchsorted(ascending, cells, "left") < np.searchsorted(ascending, cells, "right")
