"""One solve by the engine."""

import warnings
from collections.abc import Callable
from typing import Any, Literal

from numpy.typing import ArrayLike

from .. import _core
from ..distributed.collective import never_hanging
from .arrays import as_count, as_floats, as_threads
from .fit import Fit, Offsets
from .incomplete import Incomplete

Solver = Literal["auto", "svd"]
OffsetRidge = float | Literal["auto"]
Background = tuple[ArrayLike, ArrayLike]
Callback = Callable[[_core.Progress], object]

MAX_ITER = 10_000


class ConvergenceWarning(UserWarning):
    """A solve ended before it met its tolerance."""


def lambda_max(
    X: Any,
    *,
    offsets: Offsets = None,
    offset_ridge: OffsetRidge = "auto",
    weighting: float = 0.0,
    background: Background | None = None,
    n_threads: int | None = None,
    comm: Any = None,
) -> float:
    """Return the least `lam` at which `soft_impute`, with the same options, has rank 0."""
    with never_hanging(comm):
        X = Incomplete(X, n_threads=n_threads, comm=comm)
        problem = _problem(offsets, offset_ridge, weighting, background)
        return _core.lambda_max(X._observed, **problem, threads=as_threads(n_threads), comm=X.comm)


def soft_impute(
    X: Any,
    lam: float,
    *,
    rank_max: int | None = None,
    tol: float = 1e-3,
    solver: Solver = "auto",
    warm_start: Fit | None = None,
    offsets: Offsets = None,
    offset_ridge: OffsetRidge = "auto",
    weighting: float = 0.0,
    background: Background | None = None,
    max_iter: int = MAX_ITER,
    n_threads: int | None = None,
    seed: int = 0,
    callback: Callback | None = None,
    comm: Any = None,
) -> Fit:
    """Minimise half the squared error on the observed entries plus `lam` times the nuclear norm.

    Args:
        X: An `Incomplete`, or anything that it takes.
        lam: The weight of the penalty, above 0.
        rank_max: A bound on the rank. By default the solver finds the rank.
        tol: The bound on the relative duality gap; if `rank_max` binds, on the stationarity.
        solver: "auto" is the fastest way to the minimum; "svd" is the paper's iteration.
        warm_start: A fit of the same shape to start from.
        offsets: "rows", "cols" or "both", fitted jointly with a mean.
        offset_ridge: The ridge on the offsets. Zero gives fixed effects. "auto" takes the
            variance of the noise over that of the offsets, and `Fit.offset_ridge` records it.
        weighting: Weights the penalty on each row and column by (its entries / their mean)
            to this power. 0.5 suits ratings.
        background: For implicit feedback, weights `(p, q)` for the rows and the columns. Every
            cell, observed or not, then also adds `p[i] * q[j] * z[i, j]**2` to the squared error.
        max_iter: The most iterations to run.
        n_threads: By default OMP_NUM_THREADS, or else every processor that the process may use.
            The result does not depend on it.
        seed: Seeds the random start.
        callback: Called after each iteration with an object that has the fields of `Fit.history`.
            Returning True stops the solve.
        comm: An mpi4py communicator. Each process passes its own rows, with the same number of
            columns, and gets a fit of those rows.
    """
    with never_hanging(comm):
        fit = minimise(
            Incomplete(X, n_threads=n_threads, comm=comm),
            lam,
            rank_max=rank_max,
            tol=tol,
            solver=solver,
            warm_start=warm_start,
            offsets=offsets,
            offset_ridge=offset_ridge,
            weighting=weighting,
            background=background,
            max_iter=max_iter,
            n_threads=n_threads,
            seed=seed,
            callback=callback,
        )
    warn_unless_converged(fit, tol)
    return fit


def minimise(
    X: Incomplete,
    lam: float,
    *,
    penalty: Literal["soft", "concave", "hard"] = "soft",
    gamma: float | None = None,
    rank_max: int | None = None,
    tol: float = 1e-3,
    solver: Solver = "auto",
    warm_start: Fit | None = None,
    offsets: Offsets = None,
    offset_ridge: OffsetRidge = "auto",
    weighting: float = 0.0,
    background: Background | None = None,
    max_iter: int = MAX_ITER,
    n_threads: int | None = None,
    seed: int = 0,
    callback: Callback | None = None,
    bound_gap: bool = True,
) -> Fit:
    """Run the engine under any of its penalties, and never warn.

    Without `bound_gap`, a fit that ends at `max_iter` or `rank_max` has a gap of 1.
    """
    if warm_start is not None and not isinstance(warm_start, Fit):
        raise TypeError(f"warm_start must be a Fit, not {type(warm_start).__name__}")
    lam = _as_number(lam, "lam")
    fields = _core.solve(
        X._observed,
        lam=lam,
        penalty=penalty,
        gamma=0.0 if gamma is None else _as_number(gamma, "gamma"),
        **_problem(offsets, offset_ridge, weighting, background),
        rank_max=None if rank_max is None else as_count(rank_max, "rank_max", 0),
        tol=_as_number(tol, "tol"),
        solver=solver,
        max_iter=as_count(max_iter, "max_iter", 1),
        threads=as_threads(n_threads),
        seed=as_count(seed, "seed", 0) % 2**64,
        warm_start=warm_start,
        callback=callback,
        bound_gap=bound_gap,
        comm=X.comm,
    )
    return Fit(
        **fields,
        scaling=X.scaling,
        axes=X.axes,
        method=penalty,
        lam=lam,
        gamma=gamma,
        weighting=float(weighting),
    )


def warn_unless_converged(fit: Fit, tol: float, stacklevel: int = 3) -> None:
    """Say how far from converged a fit is, and which setting would mend that."""
    causes = {
        "rank_max": f"rank_max={fit.rank} binds; raise rank_max or lam",
        "max_iter": f"max_iter={fit.n_iter} ran out; raise max_iter or tol",
        "precision": "rounding error is larger than the tolerance; raise tol or lam",
    }
    if fit.stop_reason in causes:
        distance = (
            f"duality gap is {fit.gap:.2g}"
            if fit.method == "soft"
            else f"stationarity residual is {fit.stationarity:.2g}"
        )
        message = f"Not converged: the {distance} (tol={tol:g}), and {causes[fit.stop_reason]}."
        warnings.warn(message, ConvergenceWarning, stacklevel=stacklevel)


def _problem(
    offsets: Offsets, offset_ridge: OffsetRidge, weighting: float, background: Background | None
) -> dict[str, Any]:
    """Return what defines the problem, but for the penalty, as the engine takes it."""
    automatic = isinstance(offset_ridge, str) and offset_ridge == "auto"
    if background is not None:
        if not isinstance(background, tuple | list) or len(background) != 2:
            raise ValueError("background must be a pair: the rows' weights and the columns'")
        background = as_floats(background[0], "background"), as_floats(background[1], "background")
    return {
        "offsets": offsets,
        "offset_ridge": None if automatic else _as_number(offset_ridge, "offset_ridge"),
        "weighting": _as_number(weighting, "weighting"),
        "background": background,
    }


def _as_number(value: Any, name: str) -> float:
    try:
        return float(value)
    except (TypeError, ValueError):
        raise ValueError(f"{name} must be one number, not {value!r}") from None
