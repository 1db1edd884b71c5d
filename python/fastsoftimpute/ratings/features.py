"""Tables of users' or items' features, and the numbers that stand for them."""

import datetime
import math
from collections import Counter
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..core.arrays import Floats
from ..core.ids import Index, Labels, encode

SEPARATOR = "|"
LEAST_NUMERIC = 0.9  # a column is one of numbers if this share of its cells are
MOST_CODES = 32  # numbers with no more distinct values may be codes, so are also taken as labels
LEAST_USES = 2  # a label that only one row has says nothing of any other
MOST_LABELS = 512  # in a table, the most used first; and fewer if the table is so long that
MOST_CELLS = 2**26  # their indicators would fill more cells than this
KNOTS = 17

Cell = tuple[float | str, ...]  # empty where the value is missing


@dataclass(frozen=True, eq=False)
class FeatureTable:
    """Each column's cells, for the users or items `ids`."""

    ids: Labels
    columns: dict[str, list[Cell]]

    @classmethod
    def of(cls, frame: Any, name: str = "features") -> "FeatureTable":
        """Read a data frame, or a dict of columns, whose first column is the id."""
        if isinstance(frame, cls):
            return frame
        if isinstance(frame, Mapping) or (hasattr(frame, "iloc") and frame.ndim == 2):
            pairs = list(frame.items())
        else:
            import narwhals.stable.v1 as nw

            frame = nw.from_native(frame, eager_only=True, pass_through=True)
            if not isinstance(frame, nw.DataFrame):
                raise ValueError(f"{name} must be a data frame or a dict of columns")
            pairs = list(frame.to_dict(as_series=False).items())
        if len(pairs) < 2:
            raise ValueError(f"{name} needs a first column of ids and at least one more")
        codes, labels = encode(pairs[0][1], f"the first column of {name}")
        if (repeated := np.bincount(codes) > 1).any():
            raise ValueError(
                f"the first column of {name} must hold each id once, but "
                f"{labels.item(repeated.argmax())!r} is repeated"
            )
        columns = {str(key): [_cell(value) for value in column] for key, column in pairs[1:]}
        if len(columns) < len(pairs) - 1 or any(len(c) != len(codes) for c in columns.values()):
            raise ValueError(f"the columns of {name} must have distinct names and equal lengths")
        return cls(labels[codes], columns)


@dataclass(frozen=True, eq=False)
class _Column:
    """A number becomes a standard score and a rank, and a label an indicator. All are centred."""

    name: str
    knots: Floats  # quantiles; empty unless the column is one of numbers
    center: float
    spread: float
    labels: list[float | str]
    shares: Floats

    @property
    def widths(self) -> list[int]:
        return [2 if len(self.knots) else 0, len(self.labels)]

    def write(self, cells: list[Cell], out: Floats) -> None:
        if len(self.knots):
            x = _numbers(cells)
            out[:, 0] = ((x - self.center) / self.spread).clip(-3, 3) / 2
            out[:, 1] = np.interp(x, self.knots, np.linspace(-1, 1, len(self.knots)))
            out[np.isnan(x)] = 0
        indicators = out[:, self.widths[0] :]
        places = {label: k for k, label in enumerate(self.labels)}
        hits = [(i, places[x]) for i, cell in enumerate(cells) for x in cell if x in places]
        indicators[tuple(np.array(hits, np.intp).reshape(-1, 2).T)] = 1
        indicators[np.fromiter(map(bool, cells), bool, len(cells))] -= self.shares


@dataclass(frozen=True, eq=False)
class Encoder:
    """Turns features into a row of numbers, in which zeros mean that nothing is known."""

    columns: tuple[_Column, ...] = ()

    @classmethod
    def of(cls, table: FeatureTable | None) -> "Encoder":
        if table is None:
            return cls()
        numbers, uses = {}, Counter[tuple[str, float | str]]()
        for name, cells in table.columns.items():
            x, known = _numbers(cells), sum(map(bool, cells))
            x = x[~np.isnan(x)]
            numbers[name] = x if len(x) >= LEAST_NUMERIC * known else x[:0]
            if len(np.unique(numbers[name])) <= MOST_CODES:
                uses.update((name, label) for cell in cells for label in cell)
        most = min(MOST_LABELS, max(MOST_CODES, MOST_CELLS // max(len(table.ids), 1)))
        kept = sorted(uses, key=lambda key: (-uses[key], str(key)))[:most]
        columns = []
        for name, x in numbers.items():
            labels = [key[1] for key in kept if key[0] == name and uses[key] >= LEAST_USES]
            known = sum(map(bool, table.columns[name]))
            shares = np.array([uses[name, label] / known for label in labels])
            columns.append(_Column(name, *_scale_of(x), labels, shares))
        return cls(tuple(columns))

    @property
    def groups(self) -> NDArray[np.intp]:
        """For each number in a row, which of the groups that share a ridge it is in."""
        widths = np.array([width for column in self.columns for width in column.widths], np.intp)
        return np.repeat(np.arange(len(widths)), widths)

    def encode(self, table: FeatureTable | None, ids: Labels, name: str) -> Floats:
        """Return a row for each of `ids`."""
        out = np.zeros((len(ids), len(self.groups)))
        if table is None:
            return out
        if not self.columns:
            raise ValueError(f"the model was fitted without {name}, so it cannot use them")
        rows, start = Index(table.ids).find(ids).tolist(), 0
        for column in self.columns:
            if (cells := table.columns.get(column.name)) is None:
                raise ValueError(f"{name} lacks the column {column.name!r} that was fitted")
            end = start + sum(column.widths)
            column.write([cells[row] if row >= 0 else () for row in rows], out[:, start:end])
            start = end
        return out

    def to_state(self) -> list[dict[str, Any]]:
        return [asdict(column) for column in self.columns]

    @classmethod
    def from_state(cls, state: list[dict[str, Any]]) -> "Encoder":
        return cls(tuple(_Column(**column) for column in state))


def _cell(value: Any) -> Cell:
    """Return a cell's distinct labels. What reads as a number is one, so "7" is 7."""
    if isinstance(value, str):
        value = value.split(SEPARATOR)
    elif not isinstance(value, list | tuple | set | frozenset | np.ndarray):
        value = [value]
    return tuple(dict.fromkeys(x for x in map(_label, value) if x != ""))


def _label(value: Any) -> float | str:
    """Return "" for a missing value."""
    if value is None or type(value).__name__ in ("NAType", "NaTType"):
        return ""
    if isinstance(value, np.datetime64):
        return _label(value.astype("datetime64[D]").item())
    if isinstance(value, datetime.date):
        return float(value.toordinal())
    try:
        number = float(value)
    except (TypeError, ValueError, OverflowError):
        return str(value).strip()
    return number if math.isfinite(number) else ""


def _numbers(cells: list[Cell]) -> Floats:
    each = (c[0] if len(c) == 1 and isinstance(c[0], float) else math.nan for c in cells)
    return np.fromiter(each, np.float64, len(cells))


def _scale_of(x: Floats) -> tuple[Floats, float, float]:
    """Return knots, a centre and a spread that a few wild values do not sway."""
    if len(x) == 0 or x.min() == x.max():
        return x[:0].copy(), 0.0, 1.0
    inner = x.clip(*np.quantile(x, [0.01, 0.99]))
    knots = np.unique(np.quantile(x, np.linspace(0, 1, KNOTS)))
    return knots, float(inner.mean()), float(inner.std() or x.std())
