"""Spreadsheets: calamine reads xlsx, xls, xlsb and ods, and XlsxWriter writes xlsx."""

import datetime
import decimal
import io
import math
import re
import warnings
from collections.abc import Sequence
from typing import IO, Any

import pyarrow as pa

from .layout import SAMPLE_ROWS, find_layout
from .numbers import is_number
from .options import ReadOptions
from .sheet import FileError, Sheet, as_text, require_size
from .wording import listed

_MAX_TEXT = 32_767  # in a cell
_FIRST_DAY = datetime.date(1900, 3, 1)  # Excel has no earlier dates, or has them wrong
_DATE_FORMATS = {
    datetime.date: "yyyy-mm-dd",
    datetime.datetime: "yyyy-mm-dd hh:mm:ss",
    datetime.time: "hh:mm:ss",
    datetime.timedelta: "[h]:mm:ss",
}


def require_extent(xml: bytes) -> None:
    """Refuse a sheet of an xlsx file whose cells lie far apart: calamine keeps all between."""
    if cells := re.findall(rb' r="([A-Z]{1,7})(\d{1,12})"[^>/]*>', xml):
        letters = max({column for column, _ in cells}, key=lambda x: (len(x), x))
        width = sum((letter - 64) * 26**k for k, letter in enumerate(letters[::-1]))
        height, most = max(int(row) for _, row in cells), 10**7 + 100 * len(cells)
        require_size(height, width, "delete the cells that lie far from the table", most)


def read_workbook(data: bytes, options: ReadOptions, wide: bool) -> Sheet:
    """Read the sheet that `options` names, or else the only one with a table of numbers."""
    import python_calamine as calamine

    try:
        book = calamine.load_workbook(io.BytesIO(data))
        visible = calamine.SheetVisibleEnum.Visible
        names = [about.name for about in book.sheets_metadata if about.visible == visible]
        if options.sheet is not None:
            names = [n for n in book.sheet_names if n.casefold() == options.sheet.casefold()]
        with warnings.catch_warnings():  # about a keyword that the release for Python 3.10 lacks
            warnings.simplefilter("ignore", DeprecationWarning)
            grids = {n: book.get_sheet_by_name(n).to_python(skip_empty_area=False) for n in names}
    except calamine.CalamineError as error:
        raise FileError(
            f"this is an archive to unpack first, or a workbook that is damaged or past the limit "
            f"on cells ({error})"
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
    sample = (
        [
            [_as_text(x, mark) for x in row]
            for row in grid[: min(SAMPLE_ROWS, 10**6 // len(grid[0]))]
        ]
        if grid
        else []
    )
    layout = find_layout(sample, lambda: len(grid), options, wide)
    columns = [_as_column(cells, mark) for cells in zip(*grid[layout.start :], strict=True)]
    return Sheet(
        cells=pa.table(columns, layout.names or [""] * layout.width),
        has_header=layout.names is not None,
        notes=[f"sheet {tables[0]!r}", *layout.notes],
        place=lambda row: f"row {top + layout.start + row + 1}",
        decimal=mark,
        header_cells=grid[layout.header] if layout.names == sample[layout.header] else (),
        left_margin=left,
    )


def _has_numbers(grid: list[list[Any]]) -> bool:
    return sum(any(is_number(_as_text(x, ".")) for x in row) for row in grid[:SAMPLE_ROWS]) > 1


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
    styles = {kind: book.add_format({"num_format": x}) for kind, x in _DATE_FORMATS.items()}
    for j, column in enumerate(cells.columns):
        if pa.types.is_timestamp(column.type):  # Python's own times have no nanoseconds
            column = column.cast(pa.timestamp("us", column.type.tz), safe=False)
        elif pa.types.is_binary(column.type) or pa.types.is_fixed_size_binary(column.type):
            column = as_text(column)
        for i, value in enumerate([*header[j : j + 1], *column.to_pylist()]):
            if value is None or value == "" or value != value:
                continue
            if isinstance(value, bool):
                sheet.write_boolean(i, j, value)
            elif _fits_a_float(value):
                sheet.write_number(i, j, _Exact(value))
            elif type(value) in styles and not _is_too_early(value):
                sheet.write_datetime(i, j, value, styles[type(value)])
            elif len(str(value)) <= _MAX_TEXT:
                sheet.write_string(i, j, str(value))
            else:
                raise ValueError(f"column {j + 1} has a text too long for xlsx; write .csv")
    book.close()
    file.write(buffer.getbuffer())


def _is_too_early(time: Any) -> bool:
    return isinstance(time, datetime.date) and time.toordinal() < _FIRST_DAY.toordinal()


def _fits_a_float(value: Any) -> bool:
    if isinstance(value, int):
        return abs(value) < 10**15  # Excel shows a longer id with zeros for its last digits
    return isinstance(value, float | decimal.Decimal) and math.isfinite(value)
