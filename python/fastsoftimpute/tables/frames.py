"""Users' tables to float arrays with NaN for gaps, and filled arrays back to their kind."""

import sys
from collections import Counter
from collections.abc import Hashable, Sequence
from typing import Any

import narwhals.stable.v1 as nw
import numpy as np
from sklearn.utils import check_array

from ..core.arrays import Floats

# Float64 holds every whole number below this.
_EXACT_INTEGERS = 2.0**53


class Table:
    """A NumPy-like array. `values` may share its memory, and is never written."""

    values: Floats
    columns: list[Hashable] | None = None

    def __init__(self, X: Any) -> None:
        if isinstance(X, np.ma.MaskedArray):
            X = np.where(np.ma.getmaskarray(X), np.nan, X.data)
        elif isinstance(X, list | tuple) and np.asarray(X).dtype.kind in "US":
            X = np.array(X, dtype=object)  # keeps numbers apart from the text beside them
        self._array = check_array(X, dtype=None, ensure_all_finite=False, input_name="X")
        if self._array.dtype.kind in "biuf":
            self.values = np.ascontiguousarray(self._array, dtype=np.float64)
        else:
            cells = self._array.T
            self.values = np.column_stack([_numbers(x, j) for j, x in enumerate(cells)])

    def like(self, filled: Floats) -> Any:
        """Return `filled` as a table of this kind, in types that hold the observed values."""
        kind = self._array.dtype.kind
        if kind in "iu" and _too_long(filled).any():
            return self._array.copy()  # it has no gaps
        return filled.astype(np.float32) if self._array.dtype == np.float32 else filled


class _PandasTable(Table):
    """Read without narwhals, which takes neither repeated names nor thousands of columns well."""

    def __init__(self, X: Any, order: list[Hashable] | None) -> None:
        self._frame = X = X.iloc[:, at] if (at := _positions(list(X.columns), order)) else X
        self.columns = list(X.columns)
        self._dtypes = list(X.dtypes)
        others = [j for j, dtype in enumerate(self._dtypes) if dtype.kind not in "biuf"]
        if others:
            X = X.copy()
        for j in others:
            column = X.iloc[:, j]
            if column.dtype.name == "category":
                raise _not_numbers(self.columns[j], "categories")
            X.isetitem(j, _numbers(column.to_numpy(dtype=object), self.columns[j]))
        self.values = np.ascontiguousarray(X.to_numpy(dtype=np.float64, na_value=np.nan))

    def like(self, filled: Floats) -> Any:
        frame = sys.modules["pandas"].DataFrame(
            filled, index=self._frame.index, columns=self._frame.columns, copy=False
        )
        if all(dtype == np.float32 for dtype in set(self._dtypes)):
            return frame.astype(np.float32)
        for j, dtype in enumerate(self._dtypes):
            if dtype.type is np.float32:
                frame.isetitem(j, filled[:, j].astype(np.float32))
            elif dtype.kind in "iu" and _too_long(self.values[:, j]).any():
                column = self._frame.iloc[:, j].array.copy()
                gaps = np.isnan(self.values[:, j])
                column[gaps] = [round(x) for x in filled[gaps, j]]
                frame.isetitem(j, column)
        return frame


class _NarwhalsTable(Table):
    """A polars or PyArrow table, or another that narwhals knows."""

    def __init__(self, frame: Any, order: list[Hashable] | None) -> None:
        self._frame = frame = frame[:, at] if (at := _positions(frame.columns, order)) else frame
        self.columns = list(frame.columns)
        self.values = np.empty(frame.shape)
        for j, column in enumerate(frame.iter_columns()):
            if column.dtype.is_numeric() or column.dtype == nw.Boolean:
                self.values[:, j] = _to_floats(column)
            elif column.null_count() == len(column):
                self.values[:, j] = np.nan
            else:
                raise _not_numbers(column.name, f"values of type {column.dtype}")

    def like(self, filled: Floats) -> Any:
        columns: dict[str, Any] = {}
        for j, (name, dtype) in enumerate(self._frame.schema.items()):
            if dtype.is_integer() and _too_long(self.values[:, j]).any():
                pairs = zip(self._frame[name].to_list(), filled[:, j], strict=True)
                whole = [round(fill) if x is None else x for x, fill in pairs]
                columns[name] = np.array(whole, np.uint64 if dtype == nw.UInt64 else np.int64)
            else:
                columns[name] = filled[:, j].astype(np.float32 if dtype == nw.Float32 else float)
        return nw.from_dict(columns, backend=nw.get_native_namespace(self._frame)).to_native()


def read_table(X: Any, order: list[Hashable] | None = None) -> Table:
    """Read an array or a data frame. A frame's columns are taken by name, in the given `order`."""
    table: Table
    if nw.dependencies.is_pandas_dataframe(X):
        table = _PandasTable(X, order)
    elif isinstance(frame := nw.from_native(X, eager_only=True, pass_through=True), nw.DataFrame):
        table = _NarwhalsTable(frame, order)
    else:
        table = Table(X)
    if table.values.size == 0:
        raise ValueError(f"X has no cells: its shape is {table.values.shape}")
    if np.isinf(table.values).any():
        i, j = map(int, np.argwhere(np.isinf(table.values))[0])
        name = j if table.columns is None else table.columns[j]
        raise ValueError(f"column {name!r} holds inf, in row {i}; mark a gap with NaN")
    return table


def listing(names: Sequence[Hashable]) -> str:
    """Return the first few names, for a message."""
    shown = ", ".join(map(repr, names[:10]))
    return shown if len(names) <= 10 else f"{shown} and {len(names) - 10} more"


def _positions(columns: list[Hashable], order: list[Hashable] | None) -> list[int] | None:
    """Return where each name of `order` is among `columns`, or None if nothing need move."""
    if order is None or columns == order:
        return None
    wanted, given = Counter(order), Counter(columns)
    faults = {
        "missing": list(wanted - given),
        "not seen in fit": list(given - wanted),
        "repeated, so they cannot be matched by name": [x for x in wanted if wanted[x] > 1],
    }
    if any(faults.values()):
        causes = "; ".join(f"{fault}: {listing(x)}" for fault, x in faults.items() if x)
        raise ValueError(f"the columns of X are not those that were fitted ({causes})")
    position = {name: j for j, name in enumerate(columns)}
    return [position[name] for name in order]


def _to_floats(column: Any) -> Any:
    """Integers are converted by NumPy, since PyArrow refuses to round long ones."""
    return (column if column.dtype.is_integer() else column.cast(nw.Float64)).to_numpy()


def _numbers(cells: Any, name: Hashable) -> Floats:
    """Convert a column of Python objects. Text is refused even where it looks like a number."""
    if cells.dtype.kind != "O":
        raise _not_numbers(name, f"values of type {cells.dtype}")
    if pandas := sys.modules.get("pandas"):
        cells = np.where(pandas.isna(cells), np.nan, cells)
    for kind in set(map(type, cells)):
        if issubclass(kind, str | bytes) or hasattr(kind, "isoformat"):
            example = next(cell for cell in cells if type(cell) is kind)
            raise _not_numbers(name, f"text or dates, such as {example!r}")
    try:
        return np.asarray(cells, dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise type(error)(f"column {name!r} does not hold numbers: {error}") from None


def _not_numbers(name: Hashable, found: str) -> ValueError:
    return ValueError(
        f"column {name!r} holds {found}, and only numbers can be imputed; leave it out, make it "
        "the index, or encode it"
    )


def _too_long(values: Floats) -> Any:
    return np.abs(values) >= _EXACT_INTEGERS
