"""Puts a panel's periods on the calendar, whether they are numbers, dates or text."""

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import date, datetime, timedelta
from functools import partial
from typing import Any

import numpy as np

from ..core.arrays import Indices

_DAYS = "%Y %m %d", "%d %m %Y", "%m %d %Y", "%d %m %y", "%m %d %y"
_NAMED_DAYS = "%d %b %Y", "%b %d %Y", "%d %b %y", "%Y %b %d"
_MONTHS = "%Y %m", "%m %Y", "%Y M %m", "%b %Y", "%Y %b", "%b %y"
_NAMED = _DAYS + _NAMED_DAYS + _MONTHS
_FORMATS = *_NAMED, *(x.replace("%b", "%B") for x in _NAMED if "%b" in x)


def calendar(labels: Sequence[Any], name: str) -> Indices:
    """Return each distinct label's place, in steps of the calendar from the earliest."""
    if isinstance(labels[0], date):
        return _of_dates(labels)
    if isinstance(labels[0], timedelta):
        return _of_numbers([x.total_seconds() for x in labels])
    if not isinstance(labels[0], str):
        if not np.isfinite(np.array(labels, float)).all():
            raise ValueError(f"the periods in {name!r} must be finite")
        return _of_numbers(labels)
    texts = [text.strip() for text in labels]
    for reader in _plain_numbers, _iso_dates, _seasons, _written_dates, _numbered:
        if readings := reader(texts):
            if any((np.argsort(x) != np.argsort(readings[0])).any() for x in readings):
                raise ValueError(
                    f"the order of the periods in {name!r} is unclear: {_some(texts)} may have the "
                    "day or the month first; write them as 2020-01-31"
                )
            return min(readings, key=np.max)  # 01/02, 01/03, ... are months, not days of January
    raise ValueError(
        f"the order of the periods in {name!r} is unclear: {_some(texts)}; give numbers, dates, "
        "text such as 2020-01 or 2020Q1, or ordered categories"
    )


def _some(texts: list[str]) -> str:
    return ", ".join(map(repr, sorted(texts)[:4])) + (", ..." if len(texts) > 4 else "")


def _steps(ticks: Any) -> Indices:
    ticks = np.asarray(ticks, np.int64) - np.min(ticks).astype(np.int64)
    steps: Indices = ticks // max(1, np.gcd.reduce(ticks))
    return steps


def _of_numbers(labels: Sequence[Any]) -> Indices:
    numbers = np.array(labels, float)
    if (numbers == np.round(numbers)).all():
        digits = [str(int(x)) for x in labels]
        for pattern, read in _PACKED:
            if all(re.fullmatch(pattern, x) for x in digits) and (found := _read(read, digits)):
                return found[0]
        return _steps([int(x) for x in labels])
    distinct, ranks = np.unique(numbers, return_inverse=True)
    steps = np.diff(distinct) / np.diff(distinct).min(initial=np.inf)
    if np.abs(steps - np.round(steps)).max(initial=0) > 0.3:  # no grid, even allowing for rounding
        return ranks
    places: Indices = np.r_[0, np.cumsum(np.round(steps))].astype(np.int64)[ranks]
    return places


def _of_dates(labels: Sequence[Any]) -> Indices:
    """Count in the longest unit that tells the dates apart, since months differ in length."""
    local = [x.replace(tzinfo=None) if isinstance(x, datetime) else x for x in labels]
    moments = np.array(local, "datetime64[us]")
    if len(np.unique(np.diff(np.unique(moments)))) > 1:
        for unit in "YMDhms":
            ticks = moments.astype(f"datetime64[{unit}]")
            if len(np.unique(ticks)) == len(np.unique(moments)):
                return _steps(ticks.astype(np.int64))
    return _steps(moments.astype(np.int64))


def _read(read: Callable[[str], Any], texts: list[str]) -> list[Indices]:
    """Return the one reading that `read` gives, or none if it fails on some text."""
    with suppress(ValueError, TypeError):
        values = [read(text) for text in texts]
        return [_of_dates(values) if isinstance(values[0], date) else _of_numbers(values)]
    return []


def _parsed(layout: str, text: str) -> datetime:
    return datetime.strptime(text, layout)


def _quarter(year: str, quarter: str) -> int:
    return 4 * int(year) + int(quarter)


_PACKED: list[tuple[str, Callable[[str], Any]]] = [  # 20201, 202001 and 20200131
    (r"(19|20)\d\d[1-4]", lambda x: _quarter(x[:4], x[4])),
    (r"(19|20)\d{4}", partial(_parsed, "%Y%m")),
    (r"(19|20)\d{6}", partial(_parsed, "%Y%m%d")),
]


def _plain_numbers(texts: list[str]) -> list[Indices]:
    plain = all(re.fullmatch(r"[-+]?\d+(\.\d+)?", x) for x in texts)
    ragged = len({len(x.partition(".")[2]) for x in texts}) > 1
    months = ragged and any(x.endswith(".10") for x in texts)  # 2020.10 follows 2020.9
    return _read(float, texts) if plain and not months else []


def _iso_dates(texts: list[str]) -> list[Indices]:
    return _read(lambda x: datetime.fromisoformat(x.removesuffix("Z")), texts)


def _seasons(texts: list[str]) -> list[Indices]:
    """Read 2019/20 and 2019-2020, quarters, halves of years and ISO weeks."""

    def read(text: str) -> date | int:
        match _words(text.upper()):
            case [year, "Q" | "T", part] | ["Q" | "T", part, year] | [part, "Q", year]:
                return _quarter(year, part)
            case [year, "H" | "S", part] | ["H" | "S", part, year]:
                return 2 * int(year) + int(part)
            case [year, "W", week]:
                return date.fromisocalendar(int(year), int(week), 1)
            case [year, end] if len(year) == 4 and end in (str(int(year) + 1)[k:] for k in (0, 2)):
                return int(year)
        raise ValueError(text)

    return _read(read, texts)


def _written_dates(texts: list[str]) -> list[Indices]:
    spaced = [" ".join(_words(text)) for text in texts]
    return [x for layout in _FORMATS for x in _read(partial(_parsed, layout), spaced)]


def _numbered(texts: list[str]) -> list[Indices]:
    """Read labels that differ only in one number, such as "wave 9" and "wave 10"."""
    parts = [re.split(r"((?:(?<!\w)-)?\d+)", text) for text in texts]
    if any(len(x) != 3 or x[::2] != parts[0][::2] for x in parts):
        return []
    return [_of_numbers([int(x[1]) for x in parts])]


def _words(text: str) -> list[str]:
    return re.findall(r"\d+|[^\W\d_]+", text)
