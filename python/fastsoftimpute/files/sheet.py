"""A file's cells as named columns, each cell traceable to its place in the file."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

Mask = NDArray[np.bool_]
Chooser = Callable[["Sheet"], Sequence[int]]
Column = Any  # a pyarrow.ChunkedArray


class FileError(ValueError):
    """A file is malformed or ambiguous. The message names the place and the remedy."""


@dataclass(frozen=True, kw_only=True)
class Sheet:
    """A rectangular grid, without its title rows.

    Attributes:
        cells: The columns under the file's own names, which may be empty or repeat. Those of a text
            file hold the text as typed.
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
            if blank.any():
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


def is_text(column: Column) -> bool:
    return bool(pa.types.is_string(column.type) or pa.types.is_large_string(column.type))


def is_blank(column: Column) -> Mask:
    if not is_text(column):
        return as_mask(pc.is_null(column, nan_is_null=True))
    return as_mask(pc.or_(pc.equal(pc.binary_length(column), 0), pc.ascii_is_space(column)), True)


def as_mask(flags: Column, null: bool = False) -> Mask:
    return np.asarray(pc.fill_null(flags, null), dtype=bool)


def words(name: str) -> list[str]:
    """Split a column's name: "userId", "User ID" and "user_id" all give ["user", "id"]."""
    return re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).casefold())


def listed(names: Sequence[str], most: int = 8) -> str:
    """Return names for a message, without the middle of a long list."""
    return ", ".join(names if len(names) <= most else [*names[: most - 2], "...", names[-1]])


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
