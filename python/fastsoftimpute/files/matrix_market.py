"""MatrixMarket files, through SciPy."""

import io
import re
from typing import IO

import numpy as np
import pyarrow as pa

from ..core.arrays import Floats
from ..core.incomplete import Incomplete, require_dense_fits
from .sheet import FileError, Sheet

_BANNER = re.compile(rb"\s*%?%MatrixMarket([^\r\n]*)(\s*%[^\r\n]*)*", re.IGNORECASE)


def is_matrix_market(data: bytes) -> bool:
    return _BANNER.match(data) is not None


def read_matrix_market(data: bytes, wide: bool) -> Sheet:
    """Return the matrix as a grid if `wide`, or else as the columns row, column and value.

    A symmetric file gives both triangles. Rows and columns count from 1, as in the file.
    """
    import scipy.io

    data = data.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    banner = _BANNER.match(data)
    assert banner is not None
    kind = banner[1].decode().lower().split()
    if "complex" in kind:
        raise FileError("the matrix is complex; only real numbers can be completed")
    # SciPy reads 12x as 12 and 1,5 as 1, and the integer 1.5 as 1.
    foreign = rb"[^-+0-9\s]" if "integer" in kind else rb"[^-+0-9\s.eE]"
    stray = re.compile(foreign).search(data, banner.end())
    if stray:
        lines = data[: stray.start()].split(b"\n")
        text = (lines[-1] + data[stray.start() : stray.start() + 40]).split(b"\n")[0]
        raise FileError(
            f"line {len(lines)}: {text.decode(errors='replace')!r} is not a valid entry"
        )
    body = f"%%MatrixMarket {' '.join(kind)}".encode() + data[banner.end(1) :].rstrip() + b"\n"
    try:
        if scipy.io.mminfo(io.BytesIO(body))[2] > len(body) * 2:
            raise ValueError("its size line promises more entries than it has")
        matrix = scipy.io.mmread(io.BytesIO(body))
    except (ValueError, OverflowError) as error:
        raise FileError(f"not a valid MatrixMarket file: {error}") from None

    notes = [f"MatrixMarket {' '.join(kind[1:])}"]
    if wide:
        if "pattern" in kind:
            raise FileError("a MatrixMarket pattern has no values")
        require_dense_fits(matrix.shape)
        grid = Incomplete(matrix).to_dense()
        cells = pa.table(list(grid.T), [""] * grid.shape[1])
        return Sheet(cells=cells, has_header=False, notes=notes, is_matrix=True, is_data_only=True)
    if isinstance(matrix, np.ndarray):
        (rows, cols), values = np.indices(matrix.shape).reshape(2, -1), matrix.ravel()
    else:
        rows, cols, values = matrix.row, matrix.col, matrix.data
    cells = pa.table({"row": rows + 1, "column": cols + 1, "value": values})
    return Sheet(
        cells=cells.select([0, 1]) if "pattern" in kind else cells,
        notes=notes,
        place=lambda row: f"entry {row + 1}",
    )


def write_matrix_market(values: Floats, file: IO[bytes]) -> None:
    import scipy.io

    scipy.io.mmwrite(file, values, symmetry="general")
