"""The recommender's settings, and the steps that its jobs share."""

import inspect
import math
import numbers
import os
import sys
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from ..core.ids import Codes, Labels, type_names
from ..core.incomplete import Duplicates, Incomplete
from ..core.threads import serial_blas
from ..distributed.collective import gather, never_hanging, together
from ..selection.settings import Method, check_settings
from . import shards
from .events import Events
from .features import FeatureTable
from .model import Feedback
from .profiles import Profiles
from .state import State

if TYPE_CHECKING:
    from typing_extensions import Self

_PACKAGE = os.path.dirname(os.path.dirname(__file__)) + os.sep


class Base:
    _state: State
    _thread_share: int | None = None

    def __init__(
        self,
        lam: float | Literal["auto"] = "auto",
        *,
        feedback: Feedback | Literal["auto"] = "auto",
        method: Method = "soft",
        rank_max: int | None = None,
        rating_range: tuple[float, float] | None = None,
        duplicates: Duplicates = "error",
        weighting: float = 0.5,
        offset_ridge: float | Literal["auto"] = "auto",
        choice_settings: dict[str, Any] | None = None,
        tol: float | None = None,
        n_threads: int | None = None,
        random_state: Any = 0,
        progress: bool | None = None,
        comm: Any = None,
    ) -> None:
        self.lam = lam
        self.feedback = feedback
        self.method = method
        self.rank_max = rank_max
        self.rating_range = rating_range
        self.duplicates = duplicates
        self.weighting = weighting
        self.offset_ridge = offset_ridge
        self.choice_settings = choice_settings
        self.tol = tol
        self.n_threads = n_threads
        self.random_state = random_state
        self.progress = progress
        self.comm = comm
        self._lock = threading.RLock()

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Return the constructor's arguments, as scikit-learn's estimators do."""
        return {name: getattr(self, name) for name in _DEFAULTS}

    def set_params(self, **params: Any) -> "Self":
        """Change the constructor's arguments, for the next `fit`."""
        if unknown := sorted(params.keys() - _DEFAULTS.keys()):
            raise ValueError(f"{unknown[0]!r} is no setting; they are {', '.join(_DEFAULTS)}")
        with self._lock:
            vars(self).update(params)
        return self

    def clone(self) -> "Self":
        """Return a recommender with the same settings that is not fitted."""
        return type(self)(**self.get_params())

    __sklearn_clone__ = clone

    def __repr__(self) -> str:
        changed = (
            f"{name}={value!r}"
            for name, value in self.get_params().items()
            if name != "comm" and repr(value) != repr(_DEFAULTS[name])
        )
        return f"Recommender({', '.join(changed)})"

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_lock": None}

    def __setstate__(self, attributes: dict[str, Any]) -> None:
        vars(self).update(attributes, _lock=threading.RLock())

    @property
    def _threads(self) -> int | None:
        return self._thread_share if self.n_threads in (None, -1) else self.n_threads

    def _check_settings(self) -> None:
        check_settings(self.lam, self.method, self.rank_max, self.n_threads)
        if self.tol is not None and not (isinstance(self.tol, numbers.Real) and self.tol > 0):
            raise ValueError(f"tol must be a number above 0, not {self.tol!r}")
        for name, allowed in _CHOICES.items():
            if getattr(self, name) not in allowed:
                listed = ", ".join(map(repr, allowed))
                raise ValueError(f"{name} must be one of {listed}, not {getattr(self, name)!r}")

    def _stated_range(self) -> tuple[float, float] | None:
        if self.rating_range is None:
            return None
        try:
            least, most = map(float, self.rating_range)
        except (TypeError, ValueError):
            least = most = math.nan
        if not least <= most:
            raise ValueError(f"rating_range must be (least, most), not {self.rating_range!r}")
        return least, most

    def _fitted(self) -> State:
        if not hasattr(self, "_state"):
            raise ValueError("this Recommender is not fitted yet; call fit first")
        return self._state

    @contextmanager
    def _writing(self) -> Iterator[None]:
        """Keep other writers out from when the state is read until its successor is in place."""
        with self._lock, never_hanging(self.comm), serial_blas():
            yield

    def _events(self, *columns: Any) -> Events:
        """Return the events of the users that this process holds."""
        with together(self.comm):
            given = Events.of(*columns)
        return given if self.comm is None else shards.to_owners(given, self.comm)

    def _own(self, table: FeatureTable | None) -> Labels | None:
        """Return the table's users that this process holds."""
        if table is None:
            return None
        if self.comm is None:
            return table.ids
        return table.ids.compress(shards.owners(table.ids, self.comm) == self.comm.Get_rank())

    def _features(self, state: State, frame: Any, name: str) -> FeatureTable | None:
        """Read features for a fitted model."""
        if frame is not None and name not in state.features:
            raise ValueError(f"this model was fitted without {name}, so it cannot use them")
        return None if frame is None else FeatureTable.of(frame, name)

    def _matrix(self, given: Events, feedback: Feedback) -> Incomplete:
        """Check events against the settings, and return them with a row for each user."""
        if feedback == "explicit":
            if given.values is None and len(given.rows):
                raise ValueError("this is a model of ratings, so each event needs its rating")
            if limits := self._stated_range():
                given.require_range(*limits)
        return given.matrix(feedback, self.duplicates, self._threads)

    def _find_users(self, state: State, users: Labels, history: bool) -> tuple[Profiles, Codes]:
        """Return profiles among which are those of `users`, and the row of each, or -1."""
        if self.comm is None:
            return state.users.find(users, history)
        profiles = shards.fetch(state.users, users, history, self.comm)
        return profiles, profiles.index.find(users)

    def _ask_users(self, state: State, users: Labels, history: bool) -> tuple[Profiles, Codes]:
        """Do as `_find_users`, and warn of ids whose type no user has."""
        profiles, rows = self._find_users(state, users, history)
        if self.comm is not None or (rows < 0).any():
            known = set[str]().union(*gather(self.comm, state.users.type_names()))
            _warn_of_types("users", users[rows < 0], known)
        return profiles, rows

    def _ask_items(self, state: State, items: Labels) -> Codes:
        """Return each item's column, or -1, and warn of ids whose type no item has."""
        cols = state.items.find(items)
        if (cols < 0).any():
            _warn_of_types("items", items[cols < 0], state.items.type_names)
        return cols

    def _of_known_items(self, state: State, given: Events) -> Events:
        """Return the events whose items the model knows, by their columns in it."""
        cols = self._ask_items(state, given.items)[given.cols]
        known = replace(given, items=state.items.ids, cols=cols).take(cols >= 0)
        if len(known.rows) < len(cols) and len(lost := np.setdiff1d(given.rows, known.rows)):
            warn(
                f"The model knows none of the items given for {named('user', given.users[lost])}, "
                "so nothing was learnt from them. add_items adds new items."
            )
        return known


_CHOICES = {"feedback": ("auto", "explicit", "implicit"), "duplicates": ("error", "mean", "last")}
_DEFAULTS = {name: given.default for name, given in inspect.signature(Base).parameters.items()}


def named(noun: str, ids: Labels) -> str:
    """Return words for some ids, such as "user 7 and 2 more"."""
    return f"{noun} {ids.item(0)!r}" + (f" and {len(ids) - 1:,} more" if len(ids) > 1 else "")


def warn(message: str, category: type[Warning] = UserWarning) -> None:
    """Warn at the line that called into the package, however deep this is."""
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_code.co_filename.startswith(_PACKAGE):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)


def _warn_of_types(name: str, unknown: Labels, known: set[str]) -> None:
    if known and (strange := type_names(unknown) - known):
        warn(
            f"The model's {name} have ids of type {' or '.join(sorted(known))}, so ids of type "
            f"{' or '.join(sorted(strange))} match none and are treated as unknown."
        )
