"""How a class's saved fields change from each format to the next. No class reads an old format."""

from collections.abc import Callable
from typing import Any

import numpy as np

State = dict[str, Any]


def _recommender_1(old: State) -> State:
    return old | {
        "item_counts": np.bincount(old["fitted_users"]["seen"], minlength=len(old["items"]))
    }


# `MIGRATIONS[v][name]` turns the class's fields in format v into those in format v + 1. Models
# among the fields are already up to date. A new field with a default needs no entry.
MIGRATIONS: dict[int, dict[str, Callable[[State], State]]] = {1: {"Recommender": _recommender_1}}
FORMAT_VERSION = max(MIGRATIONS) + 1


def migrate(name: str, state: State, version: int) -> State:
    """Return the fields of the class `name`, which were saved in the format `version`."""
    for step in range(version, FORMAT_VERSION):
        if name in MIGRATIONS[step]:
            state = MIGRATIONS[step][name](state)
    return state
