"""A table with gaps: numbers and categories to model, and labels that pass through."""

import decimal
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..core.arrays import Floats, as_floats
from ..core.atomic import FilePath
from .columns import is_meant_as_numbers, passed_through, require_numbers, with_gaps
from .layout import find_footer
from .numbers import Parsed, decimal_mark, parse, round_like, with_types
from .options import ReadOptions
from .reading import naming, read_whole
from .sheet import Column, FileError, Sheet, as_mask, as_text, in_batches, is_blank, is_text
from .wording import counted
from .writing import Destination

Limits = Mapping[str, Any] | None
_TWO_DIGITS_DOWN = decimal.Context(2, decimal.ROUND_FLOOR)


@dataclass(frozen=True, eq=False, repr=False)
class Table:
    """What `read_table` found.

    Attributes:
        values: The columns of numbers as float64, with NaN in the gaps.
        columns: Their names.
        labels: The other columns, as typed, in a pyarrow.Table with the rows of `values`.
        notes: How the file was understood, in short phrases.
        frame: A pyarrow.Table of the numbers, categories and text, with null in the gaps.
        names: The names of all the columns, in order.
        passed: For each column that is not in `frame`, what it is.
        limits: For each column with cells such as "<0.2", each row's limit or NaN.
    """

    values: Floats
    columns: list[str]
    labels: pa.Table
    notes: list[str]
    frame: pa.Table
    names: list[str]
    passed: dict[str, str]
    limits: dict[str, Floats]
    _sheet: Sheet = field(kw_only=True)  # with its footer, which follows the rows of `values`
    _parsed: dict[int, Parsed] = field(kw_only=True)

    def write(self, path: FilePath | None, filled: Any, below: Limits = None) -> None:
        """Write the table with its gaps taken from `filled`; the rest stays as it was.

        `filled` is an array like `values`, or a pyarrow.Table like `frame`, whose fills get the
        digits of their column and stay under the limits `below`. The name of `path` sets the
        format, as for `write_table`; None is CSV on standard output.
        """
        destination = self.destination(path)
        cells = self._filled(filled, below, destination.kind == "text")
        destination.write(cells, self._sheet.has_header, self._sheet.header_cells)

    def write_draws(
        self, path: FilePath | None, draws: Sequence[Any], below: Limits = None
    ) -> None:
        """Write the table with its gaps and then each draw, after the columns .imp and .id."""
        destination, size = Destination.of(path), len(self.values)
        parts = [self._filled(x, below, destination.kind == "text")[:size].columns for x in draws]
        gaps = {name: pc.is_null(self.frame[name]) for name in draws[0].column_names}
        first = zip(self.names, parts[0], strict=True)
        parts.insert(0, [pc.if_else(gaps.get(name, False), None, x) for name, x in first])
        names, rows = [".imp", ".id", *self.names], np.arange(1, size + 1)
        tables = [pa.table([np.full(size, k), rows, *x], names) for k, x in enumerate(parts)]
        destination.write(pa.concat_tables(tables, promote_options="permissive"))

    def destination(self, path: FilePath | None) -> Destination:
        """Check that the format that `path` asks for can hold this table."""
        destination = Destination.of(path)
        destination.check(self._sheet.cells.shape, self.labels.column_names)
        return destination

    def __repr__(self) -> str:
        return f"Table(shape={self.values.shape}, labels={self.labels.column_names})"

    def _filled(self, filled: Any, below: Limits, textual: bool) -> pa.Table:
        cells, size, framed = self._sheet.cells, len(self.values), isinstance(filled, pa.Table)
        given = dict(zip(filled.column_names, filled.columns, strict=True)) if framed else {}
        numbers = self._rounded(given, below or {}) if framed else as_floats(filled, "filled")
        if numbers.shape != self.values.shape:
            raise ValueError(f"filled has the shape {numbers.shape}, not {self.values.shape}")
        for k, name in enumerate(self.columns):
            if name in self.limits and np.any(numbers[:, k] >= self.limits[name]):
                raise ValueError(f"a fill of {name} is not under its cell's limit; see `limits`")
        columns = (cells if textual else with_types(self._sheet, self._parsed)).columns
        fills = np.full((len(self.columns), cells.num_rows), np.nan)
        np.copyto(fills[:, :size], numbers.T, where=np.isnan(self.values.T))
        parsed = self._parsed.values()
        known = [x.plain if textual and x.plain is not None else x.numbers for x in parsed]
        for j, column in zip(self._parsed, in_batches(_with_fills, known, fills), strict=True):
            if is_text(columns[j]) or self._parsed[j].gaps.any():
                typed = framed and not (textual and is_text(columns[j]))
                columns[j] = _like(column, columns[j].type) if typed else column
        for j, name in enumerate(self.names):
            if name in given and j not in self._parsed and self.frame[name].null_count:
                columns[j] = _with_labels(cells.column(j), self.frame[name], given[name])
        return pa.table(columns, cells.column_names, metadata=cells.schema.metadata)

    def _rounded(self, given: dict[str, Column], below: Mapping[str, Any]) -> Floats:
        result = self.values.copy("F")
        for k, name in enumerate(self.columns):
            result[:, k] = given.get(name, result[:, k])
        round_like(self.values, result)
        for k, name in enumerate(self.columns):
            if name in given and (name in below or name in self.limits):
                least = np.nanmin(self.values[:, k], initial=np.inf)
                stated = least if isinstance(below.get(name), str) else below.get(name, np.nan)
                limit = np.fmin(self.limits.get(name, np.nan), stated)
                crossed = (result[:, k] >= limit) | ((result[:, k] == 0) & (limit > 0))
                under = np.minimum(given[name], np.nextafter(limit, -np.inf))
                for i in np.flatnonzero(crossed & np.isnan(self.values[:, k])):
                    result[i, k] = _TWO_DIGITS_DOWN.create_decimal(str(under[i]))
        return result


def _with_fills(cells: Column, fills: Floats) -> Column:
    return pc.coalesce(pa.array(fills, mask=np.isnan(fills)).cast(cells.type), cells)


def _like(numbers: Column, kind: pa.DataType) -> Column:
    """Return the numbers in their column's own type, or as integers from text, if it holds them."""
    with suppress(pa.ArrowInvalid, pa.ArrowNotImplementedError):
        return numbers.cast(pa.int64() if kind == pa.string() else kind)
    return numbers


def _with_labels(column: Column, read: Column, filled: Column) -> Column:
    if not is_text(column):
        return filled
    kept = as_mask(pc.or_(pc.is_valid(read), pc.is_null(filled)))
    head = pc.if_else(kept, column[: len(read)], as_text(filled))
    return pa.chunked_array([*head.chunks, *column[len(read) :].chunks])


def read_table(
    path: FilePath,
    *,
    columns: Sequence[str | int] | None = None,
    keep: Sequence[str | int] = (),
    **options: Any,
) -> Table:
    """Read a table from a file, or from the parts in a folder.

    Numbers and categories are modelled; dates and ids are not. `columns` lists the only ones to
    model and `keep` some to pass through, by name or by number from 1. `options` are the fields of
    `ReadOptions`. A malformed or ambiguous file raises `FileError`.
    """
    settings = ReadOptions(**options)
    sheet = read_whole(path, settings, wide=True)
    with naming(path):
        names, cells = sheet.titles(), sheet.cells.columns
        wanted = set(range(len(names)) if columns is None else sheet.find(columns))
        wanted -= set(sheet.find(keep))
        passed = {j: "as asked" for j in range(len(names)) if j not in wanted}
        mark = decimal_mark(sheet, [cells[j] for j in sorted(wanted)])

        def parsed_columns(part: Sheet, positions: Sequence[int]) -> dict[int, Parsed]:
            found = parse(part.cells.select(positions).columns, mark, settings.gaps, limits=True)
            return dict(zip(positions, found, strict=True))

        blank = sheet.blank_rows()
        # In text, a blank line is null, and a row of bare separators is not.
        lines = as_mask(pc.is_null(cells[0])) & (sheet.separator is not None)
        footer = (np.arange(len(blank)) >= find_footer(sheet)) & ~blank
        body = sheet.without(blank | footer)
        parsed, cells = parsed_columns(body, sorted(wanted)), body.cells.columns
        if columns is None and not sheet.is_matrix:
            passed |= passed_through(body, parsed)
        parsed = {
            j: x
            for j, x in parsed.items()
            if j not in passed and (not x.other.any() or is_meant_as_numbers(cells[j], x))
        }
        for j, found in parsed.items():
            require_numbers(body, j, found, ", or pass the column through with --keep")

        others = [j for j in range(len(names)) if j not in parsed]
        if not others:
            # Only its position identifies a row, and this is how pandas writes one of gaps alone.
            blank &= lines | np.logical_and.accumulate((blank | footer)[::-1])[::-1]
        elif not sheet.is_data_only:  # a row such as ",-,-" has neither a label nor a number
            marks = [x.gaps for x in parsed.values()] + [is_blank(cells[j]) for j in others]
            blank[~(blank | footer)] = np.logical_and.reduce(marks)
        sheet, size = sheet.without(blank), int(np.sum(~(blank | footer)))
        if footer.any() or size != body.cells.num_rows:
            parsed = parsed_columns(sheet, list(parsed))
        rows = sheet.cells.slice(0, size)
        frame = {j: with_gaps(rows.column(j), settings.gaps) for j in others if j not in passed}
        categories = len(frame) > 1 and any(
            sheet.is_data_only or x.null_count for x in frame.values()
        )
        if not size or not (categories or any(x.observed.any() for x in parsed.values())):
            how = ", ".join(sheet.notes)
            raise FileError(
                f"no column of numbers was found ({how}); give --separator or --columns"
            )

    frame |= {j: x.numbers[:size] for j, x in parsed.items()}
    limits = {names[j]: x.limits[:size] for j, x in parsed.items() if x.limits is not None}
    counts = [
        (int(np.sum(blank & ~lines)), "blank row", "skipped"),
        (int(np.sum(footer)), "last row", "of totals or notes left as is"),
        (sum(x.letters for x in parsed.values()), "status letter", "dropped"),
    ]
    notes = [f"{counted(count, what)} {fate}" for count, what, fate in counts if count]
    return Table(
        np.column_stack([x.values[:size] for x in parsed.values()] or [np.empty((size, 0))]),
        [names[j] for j in parsed],
        rows.select(others).rename_columns([names[j] for j in others]),
        sheet.notes + (["decimal commas"] if mark == "," else []) + notes,
        pa.table({names[j]: frame[j] for j in sorted(frame)}),
        names,
        {names[j]: passed[j] for j in sorted(passed)},
        {name: x for name, x in limits.items() if not np.isnan(x).all()},
        _sheet=sheet,
        _parsed=parsed,
    )
