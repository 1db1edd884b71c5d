"""Numbers and gaps, as people type them."""

import re
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..core.arrays import Floats
from .sheet import Column, Mask, Sheet, as_mask, is_text

# Compared in lower case, and only in columns of numbers: the label NA is Namibia.
GAPS = frozenset(
    {"", "na", "n/a", "n.a.", "<na>", "nan", "-nan", "null", "none", "\\n", "#n/a", "#na", "#nv"}
    | {".", "..", "...", "…", "?", "-", "--", "–", "—"}
)

_SPACERS = " \u00a0\u202f\u2009'’"
_GROUPERS = {".": "," + _SPACERS, ",": "." + _SPACERS}
# The syntax that Python's re and Arrow's RE2 share. Digits may be grouped in threes.
_PATTERNS = {
    mark: rf"^[-+−]?(([1-9][0-9]{{0,2}}([{groupers}][0-9]{{3}})+|[0-9]+)([{mark}][0-9]*)?"
    rf"|[{mark}][0-9]+)([eE][-+]?[0-9]+)?$"
    for mark, groupers in _GROUPERS.items()
}
_EITHER = re.compile("|".join(_PATTERNS.values()))


def is_number(cell: str) -> bool:
    """Return whether the text is a number under either decimal mark."""
    return _EITHER.match(cell.strip()) is not None


def rough_value(cell: str) -> float | None:
    """Return the number in a cell, good enough to tell a header from data, or None."""
    for mark, pattern in _PATTERNS.items():
        if re.match(pattern, cell.strip()):
            plain = re.sub(f"[{_GROUPERS[mark]}]", "", cell)
            return float(plain.replace(mark, ".").replace("−", "-"))
    return None


def decimal_mark(sheet: Sheet, columns: list[Column]) -> str:
    """Return the mark that most numbers in `columns` need; 1,234 and 1.234 are fine with both."""
    if sheet.decimal:
        return sheet.decimal
    chunks = [chunk for column in columns if is_text(column) for chunk in column.chunks]
    text = pa.chunked_array([chunk.cast(pa.string()) for chunk in chunks], pa.string())

    def holding(mark: str) -> Column:
        return pc.utf8_trim_whitespace(text.filter(pc.match_substring(text, mark)))

    commas = holding(",")
    if sheet.separator != ";" and not (_fits(commas, ",") | _fits(commas, ".")).any():
        return "."
    marked = pa.chunked_array(commas.chunks + holding(".").chunks, pa.string())
    point, comma = _fits(marked, "."), _fits(marked, ",")
    if (point != comma).any():
        return "." if point.sum() >= comma.sum() else ","
    if not point.any() or sheet.separator == ",":
        return "."
    example = marked[int(point.argmax())].as_py()
    if sheet.separator == ";" and "," in example:
        return ","  # semicolons are what spreadsheets write where the comma is the decimal mark
    j, row = next(
        (j, row)
        for j, column in enumerate(sheet.cells.columns)
        if is_text(column)
        and (row := pc.index(pc.utf8_trim_whitespace(column), example).as_py()) >= 0
    )
    raise sheet.error(
        row, j, f"{example!r} may have decimals or thousands; give --decimal . or --decimal ,"
    )


@dataclass(frozen=True)
class Parsed:
    """A column as numbers.

    Attributes:
        values: NaN in gaps, and where `other` is true.
        other: Which cells hold something that is neither a finite number nor a gap.
        plain: For a text column, its numbers with a decimal point and no grouping.
    """

    values: Floats
    other: Mask
    plain: Column | None = None

    @property
    def observed(self) -> Mask:
        return ~np.isnan(self.values)

    @property
    def gaps(self) -> Mask:
        return ~(self.observed | self.other)


def parse(column: Column, mark: str, more_gaps: list[str]) -> Parsed:
    """Read a column of any type as numbers, with the decimal mark given."""
    kind, plain = column.type, None
    other = np.zeros(len(column), dtype=bool)
    if is_text(column):
        text = pc.utf8_trim_whitespace(column)
        gaps = pa.array([*GAPS, *(gap.strip().lower() for gap in more_gaps)], kind)
        text = pc.if_else(pc.is_in(pc.ascii_lower(text), gaps), None, text)
        plain, values = _convert(text, mark)
        other = as_mask(pc.is_valid(text)) & np.isnan(values)
    elif pa.types.is_decimal(kind):  # through text, which rounds correctly
        values = np.asarray(pc.cast(pc.cast(column, pa.string()), pa.float64()))
    elif pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_null(kind):
        values = np.asarray(pc.cast(column, pa.float64(), safe=False))
    else:
        return Parsed(np.full(len(column), np.nan), as_mask(pc.is_valid(column)))
    codes = [code for code in map(rough_value, more_gaps) if code is not None]  # such as -999
    infinite = np.isinf(values)
    values = np.where(infinite | np.isin(values, codes), np.nan, values)
    return Parsed(values, other | infinite, plain)


def _convert(text: Column, mark: str) -> tuple[Column, Floats]:
    """Return the numbers as plain text and as floats, with null and NaN for anything else."""
    if mark == ".":
        with suppress(pa.ArrowInvalid):  # most columns need no regular expression
            return text, np.asarray(pc.cast(text, pa.float64()))
    text = pc.if_else(_fits(text, mark), text, None)
    text = pc.replace_substring_regex(text, f"[{_GROUPERS[mark]}]", "")
    text = pc.replace_substring(pc.replace_substring(text, mark, "."), "−", "-")
    return text, np.asarray(pc.cast(text, pa.float64()))


def _fits(text: Column, mark: str) -> Mask:
    return as_mask(pc.match_substring_regex(text, _PATTERNS[mark]))


def with_types(sheet: Sheet) -> pa.Table:
    """Return the cells for a format that has types.

    Delimited text has none, so its columns become numbers where those print as they were typed.
    """
    if sheet.separator is None:
        return sheet.cells
    return pa.table([_typed(column) for column in sheet.cells.columns], sheet.cells.column_names)


def _typed(column: Column) -> Column:
    text = pc.if_else(pc.equal(column, ""), None, column)
    for kind in (pa.int64(), pa.float64()):
        with suppress(pa.ArrowInvalid):
            numbers = text.cast(kind)
            short = pc.replace_substring_regex(text, r"\.0$", "")
            same = pc.and_(pc.equal(numbers.cast(pa.string()), short), pc.is_finite(numbers))
            if pc.all(same).as_py():
                return numbers
    return column
