"""A recommender to and from the fields of a model file."""

import copy
import threading
from dataclasses import fields, replace
from pathlib import Path as FileName
from typing import TYPE_CHECKING, Any

from ..core.atomic import FilePath
from ..core.ids import Index
from ..core.saving import storage
from ..distributed.collective import (
    is_first,
    never_hanging,
    together,
)
from ..selection.settings import storable_random_state
from . import shards
from .profiles import Profiles
from .state import Holder, State
from .training import Tuning

if TYPE_CHECKING:
    from typing_extensions import Self

SETTINGS = (
    "lam",
    "method",
    "rank_max",
    "rating_range",
    "duplicates",
    "weighting",
    "offset_ridge",
    "tol",
    "n_threads",
    "random_state",
    "progress",
)


class Saving(Holder):
    def save(self, path: FilePath) -> None:
        """Write the model, with who rated what, to a file that `load` opens.

        With `comm`, the first process writes one ordinary file with every process's users.
        """
        with never_hanging(self.comm):
            state, whole = self._fitted(), copy.copy(self)
            if self.comm is not None:
                whole.comm, whole._state = None, _collected(state, FileName(path).parent, self.comm)
            with together(self.comm):
                if is_first(self.comm):
                    storage().save(whole, path)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_writing": None}

    def __setstate__(self, attributes: dict[str, Any]) -> None:
        vars(self).update(attributes, _writing=threading.RLock())

    def _to_state(self) -> dict[str, Any]:
        state = self._fitted()
        if self.comm is not None:
            raise ValueError("this process holds only some of the users; call the model's save")
        settings = {name: getattr(self, name) for name in SETTINGS}
        settings["random_state"] = storable_random_state(self.random_state)
        settings["n_threads"] = None  # the machine that loads the model has its own
        return _fields_of(state) | {
            "settings": settings,
            "items": state.items.labels,
            "fitted_users": _fields_of(state.fitted_users),
            "added_users": _fields_of(state.added_users),
            "tuning": state.tuning and state.tuning._asdict(),
        }

    @classmethod
    def _from_state(cls, saved: dict[str, Any]) -> "Self":
        self = cls(**saved.pop("settings"))
        for name in "fitted_users", "added_users":
            saved[name] = Profiles(**saved[name])
        saved.update(
            items=Index(saved["items"]), tuning=saved["tuning"] and Tuning(**saved["tuning"])
        )
        self._state = State(**saved)
        return self


def _collected(state: State, folder: FileName, comm: Any) -> State:
    """Return, on the first process, the state with the users of all."""
    fitted, added = (shards.collect(part, folder, comm) for part in state.held)
    fit, path = shards.whole_fit(state.fit, fitted, comm), state.path
    if path is not None:
        path = replace(path, fits=tuple(kept and fit for kept in path.fits))
    return replace(state, fit=fit, path=path, fitted_users=fitted, added_users=added)


def _fields_of(value: Any) -> dict[str, Any]:
    return {field.name: getattr(value, field.name) for field in fields(value)}
