"""A recommender's items: their ids, their counts, the model of them, and what ranks them fast."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import islice
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .. import _core
from ..core.arrays import Floats
from ..core.ids import Codes, Index, Labels, join, type_names
from .model import Model

# Items that a sketch lacks are scored exactly, at several times the cost of the rest.
LEAST_SKETCHED = 0.97


@dataclass(frozen=True, eq=False)
class Catalogue:
    """Column j of `model` is the item `ids[j]`, which has `counts[j]` ratings or choices.

    `added` maps each later item to its column and its count. Later catalogues append to the same
    dictionary, so that adding costs what it adds; this one ignores columns past its model's.
    """

    model: Model
    fitted: Index
    fitted_counts: Floats
    added: dict[Any, tuple[int, float]] = field(default_factory=dict)
    _sketches: dict[str, _core.Sketch] = field(default_factory=dict)

    def __len__(self) -> int:
        return self._size

    @cached_property
    def _size(self) -> int:
        return self.model.n_items

    @cached_property
    def ids(self) -> Labels:
        if not (added := [item for item, _ in self._own_added()]):
            return self.fitted.labels
        whole = all(type(item) is int and abs(item) < 2**63 for item in added)
        return join([self.fitted.labels, np.fromiter(added, np.int64 if whole else object)])

    @cached_property
    def counts(self) -> Floats:
        return np.append(self.fitted_counts, [count for _, (_, count) in self._own_added()])

    @cached_property
    def type_names(self) -> set[str]:
        return self.fitted.type_names | type_names(self.ids[len(self.fitted) :])

    @cached_property
    def directions(self) -> tuple[NDArray[Any], NDArray[np.bool_]]:
        """Unit vectors whose products are the items' similarities, and which items have one."""
        vectors = self.model.similarity
        norms = np.linalg.norm(vectors, axis=1, keepdims=True)
        return np.ascontiguousarray(vectors / np.where(norms > 0, norms, 1)), norms[:, 0] > 0

    def find(self, items: Labels) -> Codes:
        """Return the column of each item, or -1."""
        cols = self.fitted.find(items)
        if len(self) > len(self.fitted):
            rest = np.flatnonzero(cols < 0)
            cols[rest] = [self.added.get(item, (-1,))[0] for item in items[rest].tolist()]
            cols[cols >= len(self)] = -1
        return cols

    def extended(self, model: Model, items: Labels, counts: NDArray[Any]) -> "Catalogue":
        """Return the catalogue of `model`, whose last columns are these new items."""
        added = self.added
        if len(self.fitted) + len(added) > len(self):  # a copy of the recommender got there first
            added = dict(self._own_added())
        added.update(zip(items.tolist(), enumerate(counts.tolist(), len(self)), strict=True))
        return replace(self, model=model, added=added, _sketches=dict(self._sketches))

    def sketch(self, name: str, factors: NDArray[Any]) -> _core.Sketch:
        """Return the sketch of the items' `factors`, which is made when first asked for."""
        sketch = self._sketches.get(name)
        if sketch is None or len(sketch) < LEAST_SKETCHED * len(factors):
            sketch = self._sketches[name] = _core.Sketch(factors)
        return sketch

    def _own_added(self) -> list[tuple[Any, tuple[int, float]]]:
        return list(islice(self.added.copy().items(), len(self) - len(self.fitted)))
