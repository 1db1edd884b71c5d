"""A recommender to and from the fields of a model file."""

import copy
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..core.atomic import FilePath
from ..core.saving import storage
from ..distributed.collective import is_first, never_hanging, together
from ..selection.settings import storable_random_state
from . import shards
from .base import Base
from .state import State
from .users import Users

if TYPE_CHECKING:
    from typing_extensions import Self


class Saving(Base):
    def save(self, path: FilePath) -> None:
        """Write the model, with its users' histories, to a file that `load` opens.

        With `comm`, the first process writes one ordinary file with every process's users.
        """
        with never_hanging(self.comm):
            state, whole = self._fitted(), copy.copy(self)
            if self.comm is not None:
                whole.comm, whole._state = None, _collected(state, Path(path).parent, self.comm)
            with together(self.comm):
                if is_first(self.comm):
                    storage().save(whole, path)

    def _to_state(self) -> dict[str, Any]:
        state, settings = self._fitted(), self.get_params()
        if settings.pop("comm") is not None:
            raise ValueError("this process holds only some of the users; call the model's save")
        settings["random_state"] = storable_random_state(self.random_state)
        settings["n_threads"] = None  # the machine that loads the model has its own
        return {"settings": settings, **state.to_fields()}

    @classmethod
    def _from_state(cls, saved: dict[str, Any]) -> "Self":
        self = cls(**saved["settings"])
        self._state = State.from_fields(saved)
        return self


def _collected(state: State, folder: Path, comm: Any) -> State:
    """Return, on the first process, the state with the users of all."""
    fitted, added = (shards.collect(part, folder, comm) for part in state.users.settled())
    whole = state.without_removed().with_fit_rows(
        partial(shards.collect_rows, folder=folder, comm=comm)
    )
    return replace(whole, users=Users(fitted).updated(added))
