"""Pp-SI: a fit's singular values, refitted without the penalty."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.optimize import nnls

from .. import _core
from ..core.arrays import Floats, as_threads
from ..core.axes import require_same_order
from ..core.fit import Fit
from ..core.incomplete import Incomplete
from ..core.threads import serial_blas
from ..distributed.collective import is_first, never_hanging


def unshrink(X: Any, fit: Fit, *, n_threads: int | None = None, comm: Any = None) -> Fit:
    """Refit `fit.d` by non-negative least squares on the entries of `X`, with their weights.

    The singular vectors, the mean and the offsets stay as they are. Terms whose value becomes 0 are
    dropped, and the rest are sorted again. The result's objective is half the squared error.

    With `comm`, an mpi4py communicator, each process passes its own rows and its fit of them.
    """
    with never_hanging(comm), serial_blas():
        if not isinstance(fit, Fit):
            raise TypeError(f"fit must be a Fit, not {type(fit).__name__}")
        return _refit(Incomplete(X, n_threads=n_threads, comm=comm), fit, n_threads)


def _refit(X: Incomplete, fit: Fit, n_threads: int | None) -> Fit:
    if X.sum_across(X.shape != fit.shape)[0]:
        shapes = f"{X.shape}, but the fit has {fit.shape}"
        raise ValueError(
            f"X has the shape {shapes}" if X.comm is None else "X and fit differ in shape"
        )
    require_same_order(fit.axes, X.axes, "X")
    observed, threads = _in_units_of(fit, X, n_threads)._observed, as_threads(n_threads)

    system = X.sum_across(_core.unshrinking_system(observed, fit, threads))
    # One process decides, since LAPACK may round differently on another.
    d = _non_negative_solution(system[:-1, :-1], system[:-1, -1]) if is_first(X.comm) else 0 * fit.d
    d = X.sum_across(d)
    order = np.argsort(-d, kind="stable")[: np.count_nonzero(d)]
    if not np.array_equal(order, np.arange(fit.rank)):
        fit = replace(fit, u=fit.u.take(order, axis=1), v=fit.v.take(order, axis=1))
    fit = replace(fit, d=d[order])

    # The system gives this too, but as a difference that loses every digit when the fit is close.
    squared_error = float(X.sum_across(_core.squared_error(observed, fit, threads))[0])
    return replace(
        fit,
        method="unshrunk",
        objective=squared_error / 2,
        squared_error=squared_error,
        gap=math.nan,
        stationarity=math.nan,
    )


def _non_negative_solution(gram: Floats, products: Floats) -> Floats:
    """Minimise ½ dᵀ gram d − productsᵀ d over d ≥ 0.

    With gram = Q diag(w) Qᵀ this is ½‖w^½ Qᵀ d − w^-½ Qᵀ products‖² plus a constant. A Cholesky
    factor would not do: terms may be dependent on the entries, or miss them all.
    """
    d = np.zeros(len(products))
    seen = np.diag(gram) > 0
    if not (products[seen] > 0).any():
        return d
    norms = np.sqrt(np.diag(gram)[seen])
    w, q = np.linalg.eigh(gram[np.ix_(seen, seen)] / norms / norms[:, None])
    solid = w > w[-1] * len(w) * np.finfo(np.float64).eps
    roots, q = np.sqrt(w[solid]), q[:, solid]
    target = (products[seen] / norms) @ q / roots
    if (size := np.abs(target).max()) > 0:
        d[seen] = nnls((q * roots).T, target / size, maxiter=30 * len(w))[0] * size / norms
    return d


def _in_units_of(fit: Fit, X: Incomplete, n_threads: int | None) -> Incomplete:
    """Return the entries in the units of the fit's factors."""
    if X.scaling is fit.scaling:
        return X
    rows, values = X.rows, X.values
    if X.scaling is not None:
        values = X.scaling.restore(rows, X.cols, values)
    if fit.scaling is not None:
        values = fit.scaling.standardise(rows, X.cols, values)
    return Incomplete.from_triplets(rows, X.cols, values, X.shape, X.weights, n_threads=n_threads)
