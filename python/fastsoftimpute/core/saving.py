"""The door to model files, for code that lies below `persistence` and knows nothing of them."""

from importlib import import_module
from typing import Any

from .atomic import FilePath


def storage() -> Any:
    """Return the module with `save` and `load`. It knows the models, so they cannot import it."""
    return import_module("..persistence.storage", __package__)


class Savable:
    def save(self, path: FilePath) -> None:
        """Write this to a file that `load` opens."""
        storage().save(self, path)
