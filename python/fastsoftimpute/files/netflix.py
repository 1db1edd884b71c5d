"""The layout of the Netflix Prize: a line "movie:", then that movie's "user,rating,date" lines."""

import re
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from .delimited import read_delimited
from .layout import Layout
from .options import ReadOptions
from .sheet import Sheet, as_mask

_START = re.compile(rb"\s*[0-9]+:[ \t]*[\r\n]\s*(?:[0-9]+:\s+)*([^\r\n]*)")
_AFTER_USER = {0: [], 1: ["date"], 2: ["rating", "date"]}  # probe, qualifying and training files


def is_netflix(data: bytes) -> bool:
    return _START.match(data) is not None


def read_netflix(data: bytes, options: ReadOptions) -> Sheet:
    """Return the columns user, movie and, where the file has them, rating and date."""
    start = _START.match(data)
    assert start is not None
    fields = start[1].split(b",")
    # Padded with commas, a movie's line is a row like any other, and line numbers stay true.
    padded = re.sub(rb":[ \t]*(?=[\r\n]|\Z)", b":" + b"," * (len(fields) - 1), data)
    layout = Layout(0, 0, None, len(fields), [])
    sheet = read_delimited(padded, replace(options, separator=","), False, layout)
    sheet = sheet.without(sheet.blank_rows())
    first = sheet.cells.column(0)
    opens = as_mask(pc.ends_with(first, ":"))
    movies = pc.utf8_trim(first.filter(opens), ": ").combine_chunks()
    sheet = sheet.without(opens)
    latest = np.cumsum(opens, dtype=np.int32)[~opens] - 1
    user, *rest = sheet.cells.columns
    names = _AFTER_USER.get(len(rest), ["rating", "date"] + [""] * (len(rest) - 2))
    if len(rest) == 1 and b"-" not in fields[1][1:]:
        names = ["rating"]
    cells = pa.table([user, movies.take(latest), *rest], ["user", "movie", *names])
    notes = ["Netflix Prize layout"]
    return replace(sheet, cells=cells, has_header=True, notes=notes, is_data_only=True)
