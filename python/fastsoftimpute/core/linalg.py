"""Sparse plus low-rank matrices, and their partial SVD."""

from typing import Any

import numpy as np
import scipy.sparse
from numpy.typing import ArrayLike
from scipy.sparse.linalg import LinearOperator

from .. import _core
from .arrays import Floats, as_count, as_floats, as_threads
from .incomplete import Incomplete


class SparsePlusLowRank(LinearOperator):  # type: ignore[misc]
    """`S + left @ right.T` as a SciPy operator that never forms the sum.

    `S` is a SciPy sparse matrix, or anything that `Incomplete` takes, with zeros in the gaps.
    """

    def __init__(
        self,
        S: Any,
        left: ArrayLike | None = None,
        right: ArrayLike | None = None,
        *,
        n_threads: int | None = None,
    ) -> None:
        if scipy.sparse.issparse(S):  # as a matrix, not as observations, its repeated cells add up
            S = S.tocsr(copy=True)
            S.sum_duplicates()
        self.sparse = Incomplete(S, n_threads=n_threads)
        m, n = self.sparse.shape
        self.left = np.zeros((m, 0)) if left is None else as_floats(left, "left")
        self.right = np.zeros((n, 0)) if right is None else as_floats(right, "right")
        width = self.left.shape[-1] if self.left.ndim else 0
        if (self.left.shape, self.right.shape) != ((m, width), (n, width)):
            raise ValueError(
                f"S is {m} x {n}, so left and right must have the shapes ({m}, r) and ({n}, r), "
                f"not {self.left.shape} and {self.right.shape}"
            )
        if not (np.isfinite(self.left).all() and np.isfinite(self.right).all()):
            raise ValueError("left and right must be finite")
        self.n_threads = n_threads
        super().__init__(np.float64, (m, n))

    def _product(self, block: ArrayLike, transposed: bool) -> Floats:
        parts = self.sparse._observed, self.left, self.right
        block = as_floats(block, "the other operand")
        return _core.multiply(*parts, block, transposed, as_threads(self.n_threads))

    def _matmat(self, block: ArrayLike) -> Floats:
        return self._product(block, transposed=False)

    def _rmatmat(self, block: ArrayLike) -> Floats:
        return self._product(block, transposed=True)

    def _rmatvec(self, vector: Floats) -> Floats:
        return self._rmatmat(vector.reshape(-1, 1))


def partial_svd(matrix: Any, k: int, *, seed: int = 0) -> tuple[Floats, Floats, Floats]:
    """Return `(u, d, v)` for the `k` largest singular values, so that `matrix @ v == u * d`.

    `matrix` is a `SparsePlusLowRank`, or a sparse or dense matrix. Tied values are all found.
    """
    if not isinstance(matrix, SparsePlusLowRank):
        matrix = SparsePlusLowRank(matrix)
    return _core.partial_svd(
        matrix.sparse._observed,
        matrix.left,
        matrix.right,
        as_count(k, "k", 0),
        as_threads(matrix.n_threads),
        as_count(seed, "seed", 0) % 2**64,
    )
