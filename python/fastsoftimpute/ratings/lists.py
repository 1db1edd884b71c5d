"""The best items for each of some users, as columns."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .. import _core
from ..core.arrays import Floats, as_threads
from ..core.ids import Codes
from .rows import ColumnSets, Mask, rows_or_zeros
from .scoring import Scoring

# Users are served in blocks, which bounds the copies of their vectors and their histories.
BLOCK_USERS = 2**13
# Up to here, reading a sketch for each user costs less than packing the factors for all of them.
FEW_USERS = 24


@dataclass(frozen=True, eq=False, kw_only=True)
class Ranking:
    """How to list items.

    Attributes:
        scoring, bonus: The scores, and what is added to each item's.
        allowed, rare: The items to choose from, and those of them that only fill a short list.
        excluded: Items to leave out, with a row for each list that will be asked for.
        sketch: Returns the sketch of the scores' item factors.
    """

    scoring: Scoring
    bonus: Floats | None = None
    allowed: Mask | None = None
    rare: Mask | None = None
    exclude_seen: bool = True
    excluded: ColumnSets | None = None
    sketch: Callable[[], _core.Sketch] | None = None
    n_threads: int | None = None

    def best(self, vectors: Floats, seen: ColumnSets, rows: Codes, n: int) -> tuple[Codes, Floats]:
        """Return the `n` best columns for each of `rows`, and their scores with the bonus.

        `rows` pick from the users' `vectors` and the items that they have `seen`, and -1 is an
        unknown user. A list that runs out of items ends in -1 and NaN.
        """
        if self.rare is None or not self.rare.any():
            return self._best(vectors, seen, rows, n, self.allowed)
        allowed = True if self.allowed is None else self.allowed
        cols, scores = self._best(vectors, seen, rows, n, allowed & ~self.rare)
        gaps = cols < 0
        if len(short := np.flatnonzero(gaps.any(axis=1))):
            rest = replace(self, excluded=self.excluded and self.excluded.take(short))
            spare_cols, spare_scores = rest._best(
                vectors, seen, rows[short], n, allowed & self.rare
            )
            needed = gaps[short][:, ::-1]  # as many from the front as the list lacks at its end
            cols[gaps], scores[gaps] = spare_cols[needed], spare_scores[needed]
            order = np.argsort(-scores[short], kind="stable")
            for table in cols, scores:
                table[short] = np.take_along_axis(table[short], order, axis=1)
        return cols, scores

    def _best(
        self, vectors: Floats, seen: ColumnSets, rows: Codes, n: int, allowed: Mask | None
    ) -> tuple[Codes, Floats]:
        first = self.scoring.first
        bias = first.bias if self.bonus is None else first.bias + self.bonus
        if allowed is not None:
            bias = np.where(allowed, bias, -np.inf)
        if len(rows) > FEW_USERS:
            _core.require_memory(20.0 * len(rows) * n, f"{n} items for each of {len(rows)} users")
        cols, scores = np.empty((len(rows), n), np.int32), np.empty((len(rows), n))
        for start in range(0, len(rows), BLOCK_USERS):
            block = np.arange(start, min(start + BLOCK_USERS, len(rows)))
            tastes, own = rows_or_zeros(vectors, rows[block]), seen.take(rows[block])
            excluded = own if self.exclude_seen else ColumnSets(0 * own.starts, own.cols[:0])
            if self.excluded is not None:
                excluded = excluded.union(self.excluded.take(block))
            cols[block], scores[block] = _core.top_columns(
                tastes[:, first.part],
                first.items,
                bias,
                *excluded,
                n,
                1 if len(block) == 1 else as_threads(self.n_threads),
                sketch=self.sketch() if self.sketch and len(rows) <= FEW_USERS else None,
                **_other_terms(self.scoring, tastes, own),
            )
        return cols, scores


def _other_terms(scoring: Scoring, vectors: Floats, seen: ColumnSets) -> dict[str, Any]:
    terms: dict[str, Any] = {}
    if (links := scoring.neighbours) is not None:
        pulls = vectors[:, links.pull]
        terms["neighbours"] = links.starts, links.columns, links.values, *seen, pulls
    if (liking := scoring.liking) is not None:
        rating = vectors[:, liking.rating.part], liking.rating.items, liking.rating.bias
        terms["gate"] = *rating, liking.threshold, liking.scale
    return terms
