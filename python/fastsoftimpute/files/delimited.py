"""Delimited text, through Arrow's parser. Other dialects are first respelt as the one it reads."""

import re
from collections import Counter
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import accumulate, islice
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from .layout import REMARK, SAMPLE_ROWS, Layout, Row, find_layout
from .numbers import is_number
from .options import ReadOptions
from .sheet import MAX_CELLS, FileError, Sheet, fitting_length, in_batches, line_at, require_size
from .wording import counted
from .writing import FORMULA

# In order of preference: a file that splits evenly at semicolons and at commas has decimal commas.
SEPARATORS = {"\t": "tab", "::": "'::'", ";": "semicolon", "|": "'|'", ",": "comma", " ": "space"}
_STAND_IN = "\x1f"  # for a separator of several bytes, which Arrow does not take
_LINE_END = r"\r\n?|\n"


def read_delimited(
    data: bytes, options: ReadOptions, wide: bool, layout: Layout | None = None, quote: str = '"'
) -> Sheet:
    """Read UTF-8 text into columns of text. A `layout` that is not given is found."""
    data = data[_past_lines(data, options.skip) :]
    if not re.search(rb"[^\r\n\x1a]\r?\n\Z", data[-3:]):  # which spares most files a copy
        data = data.rstrip(b"\r\n\x1a") + b"\n"
    separator = options.separator or _choose_separator(_head(data))
    data, dialect, misquoted = _respelt(data, separator, quote)
    line, top = options.skip + 1, 0

    def total() -> int:
        return max(data.count(b"\n"), data.count(b"\r"))

    if layout is None:
        rows = _first_rows(_head(data), dialect)
        layout = find_layout(rows, total, options, wide)
        line += sum(1 + len(re.findall(_LINE_END, "".join(row))) for row in rows[: layout.start])
        top = _past_lines(data, layout.header)
    # Quotes do no harm above the table, or here and there between separators that need none.
    if misquoted and data.count(quote.encode(), top) > (0 if separator in ",; " else total()):
        raise FileError(
            f"line {options.skip + misquoted}: a quote is unclosed or misplaced;"
            " close it, write it twice if it belongs to the cell, or pass a title with --skip"
        )
    if len(data) * layout.width > MAX_CELLS:
        require_size(total(), layout.width, "split the file")
    body = memoryview(data)[_past_lines(data, line - options.skip - 1) :]
    cells, odd = _parse(body, dialect, layout.width, options.n_threads != 1)
    cells, remarks, faulty = _with_odd_rows(cells, odd, dialect, layout.names)
    names = layout.names or [""] * layout.width
    if b"'" in data and re.search(rb"'\s*[-+=@]", data):
        unguard = partial(pc.replace_substring_regex, pattern=f"^'({FORMULA})", replacement=r"\1")
        cells, names = (
            pa.table(in_batches(unguard, cells.columns), names),
            unguard(names).to_pylist(),
        )
    sheet = Sheet(
        cells=cells.rename_columns(names),
        has_header=layout.names is not None,
        notes=[f"{SEPARATORS.get(separator, repr(separator))}-separated", *layout.notes, *remarks],
        place=lambda row: f"line {line + _lines_above(cells[: row + 1])[row]}",
        separator=separator,
        decimal=options.decimal,
    )
    if faulty:
        raise FileError(
            f"{sheet.place(faulty.number - 1)}, column {min(faulty.actual_columns, len(names)) + 1}"
            f": the row has {counted(faulty.actual_columns, 'cell')}, but the table has "
            f"{counted(len(names), 'column')}; correct it, or quote any cell that holds a separator"
        )
    if wide and (blank := sheet.blank_rows()).any():  # Arrow reads a blank line as ",,"
        lines = bytes(body).splitlines()
        blank[blank] = [not lines[k].strip(b" ") for k in _lines_above(cells)[blank]]
        return replace(sheet, cells=sheet.cells.take(pa.array(np.arange(len(blank)), mask=blank)))
    return sheet


def _past_lines(data: bytes, count: int) -> int:
    """Return the offset that follows so many lines, or all of them if there are fewer."""
    ends = [0, *(end.end() for end in islice(re.finditer(_LINE_END.encode(), data), count))]
    return ends[count] if count < len(ends) else len(data)


def _head(data: bytes) -> bytes:
    return data[: min(_past_lines(data, SAMPLE_ROWS), 1 << 25)].decode(errors="ignore").encode()


def _lines_above(cells: pa.Table) -> Any:
    breaks = (pc.count_substring_regex(x, _LINE_END).fill_null(0).to_numpy() for x in cells.columns)
    heights = 1 + sum(breaks)
    return np.cumsum(heights) - heights


def _respelt(data: bytes, separator: str, quote: str) -> tuple[bytes, Any, int | None]:
    """Return text with one byte between cells and with quotes doubled, and Arrow's options for it.

    Arrow lets a misplaced quote swallow what follows. If there is one, quotes become ordinary
    characters, and its line is returned too.
    """
    if len(separator.encode()) > 1:
        data, separator = data.replace(separator.encode(), _STAND_IN.encode()), _STAND_IN
    q, s = quote, rf"\x{ord(separator):02x}"
    cell = rf" *{q}(?:[^{q}]|{q}{q})*{q} *| *(?:[^{q}{s}\r\n ][^{s}\r\n]*)?"
    piece, quoted = rf"(?:{cell})[{s}\r\n]", quote.encode() in data
    if separator == " ":
        data = data.replace(b"\t", b" ")
    misquoted = None
    if quoted and (fitting := fitting_length(data, piece)) < len(data):
        doubled = re.sub(rf"(\\\\)|\\({q})".encode(), rb"\1\2\2", data)  # as R and MySQL write
        quoted = fitting_length(doubled, piece) == len(doubled)
        data, misquoted = (doubled, None) if quoted else (data, line_at(data, fitting))
    padding = "(?m:^ +| +(?=\r?$)| +(?= ))" if separator == " " else rf"(?<={s}) +(?={q})"
    signs = (b"  ", b"\n ", b" \n", b" \r") if separator == " " else (f"{separator} {q}".encode(),)
    if (quoted or separator == " ") and (data[:1] == b" " or any(x in data for x in signs)):
        within = f"{q}[^{q}]*{q}" if quoted else "(?!)"
        data = re.sub(f"({within})|{padding}".encode(), rb"\1", data)
    dialect = {"delimiter": separator, "quote_char": quoted and q, "newlines_in_values": quoted}
    return data, dialect, misquoted


def _parse(data: Any, dialect: Any, width: int, threads: bool = False) -> tuple[pa.Table, Any]:
    """Return the rows that have `width` cells, and Arrow's account of each of the others."""
    names, odd = [str(j) for j in range(width)], []

    def set_aside(row: Any) -> str:
        odd.append(row)
        return "skip"

    def read(block: int, handler: Any) -> pa.Table:
        return pyarrow.csv.read_csv(
            pa.py_buffer(data),
            pyarrow.csv.ReadOptions(
                use_threads=threads and not handler, column_names=names, block_size=block
            ),
            pyarrow.csv.ParseOptions(
                **dialect, ignore_empty_lines=False, invalid_row_handler=handler
            ),
            pyarrow.csv.ConvertOptions(
                column_types=dict.fromkeys(names, pa.string()), check_utf8=False
            ),
        )

    with suppress(pa.ArrowInvalid):
        return read(min(max(1 << 20, 2048 * width), 1 << 30), None), odd
    # Arrow numbers rows only on one thread, and takes none that is longer than a block.
    return read(min(len(data) + 1, 1 << 30), set_aside), odd


def _first_rows(head: bytes, dialect: Any) -> list[Row]:
    """Return rows of any lengths, by padding them to one, as far as a million cells go."""
    lone, odd = _parse(head, dialect, 1)
    sizes = {row.number - 1: row.actual_columns for row in odd}
    widest = accumulate((sizes.get(i, 1) for i in range(len(lone) + len(odd))), max)
    count = sum(i < 3 or i * width < 10**6 for i, width in enumerate(widest))
    odd, found = [row for row in odd if row.number <= count], {}
    if odd:
        require_size(1, width := max(row.actual_columns for row in odd), "check --separator")
        texts = (row.text + dialect["delimiter"] * (width - row.actual_columns) for row in odd)
        cells = _parse("\n".join(texts).encode(), dialect, width)[0]
        flat = pa.chunked_array([x for column in cells.columns for x in column.chunks], pa.string())
        values = flat.to_pylist()
        found = {x.number - 1: values[k :: len(cells)] for k, x in enumerate(odd[: len(cells)])}
    singles = iter(lone[0].to_pylist())
    return [found[i][: sizes[i]] if i in found else [next(singles, "")] for i in range(count)]


def _with_odd_rows(
    cells: pa.Table, odd: Any, dialect: Any, names: Row | None
) -> tuple[pa.Table, list[str], Any]:
    """Put rows of another length back: with the right separators at their ends, or else as nulls.

    Return also a note on those that were remarks, and the first that was a faulty record.
    """
    if not odd:
        return cells, [], None
    delimiter, width, size = dialect["delimiter"], cells.num_columns, len(cells) + len(odd)
    named = max((j + 1 for j, name in enumerate(names or []) if name.strip()), default=width)
    # Some programs end a row at its last filled cell. Then short rows are many, and no fault.
    short = sum(named > row.actual_columns > width / 2 for row in odd)
    named = 2 if short > max(3, size / 10) and len(cells) else named
    order, remarks, faulty = np.zeros(size, int), 0, None
    mended: list[str] = []
    order[np.delete(np.arange(size), [row.number - 1 for row in odd])] = np.arange(len(cells))
    apart = len(cells) > 0 and not any(column[-1].as_py() for column in cells.columns)
    for k, row in enumerate(odd):
        text, order[row.number - 1] = row.text.rstrip(delimiter + " "), -1
        used = row.actual_columns - row.text[len(text) :].count(delimiter)
        numbers = any(is_number(cell.strip("\"' ")) for cell in text.split(delimiter))
        last = row.number - k > len(cells) and len(odd) - k < len(cells) + 20  # under the table
        if text and used <= width and row.actual_columns >= named:
            order[row.number - 1] = len(cells) + len(mended)
            mended.append(text + delimiter * (width - used))
        elif (
            REMARK.match(text.lstrip('"'))
            or (last and apart)
            or (not numbers and (used == 1 or last))
        ):
            remarks, apart = remarks + bool(text), apart or last
        elif text:
            faulty = faulty or row
    if mended:
        cells = pa.concat_tables([cells, _parse("\n".join(mended).encode(), dialect, width)[0]])
    notes = [f"{counted(remarks, 'line')} of remarks skipped"] if remarks else []
    return cells.take(pa.array(order, mask=order < 0)), notes, faulty


def _choose_separator(head: bytes) -> str:
    """Return the separator that gives the most rows of one length, above all rows with numbers.

    DuckDB's sniffer and csv.Sniffer both split 1,5;2,5 at the commas, and know no "::".
    """
    scores = {}
    for separator in (x for x in SEPARATORS if x.encode() in head):
        text, dialect, _ = _respelt(head, separator, '"')
        dialect |= {"quote_char": '"', "newlines_in_values": True} if separator != " " else {}
        rows: Counter[int] = Counter()
        for row in _parse(text or b"\n", dialect, 1)[1]:
            cells = row.text[:200].split(dialect["delimiter"])
            # Labels are full of spaces, and often end in a number.
            numeric = sum(is_number(cell.strip('"')) for cell in cells[:12]) > (separator == " ")
            rows[row.actual_columns] += 0 if REMARK.match(row.text) else 1 + numeric
        # R's header is one cell short, which is half as good as the right length.
        scores[separator] = max(
            (n + (rows[size - 1] == 1) / 2 for size, n in rows.items()), default=0
        )
    best = max(scores.values(), default=0)
    # Titles and ragged rows must not decide, so the first that does nearly best is taken.
    chosen = next((x for x, score in scores.items() if score >= 0.6 * best > 0), ",")
    return " " if chosen == "," and scores.get(" ", 0) > scores.get(",", 0) else chosen
