"""A fitted recommender's answers. Each call reads one state, whatever other threads do."""

import math
import numbers
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..core.arrays import Floats, as_count
from ..core.ids import Coded, Codes, Index, Labels, encode, is_single
from ..core.threads import serial_blas
from ..distributed.collective import never_hanging, together
from .base import Base, named, warn
from .events import Events
from .lists import Ranking
from .rows import ColumnSets, Mask, rows_or_zeros, starts_of
from .scoring import Bilinear, Scoring
from .state import State

By = Literal["auto", "rating"]

_VISITOR = Coded(np.zeros(1, np.int32), np.array(["visitor"], object))


class Recommendations(NamedTuple):
    """Item ids and their scores, best first, with a row for each user or item asked about."""

    items: Labels
    scores: Floats


class Serving(Base):
    def predict(self, users: Any, items: Any) -> Floats:
        """Return each pair's rating or, in a model of choices, its score.

        Either argument may be one id, for every pair. An unknown user or item adds nothing: a
        rating is then the mean and any offset that is known.
        """
        with never_hanging(self.comm):
            state = self._fitted()
            with together(self.comm):
                asked = encode(users, "users"), encode(items, "items")
                lengths = [len(each.codes) for each in asked]
                if lengths[0] != lengths[1] and not (is_single(users) or is_single(items)):
                    raise ValueError("there are {} users but {} items".format(*lengths))
            return self._predict(state, *asked)

    def recommend(
        self,
        users: Any = None,
        n: int = 10,
        by: By = "auto",
        exclude: Any = None,
        *,
        min_ratings: int | None = None,
        among: Any = None,
        popularity: float = 0.0,
        exclude_seen: bool = True,
    ) -> Recommendations:
        """Return the `n` best items for each user, among those not in the user's history.

        Args:
            users: Ids, by default `users_`. One id gives one-dimensional arrays. An unknown user
                gets the list for someone of whom nothing is known.
            n: At most the number of items. If a user has fewer left, the row ends in None and NaN.
            by: "auto" ranks by how likely the user is to choose the item and, if there are
                ratings, to like it. "rating" ranks by the predicted rating, which is then the
                score; items with only a handful of ratings just fill a list that is short.
            exclude: Ids of items to leave out: one list for all, a list of lists with one for each
                user, or a dictionary from users to lists.
            min_ratings: Leave out items with fewer events, and rank all the others alike.
            among: Ids of the only items to choose from. Unknown ones are ignored.
            popularity: Ranks by the predicted rating plus this many rating points for each
                doubling of the item's number of ratings. The scores are still the predictions.
            exclude_seen: False lets in the items of the user's history.
        """
        with never_hanging(self.comm):
            state = self._fitted()
            with together(self.comm):
                n = min(as_count(n, "n", 0), len(state.items))
                asked = encode(state.users.ids if users is None else users, "users")
                ranking = self._ranking(state, by, min_ratings, among, popularity)
                ranking = self._excluding(state, ranking, exclude, asked)
            profiles, rows = self._ask_users(state, asked.labels, True)
            ranking = replace(ranking, exclude_seen=exclude_seen)
            found = ranking.best(profiles.vectors, profiles.sets, rows[asked.codes], n)
        return _labelled(state, ranking, *found, users is not None and is_single(users))

    def recommend_for(
        self,
        items: Any,
        ratings: Any = None,
        n: int = 10,
        by: By = "auto",
        exclude: Any = None,
        *,
        weights: Any = None,
        features: Mapping[str, Any] | None = None,
        min_ratings: int | None = None,
        among: Any = None,
        popularity: float = 0.0,
        exclude_seen: bool = True,
    ) -> Recommendations:
        """Return a list for one visitor who has chosen or rated `items`. The model does not change.

        A model of ratings also takes items without `ratings`, as ones that the visitor chose.
        `features` maps the columns of `user_features` to the visitor's values. The other arguments
        are those of `recommend`.
        """
        state = self._fitted()
        n = min(as_count(n, "n", 0), len(state.items))
        ranking = self._ranking(state, by, min_ratings, among, popularity)
        ranking = replace(
            self._excluding(state, ranking, exclude, _VISITOR), exclude_seen=exclude_seen
        )
        given = self._of_known_items(state, Events.of("visitor", items, ratings, weights))
        rated = ratings is not None or state.feedback == "implicit" or len(given.rows) == 0
        if not rated and state.model.choices is None:
            raise ValueError(
                "this model comes from a file of format 1, which has no model of who chooses "
                "what; give the visitor's ratings, or call refit with all the ratings"
            )
        X = self._matrix(given.in_units(*state.units), state.feedback if rated else "implicit")
        with serial_blas():
            known = None
            if features is not None:
                frame = {"": _VISITOR.labels} | {name: [x] for name, x in features.items()}
                table = self._features(state, frame, "user_features")
                known = state.model.user_priors(table, _VISITOR.labels)
            vector = state.model.users(X, known, n_threads=1, rated=rated)
        found = ranking.best(vector, ColumnSets(X.indptr, X.cols), _VISITOR.codes, n)
        return _labelled(state, ranking, *found, True)

    def similar_items(
        self,
        items: Any = None,
        n: int = 10,
        exclude: Any = None,
        *,
        min_ratings: int | None = None,
        among: Any = None,
    ) -> Recommendations:
        """Return the `n` items most like each of `items`, by default `items_`, and never itself.

        A score is the cosine between two items' factors. An item that is unknown, or of which
        nothing is known, gets None and NaN. The other arguments are those of `recommend`.
        """
        state = self._fitted()
        catalogue, n = state.items, min(as_count(n, "n", 0), len(state.items) - 1)
        asked = encode(catalogue.ids if items is None else items, "items")
        if (unknown := (cols := self._ask_items(state, asked.labels)) < 0).any():
            warn(f"The model does not know {named('item', asked.labels[unknown])}.")
        directions, placed = catalogue.directions
        allowed = self._allowed(state, min_ratings, among)
        ranking = Ranking(
            scoring=Scoring(Bilinear(slice(None), directions, np.zeros(len(catalogue)))),
            allowed=placed if allowed is None else placed & allowed,
            sketch=partial(catalogue.sketch, "similar", directions),
            n_threads=self._threads,
        )
        ranking = self._excluding(state, ranking, exclude, asked)
        itself = ColumnSets(np.arange(len(cols) + 1), cols.clip(0))
        found, scores = ranking.best(rows_or_zeros(directions, cols), itself, asked.codes, n)
        nothing = (unknown | ~placed[cols])[asked.codes]
        found[nothing], scores[nothing] = -1, np.nan
        single = items is not None and is_single(items)
        return _labelled(state, ranking, found, scores.clip(-1, 1), single)

    def explain(self, user: Any, item: Any, n: int = 10, by: By = "auto") -> Recommendations:
        """Return the `n` items of the user's history that add most to the score of `item`.

        The scores are what each adds, the largest first, and may be negative.
        """
        with never_hanging(self.comm):
            state = self._fitted()
            with together(self.comm):
                n, ids = as_count(n, "n", 0), (encode([user], "user"), encode([item], "item"))
            profiles, rows = self._find_users(state, ids[0].labels, True)
            own, (col,) = profiles.take(rows), state.items.find(ids[1].labels)
            with together(self.comm), serial_blas():
                if rows[0] < 0 or col < 0:
                    unknown = f"user {user!r}" if rows[0] < 0 else f"item {item!r}"
                    raise ValueError(f"{unknown} is not in the model")
                own.require_values("explain")
                history = own.matrix(len(state.items), 1)
                parts = state.model.explain(history, own.vectors[0], int(col), by)
        order = np.argsort(-parts, kind="stable")[:n]
        return Recommendations(state.items.ids[history.cols[order]], parts[order])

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
            return np.take(self._find_users(state, labels, False)[1] >= 0, codes)

    def _predict(self, state: State, users: Coded, items: Coded) -> Floats:
        implicit = state.feedback == "implicit"  # whose scores depend on the history
        profiles, rows = self._ask_users(state, users.labels, implicit)
        asked = profiles.take(rows, implicit)
        cols = self._ask_items(state, items.labels)[items.codes]
        histories = asked.matrix(len(state.items), self._threads) if implicit else None
        rows, cols = np.broadcast_arrays(users.codes, cols)
        scores = state.model.predict(asked.vectors, rows, cols, self._threads, histories)
        return scores.clip(*state.rating_range, out=scores)

    def _ranking(
        self,
        state: State,
        by: By,
        min_ratings: int | None = None,
        among: Any = None,
        popularity: float = 0.0,
    ) -> Ranking:
        if not (isinstance(popularity, numbers.Real) and math.isfinite(popularity)):
            raise ValueError(f"popularity must be a finite number, not {popularity!r}")
        if popularity and state.feedback == "implicit":
            raise ValueError("popularity adds to predicted ratings, and this is a model of choices")
        by = "rating" if by == "auto" and popularity else by
        scoring, counts = state.model.scoring(by), state.items.counts
        allowed, rare = self._allowed(state, min_ratings, among), None
        if scoring.is_rating and allowed is None:
            # Ten or, in sparse data, a fifth of the count of a random rating's item.
            handful = min(10.0, float(np.square(counts).sum() / counts.sum()) / 5)
            allowed, rare = counts > 0, counts < handful
        return Ranking(
            scoring=scoring,
            bonus=popularity * np.log2(np.maximum(counts, 1)) if popularity else None,
            allowed=allowed,
            rare=rare,
            sketch=partial(state.items.sketch, by, scoring.first.items),
            n_threads=self._threads,
        )

    def _allowed(self, state: State, min_ratings: int | None, among: Any) -> Mask | None:
        if min_ratings is None and among is None:
            return None
        allowed = state.items.counts >= as_count(min_ratings or 0, "min_ratings", 0)
        return allowed if among is None else allowed & self._marked(state, among, "among")

    def _marked(self, state: State, items: Any, name: str) -> Mask:
        cols = self._ask_items(state, encode(items, name).labels)
        return np.bincount(cols[cols >= 0], minlength=len(state.items)) > 0

    def _excluding(self, state: State, ranking: Ranking, exclude: Any, asked: Coded) -> Ranking:
        """Return the ranking without the items of `exclude`, for the lists of the ids `asked`."""
        if exclude is None:
            return ranking
        rows = np.arange(len(asked.codes))
        if isinstance(exclude, Mapping):
            keys = encode(list(exclude), "the keys of exclude")
            rows = Index(keys.labels[keys.codes]).find(asked.labels)[asked.codes]
            lists = [[x] if is_single(x) else x for x in exclude.values()]
        else:
            lists = [exclude] if is_single(exclude) else list(exclude)
            # A tuple can be an id, and a list cannot.
            if not lists or not all(np.iterable(x) and x.__hash__ is None for x in lists):
                others = ~self._marked(state, lists, "exclude")
                allowed = others if ranking.allowed is None else others & ranking.allowed
                return replace(ranking, allowed=allowed)
            if len(lists) != len(rows):
                raise ValueError(f"exclude has {len(lists)} lists, but {len(rows)} are asked for")
        lists = [[item for item in items if item is not None] for items in lists]  # as lists end
        codes, labels = encode([item for items in lists for item in items], "exclude")
        cols = self._ask_items(state, labels)[codes]
        starts = starts_of(cols >= 0)[starts_of(np.array([len(x) for x in lists], np.int64))]
        return replace(ranking, excluded=ColumnSets(starts, cols[cols >= 0]).take(rows))


def _labelled(
    state: State, ranking: Ranking, cols: Codes, scores: Floats, single: bool
) -> Recommendations:
    items = state.items.ids[cols]
    if (cols < 0).any():
        items = np.where(cols < 0, np.array(None), items)
    if ranking.bonus is not None:
        scores -= ranking.bonus[cols]
    if ranking.scoring.is_rating:
        scores = scores.clip(*state.rating_range)
    return Recommendations(items[0], scores[0]) if single else Recommendations(items, scores)
