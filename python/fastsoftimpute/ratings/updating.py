"""Changing a fitted recommender without fitting it again."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

from ..core.threads import serial_blas
from ..distributed.collective import (
    never_hanging,
    together,
)
from .profiles import Profiles
from .state import Holder

if TYPE_CHECKING:
    from typing_extensions import Self


class Updating(Holder):
    def add_users(self, users: Any, items: Any, ratings: Any, weights: Any = None) -> "Self":
        """Add new users from their ratings, and change nothing else. Unknown items are ignored.

        `users` is a column of ids, or one id for all the ratings.
        """
        with never_hanging(self.comm), self._writing, serial_blas():
            state = self._fitted()
            given = self._events(users, items, ratings, weights)
            with together(self.comm):
                for part in state.held:
                    if (known := part.index.find(given.users) >= 0).any():
                        raise ValueError(
                            f"user {given.users.item(known.argmax())!r} is already in the model; "
                            "to change a user's ratings, use refit"
                        )
                cols = state.find_items(given.items)[given.cols]
                given = replace(given, items=state.items.labels, cols=cols).take(cols >= 0)
                X = given.matrix(self.duplicates, self._threads)
                new = Profiles.solved(given.users, X, *state.fold_in.solve(X, self._threads))
            self._state = replace(state, added_users=Profiles.concatenate([state.added_users, new]))
        return self
