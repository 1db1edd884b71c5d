"""A recommender's users, as the fitted ones and layers of later changes.

A change adds a layer and copies none of the rest, so it costs what it changes, and whoever holds
the old `Users` goes on reading it. Small layers are merged, as in a log-structured merge tree.
"""

from dataclasses import dataclass
from functools import cached_property, reduce
from typing import NamedTuple

import numpy as np

from ..core.ids import Codes, Labels, join
from .profiles import Profiles
from .rows import Mask

# Each layer is this many times the size of the next. A look-up reads every layer, and a profile is
# copied about this often on its way down one.
GROWTH = 16


class Layer(NamedTuple):
    """Profiles that hide earlier ones with the same ids. A `removed` one only hides."""

    profiles: Profiles
    removed: Mask

    @property
    def size(self) -> int:
        return self.profiles.vectors.size + len(self.profiles.seen) + len(self.removed)

    def under(self, later: "Layer") -> "Layer":
        """Return one layer for both. Users keep their places, and new ones come last."""
        count, places = len(self.removed), self.profiles.index.find(later.profiles.ids)
        rows, known = np.arange(count + len(places)), places >= 0
        both = Profiles.concatenate([self.profiles, later.profiles])
        removed = np.concatenate([self.removed, later.removed])
        if not known.any():
            return Layer(both, removed)
        rows[places[known]] = rows[count:][known]
        rows = np.concatenate([rows[:count], rows[count:][~known]])
        return Layer(both.take(rows), removed[rows])


@dataclass(frozen=True, eq=False)
class Users:
    """`fitted` has a user for each row of the fit. `changes` run from the oldest to the newest."""

    fitted: Profiles
    changes: tuple[Layer, ...] = ()

    def updated(self, profiles: Profiles, remove: bool = False) -> "Users":
        """Return the users with these in the place of any with their ids, or without them."""
        if len(profiles.ids) == 0:
            return self
        layers, top = list(self.changes), Layer(profiles, np.full(len(profiles.ids), remove))
        while layers and layers[-1].size < GROWTH * top.size:
            top = layers.pop().under(top)
        return Users(self.fitted, (*layers, top))

    def find(self, ids: Labels, history: bool) -> tuple[Profiles, Codes]:
        """Return profiles among which are those of `ids`, and the row of each, or -1.

        Without `history`, they may come with their vectors alone.
        """
        found, pending = [], np.arange(len(ids))
        for profiles, removed in (*self.changes[::-1], (self.fitted, None)):
            rows = profiles.index.find(ids[pending])
            if (here := rows >= 0).any():
                present = here if removed is None else here & ~removed[rows]
                found.append((profiles, pending[present], rows[present]))
                if not len(pending := pending[~here]):
                    break
        places = np.full(len(ids), -1, np.int32)
        if len(found) > 1:
            asked = np.concatenate([positions for _, positions, _ in found])
            places[asked] = np.arange(len(asked))
            parts = [profiles.take(rows, history) for profiles, _, rows in found]
            return Profiles.concatenate(parts), places
        for profiles, positions, rows in found:
            places[positions] = rows
            return profiles, places
        return self.fitted, places

    def get(self, ids: Labels, history: bool = True) -> Profiles:
        """Return the profiles of those of `ids` that are known, in that order."""
        profiles, rows = self.find(ids, history)
        return profiles.take(rows[rows >= 0], history)

    @property
    def ids(self) -> Labels:
        """Those of the fit that are left, then those that were added."""
        return join([self.fitted.ids[self.kept], self._membership[1]])

    @property
    def kept(self) -> Mask:
        """Which of the fitted users have not been removed."""
        return self._membership[0]

    def settled(self) -> tuple[Profiles, Profiles]:
        """Return the fitted users that are left and the added ones, with no superseded profile."""
        fitted = self.fitted
        if any((fitted.index.find(layer.profiles.ids) >= 0).any() for layer in self.changes):
            fitted = self.get(fitted.ids[self.kept])
        return fitted, self.get(self._membership[1])

    def type_names(self) -> set[str]:
        layers = (layer.profiles.index.type_names for layer in self.changes)
        return self.fitted.index.type_names.union(*layers)

    @cached_property
    def _membership(self) -> tuple[Mask, Labels]:
        kept = np.ones(len(self.fitted.ids), bool)
        if not self.changes:
            return kept, self.fitted.ids[:0]
        changed, removed = reduce(Layer.under, self.changes)
        rows = self.fitted.index.find(changed.ids)
        kept[rows[removed & (rows >= 0)]] = False
        return kept, changed.ids[~removed & (rows < 0)]
