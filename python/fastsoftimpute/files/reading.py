"""From a path to a `Sheet`. The contents decide the format, since names often mislead."""

import bz2
import gzip
import io
import lzma
import os
import re
import sys
import zipfile
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from itertools import takewhile
from pathlib import Path
from typing import IO, Any
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from .. import _core
from ..core.atomic import FilePath
from . import statistical
from .delimited import read_delimited
from .matrix_market import is_matrix_market, read_matrix_market
from .netflix import is_netflix, read_netflix
from .options import ReadOptions
from .parquet import read_parquet
from .sheet import FileError, NoRows, Sheet, as_mask, is_blank, is_text, line_at
from .wording import counted
from .workbook import read_workbook, require_extent

# What is unpacked may be this much, plus so many times the packed bytes that it came from.
_FREE_BYTES, _MOST_GROWTH = 10**8, 300
_STREAMS: dict[bytes, Callable[[IO[bytes]], Any]] = {
    rb"\x1f\x8b": gzip.open,
    rb"BZh[1-9]1AY": bz2.open,
    rb"\xfd7zXZ": lzma.open,
}
_DAMAGE = OSError, EOFError, ValueError, RuntimeError, zlib.error, lzma.LZMAError, zipfile.error
_ZIP, _OLD_OFFICE = b"PK\x03\x04", b"\xd0\xcf\x11\xe0"


@contextmanager
def naming(path: FilePath) -> Iterator[None]:
    """Put the file's name before the message of a FileError."""
    try:
        yield
    except FileError as error:
        name = "standard input" if path == "-" else os.fspath(path)
        raise type(error)(f"{name}: {error}") from None


def list_files(paths: FilePath | Sequence[FilePath]) -> list[FilePath]:
    """Replace each folder by its visible files, and by those in its key=value folders."""
    files: list[FilePath] = []
    for path in [paths] if isinstance(paths, str | os.PathLike) else paths:
        if Path(path).is_dir():
            inside = (x for x in sorted(Path(path).iterdir()) if x.name[0] not in "._")
            with suppress(NoRows):
                files += list_files([x for x in inside if x.is_file() or "=" in x.name])
        else:
            files.append(path)
    if not files:
        raise NoRows("there are no files to read")
    return files


def read_parts(
    paths: FilePath | Sequence[FilePath], options: ReadOptions, wide: bool
) -> Iterator[tuple[FilePath, Sheet]]:
    """Yield each file that has rows. Parquet gets a column for each key=value folder above it."""
    files, empty = list_files(paths), 0
    for path in files:
        try:
            with naming(path):
                sheet = read_sheet(read_bytes(path), options, wide)
        except NoRows:
            if (empty := empty + 1) == len(files):
                raise
            continue
        cells = sheet.cells
        above = Path(path).parents if "Parquet" in sheet.notes else ()
        folders = takewhile(lambda folder: "=" in folder.name, above)
        for key, value in (map(unquote, folder.name.split("=", 1)) for folder in folders):
            if key not in cells.column_names:
                text = "" if value == "__HIVE_DEFAULT_PARTITION__" else value
                cells = cells.append_column(key, pa.repeat(text, cells.num_rows))
        yield path, replace(sheet, cells=cells)


def read_whole(path: FilePath, options: ReadOptions, wide: bool) -> Sheet:
    """Read a file, or the parts in a folder one under another."""
    first, *others = (sheet for _, sheet in read_parts(path, options, wide))
    if not others:
        return first
    try:
        cells = pa.concat_tables([x.cells for x in (first, *others)], promote_options="permissive")
    except pa.ArrowException as error:
        raise FileError(f"the files in {path} have different columns ({error})") from None
    return replace(first, cells=cells, place=Sheet.place)


def read_bytes(path: FilePath) -> bytes:
    """Return the contents of a file, or of standard input for "-", decompressed."""
    data = sys.stdin.buffer.read() if path == "-" else Path(path).read_bytes()
    packed, parts, size = io.BytesIO(data), [], 0
    for signature, opener in _STREAMS.items():
        if re.match(signature, data):
            with _unpacking(), opener(packed) as stream:
                while part := stream.read(1 << 22):
                    _require_growth(size := size + len(part), packed.tell())
                    parts.append(part)
            return b"".join(parts)
    return data


@contextmanager
def _unpacking() -> Iterator[None]:
    try:
        yield
    except FileError:
        raise
    except _DAMAGE as error:
        raise FileError(f"the archive or workbook is damaged or locked ({error})") from None


def _require_growth(size: int, packed: int) -> None:
    if size > _FREE_BYTES + _MOST_GROWTH * packed:
        raise FileError(
            f"it expands past the limit of {_FREE_BYTES // 10**6} MB plus {_MOST_GROWTH} times its "
            "compressed size; if you trust it, unpack it or save it as CSV"
        )


def _unzip(data: bytes) -> bytes:
    """Return an archive's only file. One with several may be a workbook, and is only checked."""
    with _unpacking(), zipfile.ZipFile(io.BytesIO(data)) as archive:
        files = [x for x in archive.infolist() if x.file_size and "__MACOSX" not in x.filename]
        _require_growth(sum(x.file_size for x in files), len(data))
        for sheet in (x for x in files if "worksheets/" in x.filename):
            require_extent(archive.read(sheet))
        return archive.read(files[0]) if len(files) == 1 else data


def read_sheet(data: bytes, options: ReadOptions, wide: bool) -> Sheet:
    """Read a file's contents. `wide` asks for a table rather than for a list of ratings."""
    pa.set_cpu_count(min(pa.cpu_count(), _core.available_threads()))  # a container's quota
    for _ in range(2):  # a workbook may come in an archive
        data = _unzip(data) if data.startswith(_ZIP) else data
    declared = (kind for kind, start in statistical.SIGNATURES.items() if re.match(start, data))
    if data.startswith(b"PAR1") and b"\0" in data[:4096]:
        sheet = read_parquet(data, options)
    elif data.startswith((_ZIP, _OLD_OFFICE)):
        sheet = read_workbook(data, options, wide)
    elif kind := next(declared, None):
        sheet = statistical.read_statistical(data, kind, options, wide)
    else:
        data, encoding = _as_utf8(data, options.encoding)
        if is_matrix_market(data):
            sheet = read_matrix_market(data, options, wide)
        elif statistical.ARFF.match(data):
            sheet = statistical.read_arff(data, options)
        elif is_netflix(data):
            if wide:
                raise FileError("this is a list of ratings, not a table; use `fit`")
            sheet = read_netflix(data, options)
        else:
            sheet = read_delimited(data, options, wide)
        sheet.notes.extend([] if encoding == "utf-8" else [encoding])
    if not sheet.cells.num_columns or not sheet.cells.num_rows:
        raise NoRows("there are no rows")
    return sheet if sheet.is_data_only else _tidied(sheet)


def _as_utf8(data: bytes, encoding: str | None) -> tuple[bytes, str]:
    if encoding is not None:
        try:
            data = data.decode(encoding).removeprefix("\ufeff").encode()
        except (LookupError, UnicodeError) as error:
            line = f"line {line_at(data, error.start)} " if hasattr(error, "start") else ""
            raise FileError(f"{line}cannot be read with --encoding {encoding}: {error}") from None
    elif not data.isascii():
        from bs4.dammit import UnicodeDammit

        # A byte-order mark decides, or else the first that fits; any bytes fit Latin-1.
        decoded = UnicodeDammit(data, user_encodings=["utf-8", "windows-1252", "iso-8859-1"])
        if (encoding := decoded.original_encoding or "") in ("windows-1252", "iso-8859-1"):
            _refuse_damaged_utf8(data, encoding)
        data = (decoded.unicode_markup or "").encode()
    if data.count(b"\0", 0, 4096) > 8:
        raise FileError("this is not text or another known format; for UTF-16, give --encoding")
    return data, encoding or "utf-8"


def _refuse_damaged_utf8(data: bytes, encoding: str) -> None:
    """Windows-1252 text is almost never valid UTF-8 in places; if it is, it would be garbled."""
    valid = data.decode(errors="ignore").encode()
    accents = len(valid) - len(valid.decode("ascii", "ignore"))
    if encoding == "iso-8859-1" or 10 * accents >= len(data) - len(valid):
        offset = len(data.decode(errors="replace").partition("\ufffd")[0].encode())
        raise FileError(
            f"line {line_at(data, offset)}: the byte {data[offset]:#x} does not belong in UTF-8 "
            "text, nor is the file Windows-1252; if it is text, correct it or give --encoding"
        )


def _tidied(sheet: Sheet) -> Sheet:
    """Drop repeats of the header, and the empty columns that separators leave at line ends."""
    cells, last = sheet.cells, sheet.cells.num_columns - 1
    while last and not cells.field(last).name.strip() and is_blank(cells.column(last)).all():
        last -= 1
    sheet = replace(sheet, cells=cells.select(range(last + 1)))
    again = np.full(cells.num_rows, sheet.has_header and last > 0)
    for name, column in zip(cells.column_names[:3], cells.columns, strict=False):
        if again.any():
            again &= is_text(column) and as_mask(pc.equal(column, name))
    if again.any():
        sheet.notes.append(f"{counted(int(again.sum()), 'repeated header')} skipped")
    return sheet.without(again)
