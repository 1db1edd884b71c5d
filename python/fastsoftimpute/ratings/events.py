"""From ratings or choices with ids to a matrix whose rows are users and whose columns are items."""

import datetime as dt
import sys
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..core.arrays import Floats, as_floats
from ..core.ids import Coded, Codes, Index, Labels, encode, is_single, join
from ..core.incomplete import Duplicates, Incomplete
from .model import Feedback
from .rows import rows_of


class RepeatedRating(ValueError):
    """A user rates one item more than once."""

    def __init__(self, user: Any, item: Any) -> None:
        super().__init__(user, item)
        self.user, self.item = user, item

    def __str__(self) -> str:
        return (
            f"user {self.user!r} rates item {self.item!r} more than once; "
            'set duplicates to "mean" or "last"'
        )


@dataclass(frozen=True, eq=False)
class Events:
    """User `users[rows[e]]` rated or chose the item `items[cols[e]]`."""

    users: Labels
    items: Labels
    rows: Codes
    cols: Codes
    values: Floats | None = None
    weights: Floats | None = None
    times: Floats | None = None

    @classmethod
    def of(
        cls, users: Any, items: Any, ratings: Any = None, weights: Any = None, times: Any = None
    ) -> "Events":
        """Take columns, or a sparse matrix alone, whose indices are then the ids."""
        if items is None and ratings is None and _is_matrix(users):
            if weights is not None or times is not None:
                raise ValueError("weights and times go with columns, not with a matrix")
            users, items, ratings, weights = _columns_of(users)
        elif users is None or items is None:
            raise ValueError(
                "give three columns (users, items, ratings), two for choices, or one SciPy sparse "
                "matrix; for a dense table, use SoftImputer"
            )
        one_user, one_item = is_single(users), is_single(items)
        (rows, users), (cols, items) = encode(users, "users"), encode(items, "items")
        if one_user:
            rows = np.zeros_like(cols)
        elif one_item:
            cols = np.zeros_like(rows)
        given = {"ratings": ratings, "weights": weights, "times": _seconds(times)}
        numbers = {name: _numbers(x, name) for name, x in given.items() if x is not None}
        columns = {"users": rows, "items": cols, **numbers}
        if any(column.shape != rows.shape for column in columns.values()):
            shapes = ", ".join(f"{name} {column.shape}" for name, column in columns.items())
            raise ValueError(f"the columns must be one-dimensional and equally long, not {shapes}")
        self = cls(users, items, rows, cols, *map(numbers.get, given))
        self._require("rating", self.values, np.isfinite, "be a finite number")
        self._require("time", self.times, np.isfinite, "be a date or a finite number")
        rule = "be a finite number of at least 0"
        self._require("weight", self.weights, lambda x: np.isfinite(x) & (x >= 0), rule)
        return self

    def take(self, keep: NDArray[Any]) -> "Events":
        """Return the events that a mask or a list of positions picks, with the same labels."""
        if keep.dtype == bool:
            if keep.all():
                return self
            keep = np.flatnonzero(keep)  # several times as fast as masking each column
        numbers = (None if x is None else x[keep] for x in (self.values, self.weights, self.times))
        return Events(self.users, self.items, self.rows[keep], self.cols[keep], *numbers)

    def with_labels(self, users: Labels | None = None, items: Labels | None = None) -> "Events":
        """Return the same events, with any of these ids that they lack after their own."""
        return replace(self, users=_extended(self.users, users), items=_extended(self.items, items))

    def in_units(self, count: float, weight: float) -> "Events":
        """Return the events with their values divided by `count`, and their weights by `weight`."""
        values = self.values if self.values is None or count == 1 else self.values / count
        weights = self.weights if self.weights is None or weight == 1 else self.weights / weight
        return replace(self, values=values, weights=weights)

    def require_range(self, least: float, most: float) -> None:
        rule = f"lie within rating_range, from {least:g} to {most:g}"
        counted = True if self.weights is None else self.weights > 0
        self._require(
            "rating", self.values, lambda x: ~(counted & ((x < least) | (x > most))), rule
        )

    def matrix(
        self, feedback: Feedback, duplicates: Duplicates, n_threads: int | None
    ) -> Incomplete:
        """Return a row for each user. Errors name ids, not rows and columns.

        Repeated choices add up, unless `duplicates` says otherwise. A count of 0 or less is none.
        """
        if feedback == "implicit" and duplicates == "error":
            chosen = self if self.values is None else self.take(self.values > 0)
            return chosen._summed(n_threads)
        if duplicates == "last" and self.times is not None:
            self = self.take(np.argsort(self.times, kind="stable"))
        X = self._merged(duplicates, n_threads)
        return X.take(X.values > 0, n_threads) if feedback == "implicit" else X

    def _summed(self, n_threads: int | None) -> Incomplete:
        """Return the pairs' total counts. A pair's weight is the mean over its count."""
        if self.weights is not None:
            self = self.take(self.weights > 0)
        if (X := self._merged("last", n_threads)).nnz == len(self.rows):
            return X
        from scipy.sparse import coo_array

        shape = X.shape
        del X  # a large log should not be held twice

        def totals(values: Floats) -> Any:
            return coo_array((values, (self.rows, self.cols)), shape).tocsr()

        counts = np.ones(len(self.rows)) if self.values is None else self.values
        sums = totals(counts)
        weights = None if self.weights is None else totals(counts * self.weights).data / sums.data
        del counts
        cells = rows_of(sums.indptr), sums.indices, sums.data
        return Incomplete.from_triplets(*cells, shape, weights, n_threads=n_threads)

    def _merged(self, duplicates: Duplicates, n_threads: int | None) -> Incomplete:
        values = np.ones(len(self.rows)) if self.values is None else self.values
        shape = len(self.users), len(self.items)
        try:
            return Incomplete.from_triplets(
                self.rows, self.cols, values, shape, self.weights, duplicates, n_threads=n_threads
            )
        except ValueError:
            cells = self.rows.astype(np.int64) * len(self.items) + self.cols
            order = np.argsort(cells, kind="stable")
            repeats = order[1:][np.diff(cells[order]) == 0]
            if duplicates == "error" and repeats.size:
                raise RepeatedRating(*self._ids_at(int(repeats.min()))) from None
            raise

    def _require(
        self, name: str, numbers: Floats | None, is_valid: Callable[[Floats], Any], rule: str
    ) -> None:
        if numbers is not None and not (valid := is_valid(numbers)).all():
            user, item = self._ids_at(first := int(valid.argmin()))
            raise ValueError(
                f"the {name} of item {item!r} by user {user!r} is {numbers[first]}; it must {rule}"
            )

    def _ids_at(self, entry: int) -> tuple[Any, Any]:
        return self.users.item(self.rows[entry]), self.items.item(self.cols[entry])


def _extended(labels: Labels, more: Labels | None) -> Labels:
    return labels if more is None else join([labels, more[Index(labels).find(more) < 0]])


def _seconds(times: Any) -> Any:
    """Return dates as seconds since 1970, and numbers as they are. Naive dates count as UTC."""
    if times is None:
        return None
    zoned = getattr(getattr(times, "dtype", None), "tz", None)  # a pandas column
    array = np.atleast_1d(np.asarray(times, "M8[us]" if zoned else None))
    if array.dtype.kind in "OU" and any(isinstance(x, dt.date | str) for x in array.flat):
        try:
            array = np.array([_in_utc(x) for x in array.tolist()], "M8[us]")
        except ValueError as error:
            raise ValueError(f"times must be numbers, dates or ISO 8601 text: {error}") from None
    if array.dtype.kind == "M":
        array = array - np.datetime64(0, "s")
    return array / np.timedelta64(1, "s") if array.dtype.kind == "m" else array


def _in_utc(time: Any) -> Any:
    if isinstance(time, str):
        time = dt.datetime.fromisoformat(time.replace("Z", "+00:00"))
    if getattr(time, "tzinfo", None) is None:
        return time if time == time else None  # NumPy does not take pandas' NaT
    return time.astimezone(dt.timezone.utc).replace(tzinfo=None)


def _is_matrix(data: Any) -> bool:
    sparse = sys.modules.get("scipy.sparse")  # without it, `data` cannot be sparse
    return isinstance(data, Incomplete) or (sparse is not None and sparse.issparse(data))


def _columns_of(matrix: Any) -> tuple[Coded, Coded, Any, Floats | None]:
    weights = None
    if isinstance(matrix, Incomplete):
        rows, cols, values, weights = matrix.rows, matrix.cols, matrix.values, matrix.weights
        if matrix.scaling is not None:
            values = matrix.scaling.restore(rows, cols, values)
    elif matrix.format == "coo" and matrix.ndim == 2:  # its repeated cells are for `duplicates`
        rows, cols, values = matrix.row, matrix.col, matrix.data
    else:
        return _columns_of(Incomplete(matrix))
    m, n = matrix.shape
    # Rows and columns keep their numbers, unless those are large ids rather than positions.
    users, items = (
        Coded(codes, np.arange(size)) if size <= len(values) + 2**20 else encode(codes, "X")
        for codes, size in ((rows, m), (cols, n))
    )
    return users, items, values, weights


def _numbers(values: Any, name: str) -> Floats:
    if isinstance(values, np.ma.MaskedArray):
        values = np.where(np.ma.getmaskarray(values), np.nan, as_floats(values, name))
    return np.atleast_1d(as_floats(values, name))
