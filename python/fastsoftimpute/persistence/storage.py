"""Model files: a ZIP archive of one JSON document and the NumPy arrays that it refers to.

docs/model-files.md describes the format. A class is saved if `_CLASSES` lists it: a dataclass by
its fields, any other through `_to_state() -> dict` and the class method `_from_state(dict)`.
Files outlive the code, so a field that changes needs a default or an entry in `migrations`.
"""

import dataclasses
import json
import zipfile
import zlib
from importlib import import_module
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .. import __version__
from ..core.atomic import FilePath, replacing
from .migrations import FORMAT_VERSION, migrate
from .scalars import decode_scalar, encode_scalar

FORMAT = "fastsoftimpute"
_DOCUMENT = "model.json"

# The only classes that a file can name, and their modules.
_CLASSES = {
    "Fit": "core.fit",
    "FoldIn": "methods.fold_in",
    "Path": "path.table",
    "Recommender": "ratings.recommender",
    "Report": "selection.report",
    "Scaling": "core.scaling",
    "SoftImputer": "tables.imputer",
}
_COLLECTIONS = {"tuple": tuple, "frozenset": frozenset}
_PLAIN = {type(None), bool, int, str}


class ModelFileError(ValueError):
    """A file is not a model, is damaged, or is in a later format."""


def save(model: Any, path: FilePath) -> None:
    """Write `model` to `path`, which keeps its old contents unless all goes well."""
    encoder = _Encoder()
    document = {
        "format": FORMAT,
        "version": FORMAT_VERSION,
        "written_by": __version__,
        "model": encoder.encode(model),
    }
    with replacing(path) as temporary, zipfile.ZipFile(temporary, "w") as archive:
        archive.writestr(_DOCUMENT, json.dumps(document, allow_nan=False))
        for name, array in encoder.arrays.values():
            with archive.open(name, "w", force_zip64=True) as member:
                np.save(member, array, allow_pickle=False)


def load(path: FilePath) -> Any:
    """Return what `save` wrote: a `Fit`, `Path`, `SoftImputer` or `Recommender`.

    Nothing in the file is run as code. Raises `ModelFileError` if it is not a whole model.
    """
    with open(path, "rb") as file:
        try:
            with zipfile.ZipFile(file) as archive:
                document = json.loads(archive.read(_DOCUMENT))
                if document["format"] != FORMAT:
                    raise ValueError(f"its format is {document['format']!r}")
                if document["version"] <= FORMAT_VERSION:
                    return _Decoder(archive, document["version"]).decode(document["model"])
        except (
            zipfile.BadZipFile,
            zlib.error,
            ArithmeticError,
            AttributeError,
            EOFError,
            LookupError,
            OSError,
            RuntimeError,
            TypeError,
            ValueError,
        ) as error:
            message = f"{path} is not a fastsoftimpute model, or is truncated or damaged ({error})"
            raise ModelFileError(message) from error
    raise ModelFileError(
        f"{path} is in model format {document['version']}, and fastsoftimpute {__version__} reads "
        f"formats up to {FORMAT_VERSION}; upgrade to {document.get('written_by')} or later"
    )


def _class_named(name: str) -> Any:
    return getattr(import_module(f"fastsoftimpute.{_CLASSES[name]}"), name)


class _Encoder:
    """Turns values into JSON, in which an object is always `{type: contents}`."""

    def __init__(self) -> None:
        self.arrays: dict[int, tuple[str, NDArray[Any]]] = {}  # by identity: each is stored once

    def encode(self, value: Any) -> Any:
        if type(value) in _PLAIN:
            return value
        if isinstance(value, np.ndarray):
            if value.dtype.hasobject:
                items = self.encode(value.ravel().tolist())
                return {"objects": {"shape": value.shape, "items": items}}
            entry = f"arrays/{len(self.arrays)}.npy", value
            return {"array": self.arrays.setdefault(id(value), entry)[0]}
        if isinstance(value, list):
            return value if set(map(type, value)) <= _PLAIN else [self.encode(x) for x in value]
        if isinstance(value, dict):
            return {"dict": [[self.encode(key), self.encode(x)] for key, x in value.items()]}
        for name, collection in _COLLECTIONS.items():
            if isinstance(value, collection):
                return {name: self.encode(list(value))}
        for cls in type(value).__mro__:
            if cls.__name__ in _CLASSES and cls.__module__.startswith("fastsoftimpute."):
                return {cls.__name__: {k: self.encode(x) for k, x in _state(cls, value).items()}}
        return encode_scalar(value)


def _state(cls: Any, value: Any) -> dict[str, Any]:
    if hasattr(cls, "_to_state"):
        return dict(value._to_state())
    return {field.name: getattr(value, field.name) for field in dataclasses.fields(cls)}


class _Decoder:
    def __init__(self, archive: zipfile.ZipFile, version: int) -> None:
        self.archive, self.version = archive, version
        self.arrays: dict[str, NDArray[Any]] = {}

    def decode(self, node: Any) -> Any:
        if isinstance(node, list):
            return node if set(map(type, node)) <= _PLAIN else [self.decode(x) for x in node]
        if not isinstance(node, dict):
            return node
        ((kind, contents),) = node.items()
        if kind == "array":
            return self._array(contents)
        if kind == "objects":
            return np.fromiter(self.decode(contents["items"]), object).reshape(contents["shape"])
        if kind == "dict":
            return dict(self.decode(contents))
        if kind in _COLLECTIONS:
            return _COLLECTIONS[kind](self.decode(contents))
        if kind in _CLASSES:
            state = {k: self.decode(x) for k, x in contents.items()}
            cls, state = _class_named(kind), migrate(kind, state, self.version)
            return cls._from_state(state) if hasattr(cls, "_from_state") else cls(**state)
        return decode_scalar(kind, contents)

    def _array(self, name: str) -> NDArray[Any]:
        if name not in self.arrays:
            with self.archive.open(name) as member:
                try:
                    self.arrays[name] = np.lib.format.read_array(member, allow_pickle=False)
                finally:
                    # The checksum is verified at the member's end. Until then, a damaged header
                    # can make NumPy raise anything, even MemoryError.
                    unread = sum(map(len, iter(lambda: member.read(2**24), b"")))
            if unread:
                raise ValueError(f"{name} is longer than its header says")
        return self.arrays[name]
