"""The single values that a model file can hold, ids among them, to and from JSON."""

import datetime as dt
import math
import numbers
import sys
from collections.abc import Callable
from decimal import Decimal
from fractions import Fraction
from importlib import import_module
from typing import Any
from uuid import UUID
from zoneinfo import ZoneInfo

import numpy as np


def _write_datetime(value: dt.datetime) -> list[str | None]:
    return [value.isoformat(), getattr(value.tzinfo, "key", None)]


def _read_datetime(parts: list[str]) -> dt.datetime:
    value = dt.datetime.fromisoformat(parts[0])
    return value.astimezone(ZoneInfo(parts[1])) if parts[1] else value


def _write_numpy_time(value: Any) -> list[Any]:
    return [value.dtype.name, int(value.astype(np.int64))]


def _read_numpy_time(parts: list[Any]) -> Any:
    return np.int64(parts[1]).astype(parts[0])


def _write_timedelta(value: dt.timedelta) -> list[int]:
    return [value.days, value.seconds, value.microseconds]


# Name in the file: (type, to JSON, from JSON). A subclass comes before its base.
_TYPES: dict[str, tuple[Any, Callable[[Any], Any], Callable[[Any], Any]]] = {
    "numpy_time": (np.datetime64 | np.timedelta64, _write_numpy_time, _read_numpy_time),
    "bool": (np.bool_, bool, bool),
    "int": (numbers.Integral, int, int),
    "float": (float | np.floating, lambda x: repr(float(x)), float),
    "str": (str, str.__str__, str),
    "bytes": (bytes, bytes.hex, bytes.fromhex),
    "complex": (complex, str, complex),
    "decimal": (Decimal, str, Decimal),
    "fraction": (Fraction, Fraction.as_integer_ratio, lambda parts: Fraction(parts[0], parts[1])),
    "uuid": (UUID, str, UUID),
    "datetime": (dt.datetime, _write_datetime, _read_datetime),
    "date": (dt.date, dt.date.isoformat, dt.date.fromisoformat),
    "time": (dt.time, dt.time.isoformat, dt.time.fromisoformat),
    "timedelta": (dt.timedelta, _write_timedelta, lambda parts: dt.timedelta(*parts)),
}


def encode_scalar(value: Any) -> Any:
    """Return JSON that decodes to a value equal to this one, with the same hash."""
    if isinstance(value, float) and math.isfinite(value):
        return float(value)
    if getattr(value, "nanosecond", 0) or getattr(value, "nanoseconds", 0):  # from pandas
        raise TypeError(f"cannot save the nanoseconds of {value!r}; use NumPy's time types")
    if (pandas := sys.modules.get("pandas")) and isinstance(value, pandas.Period):
        return {"period": [value.ordinal, value.freqstr]}
    for name, (kind, write, _) in _TYPES.items():
        if isinstance(value, kind):
            return {name: write(value)}
    raise TypeError(
        f"cannot save {value!r}: a model file holds no code, so it cannot rebuild a "
        f"{type(value).__name__}; use numbers, text, bytes, dates, UUIDs or tuples of them"
    )


def decode_scalar(name: str, contents: Any) -> Any:
    """Return the value that `encode_scalar` wrote as `{name: contents}`."""
    if name == "period":
        return import_module("pandas").Period(ordinal=contents[0], freq=contents[1])
    if name not in _TYPES:
        raise ValueError(f"it holds the unknown type {name!r}")
    return _TYPES[name][2](contents)
