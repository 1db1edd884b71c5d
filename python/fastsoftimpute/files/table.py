"""A table with gaps: labels that pass through, and numbers to model."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import ArrayLike

from ..core.arrays import Floats, as_floats
from ..core.atomic import FilePath
from . import roles
from .columns import is_measured, not_a_number
from .numbers import Parsed, decimal_mark, parse, with_types
from .options import ReadOptions
from .parquet import index_columns
from .reading import naming, read_bytes, read_sheet
from .sheet import FileError, Mask, Sheet, counted, is_blank, is_text
from .writing import Destination


@dataclass(frozen=True, eq=False, repr=False)
class Table:
    """What `read_table` found.

    Attributes:
        values: The modelled columns as float64, with NaN in the gaps.
        columns: Their names.
        labels: The other columns, as typed, in a pyarrow.Table with the rows of `values`.
        notes: How the file was understood, in short phrases.
    """

    values: Floats
    columns: list[str]
    labels: pa.Table
    notes: list[str]
    _sheet: Sheet = field(kw_only=True)  # with its footer, which follows the rows of `values`
    _parsed: dict[int, Parsed] = field(kw_only=True)

    def write(self, path: FilePath | None, filled: ArrayLike) -> None:
        """Write the table with its gaps taken from `filled`, which has the shape of `values`.

        Labels, order and observed values are kept. The name of `path` sets the format, as for
        `write_table`; None is CSV on standard output.
        """
        filled = as_floats(filled, "filled")
        if filled.shape != self.values.shape:
            raise ValueError(f"filled has the shape {filled.shape}, not {self.values.shape}")
        destination, cells = self.destination(path), self._sheet.cells
        footer = np.full(cells.num_rows - len(filled), np.nan)
        columns = (cells if destination.kind == "text" else with_types(self._sheet)).columns
        for (j, parsed), fills in zip(self._parsed.items(), filled.T, strict=True):
            values = np.where(parsed.observed, parsed.values, np.concatenate([fills, footer]))
            numbers = pa.array(values, mask=np.isnan(values))
            if destination.kind == "text" and parsed.plain is not None:
                typed = pc.if_else(parsed.other, columns[j], parsed.plain)
                columns[j] = pc.if_else(~parsed.gaps, typed, pc.cast(numbers, typed.type))
            elif parsed.plain is not None or not parsed.observed.all():
                columns[j] = numbers
        result = pa.table(columns, cells.column_names, metadata=cells.schema.metadata)
        destination.write(result, self._sheet.has_header, self._sheet.header_cells)

    def destination(self, path: FilePath | None) -> Destination:
        """Check that the format that `path` asks for can hold this table."""
        destination = Destination.of(path)
        destination.check(self._sheet.cells.shape, self.labels.column_names)
        return destination

    def __repr__(self) -> str:
        return f"Table(shape={self.values.shape}, labels={self.labels.column_names})"


def read_table(
    path: FilePath,
    *,
    columns: Sequence[str | int] | None = None,
    keep: Sequence[str | int] = (),
    **options: Any,
) -> Table:
    """Read a table from delimited text, Parquet, a workbook or MatrixMarket.

    Columns of numbers are modelled; labels, dates and ids are not. `columns` lists the only ones to
    model and `keep` some to pass through, by name or by number from 1. `options` are the fields of
    `ReadOptions`. A malformed or ambiguous file raises `FileError`.
    """
    settings = ReadOptions(**options)
    with naming(path):
        sheet = read_sheet(read_bytes(path), settings, wide=True)
        blank = sheet.blank_rows()
        kept = set(sheet.find(keep))
        wanted = range(sheet.cells.num_columns) if columns is None else sheet.find(columns)
        wanted = sorted(set(wanted) - kept)
        mark = decimal_mark(sheet, [sheet.cells.column(j) for j in wanted])

        def parsed_columns(part: Sheet, positions: Sequence[int]) -> dict[int, Parsed]:
            return {j: parse(part.cells.column(j), mark, list(settings.gaps)) for j in positions}

        footer = _footer(sheet, blank)
        body = sheet.without(blank | footer)
        parsed = parsed_columns(body, wanted)
        names = sheet.cells.column_names
        if columns is None:
            index = index_columns(sheet.cells)
            parsed = {
                j: x
                for j, x in parsed.items()
                if names[j] not in index and is_measured(body, j, names[j], x)
            }
        for j, column in parsed.items():
            if column.other.any():
                raise not_a_number(body, j, column)
        if not any(column.observed.any() for column in parsed.values()):
            raise FileError(
                f"no column of numbers was found ({', '.join(sheet.notes)}); "
                "give --separator or --columns"
            )

        notes = sheet.notes + (["decimal commas"] if mark == "," else [])
        others = [j for j in range(len(names)) if j not in parsed]
        if not others:
            # Only its position identifies a row, and this is how pandas writes one of gaps alone.
            blank &= np.logical_and.accumulate(blank[::-1])[::-1]
        elif not sheet.is_data_only:  # a row such as ",-,-" has neither a label nor a number
            marks = [x.gaps for x in parsed.values()] + [is_blank(body.cells[j]) for j in others]
            blank[~(blank | footer)] = np.logical_and.reduce(marks)
        sheet = sheet.without(blank)
        if footer.any() or sheet.cells.num_rows != body.cells.num_rows:
            parsed = parsed_columns(sheet, list(parsed))
        if blank.any():
            notes.append(f"{counted(int(blank.sum()), 'blank row')} skipped")
        if footer.any():
            notes.append(f"{counted(int(footer.sum()), 'last row')} of totals or notes left as is")

    size, titles = sheet.cells.num_rows - int(footer.sum()), sheet.titles()
    return Table(
        np.column_stack([column.values[:size] for column in parsed.values()]),
        [titles[j] for j in parsed],
        sheet.cells.slice(0, size).select(others).rename_columns([titles[j] for j in others]),
        notes,
        _sheet=sheet,
        _parsed=parsed,
    )


def _footer(sheet: Sheet, blank: Mask) -> Mask:
    """Mark the last rows that are no records: totals, and notes such as "Source: ..."."""
    footer = np.zeros_like(blank)
    first, *others = sheet.cells.columns
    if sheet.is_data_only or not is_text(first) or not others:
        return footer
    start = max(len(blank) - 20, 1)
    labels = [label or "" for label in first[start:].to_pylist()]
    lone = np.logical_and.reduce([is_blank(column[start:]) for column in others])
    for i in reversed(range(start, len(blank))):
        label = labels[i - start]
        if roles.is_total(label) or (lone[i - start] and roles.is_footnote(label)):
            footer[i] = True
        elif not blank[i]:
            break
    return footer
