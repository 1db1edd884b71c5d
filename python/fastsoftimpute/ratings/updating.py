"""Changing a fitted recommender without fitting it again."""

from dataclasses import replace as changed
from typing import TYPE_CHECKING, Any

import numpy as np

from ..core.ids import Index, Labels, encode, join
from ..core.incomplete import Incomplete
from ..distributed.collective import gather, together
from .base import Base, named, warn
from .catalogue import Catalogue
from .events import Events
from .features import FeatureTable
from .profiles import Profiles
from .rows import rows_of, rows_or_zeros
from .state import State

if TYPE_CHECKING:
    from typing_extensions import Self


class Updating(Base):
    def add_users(
        self,
        users: Any = None,
        items: Any = None,
        ratings: Any = None,
        weights: Any = None,
        *,
        times: Any = None,
        user_features: Any = None,
    ) -> "Self":
        """Add new users from their events, their features or both, and change nothing else.

        `users` is a column of ids, or one id for all the events. Unknown items are ignored, and so
        are the features of users who are in the model.
        """
        with self._writing():
            state = self._fitted()
            table = self._features(state, user_features, "user_features")
            given = self._events(*_columns(users, items, ratings, weights, times, table))
            with together(self.comm):
                if (known := state.users.find(given.users, False)[1] >= 0).any():
                    raise ValueError(
                        f"user {given.users.item(known.argmax())!r} is already in the model; "
                        "to change a user's history, use update_users"
                    )
                if (described := self._own(table)) is not None:
                    given = given.with_labels(described[state.users.find(described, False)[1] < 0])
                new = self._solved(state, given, table)
            self._state = changed(state, users=state.users.updated(new))
        return self

    def update_users(
        self,
        users: Any = None,
        items: Any = None,
        ratings: Any = None,
        replace: bool = False,
        *,
        weights: Any = None,
        times: Any = None,
        user_features: Any = None,
    ) -> "Self":
        """Add events to users' histories, and solve those users again. The items do not change.

        A new rating of an item takes the place of the old one, and counts add up. With `replace`,
        the events are the users' whole histories. Users who are new are added. Unknown items are
        ignored. `user_features` replace the features of the users that they list.
        """
        with self._writing():
            state = self._fitted()
            table = self._features(state, user_features, "user_features")
            given = self._events(*_columns(users, items, ratings, weights, times, table))
            with together(self.comm):
                replaced = len(given.users) if replace else 0
                new = self._solved(state, given.with_labels(self._own(table)), table, replaced)
            self._state = changed(state, users=state.users.updated(new))
        return self

    def add_items(
        self,
        users: Any = None,
        items: Any = None,
        ratings: Any = None,
        weights: Any = None,
        *,
        times: Any = None,
        item_features: Any = None,
    ) -> "Self":
        """Add new items from their events, their features or both. No user's factors change.

        `items` is a column of ids, or one id for all the events, which join their users' histories.
        Unknown users are ignored, and so are the features of items that are in the model.
        """
        with self._writing():
            state = self._fitted()
            table = self._features(state, item_features, "item_features")
            given = self._events(*_columns(users, items, ratings, weights, times, table))
            if (known := state.items.find(given.items) >= 0).any():
                raise ValueError(
                    f"item {given.items.item(known.argmax())!r} is already in the model; "
                    "to add events of known items, use update_users"
                )
            if table is not None:
                given = given.with_labels(items=table.ids[state.items.find(table.ids) < 0])
            if len(given.items) == 0:
                return self
            profiles, rows = self._ask_users(state, given.users, False)
            with together(self.comm):
                X = self._matrix(given.in_units(*state.units), state.feedback)
            own = Profiles.of(given.users, rows_or_zeros(profiles.vectors, rows), X)
            own = own.take(np.flatnonzero(rows >= 0))
            items = self._extended(
                state, given.items, Profiles.concatenate(gather(self.comm, own)), table
            )
            own = changed(own, seen=own.seen + np.int32(len(state.items)))
            users = state.users.updated(state.users.get(own.ids).followed_by(own))
            self._state = changed(state, users=users, items=items)
        return self

    def remove_users(self, users: Any) -> "Self":
        """Forget users: their ids, their factors and their histories. No later file holds them.

        What their events taught the model about the items stays until the next `fit`.
        """
        with self._writing():
            state = self._fitted()
            with together(self.comm):
                asked = encode(users, "users").labels
            if (unknown := self._ask_users(state, asked, False)[1] < 0).any():
                warn(f"The model has no {named('user', asked[unknown])} to remove.")
            ids = encode(join(gather(self.comm, asked)), "users").labels
            gone = Profiles.empty(ids[state.users.find(ids, False)[1] >= 0], state.model.width)
            self._state = changed(state, users=state.users.updated(gone, remove=True))
        return self

    def _extended(
        self, state: State, items: Labels, raters: Profiles, table: FeatureTable | None
    ) -> Catalogue:
        """Return the catalogue with new items, whose events are the histories of `raters`."""
        events = Incomplete.from_triplets(
            raters.seen,
            rows_of(raters.starts),
            raters.filled("values"),
            (len(items), len(raters.ids)),
            raters.weights,
            n_threads=self._threads,
        )
        counts = np.diff(events.indptr)
        described = False if table is None else Index(table.ids).find(items) >= 0
        if (blank := counts + described == 0).any():
            warn(
                f"The model knows none of the users given for {named('item', items[blank])}, "
                "so nothing was learnt from them."
            )
        model = state.model.with_items(events, raters.vectors, table, items, self._threads)
        return state.items.extended(model, items, counts)

    def _solved(
        self, state: State, given: Events, table: FeatureTable | None, replaced: int = 0
    ) -> Profiles:
        """Return the profiles of the events' users. The first `replaced` lose their old events."""
        known_items = self._of_known_items(state, given)
        X = self._matrix(known_items.in_units(*state.units), state.feedback)
        profiles, rows = state.users.find(given.users, True)
        known = rows_or_zeros(profiles.vectors, rows)
        if table is not None:
            described = Index(table.ids).find(given.users) >= 0
            known[described] = state.model.user_priors(table, given.users[described])
        rows[:replaced] = -1
        if (rows >= 0).any():
            old = profiles.take(rows)
            old.require_values("update_users")
            both = old.followed_by(Profiles.of(given.users, known, X))
            values, weights = (both.filled(name).astype(float) for name in ("values", "weights"))
            cells = given.users, state.items.ids, rows_of(both.starts), both.seen
            events = Events(*cells, values, None if both.weights is None else weights)
            replacing = state.feedback == "explicit" and self.duplicates == "error"
            X = events.matrix(
                state.feedback, "last" if replacing else self.duplicates, self._threads
            )
        return Profiles.of(given.users, state.model.users(X, known, n_threads=self._threads), X)


def _columns(
    users: Any, items: Any, ratings: Any, weights: Any, times: Any, table: FeatureTable | None
) -> tuple[Any, ...]:
    """Return the columns of events, which are empty if features come alone."""
    if table is not None and users is None and items is None:
        return [], []
    if users is None or items is None:
        raise ValueError(
            "give events as columns of users and items, or features alone, by keyword, with the "
            "ids in their first column"
        )
    return users, items, ratings, weights, times
