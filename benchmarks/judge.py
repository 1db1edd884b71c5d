"""The objective and duality gap of anyone's answer, from NumPy and SciPy alone.

An answer is Z = left @ right.T, and f(Z) = ½ Σ (x − z)² over the entries + λ‖Z‖_*. `entries` is
anything with rows, cols and values. The arithmetic is float64, whatever the factors' type.
"""

from typing import Any

import numpy as np
import scipy.linalg
import scipy.sparse
from numpy.typing import NDArray
from scipy.sparse.linalg import LinearOperator, eigsh

Array = NDArray[Any]

_BLOCK = 4096  # entries whose gathered factor rows fit in the cache
_DENSE_SIDE = 1500  # up to here the Gram matrix is decomposed whole


def products(left: Array, right: Array, rows: Array, cols: Array) -> Array:
    """Return (left @ right.T)[rows, cols] in the factors' precision."""
    left, right = np.ascontiguousarray(left), np.ascontiguousarray(right)
    out = np.empty(len(rows), np.result_type(left, right))
    for start in range(0, len(rows), _BLOCK):
        block = np.s_[start : start + _BLOCK]
        np.einsum("ek,ek->e", left[rows[block]], right[cols[block]], out=out[block])
    return out


def nuclear_norm(left: Array, right: Array) -> float:
    """With left = Q₁R₁ and right = Q₂R₂, Z has the singular values of R₁R₂ᵀ."""
    if left.shape[1] == 0:
        return 0.0
    first, second = (np.linalg.qr(side.astype(np.float64), mode="r") for side in (left, right))
    return float(scipy.linalg.svdvals(first @ second.T).sum())


def spectral_norm(rows: Array, cols: Array, values: Array, ties: int = 0) -> float:
    """Return σ₁ of a sparse matrix, in which about `ties` leading values may be nearly equal."""
    if not np.any(values):
        return 0.0
    tall = scipy.sparse.csr_array((values, (rows, cols)), dtype=np.float64)
    tall = tall[np.unique(rows)][:, np.unique(cols)]
    if tall.shape[0] < tall.shape[1]:
        tall = tall.T
    m, n = tall.shape
    if n <= _DENSE_SIDE:
        gram = (table := tall.toarray()).T @ table if m * n < 3e7 else (tall.T @ tall).toarray()
        return float(np.linalg.eigvalsh(gram)[-1] ** 0.5)
    # A basis that can hold the whole cluster tells its members apart without many restarts.
    operator = LinearOperator((n, n), lambda x: tall.T @ (tall @ x), dtype=np.float64)
    start = np.random.default_rng(0).standard_normal(n)
    top, _ = eigsh(operator, 1, which="LA", v0=start, ncv=min(n - 1, 3 * ties + 32), tol=1e-8)
    return float(top[0] ** 0.5)


def _evaluate(entries: Any, lam: float, left: Array, right: Array) -> tuple[float, Array]:
    left, right = np.asarray(left, np.float64), np.asarray(right, np.float64)
    errors = entries.values - products(left, right, entries.rows, entries.cols)
    return float(errors @ errors / 2 + lam * nuclear_norm(left, right)), errors


def objective(entries: Any, lam: float, left: Array, right: Array) -> float:
    return _evaluate(entries, lam, left, right)[0]


def relative_gap(entries: Any, lam: float, left: Array, right: Array) -> float:
    """Return a bound on (f − min f) / f.

    Any Y on the entries with σ₁(Y) ≤ λ gives min f ≥ ⟨Y, X⟩ − ½‖Y‖². Y is the shrunk residual.
    """
    value, errors = _evaluate(entries, lam, left, right)
    norm = spectral_norm(entries.rows, entries.cols, errors, ties=left.shape[1])
    dual_point = errors * (lam / max(lam, norm))
    bound = dual_point @ (entries.values - dual_point / 2)
    return float(1 - bound / value) if value else 0.0
