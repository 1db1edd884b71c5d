"""A matrix of which only some entries are known."""

import sys
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .. import _core
from ..distributed.collective import sum_across
from .arrays import Floats, as_count, as_floats, as_indices, as_threads
from .axes import Axes, axes_of
from .scaling import Scaling

Duplicates = Literal["error", "mean", "last"]


class Incomplete:
    """The observed entries of a matrix, copied into CSR form.

    `data` is a two-dimensional array with NaN for gaps, a masked array, or a SciPy sparse matrix,
    whose stored entries (zeros too) are the observed ones. Build one to solve several times from
    the same data: the layouts that the solver needs are kept with it.

    `scaling` is None, or says how the values map back to the user's units. Fits inherit it.

    With `comm`, an mpi4py communicator, these are one process's rows of a larger matrix, and every
    solve of them is a solve of the whole.
    """

    scaling: Scaling | None = None
    comm: Any = None
    axes: Axes | None = None
    _observed: _core.Observed

    def __init__(
        self,
        data: Any,
        *,
        duplicates: Duplicates = "error",
        n_threads: int | None = None,
        comm: Any = None,
    ) -> None:
        sparse = sys.modules.get("scipy.sparse")  # without it, `data` cannot be sparse
        if isinstance(data, Incomplete):
            vars(self).update(vars(data))
        elif sparse is not None and sparse.issparse(data):
            _require_matrix(data.shape)
            rows, cols, values = _stored_entries(data)
            self._observed = _observe(rows, cols, values, data.shape, None, duplicates, n_threads)
        else:
            table = as_floats(data, "X")
            _require_matrix(table.shape)
            if isinstance(data, np.ma.MaskedArray):
                table = np.ascontiguousarray(np.where(np.ma.getmaskarray(data), np.nan, table))
            self._observed = _core.Observed.from_dense(table, as_threads(n_threads))
            self.axes = axes_of(data)
        if comm is not None:
            self.comm = comm

    @classmethod
    def from_triplets(
        cls,
        rows: ArrayLike,
        cols: ArrayLike,
        values: ArrayLike,
        shape: tuple[int, int] | None = None,
        weights: ArrayLike | None = None,
        duplicates: Duplicates = "error",
        *,
        n_threads: int | None = None,
    ) -> "Incomplete":
        """Observe `values[e]` at `(rows[e], cols[e])`, in any order.

        `weights` multiply the squared errors; an entry of weight 0 counts as unobserved. A cell
        given twice is an error, or takes the `"last"` value or the (weighted) `"mean"`.
        """
        self = cls.__new__(cls)
        self._observed = _observe(rows, cols, values, shape, weights, duplicates, n_threads)
        return self

    @property
    def shape(self) -> tuple[int, int]:
        return self._observed.shape

    @property
    def nnz(self) -> int:
        """The number of observed entries."""
        return len(self.values)

    @property
    def indptr(self) -> NDArray[np.int64]:
        """Row i holds the entries from `indptr[i]` up to `indptr[i + 1]`."""
        return self._observed.row_starts

    @property
    def rows(self) -> NDArray[np.int32]:
        """The row of each entry, computed on each use."""
        return np.repeat(np.arange(self.shape[0], dtype=np.int32), np.diff(self.indptr))

    @property
    def cols(self) -> NDArray[np.int32]:
        return self._observed.col_indices

    @property
    def values(self) -> Floats:
        return self._observed.values

    @property
    def weights(self) -> Floats | None:
        weights = self._observed.weights
        return weights if len(weights) else None

    def sum_across(self, values: ArrayLike) -> Floats:
        """Add an array over the processes that hold the matrix's rows."""
        return sum_across(self.comm, values)

    def total_weight(self) -> float:
        """Return the sum of the weights, each 1 unless given, of the whole matrix's entries."""
        return float(self.sum_across(self.nnz if self.weights is None else self.weights.sum())[0])

    def take(self, keep: NDArray[np.bool_], n_threads: int | None = None) -> "Incomplete":
        """Return a matrix of the same shape with the entries where `keep` is true."""
        weights = None if self.weights is None else self.weights[keep]
        part = self.from_triplets(
            self.rows[keep],
            self.cols[keep],
            self.values[keep],
            self.shape,
            weights,
            n_threads=n_threads,
        )
        part.scaling, part.comm, part.axes = self.scaling, self.comm, self.axes
        return part

    def to_dense(self) -> Floats:
        """Return the matrix with NaN in its gaps."""
        require_dense_fits(self.shape)
        table = np.full(self.shape, np.nan)
        table[self.rows, self.cols] = self.values
        return table

    def __reduce__(self) -> tuple[Any, ...]:
        arguments = self.rows, self.cols, self.values, self.shape, self.weights
        return self.from_triplets, arguments, {"scaling": self.scaling, "axes": self.axes}

    def __repr__(self) -> str:
        return f"Incomplete(shape={self.shape}, nnz={self.nnz})"


def require_dense_fits(shape: tuple[int, int]) -> None:
    """Refuse a dense float64 array that memory plainly cannot hold."""
    _core.require_memory(8.0 * shape[0] * shape[1], f"a dense {shape[0]} x {shape[1]} array")


def _require_matrix(shape: tuple[int, ...]) -> None:
    if len(shape) != 2:
        raise ValueError(f"X must have two dimensions, but its shape is {shape}")


def _stored_entries(matrix: Any) -> tuple[ArrayLike, ArrayLike, ArrayLike]:
    if matrix.format == "dia":  # its own conversion drops stored zeros
        marks = type(matrix)((np.ones_like(matrix.data), matrix.offsets), matrix.shape).tocoo()
        diagonals = np.argsort(matrix.offsets)
        found = np.searchsorted(matrix.offsets[diagonals], marks.col - marks.row)
        return marks.row, marks.col, matrix.data[diagonals[found], marks.col]
    stored = matrix.tocoo(copy=False)
    return stored.row, stored.col, stored.data


def _observe(
    rows: ArrayLike,
    cols: ArrayLike,
    values: ArrayLike,
    shape: tuple[int, int] | None,
    weights: ArrayLike | None,
    duplicates: Duplicates,
    n_threads: int | None,
) -> _core.Observed:
    rows, cols = as_indices(rows, cols)
    values = as_floats(values, "values")
    arrays: dict[str, NDArray[Any]] = {"rows": rows, "cols": cols, "values": values}
    if weights is not None:
        weights = arrays["weights"] = as_floats(weights, "weights")
    if any(array.shape != (values.size,) for array in arrays.values()):
        shapes = ", ".join(f"{name} {array.shape}" for name, array in arrays.items())
        raise ValueError(f"triplets must be one-dimensional and equally long, not {shapes}")
    if shape is None:
        shape = int(rows.max(initial=-1)) + 1, int(cols.max(initial=-1)) + 1
    _require_matrix(shape)
    m, n = (as_count(size, "shape", 0) for size in shape)
    if max(m, n) > _core.max_dimension:
        raise ValueError(
            f"the shape {m} x {n} is past the limit of {_core.max_dimension} rows or columns; "
            "number the ids from 0, or use Recommender, which takes any ids"
        )
    return _core.Observed.from_triplets(
        m, n, rows, cols, values, weights, duplicates, as_threads(n_threads)
    )
