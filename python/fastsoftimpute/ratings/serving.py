"""A fitted recommender's answers."""

import math
import numbers
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..core.arrays import Floats, as_count
from ..core.ids import Codes, Labels, encode, is_single, join
from ..distributed.collective import (
    gather,
    never_hanging,
    together,
)
from . import shards
from .profiles import Profiles
from .state import Holder, State, warn_of_types

if TYPE_CHECKING:
    pass


class Recommendations(NamedTuple):
    """Item ids and their predicted ratings, best first, with a row for each user."""

    items: Labels
    scores: Floats


class Serving(Holder):
    def predict(self, users: Any, items: Any) -> Floats:
        """Return the rating of each pair. Either argument may be one id, for every pair.

        An unknown user or item adds nothing: the pair gets the mean and any offset that is known.
        """
        with never_hanging(self.comm):
            state = self._fitted()
            with together(self.comm):
                asked_users, asked_items = encode(users, "users"), encode(items, "items")
                lengths = len(asked_users.codes), len(asked_items.codes)
                if lengths[0] != lengths[1] and not (is_single(users) or is_single(items)):
                    raise ValueError("there are {} users but {} items".format(*lengths))
            profiles, rows = self._find_users(state, asked_users.labels, with_seen=False)
            cols = state.find_items(asked_items.labels)
            rows, cols = np.broadcast_arrays(rows[asked_users.codes], cols[asked_items.codes])
            scores = profiles.predict(rows, cols, state.fit, self._threads)
            return scores.clip(*state.rating_range, out=scores)

    def recommend(
        self,
        users: Any = None,
        n: int = 10,
        *,
        min_ratings: int | None = None,
        among: Any = None,
        popularity: float = 0.0,
        exclude_seen: bool = True,
    ) -> Recommendations:
        """Return the `n` items with the highest predictions that each user has not rated.

        Args:
            users: Ids, by default `users_`. One id gives one-dimensional arrays. An unknown user
                gets the items with the highest offsets.
            n: At most the number of items. If a user has fewer left, the row ends in None and NaN.
            min_ratings: Leave out items with fewer ratings. By default, items with only a handful,
                whose predictions are mostly chance, are used just to fill a list that is short.
            among: Ids of the only items to choose from. Unknown ones are ignored.
            popularity: Ranks an item higher by this many rating points for each doubling of its
                number of ratings. The scores are still the predictions.
            exclude_seen: False lets in the items that the user has rated.
        """
        with never_hanging(self.comm):
            state = self._fitted()
            with together(self.comm):
                n = min(as_count(n, "n", 0), len(state.items))
                least = as_count(1 if min_ratings is None else min_ratings, "min_ratings", 0)
                if not (isinstance(popularity, numbers.Real) and math.isfinite(popularity)):
                    raise ValueError(f"popularity must be a finite number, not {popularity!r}")
                asked = encode(
                    join(part.ids for part in state.held) if users is None else users, "users"
                )
                allowed = np.ones(len(state.items), bool)
                if among is not None:
                    cols = state.find_items(encode(among, "among").labels)
                    allowed = np.bincount(cols[cols >= 0], minlength=len(allowed)) > 0
            counts = state.item_counts
            allowed &= counts >= least
            rare = counts < (_handful(counts) if min_ratings is None else 0)
            bonus = popularity * np.log2(np.maximum(counts, 1))
            fit = replace(state.fit, col_offsets=bonus + np.asarray(state.fit.col_offsets))
            profiles, rows = self._find_users(state, asked.labels, exclude_seen)
            cols, scores = profiles.best_items(
                rows[asked.codes], fit, allowed, rare, n, exclude_seen, self._threads
            )
        found = state.items.labels[cols]
        if (cols < 0).any():
            found = np.where(cols < 0, np.array(None), found)
        scores = (scores - bonus[cols]).clip(*state.rating_range)
        if users is not None and is_single(users):
            return Recommendations(found[0], scores[0])
        return Recommendations(found, scores)

    def knows(self, *, users: Any = None, items: Any = None) -> NDArray[np.bool_]:
        """Return whether each of `users`, or each of `items`, is in the model."""
        with never_hanging(self.comm):
            state = self._fitted()
            if (users is None) == (items is None):
                raise ValueError("give either users or items")
            if users is None:
                codes, labels = encode(items, "items")
                return np.take(state.items.find(labels) >= 0, codes)
            codes, labels = encode(users, "users")
            return np.take(
                self._profiles(state, labels, with_seen=False).index.find(labels) >= 0, codes
            )

    def _profiles(self, state: State, users: Labels, with_seen: bool) -> Profiles:
        """Return profiles among which are those of all the known `users`."""
        if self.comm is not None:
            return shards.fetch(state.held, users, with_seen, self.comm)
        if len(state.added_users.ids) == 0:
            return state.fitted_users
        return Profiles.concatenate([part.of(users, with_seen) for part in state.held])

    def _find_users(self, state: State, users: Labels, with_seen: bool) -> tuple[Profiles, Codes]:
        profiles = self._profiles(state, users, with_seen)
        rows = profiles.index.find(users)
        kinds = gather(self.comm, set().union(*(part.index.type_names for part in state.held)))
        warn_of_types("users", users[rows < 0], set().union(*kinds))
        return profiles, rows


def _handful(counts: Floats) -> float:
    """Return ten or, in sparse data, a fifth of the count of a random rating's item."""
    return min(10.0, float(counts @ counts / counts.sum()) / 5)
