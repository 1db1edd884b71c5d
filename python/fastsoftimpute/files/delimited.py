"""Delimited text.

Arrow reads a regular file on all cores. Python's csv module, which counts lines and is strict about
quotes, reads the first rows, and the whole of a file that Arrow finds irregular.
"""

import csv
import io
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import islice

import pyarrow as pa
import pyarrow.csv

from .header import SAMPLE_ROWS, Layout, Row, find_layout, usual_width
from .numbers import is_number
from .options import ReadOptions
from .sheet import Chooser, FileError, Sheet, counted

# In order of preference: a file that splits evenly at semicolons and at commas has decimal commas.
SEPARATORS = {"\t": "tab", "::": "'::'", ";": "semicolon", "|": "'|'", ",": "comma", " ": "space"}
_STAND_IN = "\x1f"  # for a separator of several bytes, which neither parser takes
_SAMPLE_BYTES = 1 << 22


@dataclass(frozen=True)
class _Text:
    """UTF-8 text, with one byte between cells, of which the first `skip` lines are ignored."""

    data: bytes
    delimiter: str
    skip: int

    @classmethod
    def split_at(cls, data: bytes, separator: str, skip: int) -> "_Text":
        if len(separator.encode()) > 1:
            return cls(data.replace(separator.encode(), _STAND_IN.encode()), _STAND_IN, skip)
        return cls(data, separator, skip)

    @property
    def padded(self) -> bool:
        """Whether spaces after a delimiter have to be dropped for the cells to come out right."""
        head = self.data[:_SAMPLE_BYTES]
        if self.delimiter == " ":
            return b"  " in head or re.search(rb"(?m)^ | \r?$", head) is not None
        return f'{self.delimiter} "'.encode() in head

    @property
    def escaped(self) -> bool:
        """Whether a quote in a cell is written \\", as by R's write.table."""
        return self.delimiter in " \t" and b'\\"' in self.data[:_SAMPLE_BYTES]

    def records(self, strict: bool = True) -> Iterator[tuple[int, Row]]:
        """Yield the number of its first line and the cells of each row that is not a blank line."""
        stream = io.TextIOWrapper(io.BytesIO(self.data), "utf-8", "replace", newline="")
        lines: Iterator[str] = islice(stream, self.skip, None)
        if self.delimiter == " ":
            lines = (line.strip() + "\n" for line in lines)
        reader = csv.reader(
            lines,
            delimiter=self.delimiter,
            skipinitialspace=self.padded,
            escapechar="\\" if self.escaped else None,
            strict=strict,
        )
        line = self.skip + 1
        try:
            for row in reader:
                if row and not (len(row) == 1 and row[0].isspace()):
                    yield line, row
                line = self.skip + reader.line_num + 1
        except csv.Error as error:
            if strict:
                raise FileError(
                    f"line {line}: a quote is unclosed or misplaced ({error})"
                ) from None

    def sample(self, strict: bool = True) -> list[tuple[int, Row]]:
        return list(islice(self.records(strict), SAMPLE_ROWS))


def read_delimited(
    data: bytes,
    options: ReadOptions,
    wide: bool,
    layout: Layout | None = None,
    choose: Chooser | None = None,
) -> Sheet:
    """Read UTF-8 text into columns of text. A `layout` that is not given is found."""
    separator = options.separator or _choose_separator(data, options.skip)
    text = _Text.split_at(data, separator, options.skip)
    sample = text.sample()
    layout = layout or find_layout([row for _, row in sample], options, wide)
    if layout.start == len(sample):
        raise FileError("there is a header, but there are no rows under it")
    names = layout.names or [""] * layout.width
    sheet = Sheet(
        cells=pa.table([pa.nulls(0)] * layout.width, names),
        has_header=layout.names is not None,
        notes=[f"{SEPARATORS.get(separator, repr(separator))}-separated", *layout.notes],
        place=lambda row: f"line {next(islice(text.records(), layout.start + row, None))[0]}",
        separator=separator,
        decimal=options.decimal,
    )
    needed: Sequence[int] = range(layout.width)
    if choose is not None:
        with suppress(FileError):  # the caller meets it again, once empty columns are gone
            needed = choose(sheet)
    first_line = sample[layout.start][0]
    cells = _read_regular(text, layout.width, first_line, needed) or _read_irregular(text, layout)
    return replace(sheet, cells=cells.rename_columns(names))


def _choose_separator(data: bytes, skip: int) -> str:
    """Return the separator under which the most rows are equally long.

    DuckDB's sniffer and csv.Sniffer both split 1,5;2,5 at the commas, and know no "::".
    """
    head = data[:_SAMPLE_BYTES]
    shares, has_numbers = {}, {}
    for separator in SEPARATORS:
        if separator.encode() in head:
            rows = [row for _, row in _Text.split_at(head, separator, skip).sample(strict=False)]
            width, count = usual_width(rows) if rows else (1, 0)
            if width > 1 and 2 * sum(len(row) > 1 for row in rows) >= len(rows):
                # R's header is one cell short, which is half as good as the right length.
                shares[separator] = (count + (len(rows[0]) == width - 1) / 2) / len(rows)
                has_numbers[separator] = 2 * sum(any(map(is_number, row)) for row in rows) > len(
                    rows
                )
    spaces = shares.pop(" ", 0)
    best = max(shares.values(), default=0)
    # Labels are full of spaces, so those must split better than the others, and into numbers.
    if spaces > best and (has_numbers[" "] or not shares):
        return " "
    # Titles and ragged rows must not decide, so the first that does nearly best is taken.
    return next((separator for separator, share in shares.items() if share >= 0.6 * best), ",")


def _read_regular(
    text: _Text, width: int, first_line: int, needed: Sequence[int]
) -> pa.Table | None:
    if text.padded or text.escaped or width == 1:
        return None
    names = [str(j) for j in range(width)]
    # Arrow fills a column that the file lacks with nulls, which cost nothing.
    wanted = [name if j in needed else f"unused {j}" for j, name in enumerate(names)]
    with suppress(pa.ArrowInvalid):
        cells = pyarrow.csv.read_csv(
            pa.py_buffer(text.data),
            pyarrow.csv.ReadOptions(
                column_names=names,
                skip_rows=first_line - 1,
                block_size=max(1 << 20, 2048 * width),
            ),
            pyarrow.csv.ParseOptions(delimiter=text.delimiter),
            pyarrow.csv.ConvertOptions(
                column_types=dict.fromkeys(names, pa.string()),
                check_utf8=False,
                include_columns=wanted,
                include_missing_columns=True,
            ),
        )
        # Arrow lets an unclosed quote swallow the lines after it, so each line must be one row.
        if b'"' not in text.data or _count_lines(text.data) - first_line < len(cells):
            return cells
    return None


def _count_lines(data: bytes) -> int:
    data = data.rstrip()
    lone_returns = data.count(b"\r") - data.count(b"\r\n") if b"\r" in data else 0
    return 1 + data.count(b"\n") + lone_returns


def _read_irregular(text: _Text, layout: Layout) -> pa.Table:
    width = layout.width
    named = max((j + 1 for j, name in enumerate(layout.names or []) if name.strip()), default=width)

    def fitted(line: int, row: Row) -> Row:
        """Allow a row more or fewer separators at its end, where no column is."""
        if any(cell.strip() for cell in (row[width:] if len(row) >= named else row)):
            raise FileError(
                f"line {line}, column {min(len(row), width) + 1}: the row has "
                f"{counted(len(row), 'cell')}, but the table has {counted(named, 'column')}"
            )
        return (row + [""] * width)[:width]

    records = islice(text.records(), layout.start, None)
    rows = (row if len(row) == width else fitted(line, row) for line, row in records)
    batches, names = [], [str(j) for j in range(width)]
    while batch := list(islice(rows, max(1000, 100_000 // width))):
        columns = [pa.array(column, pa.string()) for column in zip(*batch, strict=True)]
        batches.append(pa.record_batch(columns, names))
    return pa.Table.from_batches(batches)
