"""Spreadsheets: calamine reads xlsx, xls, xlsb and ods, and XlsxWriter writes xlsx."""

import datetime
import decimal
import io
import math
import warnings
from collections.abc import Sequence
from typing import IO, Any

import pyarrow as pa

from .header import SAMPLE_ROWS, find_layout
from .numbers import is_number
from .options import ReadOptions
from .sheet import FileError, Sheet, listed

MAX_ROWS, MAX_COLUMNS, MAX_TEXT = 1_048_576, 16_384, 32_767  # Excel's limits


def read_workbook(data: bytes, options: ReadOptions, wide: bool) -> Sheet:
    """Read the sheet that `options` names, or else the only one with a table of numbers."""
    import python_calamine as calamine

    try:
        book = calamine.load_workbook(io.BytesIO(data))
        visible = calamine.SheetVisibleEnum.Visible
        names = [about.name for about in book.sheets_metadata if about.visible == visible]
        if options.sheet is not None:
            names = [n for n in book.sheet_names if n.casefold() == options.sheet.casefold()]
        with (
            warnings.catch_warnings()
        ):  # about merged cells, by a keyword that 3.10's release lacks
            warnings.simplefilter("ignore", DeprecationWarning)
            grids = {n: book.get_sheet_by_name(n).to_python(skip_empty_area=False) for n in names}
    except calamine.CalamineError as error:
        raise FileError(
            f"not a readable workbook ({error}); if it is an archive, unpack it"
        ) from None
    if not names:
        raise FileError(
            f"no sheet is called {options.sheet!r}; there are {listed(book.sheet_names)}"
        )
    tables = [name for name in names if _has_numbers(grids[name])] or names[:1]
    if len(tables) > 1:
        raise FileError(f"the sheets {listed(tables)} all hold numbers; choose one with --sheet")

    grid, mark = grids[tables[0]], options.decimal or "."
    filled = (i for i, row in enumerate(grid) if i >= options.skip and any(x != "" for x in row))
    top = next(filled, len(grid))
    left = min(
        (next(j for j, x in enumerate([*row, 0]) if x != "") for row in grid[top:]), default=0
    )
    grid = [row[left:] for row in grid[top:]]
    sample = [[_as_text(x, mark) for x in row] for row in grid[:SAMPLE_ROWS]]
    layout = find_layout(sample, options, wide)
    if layout.start == len(grid):
        raise FileError("there is a header, but there are no rows under it")
    columns = [_as_column(cells, mark) for cells in zip(*grid[layout.start :], strict=True)]
    return Sheet(
        cells=pa.table(columns, layout.names or [""] * layout.width),
        has_header=layout.names is not None,
        notes=[f"sheet {tables[0]!r}", *layout.notes],
        place=lambda row: f"row {top + layout.start + row + 1}",
        decimal=mark,
        header_cells=grid[layout.titles] if layout.names == sample[layout.titles] else (),
        left_margin=left,
    )


def _has_numbers(grid: list[list[Any]]) -> bool:
    rows = grid[:SAMPLE_ROWS]
    return sum(any(is_number(_as_text(x, ".")) for x in row) for row in rows) > 1


def _as_text(cell: Any, mark: str) -> str:
    if isinstance(cell, float):
        return repr(cell).removesuffix(".0").replace(".", mark)
    return str(cell).upper() if isinstance(cell, bool) else str(cell)


def _as_column(cells: tuple[Any, ...], mark: str) -> pa.Array:
    """Keep the type that all the cells share, or else make text of them."""
    values = [None if cell == "" else cell for cell in cells]
    kinds = {type(value) for value in values} - {type(None)}
    if kinds == {datetime.date, datetime.datetime}:  # calamine gives midnight as a date
        midnight = datetime.time()
        values = [
            datetime.datetime.combine(x, midnight) if type(x) is datetime.date else x
            for x in values
        ]
    elif len(kinds) != 1 and kinds != {int, float}:
        return pa.array([_as_text(cell, mark) for cell in cells], pa.string())
    return pa.array(values)


class _Exact(float):
    """XlsxWriter formats 16 digits, one too few to give every float back."""

    def __format__(self, _: str) -> str:
        return repr(float(self)).upper()


def write_workbook(cells: pa.Table, file: IO[bytes], header: Sequence[Any]) -> None:
    """Write one sheet. Text stays text, even if it looks like a formula or a link."""
    import xlsxwriter

    buffer = io.BytesIO()  # XlsxWriter's own errors would hide a full disk
    book = xlsxwriter.Workbook(buffer, {"in_memory": True, "remove_timezone": True})
    sheet = book.add_worksheet()
    formats = {
        datetime.date: book.add_format({"num_format": "yyyy-mm-dd"}),
        datetime.datetime: book.add_format({"num_format": "yyyy-mm-dd hh:mm:ss"}),
        datetime.time: book.add_format({"num_format": "hh:mm:ss"}),
        datetime.timedelta: book.add_format({"num_format": "[h]:mm:ss"}),
    }
    for j, column in enumerate(cells.columns):
        for i, value in enumerate([*header[j : j + 1], *column.to_pylist()]):
            style = next((formats[kind] for kind in type(value).__mro__ if kind in formats), None)
            if value is None or value == "" or value != value:
                continue
            if isinstance(value, bool):
                sheet.write_boolean(i, j, value)
            elif style is not None:
                sheet.write_datetime(i, j, value, style)
            elif _fits_a_float(value):
                sheet.write_number(i, j, _Exact(value))
            elif len(str(value)) <= MAX_TEXT:
                sheet.write_string(i, j, str(value))
            else:
                raise ValueError(f"column {j + 1} has a text longer than an xlsx cell can hold")
    book.close()
    file.write(buffer.getbuffer())


def _fits_a_float(value: Any) -> bool:
    if isinstance(value, int):
        return abs(value) < 10**15  # Excel shows a longer id with zeros for its last digits
    return isinstance(value, float | decimal.Decimal) and math.isfinite(value)
