"""From the user's long frame to tables of units by periods, and from results back to frames."""

import sys
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..core.arrays import Floats, Indices
from ..core.incomplete import require_dense_fits
from .design import Design, since_start
from .periods import calendar

MOST_PERIODS = 2000  # the models are covariances between periods


@dataclass(frozen=True, eq=False)
class Labels:
    """The user's names: of the columns, and of the units and periods (as Arrow arrays)."""

    unit: str
    time: str
    outcome: str
    treatment: str
    covariates: tuple[str, ...]
    units: Any
    periods: Any
    library: str

    def frame(self, columns: dict[str, Any]) -> Any:
        """Return a frame of the kind that the user gave."""
        table = pa.table(columns)
        if self.library == "pandas":
            return table.to_pandas(use_threads=False)
        if self.library == "polars":
            return sys.modules["polars"].from_arrow(table)
        if self.library == "pyarrow":
            return table
        return {name: table[name].to_numpy() for name in columns}


def read_panel(
    frame: Any, unit: str, time: str, outcome: str, treatment: str, covariates: Sequence[str]
) -> tuple[Design, Labels]:
    """Lay a long frame out, with every unit and period that it names."""
    names = [unit, time, outcome, treatment, *covariates]
    columns = _columns(frame, names)
    for name in unit, time:
        if columns[name].null_count:
            row = pc.index(columns[name].is_null(), True).as_py()
            raise ValueError(f"{name!r} is missing in row {row + 1} of the panel")
    units, rows = _distinct(columns[unit])
    periods, places, cols = _periods(columns[time], time)
    shape = len(units), len(periods)
    if shape[1] > MOST_PERIODS:
        raise ValueError(
            f"{time!r} has {shape[1]:,} periods, past the limit of {MOST_PERIODS:,}; "
            "average them over weeks or months"
        )
    require_dense_fits((shape[0], shape[1] * len(names)))

    def where(row: Any) -> str:
        return f"{unit} {units[rows[row]].as_py()} in {time} {periods[cols[row]].as_py()}"

    cells = rows * shape[1] + cols
    if (repeated := np.bincount(cells)[cells] > 1).any():
        raise ValueError(f"{where(repeated.argmax())} is given more than once")
    values = np.array([_numbers(columns[name], name) for name in names[2:]])
    for name, infinite in zip(names[2:], np.isinf(values), strict=True):
        if infinite.any():
            raise ValueError(f"{name!r} is infinite for {where(infinite.argmax())}")
    y, on = values[:2]
    if (wrong := (on != 0) & (on != 1) & ~(np.isnan(on) & np.isnan(y))).any():
        found = on[wrong][0]
        raise ValueError(
            f"{treatment!r} must be 0 or 1, but it is "
            f"{'missing' if np.isnan(found) else f'{found:g}'} for {where(wrong.argmax())}"
        )
    tables = np.full((len(values), *shape), np.nan)
    tables[:, rows, cols] = values
    design = Design(
        np.where(np.isnan(tables[2:]).any(axis=0), np.nan, tables[0]),
        tables[1] == 1,
        since_start(tables[1], places),
        tables[2:],
        places,
        np.arange(shape[0]),
        np.arange(shape[1]),
    )
    library = type(frame).__module__.partition(".")[0]
    unit, time = str(unit), str(time)  # they name the results' columns
    return design, Labels(
        unit, time, outcome, treatment, tuple(covariates), units, periods, library
    )


def _columns(frame: Any, names: list[str]) -> dict[str, Any]:
    """Return the named columns as Arrow arrays, in which a gap is null."""
    if hasattr(frame, "collect"):
        frame = frame.collect()
    if hasattr(frame, "reset_index"):
        frame = frame.reset_index([x for x in frame.index.names if x in names and x not in frame])
    for attribute in "column_names", "columns", "keys":
        if (present := getattr(frame, attribute, None)) is not None:
            break
    else:
        raise TypeError(
            "the panel must be a pandas, polars or PyArrow frame or a dict of columns, not a "
            + type(frame).__name__
        )
    present = list(present() if callable(present) else present)
    columns = {}
    for name in names:
        if present.count(name) != 1:
            count = "more than one column" if name in present else "no column"
            raise ValueError(f"the panel has {count} {name!r}; its columns are {present}")
        if name in columns:
            raise ValueError(f"the column {name!r} is given two roles")
        columns[name] = _as_arrow(frame[name], name)
    lengths = {name: len(column) for name, column in columns.items()}
    if len(set(lengths.values())) > 1 or not lengths[names[0]]:
        raise ValueError(f"the panel's columns must be equally long and not empty, not {lengths}")
    return columns


def _as_arrow(column: Any, name: str) -> Any:
    if hasattr(column, "to_arrow"):
        column = column.to_arrow()
    elif not isinstance(column, pa.Array | pa.ChunkedArray):
        try:
            column = pa.array(column, from_pandas=True)
        except (pa.ArrowInvalid, pa.ArrowTypeError) as error:
            raise ValueError(f"{name!r} must hold values of one type: {error}") from None
    if isinstance(column, pa.ChunkedArray):
        column = column.combine_chunks()
    return (
        pc.if_else(pc.is_nan(column), None, column) if pa.types.is_floating(column.type) else column
    )


def _distinct(column: Any) -> tuple[Any, Indices]:
    """Return the labels that occur, sorted, and each row's number among them."""
    codes = column.storage if isinstance(column, pa.ExtensionArray) else column  # pandas' periods
    if pa.types.is_dictionary(codes.type):
        codes = codes.indices if codes.type.ordered else codes.dictionary_decode()
    distinct = codes.unique().sort()
    numbers = pc.index_in(codes, distinct).to_numpy().astype(np.int64)
    examples = np.empty(len(distinct), np.int64)
    examples[numbers] = np.arange(len(numbers))
    return column.take(examples), numbers


def _periods(column: Any, name: str) -> tuple[Any, Indices, Indices]:
    """Return the periods in calendar order, their places, and each row's number among them."""
    labels, numbers = _distinct(column)
    if pa.types.is_dictionary(labels.type) and labels.type.ordered:
        places = labels.indices.to_numpy().astype(np.int64)
    else:
        places = calendar(getattr(labels, "storage", labels).to_pylist(), name)
    places, first, order = np.unique(places, return_index=True, return_inverse=True)
    return labels.take(first), places, order[numbers]


def _numbers(column: Any, name: str) -> Floats:
    try:
        numbers: Floats = column.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError) as error:
        raise ValueError(f"{name!r} must hold numbers: {error}") from None
    return numbers
