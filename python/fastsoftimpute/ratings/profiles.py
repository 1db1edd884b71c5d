"""What a recommender knows of each of some users: a vector, and a history."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..core.arrays import Floats
from ..core.ids import Codes, Index, Labels, join
from ..core.incomplete import Incomplete
from .rows import ColumnSets, Starts, entries_of, rows_of, rows_or_zeros, starts_of

Numbers = NDArray[np.floating[Any]]


@dataclass(frozen=True, eq=False)
class Profiles:
    """User `ids[i]` has `vectors[i]`, and the entries from `starts[i]` up to `starts[i + 1]`.

    An entry is an item's column in `seen`, a rating or count in `values`, and a weight. None stands
    for ones. A value is NaN if it came from a file that did not keep it.
    """

    ids: Labels
    vectors: Floats
    starts: Starts
    seen: Codes
    values: Numbers | None = None
    weights: Numbers | None = None

    @classmethod
    def of(cls, ids: Labels, vectors: Floats, X: Incomplete) -> "Profiles":
        """Take the histories from the rows of `X`. The copies let the rest of `X` be freed."""
        numbers = _compact(X.values), _compact(X.weights)
        return cls(ids, vectors, X.indptr.copy(), X.cols.copy(), *numbers)

    @classmethod
    def empty(cls, ids: Labels, width: int) -> "Profiles":
        """Return users of whom nothing is known."""
        starts = np.zeros(len(ids) + 1, np.int64)
        return cls(ids, np.zeros((len(ids), width)), starts, np.empty(0, np.int32))

    @classmethod
    def concatenate(cls, parts: Sequence["Profiles"]) -> "Profiles":
        def numbers(name: str) -> Numbers | None:
            if all(getattr(part, name) is None for part in parts):
                return None
            return np.concatenate([part.filled(name) for part in parts])

        return cls(
            join(part.ids for part in parts),
            np.concatenate([part.vectors for part in parts]),
            starts_of(np.concatenate([part.counts for part in parts])),
            np.concatenate([part.seen for part in parts]),
            numbers("values"),
            numbers("weights"),
        )

    @cached_property
    def index(self) -> Index:
        return Index(self.ids)

    @property
    def counts(self) -> Starts:
        return self.starts[1:] - self.starts[:-1]

    @property
    def sets(self) -> ColumnSets:
        return ColumnSets(self.starts, self.seen)

    def filled(self, name: str) -> Numbers:
        """Return "values" or "weights" as an array."""
        numbers: Numbers | None = getattr(self, name)
        return np.ones(len(self.seen), np.float32) if numbers is None else numbers

    def take(self, rows: NDArray[Any], history: bool = True) -> "Profiles":
        """Return the profiles at `rows`. A row of -1 is empty, and its id means nothing."""
        if len(self.ids) == 0:
            return self.empty(np.asarray(rows, np.int64), self.vectors.shape[1])
        starts, at = entries_of(self.starts, rows if history else np.full_like(rows, -1))
        numbers = (None if x is None else x[at] for x in (self.values, self.weights))
        vectors = rows_or_zeros(self.vectors, rows)
        return Profiles(self.ids[rows], vectors, starts, self.seen[at], *numbers)

    def followed_by(self, later: "Profiles") -> "Profiles":
        """Return these profiles with the entries of the same rows of `later` after their own."""
        pairs = np.arange(2 * len(self.ids)).reshape(2, -1).T.ravel()
        both = self.concatenate([self, later]).take(pairs)
        return replace(both, ids=self.ids, vectors=self.vectors, starts=both.starts[::2].copy())

    def matrix(self, n_items: int, n_threads: int | None) -> Incomplete:
        """Return the histories, with a row for each user."""
        return Incomplete.from_triplets(
            rows_of(self.starts),
            self.seen,
            self.filled("values"),
            (len(self.ids), n_items),
            self.weights,
            n_threads=n_threads,
        )

    @property
    def lost_values(self) -> bool:
        return self.values is not None and bool(np.isnan(self.values).any())

    def require_values(self, purpose: str) -> None:
        if self.lost_values:
            raise ValueError(
                f"{purpose} needs the user's earlier ratings, and this model comes from a file of "
                "format 1, which did not keep them; call refit with all the ratings, or give the "
                "user's whole history to update_users with replace=True"
            )


def _compact(numbers: Floats | None) -> Numbers | None:
    """Return a copy in the least room that loses nothing. Stars and counts fit in a float32."""
    if numbers is None or (numbers == 1).all():
        return None
    with np.errstate(over="ignore"):
        narrow = numbers.astype(np.float32)
    return narrow if (narrow == numbers).all() else numbers.copy()
