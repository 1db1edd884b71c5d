"""Ids of any type, and their positions as rows or columns."""

import numbers
import re
import sys
import unicodedata
import zlib
from collections.abc import Iterable
from functools import cached_property
from operator import methodcaller
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Labels = NDArray[Any]
Codes = NDArray[np.int32]

_FEW = 100_000  # so many ids are sorted in less time than it takes to import PyArrow


class Coded(NamedTuple):
    """The ids `labels[codes]`, for callers who have numbered them already."""

    codes: NDArray[Any]
    labels: Any


def is_single(ids: Any) -> bool:
    """Whether `ids` is one id rather than a sequence of them."""
    return isinstance(ids, str | bytes) or not np.iterable(ids)


def encode(ids: Any, name: str) -> Coded:
    """Return int32 codes into distinct labels, which are sorted if they can be.

    The labels are int64 if all are whole numbers that fit, and Python objects otherwise. Ids that
    Python holds equal are one id: 7 and 7.0, but not "7".
    """
    codes, labels = _number([ids] if is_single(ids) else ids, name)
    missing = _missing(labels)
    if missing.any():
        where = np.flatnonzero(missing[codes])
        place = f" at position {where[0]}" if where.size else " among its labels"
        raise ValueError(f"{name} has a missing id ({labels[missing][0]}){place}")
    if (rounded := _rounded(labels)).size:
        raise ValueError(
            f"{name} holds the id {rounded[0]} as a float, which has too few digits for it, so "
            "different ids may have been rounded to one; read the ids as integers or as text"
        )
    labels = _standard(labels)
    order = _sorting(labels)
    if np.array_equal(order, np.arange(len(order))):
        return Coded(codes, labels)
    renumbered = np.empty(len(order), np.int32)
    renumbered[order] = np.arange(len(order))
    return Coded(renumbered[codes], labels[order])


def join(parts: Iterable[Labels]) -> Labels:
    """Concatenate labels. An empty part has no say in their type."""
    return np.concatenate([part for part in parts if len(part)] or [np.empty(0, np.int64)])


def hashes(labels: Labels, seed: int = 0) -> NDArray[np.uint32]:
    """Return a random number for each label that is the same in every process and every run.

    It depends on the label's text, so ids that a file gives as "7" are treated as 7 would be.
    """
    texts = map(str if labels.dtype == np.int64 else _text, labels.tolist())
    encoded = map(methodcaller("encode", errors="replace"), texts)
    mixed = np.fromiter(map(zlib.crc32, encoded), np.uint64, len(labels))
    mixed += np.uint64((seed + 1) * 0x9E3779B97F4A7C15 % 2**64)
    for factor in (0xBF58476D1CE4E5B9, 0x94D049BB133111EB):  # a checksum is linear: break that
        mixed = (mixed ^ (mixed >> np.uint64(29))) * np.uint64(factor)
    return (mixed >> np.uint64(32)).astype(np.uint32)


def typed_like(known: Labels, texts: Iterable[str]) -> Labels:
    """Return for each text the id among `known` that is written so, whatever its type.

    A text that matches none becomes an id that `known` lacks: an integer, if they all are.
    """
    pairs = [(x, _tidy(x)) for x in texts]
    if known.dtype != np.int64:
        by_text = {str(label): label for label in known.tolist()}
        return np.fromiter(
            (by_text.get(x, by_text.get(y, y)) for x, y in pairs), object, len(pairs)
        )
    taken = np.bincount(known[(known >= 0) & (known <= len(known))], minlength=len(known) + 1)
    stranger = taken.argmin()
    plain = re.compile(r"0|-?[1-9][0-9]{0,18}").fullmatch
    return np.array(
        [int(y) if plain(y) and abs(int(y)) < 2**63 else stranger for _, y in pairs], np.int64
    )


def type_names(labels: Labels) -> set[str]:
    """Return the names of the labels' Python types."""
    return {kind.__name__ for kind in set(map(type, _samples(labels)))}


class Index:
    """Finds ids among distinct labels, which may be in any order."""

    def __init__(self, labels: Labels) -> None:
        self.labels = labels

    def __len__(self) -> int:
        return len(self.labels)

    def find(self, labels: Labels) -> Codes:
        """Return the position of each of `labels`, or -1."""
        if len(self) and labels.dtype == self.labels.dtype == np.int64:
            order, ascending = self._sorted
            found = np.searchsorted(ascending, labels).clip(max=len(self) - 1)
            return np.where(ascending[found] == labels, order[found], -1).astype(np.int32)
        position = self._positions.get
        return np.fromiter((position(x, -1) for x in labels.tolist()), np.int32, len(labels))

    @cached_property
    def type_names(self) -> set[str]:
        return type_names(self.labels)

    @cached_property
    def _sorted(self) -> tuple[NDArray[np.intp], Labels]:
        order = _sorting(self.labels)
        return order, self.labels[order]

    @cached_property
    def _positions(self) -> dict[Any, int]:
        return dict(zip(self.labels.tolist(), range(len(self)), strict=True))


def _tidy(text: str) -> str:
    text = unicodedata.normalize("NFC", text.strip())
    return text[:-2] if text.endswith(".0") and text[:-2].isdecimal() else text


def _number(ids: Any, name: str) -> tuple[Codes, Labels]:
    """Return codes and distinct labels, in any order, by the fastest way for the container."""
    if isinstance(ids, Coded):
        return _renumber(ids, name)
    if "numpy.ma" in sys.modules and isinstance(ids, np.ma.MaskedArray):  # a slow import
        ids = ids.tolist()  # None where masked
    if len(getattr(ids, "shape", (0,))) != 1:
        raise ValueError(f"{name} must be one column of ids, but its shape is {ids.shape}")
    if hasattr(ids, "factorize") and not isinstance(ids.dtype, np.dtype):  # pandas' own types
        codes, labels = ids.factorize()
        if len(codes) and codes.min() < 0:
            raise ValueError(f"{name} has a missing id at position {codes.argmin()}")
        return codes.astype(np.int32), np.asarray(labels)
    if not hasattr(ids, "__array__"):  # NumPy would turn [1, "1"] into two equal strings
        return _number_objects(list(ids), name)

    array = np.ascontiguousarray(ids)
    if array.dtype.kind not in "iufUSmM" or array.dtype == np.longdouble:
        return _number_objects(array.tolist(), name)
    if len(array) < _FEW:
        labels, codes = np.unique(array, return_inverse=True)
        return codes.astype(np.int32), labels
    if array.dtype.kind in "iu" and array.min() >= 0 and array.max() < 2 * len(array):
        used = np.zeros(int(array.max()) + 1, bool)  # five times as fast as hashing
        used[array] = True
        return (np.cumsum(used, dtype=np.int32) - 1)[array], np.flatnonzero(used)
    return _number_bytes(array + 0.0 if array.dtype.kind == "f" else array)  # no -0.0 beside 0.0


def _number_bytes(array: NDArray[Any]) -> tuple[Codes, Labels]:
    """Hash ids by their bytes. Buffers go in and out, since Arrow's conversions import pandas."""
    import pyarrow as pa

    kind = {4: pa.int32(), 8: pa.int64()}.get(array.itemsize, pa.binary(array.itemsize))
    buffers = [None, pa.py_buffer(array.view(np.uint8))]
    coded = pa.Array.from_buffers(kind, len(array), buffers).dictionary_encode()
    codes = np.frombuffer(coded.indices.buffers()[1], np.int32, len(array))
    return codes, np.frombuffer(coded.dictionary.buffers()[1], array.dtype, len(coded.dictionary))


def _renumber(ids: Coded, name: str) -> tuple[Codes, Labels]:
    merged, labels = _number(ids.labels, name)
    codes = np.asarray(ids.codes)
    if codes.ndim != 1 or (
        codes.size
        and (codes.dtype.kind not in "iu" or codes.min() < 0 or codes.max() >= len(merged))
    ):
        raise ValueError(f"the codes of {name} must be a list of positions in its labels")
    if codes.size == 0 or np.array_equal(merged, np.arange(len(merged))):
        return codes.astype(np.int32, copy=False), labels
    return merged[codes], labels


def _number_objects(ids: list[Any], name: str) -> tuple[Codes, Labels]:
    try:
        labels = dict.fromkeys(ids)
    except TypeError as error:
        raise ValueError(f"{name} must be one column of hashable ids ({error})") from None
    code_of = dict(zip(labels, range(len(labels)), strict=True))
    codes = np.fromiter(map(code_of.__getitem__, ids), np.int32, len(ids))
    return codes, np.fromiter(labels, object, len(labels))


def _missing(labels: Labels) -> NDArray[np.bool_]:
    if labels.dtype != object:
        return np.asarray(labels != labels)
    absent = getattr(sys.modules.get("pandas"), "NA", None)
    return np.fromiter((x is None or x is absent or x != x for x in labels), bool, len(labels))


def _rounded(labels: Labels) -> Labels:
    """Return the floats that are so large that the next whole number is the same float."""
    if labels.dtype == object:
        labels = np.array([x for x in labels if isinstance(x, float)])
    if labels.dtype.kind != "f":
        return labels[:0]
    rounded: Labels = labels[np.abs(labels) >= 2.0 ** (np.finfo(labels.dtype).nmant + 1)]
    return rounded


def _standard(labels: Labels) -> Labels:
    """Give the same ids the same labels, whichever container they came in."""
    if labels.dtype.kind in "iu" and (labels.size == 0 or int(labels.max()) < 2**63):
        return labels.astype(np.int64, copy=False)
    values = list(labels) if labels.dtype.kind in "mM" else labels.tolist()
    if set(map(type, values)) != {str}:
        values = [_plain(value) for value in values]
        if all(type(value) is int and -(2**63) <= value < 2**63 for value in values):
            return np.array(values, np.int64)
    return np.fromiter(values, object, len(values))


def _plain(value: Any) -> Any:
    if isinstance(value, np.datetime64 | np.timedelta64):
        micro = value.astype(f"{value.dtype.kind}8[us]")  # finer units have no Python type
        whole_days = np.datetime_data(value.dtype)[0] in "YMWD"
        return value.item() if whole_days else micro.item() if micro == value else value
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, tuple):
        return tuple(map(_plain, value))
    whole = isinstance(value, numbers.Integral) or (isinstance(value, float) and value.is_integer())
    return int(value) if whole else value


def _sorting(labels: Labels) -> NDArray[np.intp]:
    if labels.dtype != object:
        return np.argsort(labels, kind="stable")
    values = labels.tolist()
    try:
        order = sorted(range(len(values)), key=values.__getitem__)
    except TypeError:  # mixed types
        order = sorted(
            range(len(values)), key=lambda i: (type(values[i]).__name__, _text(values[i]))
        )
    return np.array(order, np.intp)


def _text(label: Any) -> str:
    """Return text that equal labels share. A set's own text, or an address, varies between runs."""
    if isinstance(label, str):
        return label
    if isinstance(label, frozenset):
        return ",".join(sorted(map(_text, label)))
    text = str(label)
    return type(label).__name__ if " at 0x" in text else text


def _samples(labels: Labels) -> list[Any]:
    return list((labels if labels.dtype == object else labels[:1]).tolist())
