"""What a recommender knows of each user, and the best items for them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from .. import _core
from ..core.arrays import Floats, as_threads
from ..core.fit import Fit
from ..core.ids import Codes, Index, Labels, join
from ..core.incomplete import Incomplete

Mask = NDArray[np.bool_]

# Users are served in blocks, which bounds the copies of their factors and their seen items.
_BLOCK_USERS = 2**13


@dataclass(frozen=True, eq=False)
class Profiles:
    """User `ids[i]` has the row `u[i]`, an offset, and items `seen[starts[i]:starts[i + 1]]`."""

    ids: Labels
    u: Floats
    offsets: Floats
    starts: NDArray[np.int64]
    seen: Codes

    @classmethod
    def solved(cls, ids: Labels, X: Incomplete, u: Floats, offsets: Floats | None) -> "Profiles":
        """Pair the rows of `X` with their solution. The copies let the rest of `X` be freed."""
        offsets = np.zeros(len(ids)) if offsets is None else offsets
        return cls(ids, u, offsets, X.indptr.copy(), X.cols.copy())

    @classmethod
    def concatenate(cls, parts: Sequence["Profiles"]) -> "Profiles":
        return cls(
            join(part.ids for part in parts),
            np.concatenate([part.u for part in parts]),
            np.concatenate([part.offsets for part in parts]),
            starts_of(np.concatenate([np.diff(part.starts) for part in parts])),
            np.concatenate([part.seen for part in parts]),
        )

    @cached_property
    def index(self) -> Index:
        return Index(self.ids)

    def of(self, ids: Labels, with_seen: bool) -> "Profiles":
        """Return the profiles of those of `ids` that are here."""
        rows = self.index.find(ids)
        rows = rows[rows >= 0]
        starts, seen = self._seen_by(rows if with_seen else np.full_like(rows, -1))
        return Profiles(self.ids[rows], self.u[rows], self.offsets[rows], starts, seen)

    def predict(self, rows: Codes, cols: Codes, fit: Fit, n_threads: int | None) -> Floats:
        """Return the values at `(rows, cols)`, in which -1 is an unknown user or item."""
        fit = replace(fit, u=self.u, row_offsets=self.offsets)
        known = (rows >= 0) & (cols >= 0)
        if known.all():
            return fit.predict(rows, cols, n_threads=n_threads)
        scores = fit.mean + rows_or_zeros(self.offsets, rows) + rows_or_zeros(fit.col_offsets, cols)
        scores[known] = fit.predict(rows[known], cols[known], n_threads=n_threads)
        return scores

    def best_items(
        self,
        rows: Codes,
        fit: Fit,
        allowed: Mask,
        rare: Mask,
        n: int,
        exclude_seen: bool,
        n_threads: int | None,
    ) -> tuple[Codes, Floats]:
        """Return the `n` best `allowed` columns for each of `rows`, and their values.

        A row of -1 is an unknown user. `rare` columns only fill a list that would be short, and one
        that still is ends in -1 and NaN.
        """
        settings = n, exclude_seen, n_threads
        columns, scores = self._best(rows, fit, allowed & ~rare, *settings)
        short = (columns < 0).any(axis=1)
        if short.any() and (allowed & rare).any():
            spare_columns, spare_scores = self._best(rows[short], fit, allowed & rare, *settings)
            gaps = columns < 0
            needed = gaps[short][:, ::-1]  # as many from the front as the list lacks at its end
            columns[gaps], scores[gaps] = spare_columns[needed], spare_scores[needed]
            order = np.argsort(-scores[short], kind="stable")
            for table in columns, scores:
                table[short] = np.take_along_axis(table[short], order, axis=1)
        return columns, scores

    def _best(
        self,
        rows: Codes,
        fit: Fit,
        allowed: Mask,
        n: int,
        exclude_seen: bool,
        n_threads: int | None,
    ) -> tuple[Codes, Floats]:
        item_offsets = 0.0 if fit.col_offsets is None else fit.col_offsets
        bias = np.where(allowed, fit.mean + item_offsets, -np.inf)
        _core.require_memory(20.0 * len(rows) * n, f"{n} items for each of {len(rows)} users")
        columns, scores = np.empty((len(rows), n), np.int32), np.empty((len(rows), n))
        threads = as_threads(n_threads)
        for start in range(0, len(rows), _BLOCK_USERS):
            part = slice(start, start + _BLOCK_USERS)
            users = rows[part]
            tastes = rows_or_zeros(self.u, users) * fit.d
            seen = self._seen_by(users if exclude_seen else np.full_like(users, -1))
            columns[part], scores[part] = _core.top_columns(tastes, fit.v, bias, *seen, n, threads)
            scores[part] += rows_or_zeros(self.offsets, users)[:, None]
        return columns, scores

    def _seen_by(self, rows: Codes) -> tuple[NDArray[np.int64], Codes]:
        """Return `starts` and `seen` for `rows`, of which -1 has seen nothing."""
        first = self.starts[rows]
        counts = np.where(rows >= 0, self.starts[rows + 1] - first, 0)
        starts = starts_of(counts)
        return starts, self.seen[np.arange(starts[-1]) + np.repeat(first - starts[:-1], counts)]


def starts_of(counts: NDArray[np.int64]) -> NDArray[np.int64]:
    """Return where each of several runs of these lengths starts, and where the last one ends."""
    return np.concatenate([[0], np.cumsum(counts)], dtype=np.int64)


def rows_or_zeros(array: Floats | None, rows: Codes) -> Floats:
    """Return `array[rows]`, with zeros where `rows` is -1 or there is no array."""
    array = np.empty(0) if array is None else array
    if len(array) == 0:
        return np.zeros((len(rows), *array.shape[1:]))
    taken = array[rows]
    taken[rows < 0] = 0
    return taken
