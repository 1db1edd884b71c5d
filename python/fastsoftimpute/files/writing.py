"""Writing columns in the format that a file's name asks for."""

import bz2
import csv
import gzip
import lzma
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from typing import IO, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from ..core.atomic import FilePath, replacing
from . import workbook
from .matrix_market import write_matrix_market
from .parquet import write_parquet
from .sheet import Column, Sheet, is_text, listed

_COMPRESSORS: dict[str, Callable[..., Any]] = {
    ".gz": partial(gzip.open, compresslevel=6),
    ".bz2": bz2.open,
    ".xz": lzma.open,
}
_SEPARATORS = {".csv": ",", ".tsv": "\t", ".tab": "\t", ".txt": "\t", "": ","}
_OTHERS = {".parquet": "parquet", ".pq": "parquet", ".xlsx": "xlsx", ".mtx": "mtx"}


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
        numeric = [pa.types.is_floating(t) or pa.types.is_integer(t) for t in cells.schema.types]
        self.check(
            cells.shape, [x for x, number in zip(titles, numeric, strict=True) if not number]
        )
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


def _write_text(cells: pa.Table, file: IO[bytes], separator: str, header: bool) -> None:
    def write_rows(rows: Any) -> None:
        # The csv module quotes a cell for "\r" only if that is in the line end, so cut it later.
        lines = SimpleNamespace(write=lambda line: file.write(line[:-2].encode() + b"\n"))
        csv.writer(lines, delimiter=separator, lineterminator="\r\n").writerows(rows)

    if header:
        write_rows([cells.column_names])
    # Arrow is fast, but quotes all text or none; it refuses the latter if a cell needs quotes.
    bare = pyarrow.csv.WriteOptions(include_header=False, delimiter=separator, quoting_style="none")
    step = max(1000, 1_000_000 // cells.num_columns)
    for start in range(0, cells.num_rows, step):
        columns = [_as_text(column) for column in cells.slice(start, step).columns]
        buffer = pa.BufferOutputStream()
        try:
            pyarrow.csv.write_csv(pa.table(columns, cells.column_names), buffer, bare)
        except pa.ArrowInvalid:
            write_rows(zip(*(column.to_pylist() for column in columns), strict=True))
        else:
            file.write(buffer.getvalue())


def _as_text(column: Column) -> Column:
    if is_text(column):
        return column
    if pa.types.is_floating(column.type):  # the same number when read back as a double
        return pc.cast(pc.cast(column, pa.float64()), pa.string())
    if pa.types.is_integer(column.type):
        return pc.cast(column, pa.string())
    return pa.array([None if x is None else str(x) for x in column.to_pylist()], pa.string())
