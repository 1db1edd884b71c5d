"""What a fitted recommender holds. It is never changed, only replaced, so readers need no lock."""

import warnings
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

from ..core.arrays import Floats
from ..core.fit import Fit
from ..core.ids import Codes, Index, Labels, type_names
from ..core.incomplete import Duplicates
from ..distributed.collective import (
    together,
)
from ..methods.fold_in import FoldIn
from ..path.table import Path
from ..selection.report import Report
from ..selection.settings import Method
from . import shards
from .events import Events
from .profiles import Profiles
from .training import Tuning

if TYPE_CHECKING:
    pass


@dataclass(frozen=True, eq=False, kw_only=True)
class State:
    fit: Fit
    report: Report
    path: Path | None
    heldout: tuple[Floats, Floats] | None
    rating_range: tuple[float, float]
    n_ratings: int
    items: Index
    item_counts: Floats
    fitted_users: Profiles
    added_users: Profiles
    fold_in: FoldIn
    tuning: Tuning | None

    @property
    def held(self) -> list[Profiles]:
        return [self.fitted_users, self.added_users]

    def find_items(self, items: Labels) -> Codes:
        cols = self.items.find(items)
        warn_of_types("items", items[cols < 0], self.items.type_names)
        return cols


class Holder:
    """The settings and the state that the recommender's jobs share."""

    lam: float | Literal["auto"]
    method: Method
    rank_max: int | None
    rating_range: tuple[float, float] | None
    duplicates: Duplicates
    weighting: float
    offset_ridge: float
    tol: float | None
    n_threads: int | None
    random_state: Any
    progress: bool | None
    comm: Any
    _state: State
    _writing: Any  # a lock, held from reading the state until its successor is in place
    _thread_share: int | None = None

    @property
    def _threads(self) -> int | None:
        return self._thread_share if self.n_threads in (None, -1) else self.n_threads

    def _fitted(self) -> State:
        if not hasattr(self, "_state"):
            raise ValueError("this Recommender is not fitted yet; call fit first")
        return self._state

    def _events(self, *columns: Any) -> Events:
        with together(self.comm):
            given = Events.of(*columns)
        return given if self.comm is None else shards.to_owners(given, self.comm)


def warn_of_types(name: str, unknown: Labels, known: set[str]) -> None:
    if strange := type_names(unknown) - known:
        warnings.warn(
            f"The model's {name} have ids of type {' or '.join(sorted(known))}, so ids of type "
            f"{' or '.join(sorted(strange))} match none and are treated as unknown.",
            stacklevel=4,
        )
