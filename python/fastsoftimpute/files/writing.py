"""Writing columns in the format that a file's name asks for.

Text is written without PyArrow, whose import would take as long as the rest of a short command.
"""

import bz2
import gzip
import lzma
import re
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import chain
from pathlib import Path
from typing import IO, Any

from ..core.atomic import FilePath, replacing
from .wording import listed

_COMPRESSORS: dict[str, Callable[..., Any]] = {
    ".gz": partial(gzip.open, compresslevel=6),
    ".bz2": bz2.open,
    ".xz": lzma.open,
}
_SEPARATORS = {".csv": ",", ".tsv": "\t", ".tab": "\t", ".txt": "\t", "": ","}
_OTHERS = {".parquet": "parquet", ".pq": "parquet", ".xlsx": "xlsx", ".mtx": "mtx"}
# A spreadsheet runs text that starts so, unless an apostrophe guards it. Text that has such
# apostrophes already gets one more, so that a reader can always take one off.
FORMULA = r"'*\s*[-+=@]"
_HARMLESS = r"\s*([-+]+|[-+][\d.,]+([eE][-+]\d+)?[\w\s.,%°]*)\0"  # such as "-5 degrees"
_RUNS = re.compile(rf"\0(?={FORMULA})(?!{_HARMLESS})")  # a cell stands between two NULs
_XLSX_ROWS, _XLSX_COLUMNS = 1_048_576, 16_384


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
        if self.kind == "xlsx" and (shape[0] >= _XLSX_ROWS or shape[1] > _XLSX_COLUMNS):
            raise ValueError(
                f"{shape[0]:,} rows by {shape[1]:,} columns do not fit in an xlsx sheet; "
                "write .csv or .parquet"
            )

    def write(self, cells: Any, header: bool = True, header_cells: Sequence[Any] = ()) -> None:
        """Replace the file atomically with a pyarrow.Table, or with a dict of NumPy arrays."""
        if self.kind != "text":
            return self._write_typed(cells, header_cells if header else None)
        names = list(cells) if isinstance(cells, dict) else cells.column_names
        spell = partial(_spelt, separator=self.separator)
        with self._opened() as file:
            heading = [[[name] for name in spell(names)]] if header else []
            for columns in chain(heading, _blocks(cells, spell)):
                lines = map(self.separator.join, zip(*columns, strict=True))
                file.write("\n".join([*(line or '""' for line in lines), ""]).encode())
            file.flush()

    def _write_typed(self, cells: Any, header: Sequence[Any] | None) -> None:
        """Parquet has names, and MatrixMarket none, whether or not there is a header."""
        import pyarrow as pa

        from . import matrix_market, parquet, sheet, workbook

        if isinstance(cells, dict):  # objects are ids of any type
            cells = pa.table(
                {k: list(map(str, x)) if x.dtype == object else x for k, x in cells.items()}
            )
        titles = sheet.Sheet(cells=cells).titles()
        columns = zip(titles, cells.columns, strict=True)
        self.check(
            cells.shape, [title for title, column in columns if not sheet.is_numeric(column)]
        )
        with self._opened() as file:
            if self.kind == "xlsx":
                workbook.write_workbook(
                    cells, file, () if header is None else header or cells.column_names
                )
            elif self.kind == "parquet":
                parquet.write_parquet(
                    pa.table(cells.columns, titles, metadata=cells.schema.metadata), file
                )
            else:
                matrix_market.write_matrix_market(cells, file)

    @contextmanager
    def _opened(self) -> Iterator[IO[bytes]]:
        if self.path is None:
            yield sys.stdout.buffer
        else:
            with replacing(self.path) as temporary, self.opener(temporary, "wb") as file:
                yield file


def write_table(path: FilePath, data: Any) -> None:
    """Write a DataFrame, or a dict of columns, in the format that the name of `path` asks for.

    The formats are .csv, .tsv, .txt (tabs) and .mtx, each with .gz, .bz2 or .xz if wanted, .parquet
    and .xlsx. An existing file is replaced only once the new one is whole.
    """
    import pyarrow as pa

    Destination.of(path).write(pa.table(data))


def _blocks(cells: Any, spell: Callable[[list[str]], list[str]]) -> Iterator[list[list[str]]]:
    """Yield the columns of some rows at a time, as they stand in the lines."""
    if isinstance(cells, dict):
        for start in range(0, min(map(len, cells.values())), 100_000):
            yield [spell(list(map(str, x[start:][:100_000].tolist()))) for x in cells.values()]
        return
    from .numbers import as_plain_numbers
    from .sheet import as_text, in_batches, is_numeric

    def texts(column: Any) -> list[str]:
        text = as_text(column)
        found: list[str] = text.fill_null("").to_pylist()
        return found if is_numeric(column) or as_plain_numbers(text) is not None else spell(found)

    step = max(100, 200_000 // cells.num_columns)
    for start in range(0, cells.num_rows, step):
        yield in_batches(texts, cells.slice(start, step).columns)


def _spelt(cells: list[str], separator: str) -> list[str]:
    """Guard and quote the cells that need it. Most columns have none, which one search shows.

    Arrow's writer quotes all text or none, and the csv module takes twice as long.
    """
    joined, special = "\0".join(["", *cells, ""]), re.compile(f'["\r\n{separator}]').search
    if _RUNS.search(joined):
        cells = ["'" + cell if _RUNS.match(f"\0{cell}\0") else cell for cell in cells]
    if special(joined):
        cells = ['"' + cell.replace('"', '""') + '"' if special(cell) else cell for cell in cells]
    return cells
