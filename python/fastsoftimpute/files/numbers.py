"""Numbers and gaps, as people and statistical offices type them."""

import re
from collections.abc import Container, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..core.arrays import Floats
from .sheet import Column, Mask, Sheet, as_mask, in_batches, is_numeric, is_text, matches

# Compared in lower case, and only in columns of numbers: the label NA is Namibia.
GAPS = frozenset(
    {"", "na", "n/a", "n.a.", "<na>", "nan", "-nan", "null", "none", "\\n", "#n/a", "#na", "#nv"}
    | {".", "..", "...", "…", "?", "-", "--", "–", "—", ":"}
    | {"*", "**", "***", "****", "*****", "(x)"}
)
# The status of a value, such as p for provisional. The letters of k, m, g and l are left to units.
STATUS = r"\s+[(\[]?[bcdefnprsuz]{1,3}[)\]]?$"
_GAP_WITH_STATUS = r"^:\s*@?[a-zA-Z]{1,3}$"
LIST = r"^\s*-?\d[\d.eE+-]*((\s*[;|]\s*-?\d[\d.eE+-]*)+|(,\s*\d+){2,})\s*$"

_ALL_PLACES = 15  # a column with so many decimals was not rounded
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
    text = pa.chunked_array(chunks, pa.string())

    def holding(mark: str) -> Column:
        return pc.utf8_trim_whitespace(text.filter(pc.match_substring(text, mark)))

    commas = holding(",")
    if sheet.separator != ";" and not matches(commas, _EITHER.pattern).any():
        return "."
    marked = pa.chunked_array(commas.chunks + holding(".").chunks, pa.string())
    point, comma = (matches(marked, _PATTERNS[mark]) for mark in ".,")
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
        plain: A text column with null for gaps, and with decimal points and no grouping.
        flagged: Which numbers had a status letter, if any did.
        limits: 0.2 where a cell is "<0.2", which is a gap, and NaN elsewhere; or None.
    """

    values: Floats
    other: Mask
    plain: Column | None = None
    flagged: Mask | None = None
    limits: Floats | None = None

    def __getitem__(self, rows: slice) -> "Parsed":
        optional: Any = (
            x if x is None else x[rows] for x in (self.plain, self.flagged, self.limits)
        )
        return Parsed(self.values[rows], self.other[rows], *optional)

    @cached_property
    def numbers(self) -> Column:
        return pa.array(self.values, mask=~self.observed)

    @property
    def letters(self) -> int:
        return 0 if self.flagged is None else int(self.flagged.sum())

    @property
    def observed(self) -> Mask:
        return ~np.isnan(self.values)

    @property
    def gaps(self) -> Mask:
        return ~(self.observed | self.other)


def parse(
    columns: Sequence[Column], mark: str, more_gaps: Sequence[str], limits: bool = False
) -> list[Parsed]:
    """Read columns of any type as numbers. Without `limits`, "<0.2" is text like any other."""
    codes = [code for code in map(rough_value, more_gaps) if code is not None]  # such as -999
    gaps = [*GAPS, *(gap.strip().lower() for gap in more_gaps)]

    def parse_cells(cells: Column) -> Parsed:
        if pa.types.is_decimal(cells.type):  # through text, which rounds correctly
            cells = cells.cast(pa.string()).cast(pa.float64())
        if is_text(cells):
            found = _parse_text(cells, mark, gaps, limits)
        elif is_numeric(cells) or pa.types.is_null(cells.type):
            values = np.asarray(cells.cast(pa.float64(), safe=False))
            found = Parsed(values, np.zeros(len(cells), bool))
        else:
            return Parsed(np.full(len(cells), np.nan), as_mask(pc.is_valid(cells)))
        infinite = np.isinf(found.values)
        values = np.where(infinite | np.isin(found.values, codes), np.nan, found.values)
        plain = found.plain
        if plain is not None and codes:
            plain = pc.if_else(np.isin(found.values, codes), None, plain)
        return replace(found, values=values, other=found.other | infinite, plain=plain)

    return in_batches(parse_cells, columns)


def _parse_text(cells: Column, mark: str, gaps: list[str], with_limits: bool) -> Parsed:
    text = pc.utf8_trim_whitespace(cells)
    text = pc.if_else(pc.is_in(pc.ascii_lower(text), pa.array(gaps)), None, text)
    if mark == "." and (values := as_plain_numbers(text)) is not None:
        return Parsed(np.asarray(values), np.zeros(len(text), bool), text)
    bare = pc.replace_substring_regex(text, rf"^<\s*|{STATUS}" if with_limits else STATUS, "")
    plain = pc.if_else(matches(bare, _PATTERNS[mark]), bare, None)
    plain = pc.replace_substring_regex(plain, f"[{_GROUPERS[mark]}]", "")
    plain = pc.replace_substring(pc.replace_substring(plain, mark, "."), "−", "-")
    values = np.asarray(plain.cast(pa.float64()))
    other = as_mask(pc.is_valid(text)) & np.isnan(values) & ~matches(text, _GAP_WITH_STATUS)
    below = as_mask(pc.starts_with(text, "<")) & ~other
    flagged = as_mask(pc.not_equal(text, bare)) & ~np.isnan(values) & ~below
    limits = np.where(below, values, np.nan) if below.any() else None
    plain = pc.if_else(other | below, cells, plain)
    return Parsed(np.where(below, np.nan, values), other, plain, flagged, limits)


def as_plain_numbers(text: Column) -> Column | None:
    """Return floats if Arrow can read every cell, as it mostly can. It is slow to fail."""
    with suppress(pa.ArrowInvalid):
        text[:100].cast(pa.float64(), safe=False)
        return text.cast(pa.float64(), safe=False)
    return None


def round_like(observed: Floats, fills: Floats) -> None:
    """Round each column of `fills` to the fewest decimal places that hold the values observed."""
    places = np.zeros(observed.shape[1], int)
    for rows in np.array_split(observed, observed.size // 100_000 + 1):
        loose = np.flatnonzero(places < _ALL_PLACES)
        while len(loose):
            part, scale = rows[:, loose], 10.0 ** places[loose]
            with np.errstate(all="ignore"):
                loose = loose[np.any(np.abs(np.rint(part * scale) / scale - part) > 0, axis=0)]
            places[loose] += 1
            loose = loose[places[loose] < _ALL_PLACES]
    for j in np.flatnonzero((places < _ALL_PLACES) & ~np.isnan(observed).all(axis=0)):
        fills[:, j] = fills[:, j].round(places[j]) + 0.0  # not -0.0


def with_types(sheet: Sheet, left: Container[int] = ()) -> pa.Table:
    """Return the cells for a format that has types, but for the columns that are `left`.

    Delimited text has none, so its columns become numbers where those print as they were typed.
    """
    if sheet.separator is None:
        return sheet.cells
    columns = enumerate(sheet.cells.columns)
    typed = [x if j in left or not is_text(x) else _typed(x) for j, x in columns]
    return pa.table(typed, sheet.cells.column_names)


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
