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
from .numbers import Parsed, decimal_mark, decimals, parse, with_types
from .options import ReadOptions
from .parquet import index_columns
from .reading import naming, read_whole
from .sheet import Column, FileError, Sheet, as_mask, as_text, counted, is_blank, is_text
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
        destination, size, parts = Destination.of(path), len(self.values), []
        for number, draw in enumerate([self.frame, *draws]):
            cells = self._filled(draw, below, destination.kind == "text")[:size]
            columns = [np.full(size, number), np.arange(1, size + 1), *cells.columns]
            parts.append(pa.table(columns, [".imp", ".id", *self.names]))
        destination.write(pa.concat_tables(parts, promote_options="permissive"))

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
        columns = (cells if textual else with_types(self._sheet, self._parsed)).columns
        footer = np.full(cells.num_rows - size, np.nan)
        for (j, parsed), fills in zip(self._parsed.items(), numbers.T, strict=True):
            fills, gaps = np.concatenate([fills, footer]), parsed.gaps
            if parsed.limits is not None and np.any(fills >= parsed.limits):
                raise ValueError(f"a fill of {self.names[j]} is not under its limit in `limits`")
            if textual and parsed.plain is not None:
                new = pa.array(fills, mask=np.isnan(fills) | ~gaps).cast(pa.string())
                kept = pc.if_else(parsed.observed, parsed.plain, new)
                columns[j] = pc.if_else(parsed.other, columns[j], kept) if len(footer) else kept
            elif parsed.plain is not None or not parsed.observed.all():
                values = np.where(gaps, fills, parsed.values)
                column = pa.array(values, mask=np.isnan(values))
                columns[j] = _like(column, columns[j].type) if framed else column
        for j, name in enumerate(self.names):
            if name in given and j not in self._parsed and self.frame[name].null_count:
                columns[j] = _with_labels(cells.column(j), self.frame[name], given[name])
        return pa.table(columns, cells.column_names, metadata=cells.schema.metadata)

    def _rounded(self, given: dict[str, Column], below: Mapping[str, Any]) -> Floats:
        result = self.values.copy()
        for k, (name, places) in enumerate(zip(self.columns, decimals(result), strict=True)):
            exact = np.asarray(given.get(name, result[:, k]), float)
            # An empty column has no digits to go by.
            free = places == 15 or np.isnan(result[:, k]).all()
            result[:, k] = exact if free else np.round(exact, places) + 0.0  # not -0.0
            if name in below or name in self.limits:
                least = np.nanmin(self.values[:, k], initial=np.inf)
                stated = least if isinstance(below.get(name), str) else below.get(name, np.nan)
                limit = np.fmin(self.limits.get(name, np.nan), stated)
                crossed = (result[:, k] >= limit) | ((result[:, k] == 0) & (limit > 0))
                for i in np.flatnonzero(crossed & np.isfinite(exact)):
                    result[i, k] = _TWO_DIGITS_DOWN.create_decimal(np.nextafter(exact[i], -np.inf))
        return result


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
        everything = set(range(len(names)))
        wanted = (everything if columns is None else set(sheet.find(columns))) - set(
            sheet.find(keep)
        )
        passed = dict.fromkeys(everything - wanted, "as asked")
        mark = decimal_mark(sheet, [cells[j] for j in sorted(wanted)])

        def parsed_columns(part: Sheet, positions: Sequence[int]) -> dict[int, Parsed]:
            found = parse(part.cells.select(positions).columns, mark, settings.gaps)
            return dict(zip(positions, found, strict=True))

        blank = sheet.blank_rows()
        footer = (np.arange(len(blank)) >= find_footer(sheet)) & ~blank
        body = sheet.without(blank | footer)
        parsed, cells = parsed_columns(body, sorted(wanted)), body.cells.columns
        if columns is None and not sheet.is_matrix:
            passed |= passed_through(body, parsed)
            passed |= dict.fromkeys(sheet.find(index_columns(sheet.cells)), "the index")
        flagged = [j for j, x in parsed.items() if x.flagged is not None and x.flagged.any()]
        if len(flagged) == 1 and np.all(parsed[flagged[0]].flagged):  # such as the flats 1 b, 2 c
            passed[flagged[0]] = "numbers with letters"
        parsed = {
            j: x
            for j, x in parsed.items()
            if j not in passed and (not x.other.any() or is_meant_as_numbers(cells[j], x))
        }
        for j, found in parsed.items():
            require_numbers(body, j, found)

        others = [j for j in range(len(names)) if j not in parsed]
        if not others:
            # Only its position identifies a row, and this is how pandas writes one of gaps alone.
            lines = as_mask(pc.is_null(sheet.cells.column(0))) & (sheet.separator is not None)
            blank &= lines | np.logical_and.accumulate((blank | footer)[::-1])[::-1]
        elif not sheet.is_data_only:  # a row such as ",-,-" has neither a label nor a number
            marks = [x.gaps for x in parsed.values()] + [is_blank(cells[j]) for j in others]
            blank[~(blank | footer)] = np.logical_and.reduce(marks)
        sheet, size = sheet.without(blank), int(np.sum(~(blank | footer)))
        if footer.any() or size != body.cells.num_rows:
            parsed = parsed_columns(sheet, list(parsed))
        rows = sheet.cells.slice(0, size)
        frame = {j: with_gaps(rows.column(j), settings.gaps) for j in others if j not in passed}
        if not any(x.observed.any() for x in parsed.values()) and not (
            len(frame) > 1 and any(x.null_count for x in frame.values())
        ):
            raise FileError(
                f"no column of numbers was found ({', '.join(sheet.notes)}); "
                "give --separator or --columns"
            )

    values = np.array([x.values[:size] for x in parsed.values()]).reshape(-1, size)
    frame |= {j: pa.array(x, mask=np.isnan(x)) for j, x in zip(parsed, values, strict=True)}
    limits = {names[j]: x.limits[:size] for j, x in parsed.items() if x.limits is not None}
    counts = {
        "blank row": (blank.sum(), "skipped"),
        "last row": (footer.sum(), "of totals or notes left as is"),
        "status letter": (
            sum(np.sum(parsed[j].flagged) for j in flagged if j in parsed),
            "dropped",
        ),
    }
    notes = [f"{counted(int(n), what)} {fate}" for what, (n, fate) in counts.items() if n]
    return Table(
        np.ascontiguousarray(values.T),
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
