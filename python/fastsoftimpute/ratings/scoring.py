"""How a list's scores follow from a user's vector and history, in the form that ranks them."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from .. import _core
from ..core.arrays import Floats, as_threads
from ..core.ids import Codes
from ..core.incomplete import Incomplete
from .regressions import Reals


class Bilinear(NamedTuple):
    """The value `vectors[u, part] @ items[j] + bias[j]`."""

    part: slice
    items: Reals
    bias: Floats

    def at(self, vectors: Reals, rows: Codes, cols: Codes, n_threads: int | None) -> Floats:
        cells = np.asarray(rows, np.int32, "C"), np.asarray(cols, np.int32, "C")
        users = np.asarray(vectors[:, self.part], np.float64)
        return _core.bilinear_at(users, self.items, self.bias, *cells, as_threads(n_threads))


class Neighbours(NamedTuple):
    """A sparse S in CSR form. It adds `vectors[u, pull] * S[k, j]` for each k in u's history.

    Items that were added after the fit have no row.
    """

    starts: NDArray[np.int64]
    columns: Codes
    values: NDArray[np.float32]
    pull: int = 0

    def sums(
        self, histories: Incomplete, rows: Codes, cols: Codes, n_threads: int | None
    ) -> Floats:
        """Return Σ_k S[k, j] over the history of u, for each pair (u, j) of `rows` and `cols`."""
        order, sums = np.argsort(rows, kind="stable"), np.empty(len(rows))
        starts = np.searchsorted(rows[order], np.arange(histories.shape[0] + 1))
        cells = starts, cols[order].astype(np.int32, copy=False)
        sums[order] = _core.sum_cooccurrence(
            histories._observed, *self[:3], *cells, as_threads(n_threads)
        )
        return sums


class Liking(NamedTuple):
    """The chance of a rating above `threshold`: logistic in the predicted rating, over `scale`."""

    rating: Bilinear
    threshold: float
    scale: float

    def chance(self, vectors: Floats, rows: Codes, cols: Codes, n_threads: int | None) -> Floats:
        margins = (self.rating.at(vectors, rows, cols, n_threads) - self.threshold) / self.scale
        return np.asarray((1 + np.tanh(margins / 2)) / 2)


@dataclass(frozen=True, eq=False)
class Scoring:
    """The score is c = `first` + `neighbours`, or with a liking p, c p (c (1 - p) if c < 0).

    `is_rating` says that `first` is the predicted rating, with neither of the others.
    """

    first: Bilinear
    neighbours: Neighbours | None = None
    liking: Liking | None = None
    is_rating: bool = False
