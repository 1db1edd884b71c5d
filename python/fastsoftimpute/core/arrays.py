"""Conversion of users' arguments to the arrays and numbers that the engine takes."""

import operator
import sys
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

Floats = NDArray[np.float64]
Indices = NDArray[np.signedinteger[Any]]


def as_floats(values: ArrayLike, name: str) -> Floats:
    """Return a C-ordered float64 array, without a copy if `values` is one."""
    array = np.asarray(values)
    if array.dtype.kind not in "biufO":
        raise ValueError(f"{name} must hold real numbers, not {array.dtype}")
    if array.dtype.kind == "O" and (pandas := sys.modules.get("pandas")):
        array = np.where(pandas.isna(array), np.nan, array)  # pd.NA is no float
    try:
        return np.asarray(array, dtype=np.float64, order="C")
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must hold real numbers: {error}") from None


def as_indices(rows: ArrayLike, cols: ArrayLike) -> tuple[Indices, Indices]:
    """Return both as C-ordered arrays of one type, int32 or int64."""
    arrays = np.asarray(rows), np.asarray(cols)
    narrow = all(np.can_cast(array.dtype, np.int32) for array in arrays)
    converted: list[Indices] = []
    for name, array in zip(("rows", "cols"), arrays, strict=True):
        whole = array.dtype.kind in "iu" or (
            array.dtype.kind == "f" and np.all((np.abs(array) < 2**53) & (array == np.floor(array)))
        )
        if not whole:
            raise ValueError(f"{name} must hold whole numbers, counted from 0 (got {array.dtype})")
        converted.append(np.asarray(array, dtype=np.int32 if narrow else np.int64, order="C"))
    return converted[0], converted[1]


def as_count(value: Any, name: str, least: int) -> int:
    """Return a whole number of at least `least`."""
    try:
        count = operator.index(value)
    except TypeError:
        raise ValueError(f"{name} must be a whole number, not {value!r}") from None
    if count < least:
        raise ValueError(f"{name} must be at least {least}, not {count}")
    return count


def as_threads(n_threads: int | None) -> int:
    """Return the engine's thread count, in which 0 (here None or -1) means all available."""
    return 0 if n_threads in (None, -1) else as_count(n_threads, "n_threads", 1)
