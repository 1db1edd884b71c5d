"""MatrixMarket files, through SciPy."""

import io
import re
from typing import IO

import numpy as np
import pyarrow as pa

from ..core.incomplete import Incomplete
from .options import ReadOptions
from .sheet import FileError, Sheet, fitting_length, line_at, require_size

_BANNER = re.compile(rb"\s*%?%MatrixMarket([^\r\n]*)(\s*%[^\r\n]*)*", re.IGNORECASE)
_WHOLE = r"[-+]?\d+"
_REAL = r"[-+]?(?:(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?|(?i:nan))"


def is_matrix_market(data: bytes) -> bool:
    return _BANNER.match(data) is not None


def read_matrix_market(data: bytes, options: ReadOptions, wide: bool) -> Sheet:
    """Return the matrix as a grid if `wide`, or else as the columns row, column and value.

    A symmetric file gives both triangles. Rows and columns count from 1, as in the file.
    """
    import scipy.io
    from threadpoolctl import threadpool_limits

    data = data.replace(b"\r\n", b"\n").replace(b"\r", b"\n").rstrip() + b"\n"
    banner = _BANNER.match(data)
    assert banner is not None
    kind = banner[1].decode().lower().split()
    if "complex" in kind:
        raise FileError("the matrix is complex; only real numbers can be completed")
    # SciPy reads 4-2 as 4, 1,5 as 1 and the integer 1.5 as 1, and it takes no plus sign.
    size, _, entries = data[banner.end() :].lstrip().partition(b"\n")
    value = [] if "pattern" in kind else [_WHOLE if "integer" in kind else _REAL]
    entry = r"[ \t]+".join([r"\d+"] * 2 * ("coordinate" in kind) + value)
    if rest := entries[fitting_length(entries, rf"[ \t]*(?:{entry})?[ \t]*\n") :]:
        text = rest[:60].split(b"\n")[0].decode(errors="replace")
        raise FileError(
            f"line {line_at(data, len(data) - len(rest))}: {text!r} is not an entry of a "
            f"MatrixMarket {' '.join(kind)}; correct it"
        )
    head = f"%%MatrixMarket {' '.join(kind)}\n".encode() + size + b"\n"
    body = head + re.sub(rb"\+(?<![eE]\+)", b"", entries)
    try:
        n_rows, n_columns, count = scipy.io.mminfo(io.BytesIO(body))[:3]
        shape: tuple[int, int] = (n_rows, n_columns) if wide else (count, 1)
        require_size(*shape, "check the size line, or use `fit` for a large sparse matrix")
        if not n_rows or not n_columns or (n_rows != n_columns and "general" not in kind):
            raise ValueError("its size line is impossible")  # and would crash SciPy
        if count > len(body) * 2:
            raise ValueError("its size line promises more entries than it has")
        with threadpool_limits(1 if options.n_threads == 1 else None):
            matrix = scipy.io.mmread(io.BytesIO(body))
        grid = Incomplete(matrix).to_dense() if wide else None
    except (ValueError, OverflowError) as error:
        raise FileError(f"cannot read this MatrixMarket file: {error}") from None

    notes = [f"MatrixMarket {' '.join(kind[1:])}"]
    if grid is not None:
        if "pattern" in kind:
            raise FileError("a MatrixMarket pattern has no values; `fit` reads it as choices")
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
        is_data_only=True,
        place=lambda row: f"entry {row + 1}",
    )


def write_matrix_market(cells: pa.Table, file: IO[bytes]) -> None:
    """Write an array, or coordinates if there are gaps, for which the format has no mark."""
    import scipy.io
    import scipy.sparse

    values = np.column_stack(cells.columns).astype(float)
    seen = ~np.isnan(values)
    entries = scipy.sparse.coo_array((values[seen], np.nonzero(seen)), values.shape)
    buffer = io.BytesIO()  # SciPy seeks, which a compressed file cannot do
    scipy.io.mmwrite(buffer, values if seen.all() else entries, symmetry="general")
    file.write(buffer.getbuffer())
