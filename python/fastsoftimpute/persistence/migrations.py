"""How a class's saved fields change from each format to the next. No class reads an old format."""

from collections.abc import Callable
from typing import Any

import numpy as np

State = dict[str, Any]


def _recommender_1(old: State) -> State:
    """Format 1 had one model, the fit itself, and kept who rated what but not the ratings."""
    from ..ratings.model import Model

    fit, users = old["fit"], {}
    for part in "fitted", "added":
        profiles = old[f"{part}_users"]
        users[part] = {name: profiles[name] for name in ("ids", "starts", "seen")} | {
            "vectors": Model.vectors_of(fit, profiles["u"], profiles["offsets"]),
            "values": np.broadcast_to(np.float32(np.nan), profiles["seen"].shape),
        }
    counts = np.bincount(old["fitted_users"]["seen"], minlength=len(old["items"])).astype(
        np.float64
    )
    return old | {
        "settings": old["settings"] | {"feedback": "explicit"},
        "users": users,
        "items": {"ids": old["items"], "counts": counts},
        "model": Model.of_fit(fit, old["fold_in"]).to_state(),
        "units": (1.0, 1.0),
        "features": [],
        "tuning": None,  # it is of that one model, and in the unit of the weights
    }


def _imputer_1(old: State) -> State:
    from ..tables.saved import from_format_1

    return from_format_1(old)


# `MIGRATIONS[v][name]` turns the class's fields in format v into those in format v + 1. Models
# among the fields are already up to date. A new field with a default needs no entry.
MIGRATIONS: dict[int, dict[str, Callable[[State], State]]] = {
    1: {"Recommender": _recommender_1, "SoftImputer": _imputer_1}
}
FORMAT_VERSION = max(MIGRATIONS) + 1


def migrate(name: str, state: State, version: int) -> State:
    """Return the fields of the class `name`, which were saved in the format `version`."""
    for step in range(version, FORMAT_VERSION):
        if name in MIGRATIONS[step]:
            state = MIGRATIONS[step][name](state)
    return state
