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
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from bs4.dammit import UnicodeDammit

from ..core.atomic import FilePath
from .delimited import read_delimited
from .matrix_market import is_matrix_market, read_matrix_market
from .netflix import is_netflix, read_netflix
from .options import ReadOptions
from .parquet import read_parquet
from .sheet import Chooser, FileError, Sheet, is_blank
from .workbook import read_workbook


def _unzip(data: bytes) -> bytes:
    """Return an archive's only file. One with several may be a workbook, and stays as it is."""
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        files = [x for x in archive.namelist() if not x.endswith("/") and "__MACOSX" not in x]
        return archive.read(files[0]) if len(files) == 1 else data


_DECOMPRESSORS: dict[bytes, Callable[[bytes], bytes]] = {
    rb"\x1f\x8b": gzip.decompress,
    rb"BZh[1-9]1AY": bz2.decompress,
    rb"\xfd7zXZ": lzma.decompress,
    rb"PK\x03\x04": _unzip,
}
_DAMAGE = (
    OSError,
    EOFError,
    ValueError,
    RuntimeError,
    zlib.error,
    lzma.LZMAError,
    zipfile.BadZipFile,
)
_WORKBOOKS = b"PK\x03\x04", b"\xd0\xcf\x11\xe0"


@contextmanager
def naming(path: FilePath) -> Iterator[None]:
    """Put the file's name before the message of a FileError."""
    try:
        yield
    except FileError as error:
        name = "standard input" if path == "-" else os.fspath(path)
        raise FileError(f"{name}: {error}") from None


def read_bytes(path: FilePath) -> bytes:
    """Return the contents of a file, or of standard input for "-", decompressed."""
    data = sys.stdin.buffer.read() if path == "-" else Path(path).read_bytes()
    for signature, decompress in _DECOMPRESSORS.items():
        if re.match(signature, data):
            try:
                return decompress(data)
            except _DAMAGE as error:
                raise FileError(
                    f"the compressed file or workbook is damaged or locked ({error})"
                ) from None
    return data


def read_sheet(
    data: bytes, options: ReadOptions, wide: bool, choose: Chooser | None = None
) -> Sheet:
    """Read a file's contents. `wide` asks for a table rather than for a list of ratings.

    `choose` gives the columns that are needed, from their names. Others may come back as nulls.
    """
    if not data:
        raise FileError("the file is empty")
    if data.startswith(b"PAR1") and b"\0" in data[:4096]:
        sheet = read_parquet(data)
    elif data.startswith(_WORKBOOKS):
        sheet = read_workbook(data, options, wide)
    else:
        data, encoding = _as_utf8(data, options.encoding)
        if is_matrix_market(data):
            sheet = read_matrix_market(data, wide)
        elif is_netflix(data):
            if wide:
                raise FileError("this is a list of ratings, not a table; use `fit`")
            sheet = read_netflix(data)
        else:
            sheet = read_delimited(data, options, wide, choose=choose)
        if encoding != "utf-8":
            sheet.notes.append(encoding)
    if not sheet.cells.num_rows or not sheet.cells.num_columns:
        raise FileError("there are no rows")
    return sheet if sheet.is_matrix else _without_trailing_columns(sheet)


def _as_utf8(data: bytes, encoding: str | None) -> tuple[bytes, str]:
    if encoding is None and data.isascii():  # saves two copies of a large file
        encoding = "utf-8"
    elif encoding is None:
        # A byte-order mark decides, or else the first that fits; any bytes fit Latin-1.
        decoded = UnicodeDammit(data, user_encodings=["utf-8", "windows-1252", "iso-8859-1"])
        data, encoding = (decoded.unicode_markup or "").encode(), decoded.original_encoding
        if encoding is None or encoding == "iso-8859-1":
            raise FileError("not UTF-8, UTF-16 or Windows-1252 text; give --encoding if it is text")
    else:
        try:
            data = data.decode(encoding).removeprefix("\ufeff").encode()
        except (LookupError, UnicodeError) as error:
            raise FileError(f"cannot be read with --encoding {encoding}: {error}") from None
    if data.count(b"\0", 0, 4096) > 8:
        raise FileError("not text, Parquet or a workbook; for UTF-16 text, give --encoding")
    return data, encoding


def _without_trailing_columns(sheet: Sheet) -> Sheet:
    """Drop what separators at the ends of lines leave: last columns with no name and no cells."""
    cells, last = sheet.cells, sheet.cells.num_columns - 1
    while last and not cells.field(last).name.strip() and is_blank(cells.column(last)).all():
        last -= 1
    return replace(sheet, cells=cells.select(range(last + 1)))
