"""A file's cells as named columns, each cell traceable to its place in the file."""

import uuid
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from itertools import groupby
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from .wording import listed

Mask = NDArray[np.bool_]
Column = Any  # a pyarrow.ChunkedArray or Array

MAX_CELLS, MAX_COLUMNS = 10**9, 10**6
_BATCH_CELLS = 1 << 17


class FileError(ValueError):
    """A file is malformed or ambiguous. The message names the place and the remedy."""


class NoRows(FileError):
    """A file holds no record, which is no fault in one part among many."""


@dataclass(frozen=True, kw_only=True)
class Sheet:
    """A rectangular grid, without its title rows.

    Attributes:
        cells: The columns under the file's own names, which may be empty or repeat. Those of a text
            file hold the text as typed, and are null where a line is blank or a remark.
        has_header: Whether the file named its columns.
        notes: How the file was understood, in short phrases.
        place: Says where a row of `cells` stands in the file, as in "line 12". It may be slow.
        separator: That of a delimited file.
        decimal: The decimal mark, if the format or the user has settled it.
        is_matrix: Whether the format rules out labels.
        is_data_only: Whether it rules out rows that are not records: spacers, totals, notes.
        header_cells: A workbook's header, in which years are numbers and not text.
        left_margin: The number of empty columns that stood before the first.
    """

    cells: pa.Table
    has_header: bool = True
    notes: list[str] = field(default_factory=list)
    place: Callable[[int], str] = lambda row: f"row {row + 1}"
    separator: str | None = None
    decimal: str | None = None
    is_matrix: bool = False
    is_data_only: bool = False
    header_cells: Sequence[Any] = ()
    left_margin: int = 0

    def titles(self) -> list[str]:
        """Return a distinct name for each column, for messages: its own, or "column 3"."""
        titles: dict[str, None] = {}
        for number, name in enumerate(self.cells.column_names, 1):
            title = name.strip() or f"column {number}"
            titles[f"{title} (column {number})" if title in titles else title] = None
        return list(titles)

    def error(self, row: int, column: int, problem: str) -> FileError:
        name = self.cells.field(column).name.strip()
        named = f" ({name})" if name else ""
        number = self.left_margin + column + 1
        return FileError(f"{self.place(row)}, column {number}{named}: {problem}")

    def find(self, wanted: Sequence[str | int]) -> list[int]:
        """Return the positions of columns given by name, in any case, or by number from 1."""
        names = [name.strip() for name in self.cells.column_names]
        positions = []
        for key in wanted:
            text = key.strip() if isinstance(key, str) else None
            found = [j for j, name in enumerate(names) if name == text] or [
                j for j, name in enumerate(names) if text and name.casefold() == text.casefold()
            ]
            if not found and str(key).strip().isdecimal() and 1 <= int(key) <= len(names):
                found = [int(key) - 1]
            if len(found) != 1:
                raise FileError(
                    f"{'several columns are' if found else 'no column is'} called {key!r}; give a "
                    f"number from 1 to {len(names)}, or one of {listed(self.titles())}"
                )
            positions += found
        return positions

    def blank_rows(self) -> Mask:
        """Return which rows are spacers, with nothing in any cell."""
        blank = np.full(self.cells.num_rows, not self.is_data_only)
        for column in self.cells.columns:
            if not blank.any():
                break
            blank &= is_blank(column)
        return blank

    def without(self, rows: Mask) -> "Sheet":
        """Return the sheet less the rows marked."""
        if not rows.any():
            return self
        kept, place = ~rows, self.place
        return replace(
            self,
            cells=self.cells.filter(kept),
            place=lambda row: place(int(np.flatnonzero(kept)[row])),
        )


def require_size(rows: int, columns: int, remedy: str, most: int = MAX_CELLS) -> None:
    """Refuse a grid before memory is spent on it."""
    if rows * columns > most or columns > MAX_COLUMNS:
        limit = f"the limit of {most:,} cells or {MAX_COLUMNS:,} columns"
        raise FileError(f"{rows:,} rows by {columns:,} columns are past {limit}; {remedy}")


def in_batches(function: Callable[..., Any], columns: Sequence[Column], *more: Any) -> list[Any]:
    """Apply a function of single cells to each column, and to its row in any `more` matrices.

    Short columns of one type share a call, whose own cost would dominate in a wide table.
    """
    rows, results = len(columns[0]) if columns else 0, []
    step = max(1, _BATCH_CELLS // max(rows, 1))
    for (kind, _), group in groupby(range(len(columns)), lambda j: (columns[j].type, j // step)):
        batch = list(group)
        chunks = [chunk for j in batch for chunk in getattr(columns[j], "chunks", [columns[j]])]
        stack = pa.chunked_array(chunks, kind)
        stack = stack.combine_chunks() if len(batch) > 1 else stack
        result = function(stack, *(matrix[batch].ravel() for matrix in more))
        results += [result[k * rows : (k + 1) * rows] for k in range(len(batch))]
    return results


def as_text(column: Column) -> Column:
    """Return cells of any type as text. A float is the same number when read back as a double."""
    if pa.types.is_dictionary(column.type):
        column = column.cast(column.type.value_type)
    if pa.types.is_floating(column.type):
        column = column.cast(pa.float64())
    if is_text(column) or is_numeric(column):
        return column.cast(pa.string())
    return pa.array([None if x is None else _text(x) for x in column.to_pylist()], pa.string())


def _text(cell: Any) -> str:
    if not isinstance(cell, bytes):
        return str(cell)
    text = cell.decode(errors="surrogateescape")
    if text.isprintable():
        return text
    return str(uuid.UUID(bytes=cell)) if len(cell) == 16 else cell.hex()


def is_numeric(column: Column) -> bool:
    return bool(pa.types.is_integer(column.type) or pa.types.is_floating(column.type))


def is_text(column: Column) -> bool:
    return bool(pa.types.is_string(column.type) or pa.types.is_large_string(column.type))


def is_blank(column: Column) -> Mask:
    if not is_text(column):
        return as_mask(pc.is_null(column, nan_is_null=True))
    return as_mask(pc.or_(pc.equal(pc.binary_length(column), 0), pc.ascii_is_space(column)), True)


def as_mask(flags: Column, null: bool = False) -> Mask:
    return np.asarray(pc.fill_null(flags, null) if flags.null_count else flags, dtype=bool)


def matches(text: Column, pattern: str) -> Mask:
    return as_mask(pc.match_substring_regex(text, pattern))


def fitting_length(data: bytes, piece: str) -> int:
    """Return how many bytes at the start are repeats of a pattern. RE2 takes linear time."""
    rest = pc.replace_substring_regex(pa.scalar(data, pa.large_binary()), rf"\A(?:{piece})*", "")
    return len(data) - len(rest.as_buffer())


def line_at(data: bytes, offset: int) -> int:
    return len((data[:offset] + b".").splitlines())
