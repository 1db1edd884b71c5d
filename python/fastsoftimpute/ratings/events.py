"""From ratings with ids to a matrix whose rows are users and whose columns are items."""

import sys
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..core.arrays import Floats, as_floats
from ..core.ids import Coded, Codes, Labels, encode, is_single
from ..core.incomplete import Duplicates, Incomplete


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
    """User `users[rows[e]]` gave item `items[cols[e]]` the rating `values[e]`."""

    users: Labels
    items: Labels
    rows: Codes
    cols: Codes
    values: Floats
    weights: Floats | None

    @classmethod
    def of(cls, users: Any, items: Any, ratings: Any, weights: Any) -> "Events":
        """Take three columns, or a sparse matrix alone, whose indices are then the ids."""
        if items is None and ratings is None and _is_matrix(users):
            if weights is not None:
                raise ValueError("weights go with three columns, not with a matrix")
            users, items, ratings, weights = _columns_of(users)
        elif items is None or ratings is None:
            raise ValueError(
                "give three columns (users, items, ratings) or one SciPy sparse matrix; "
                "for a dense table, use SoftImputer"
            )
        one_user = is_single(users)
        (rows, users), (cols, items) = encode(users, "users"), encode(items, "items")
        if one_user:
            rows = np.zeros_like(cols)
        columns = {"users": rows, "items": cols, "ratings": _numbers(ratings, "ratings")}
        if weights is not None:
            columns["weights"] = _numbers(weights, "weights")
        if any(column.shape != rows.shape for column in columns.values()):
            shapes = ", ".join(f"{name} {column.shape}" for name, column in columns.items())
            raise ValueError(f"the columns must be one-dimensional and equally long, not {shapes}")
        return cls(users, items, rows, cols, columns["ratings"], columns.get("weights"))

    def take(self, keep: NDArray[np.bool_]) -> "Events":
        """Return the ratings where `keep` is true, with the same labels."""
        kept = np.flatnonzero(keep)  # several times as fast as masking each column
        weights = None if self.weights is None else self.weights[kept]
        rows, cols, values = self.rows[kept], self.cols[kept], self.values[kept]
        return replace(self, rows=rows, cols=cols, values=values, weights=weights)

    def matrix(self, duplicates: Duplicates, n_threads: int | None) -> Incomplete:
        """Return the ratings as a matrix. Errors name ids, not rows and columns."""
        triplets, shape = (self.rows, self.cols, self.values), (len(self.users), len(self.items))
        try:
            return Incomplete.from_triplets(
                *triplets, shape, self.weights, duplicates, n_threads=n_threads
            )
        except ValueError as error:
            raise self._fault(duplicates) or error from None

    def _fault(self, duplicates: Duplicates) -> ValueError | None:
        checks = [("rating", self.values, np.isfinite(self.values), "a finite number")]
        if (weights := self.weights) is not None:
            valid = np.isfinite(weights) & (weights >= 0)
            checks.append(("weight", weights, valid, "a finite number of at least 0"))
        for name, values, valid, rule in checks:
            if not valid.all():
                user, item = self._ids_at(first := int(valid.argmin()))
                return ValueError(
                    f"the {name} of item {item!r} by user {user!r} is {values[first]}; "
                    f"it must be {rule}"
                )
        if duplicates == "error":
            cells = self.rows.astype(np.int64) * len(self.items) + self.cols
            order = np.argsort(cells, kind="stable")
            repeats = order[1:][np.diff(cells[order]) == 0]
            if repeats.size:
                return RepeatedRating(*self._ids_at(int(repeats.min())))
        return None

    def _ids_at(self, entry: int) -> tuple[Any, Any]:
        return self.users.item(self.rows[entry]), self.items.item(self.cols[entry])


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
