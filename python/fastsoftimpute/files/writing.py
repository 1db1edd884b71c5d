"""Writing columns in the format that a file's name asks for."""

import bz2
import gzip
import lzma
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import IO, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..core.atomic import FilePath, replacing
from . import workbook
from .matrix_market import write_matrix_market
from .numbers import as_plain_numbers
from .parquet import write_parquet
from .sheet import Column, Sheet, as_text, in_batches, is_numeric, listed, matches

_COMPRESSORS: dict[str, Callable[..., Any]] = {
    ".gz": partial(gzip.open, compresslevel=6),
    ".bz2": bz2.open,
    ".xz": lzma.open,
}
_SEPARATORS = {".csv": ",", ".tsv": "\t", ".tab": "\t", ".txt": "\t", "": ","}
_OTHERS = {".parquet": "parquet", ".pq": "parquet", ".xlsx": "xlsx", ".mtx": "mtx"}
# A spreadsheet runs text that starts so, unless an apostrophe guards it. Text that has such
# apostrophes already gets one more, so that a reader can always take one off.
_FORMULA = r"'*\s*[-+=@]"
_HARMLESS = r"^\s*([-+]+|[-+][\d.,]+([eE][-+]\d+)?[\pL\d\s.,%°]*)$"  # such as "-5 degrees"


@dataclass(frozen=True)
class Destination:
    """A file, or standard output, and its format. Make one early: it checks the name."""

    path: FilePath | None
    kind: str = "text"
    separator: str = ","
    opener: Callable[..., Any] = open

    @classmethod
    def of(cls, path: FilePath | None) -> "Destination":
        if path is None or path == "-":
            return cls(None)
        name = Path(Path(path).name.lower())
        opener = _COMPRESSORS.get(name.suffix, open)
        ending = name.suffix if opener is open else Path(name.stem).suffix
        if ending in _SEPARATORS:
            return cls(path, "text", _SEPARATORS[ending], opener)
        if ending == ".mtx" or (ending in _OTHERS and opener is open):
            return cls(path, _OTHERS[ending], opener=opener)
        raise ValueError(
            f"cannot tell which format {path} should have; end its name in .csv, .tsv, .txt or "
            ".mtx (each with .gz, .bz2 or .xz if you like), .parquet or .xlsx"
        )

    def check(self, shape: tuple[int, int], labels: list[str]) -> None:
        """Refuse a table with columns of `labels` if the format would lose a part of it."""
        if self.kind == "mtx" and labels:
            raise ValueError(
                f"MatrixMarket has no place for the columns {listed(labels)}; write .csv"
            )
        if self.kind == "xlsx" and (
            shape[0] >= workbook.MAX_ROWS or shape[1] > workbook.MAX_COLUMNS
        ):
            raise ValueError(
                f"{shape[0]:,} rows by {shape[1]:,} columns do not fit in an xlsx sheet; "
                "write .csv or .parquet"
            )

    def write(self, cells: pa.Table, header: bool = True, header_cells: Sequence[Any] = ()) -> None:
        """Replace the file atomically. Parquet has names, and MatrixMarket none, in any case."""
        titles = Sheet(cells=cells).titles()
        columns = zip(titles, cells.columns, strict=True)
        self.check(cells.shape, [title for title, column in columns if not is_numeric(column)])
        if self.path is None:
            _write_text(cells, sys.stdout.buffer, self.separator, header)
            sys.stdout.buffer.flush()
            return
        with replacing(self.path) as temporary, self.opener(temporary, "wb") as file:
            if self.kind == "text":
                _write_text(cells, file, self.separator, header)
            elif self.kind == "xlsx":
                workbook.write_workbook(
                    cells, file, (header_cells or cells.column_names) if header else ()
                )
            elif self.kind == "parquet":
                write_parquet(
                    cells.rename_columns(titles).replace_schema_metadata(cells.schema.metadata),
                    file,
                )
            else:
                write_matrix_market(np.column_stack(cells.columns).astype(float), file)


def write_table(path: FilePath, data: Any) -> None:
    """Write a DataFrame, or a dict of columns, in the format that the name of `path` asks for.

    The formats are .csv, .tsv, .txt (tabs) and .mtx, each with .gz, .bz2 or .xz if wanted, .parquet
    and .xlsx. An existing file is replaced only once the new one is whole.
    """
    Destination.of(path).write(pa.table(data))


def unguarded(columns: Sequence[Column]) -> list[Column]:
    """Take off the apostrophes that keep text from being run as a formula."""
    return in_batches(lambda x: pc.replace_substring_regex(x, f"^'({_FORMULA})", r"\1"), columns)


def _write_text(cells: pa.Table, file: IO[bytes], separator: str, header: bool) -> None:
    """Join cells with Arrow's kernels, since its CSV writer quotes all text or none."""
    spell = partial(_spelt, separator=separator, alone=cells.num_columns == 1)
    if header:
        file.write(f"{separator.join(spell(pa.array(cells.column_names)).to_pylist())}\n".encode())
    step = max(100, 1_000_000 // cells.num_columns)
    for start in range(0, cells.num_rows, step):
        columns = in_batches(spell, cells.slice(start, step).columns)
        lines = pc.binary_join_element_wise(*columns, separator, null_handling="replace")
        file.write("\n".join([*lines.to_pylist(), ""]).encode())


def _spelt(cells: Column, separator: str, alone: bool) -> Column:
    """Return cells as they stand in a line. An empty one that is `alone` is quoted."""
    text = as_text(cells)
    if not is_numeric(cells) and as_plain_numbers(text) is None:
        guarded = pc.replace_substring_regex(text, f"^{_FORMULA}", r"'\0")
        text = pc.if_else(matches(text, _HARMLESS), text, guarded)
        if (special := matches(text, f'["\r\n{separator}]')).any():
            quoted = pc.binary_join_element_wise(
                '"', pc.replace_substring(text, '"', '""'), '"', ""
            )
            text = pc.if_else(special, quoted, text)
    return pc.if_else(pc.equal(text.fill_null(""), ""), '""', text) if alone else text
