"""Users' tables to float arrays with NaN for gaps, and filled arrays back to their kind."""

import sys
from collections import Counter
from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from typing import Any

import narwhals.stable.v1 as nw
import numpy as np
from numpy.typing import NDArray

from ..core.arrays import Floats

Mask = NDArray[np.bool_]
Cells = NDArray[Any]

UNREAD = _DATE, _OTHER = "a date", "not a number or a label"
# Float64 holds every whole number below this.
_EXACT_INTEGERS = 2.0**53


class Table:
    """An array or a data frame, as numbers.

    Attributes:
        values: NaN in the gaps, and for a label its place among the column's `levels`. It may share
            the user's memory, and is never written.
        columns: The names; None for an array.
        levels: The labels that each column of labels holds.
        types: The type of each column that is not of floats: "integer", "boolean", "category",
            "ordered" or "text"; or one of `UNREAD`, whose values are NaN.
    """

    values: Floats
    columns: list[Hashable] | None = None

    def __init__(self) -> None:
        self.levels: dict[int, list[Any]] = {}
        self.types: dict[int, str] = {}

    def name(self, j: int) -> Hashable:
        return j if self.columns is None else self.columns[j]

    def like(
        self,
        filled: Floats,
        levels: Mapping[int, list[Any]],
        kept: Collection[int],
        integers: bool = True,
    ) -> Any:
        """Return a table of this kind, with its gaps taken from `filled` where that has a value.

        In the columns of `levels`, `filled` holds places among those labels. The columns `kept`
        come back as they are. Unless `integers`, a column of integers with gaps becomes floats.
        """
        inserted: dict[int, tuple[Mask, Cells] | None] = dict.fromkeys(kept)
        complete = np.asarray(~np.isnan(self.values).any(axis=0) if self.types else [])
        for j in (self.types.keys() | levels.keys()) - inserted.keys():
            if j in self.types and complete[j]:
                inserted[j] = None
                continue
            gaps = np.isnan(self.values[:, j]) & ~np.isnan(filled[:, j])
            if j in levels:
                labels = np.fromiter(levels[j], object, len(levels[j]))
                inserted[j] = gaps, labels[filled[gaps, j].astype(np.intp)]
            elif self.types[j] == "integer" and (integers or _too_long(self.values[:, j])):
                inserted[j] = gaps, np.round(filled[gaps, j])
        return self._assemble(filled, inserted)

    def grid(self, values: Floats, names: list[Any]) -> Any:
        """Return numbers for this table's rows, in a table of its kind."""
        return values

    def beside(self, filled: Any, values: Floats, names: list[str]) -> Any:
        """Return what `like` gave, with more columns."""
        return np.hstack([filled, values.astype(filled.dtype)])

    def _assemble(self, filled: Floats, inserted: dict[int, tuple[Mask, Cells] | None]) -> Any:
        """Take the columns of `inserted` from this table, with these fills, and the rest whole."""
        raise NotImplementedError

    def _read_labels(self, j: int, cells: list[Any], kind: str, order: Any = None) -> Floats:
        """Number the labels, with None for a gap, in the given order or else alphabetically."""
        held = set(cells) - {None}
        self.levels[j] = sorted(held, key=str) if order is None else [x for x in order if x in held]
        self.types[j] = kind
        places = {None: np.nan} | {label: place for place, label in enumerate(self.levels[j])}
        return np.fromiter(map(places.__getitem__, cells), np.float64, len(cells))

    def _read_objects(self, j: int, cells: Cells) -> Floats:
        """Read a column of Python objects. Text is never taken for the number that it spells."""
        pandas = sys.modules.get("pandas")
        cells = np.where(pandas.isna(cells) if pandas else cells != cells, np.array(None), cells)
        found = set(map(type, cells)) - {type(None)}
        text = {kind for kind in found if issubclass(kind, str | bytes)}
        if found and found <= {bool, np.bool_}:
            return self._read_labels(j, cells.tolist(), "boolean")
        if any(hasattr(kind, "isoformat") for kind in found):
            self.types[j] = _DATE
            return np.full(len(cells), np.nan)
        if text and text == found:
            return self._read_labels(j, cells.tolist(), "text")
        if text:
            example = next(cell for cell in cells if type(cell) in text)
            raise ValueError(
                f"column {self.name(j)!r} mixes numbers with text, such as {example!r}; correct "
                "that, mark a gap with NaN, or make the column all text"
            )
        try:
            return cells.astype(np.float64)
        except (TypeError, ValueError) as error:
            if self.columns is None:
                raise type(error)(f"column {j} holds neither numbers nor text: {error}") from None
            self.types[j] = _OTHER
            return np.full(len(cells), np.nan)


class _ArrayTable(Table):
    def __init__(self, X: Any, check: Callable[[Any], Cells]) -> None:
        super().__init__()
        if isinstance(X, np.ma.MaskedArray):
            numbers = X.dtype.kind in "biuf"
            X = np.where(np.ma.getmaskarray(X), np.nan if numbers else np.array(None), X.data)
        elif isinstance(X, list | tuple) and np.asarray(X).dtype.kind in "US":
            X = np.array(X, dtype=object)  # keeps numbers apart from the text beside them
        self._array = check(X)
        if self._array.dtype.kind in "biuf":
            self.values = np.ascontiguousarray(self._array, dtype=np.float64)
        else:
            columns = enumerate(self._array.astype(object).T)
            self.values = np.column_stack([self._read_objects(j, x) for j, x in columns])

    def _assemble(self, filled: Floats, inserted: dict[int, tuple[Mask, Cells] | None]) -> Any:
        if self._array.dtype.kind in "iu" and _too_long(filled):
            return self._array.copy()  # it has no gaps
        if not self.types and not any(inserted.values()):
            return filled.astype(np.float32) if self._array.dtype == np.float32 else filled
        result = filled.astype(object)
        for j, fills in inserted.items():
            result[:, j] = self._array[:, j]
            if fills:
                result[fills[0], j] = fills[1]
        return result


class _PandasTable(Table):
    """Read without narwhals, which takes neither repeated names nor thousands of columns well."""

    def __init__(self, X: Any, order: list[Hashable] | None) -> None:
        super().__init__()
        self._frame = X = X.iloc[:, at] if (at := _positions(list(X.columns), order)) else X
        self.columns = list(X.columns)
        self._dtypes = list(X.dtypes)
        numbers = [j for j, dtype in enumerate(self._dtypes) if dtype.kind in "iuf"]
        self.types = {j: "integer" for j in numbers if self._dtypes[j].kind != "f"}
        if len(numbers) == X.shape[1]:
            self.values = np.ascontiguousarray(X.to_numpy(dtype=np.float64, na_value=np.nan))
            return
        self.values = np.empty(X.shape)
        self.values[:, numbers] = X.iloc[:, numbers].to_numpy(dtype=np.float64, na_value=np.nan)
        for j in np.setdiff1d(range(X.shape[1]), numbers).tolist():
            self.values[:, j] = self._read(j, X.iloc[:, j])

    def _read(self, j: int, column: Any) -> Floats | float:
        if column.dtype.kind in "mM" or column.dtype.name.startswith("period"):
            self.types[j] = _DATE
            return np.nan
        if column.dtype.name != "category":
            return self._read_objects(j, column.to_numpy(dtype=object))
        held = column.cat.remove_unused_categories().cat
        self.levels[j] = held.categories.tolist()
        self.types[j] = "ordered" if held.ordered else "category"
        return np.where(held.codes < 0, np.nan, held.codes)

    def grid(self, values: Floats, names: list[Any]) -> Any:
        return sys.modules["pandas"].DataFrame(values, self._frame.index, names, copy=False)

    def beside(self, filled: Any, values: Floats, names: list[str]) -> Any:
        return sys.modules["pandas"].concat([filled, self.grid(values, names)], axis=1)

    def _assemble(self, filled: Floats, inserted: dict[int, tuple[Mask, Cells] | None]) -> Any:
        pandas = sys.modules["pandas"]
        floats = [j for j in range(filled.shape[1]) if j not in inserted]
        narrow = [j for j in floats if self._dtypes[j].type is np.float32]
        wide = [j for j in floats if self._dtypes[j].type is not np.float32]
        same = [j for j, fills in inserted.items() if not fills]
        changed = {j: self._insert(j, *fills) for j, fills in inserted.items() if fills}
        result = pandas.DataFrame(
            filled if len(wide) == filled.shape[1] else filled[:, wide], copy=False
        )
        if len(wide) < filled.shape[1]:
            parts = [
                result,
                pandas.DataFrame(filled[:, narrow].astype(np.float32)),
                self._frame.iloc[:, same].reset_index(drop=True),
                *changed.values(),
            ]
            order = np.argsort([*wide, *narrow, *same, *changed])
            result = pandas.concat(parts, axis=1, ignore_index=True).iloc[:, order].copy()
        result.index, result.columns = self._frame.index, self._frame.columns
        return result

    def _insert(self, j: int, gaps: Mask, fills: Cells) -> Any:
        column = self._frame.iloc[:, j].reset_index(drop=True).copy()
        if column.dtype.name == "category":
            known = set(column.cat.categories)
            column = column.cat.add_categories([x for x in dict.fromkeys(fills) if x not in known])
        elif fills.dtype != object:
            fills = _as_integers(fills, column.dtype.numpy_dtype)
        elif j not in self.levels and fills.size and type(fills[0]) not in (int, float):
            # It is all gaps, so its type may be only pandas' guess, such as floats.
            held = bool if column.dtype.kind == "b" else column.dtype.type
            column = column if isinstance(fills[0], held) else column.astype(object)
        if gaps.any():
            column.array[gaps] = fills if column.dtype == object else fills.tolist()
        return column


class _NarwhalsTable(Table):
    """A polars or PyArrow table, or another that narwhals knows."""

    def __init__(self, frame: Any, order: list[Hashable] | None) -> None:
        super().__init__()
        self._frame = frame = frame[:, at] if (at := _positions(frame.columns, order)) else frame
        self.columns = list(frame.columns)
        self._series = list(frame.iter_columns())
        self._dtypes = [column.dtype for column in self._series]
        self.values = np.empty(frame.shape)
        for j, (column, dtype) in enumerate(zip(self._series, self._dtypes, strict=True)):
            self.values[:, j] = self._read(j, column, dtype)

    def _read(self, j: int, column: Any, dtype: Any) -> Floats | float:
        if dtype.is_integer():  # converted by NumPy, since PyArrow refuses to round long ones
            self.types[j] = "integer"
            return np.asarray(column.to_numpy(), np.float64)
        if dtype.is_numeric():
            return np.asarray(
                (column if dtype == nw.Float64 else column.cast(nw.Float64)).to_numpy()
            )
        if dtype in (nw.Categorical, nw.Enum):
            ordered = nw.is_ordered_categorical(column)
            order = dict.fromkeys(column.cat.get_categories().to_list()) if ordered else None
            return self._read_labels(
                j, column.to_list(), "ordered" if ordered else "category", order
            )
        if dtype in (nw.String, nw.Boolean):
            return self._read_labels(
                j, column.to_list(), "text" if dtype == nw.String else "boolean"
            )
        if column.null_count() < len(column):
            self.types[j] = _DATE if dtype.is_temporal() else _OTHER
        return np.nan

    def grid(self, values: Floats, names: list[Any]) -> Any:
        return self._native(dict(zip(map(str, names), values.T, strict=True)))

    def beside(self, filled: Any, values: Floats, names: list[str]) -> Any:
        columns = {x.name: x.to_native() for x in nw.from_native(filled).iter_columns()}
        return self._native(columns | dict(zip(names, values.T, strict=True)))

    def _native(self, columns: dict[str, Any]) -> Any:
        return nw.from_dict(columns, backend=nw.get_native_namespace(self._frame)).to_native()

    def _assemble(self, filled: Floats, inserted: dict[int, tuple[Mask, Cells] | None]) -> Any:
        columns: dict[str, Any] = {}
        for j, (column, dtype) in enumerate(zip(self._series, self._dtypes, strict=True)):
            if j not in inserted:
                columns[column.name] = filled[:, j].astype("f4" if dtype == nw.Float32 else "f8")
            else:
                fills = inserted[j]
                columns[column.name] = self._insert(j, *fills) if fills else column.to_native()
        return self._native(columns)

    def _insert(self, j: int, gaps: Mask, fills: Cells) -> Any:
        column, dtype = self._series[j], self._dtypes[j]
        native, backend = column.to_native(), nw.get_native_namespace(self._frame)
        if fills.dtype != object:
            fills = _as_integers(fills, np.dtype(str(dtype).lower().replace("128", "64")))
        cells = np.fromiter(column.to_list(), object, len(column))
        cells[gaps] = fills.tolist()
        if j not in self.types:  # all gaps, and of no telling type
            return nw.new_series(column.name, cells.tolist(), backend=backend).to_native()
        if dtype in (nw.Categorical, nw.Enum):
            labels = list(dict.fromkeys([*column.cat.get_categories().to_list(), *fills]))
            if dtype == nw.Enum:
                return backend.Series(cells.tolist(), dtype=backend.Enum(labels))
            if self._frame.implementation.is_pyarrow():
                places = {label: place for place, label in enumerate(labels)}
                return backend.DictionaryArray.from_arrays(
                    backend.array(map(places.get, cells), native.type.index_type),
                    backend.array(labels, native.type.value_type),
                    ordered=native.type.ordered,
                )
        if self._frame.implementation.is_pyarrow():
            return backend.array(cells.tolist(), native.type)
        return backend.Series(cells.tolist(), dtype=native.dtype)


def read_table(
    X: Any, order: list[Hashable] | None = None, check: Callable[[Any], Cells] = np.asarray
) -> Table:
    """Read a data frame, whose columns are taken by name in `order`, or what `check` makes 2-D."""
    table: Table
    if nw.dependencies.is_pandas_dataframe(X):
        table = _PandasTable(X, order)
    elif isinstance(frame := nw.from_native(X, eager_only=True, pass_through=True), nw.DataFrame):
        table = _NarwhalsTable(frame, order)
    else:
        table = _ArrayTable(X, check)
    if table.values.size == 0:
        raise ValueError(f"X has no cells: its shape is {table.values.shape}")
    if np.isinf(table.values).any():
        i, j = map(int, np.argwhere(np.isinf(table.values))[0])
        raise ValueError(f"column {table.name(j)!r} holds inf, in row {i}; mark a gap with NaN")
    return table


def listing(names: Sequence[Hashable]) -> str:
    """Return the first few names, for a message."""
    shown = ", ".join(map(repr, names[:10]))
    return shown if len(names) <= 10 else f"{shown} and {len(names) - 10} more"


def find_columns(keys: Collection[Any], table: Table, setting: str) -> list[list[int]]:
    """Return the columns that each key names or, if it is no name, numbers from 0."""
    count, places = table.values.shape[1], dict[Hashable, list[int]]()
    for j in range(count):
        places.setdefault(table.name(j), []).append(j)
    for key in keys:
        if key not in places and not (isinstance(key, int | np.integer) and 0 <= key < count):
            raise ValueError(f"{setting} names the column {key!r}, which X does not have")
    return [places.get(key) or [int(key)] for key in keys]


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


def _as_integers(whole: Floats, dtype: Any) -> Cells:
    limits = np.iinfo(dtype)
    highest = np.floor(np.nextafter(float(limits.max + 1), 0))
    return np.asarray(np.clip(whole, limits.min, highest), dtype)


def _too_long(values: Floats) -> bool:
    return bool((np.abs(values) >= _EXACT_INTEGERS).any())
