"""Hard-Impute and the MC+ penalty. Neither is convex, so each starts from a Soft-Impute fit."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..core.arrays import as_count
from ..core.fit import Fit, leading_terms
from ..core.incomplete import Incomplete
from ..core.solve import MAX_ITER, Solver, minimise, warn_unless_converged
from ..distributed.collective import never_hanging
from ..path.grid import as_grid, default_grid
from ..path.keeping import Keep
from ..path.table import Path
from ..path.tracker import Tracker
from .unshrinking import unshrink

PATIENCE = 3

# The soft fits that lead to a rank are only a start: a coarse grid, each value solved loosely.
START_LAMS = 15
START_MIN_RATIO = 1e-3
START_OPTIONS = {"tol": 1e-2, "max_iter": 10}
# At a bound on the rank, sweeps are slow to tell the last term from the next best. With room for
# both, the SVD does it at once.
SPARE_RANK = 8


def hard_impute(
    X: Any,
    *,
    rank: ArrayLike | None = None,
    lam: ArrayLike | None = None,
    warm_start: Fit | None = None,
    validation: Any = None,
    solver: Solver = "auto",
    tol: float = 1e-3,
    **options: Any,
) -> Fit:
    """Minimise half the squared error on the observed entries, with no shrinkage.

    The problem is not convex: the result is a fixed point, which depends on the start.

    Args:
        X: An `Incomplete`, or anything that it takes.
        rank: Keep this many singular values, or fewer if they fit the data exactly.
        lam: Keep the singular values above this, a penalty of `lam**2 / 2` for each. With both,
            `rank` is a bound.
        warm_start: A fit to start from, instead of the unshrunk Soft-Impute fit.
        validation: Held-out cells that choose among a list of values of `rank` or `lam` or, given
            neither, among all ranks. `hard_impute_path` returns every fit that is tried.
        solver: "auto" sweeps over the factors; "svd" is the paper's iteration.
        tol: The bound on `Fit.stationarity`.
        options: `offsets`, `offset_ridge`, `weighting`, `max_iter`, `n_threads`, `seed`,
            `callback` and `comm`, as in `soft_impute`; `patience` and `progress`, as for a path.
    """
    if validation is None and (np.size(rank) > 1 or np.size(lam) > 1):  # type: ignore[arg-type]
        raise ValueError(
            "choosing among several values of rank or lam needs validation cells; "
            "hard_impute_path returns a fit for each"
        )
    with never_hanging(options.get("comm")):
        path, _ = _hard_path(
            X, rank, lam, warm_start, validation, "best", solver=solver, tol=tol, **options
        )
    return _chosen(path, tol)


def hard_impute_path(
    X: Any,
    *,
    ranks: ArrayLike | None = None,
    lams: ArrayLike | None = None,
    warm_start: Fit | None = None,
    validation: Any = None,
    keep: Keep = "auto",
    tol: float = 1e-3,
    **options: Any,
) -> Path:
    """Run `hard_impute` for each of `ranks` (smallest first) or `lams` (largest first).

    Each fit starts from its own unshrunk Soft-Impute fit, so that one bad fixed point does not
    spoil the next. Given `warm_start`, the first starts from that and each other from the last.
    `validation`, `patience`, `keep` and `progress` are as in `soft_impute_path`.
    """
    with never_hanging(options.get("comm")):
        path, tracker = _hard_path(X, ranks, lams, warm_start, validation, keep, tol=tol, **options)
    tracker.warn(tol)
    return path


def concave_impute(
    X: Any,
    lam: ArrayLike,
    gamma: float,
    *,
    warm_start: Fit | None = None,
    validation: Any = None,
    solver: Solver = "auto",
    tol: float = 1e-3,
    patience: int | None = PATIENCE,
    progress: bool | None = None,
    **options: Any,
) -> Fit:
    """Minimise half the squared error plus the MC+ penalty on each singular value.

    Its step maps σ to 0 below `lam`, to (σ − lam) / (1 − 1/gamma) up to `gamma * lam`, and to σ
    above: Hard-Impute as `gamma` nears 1, Soft-Impute as it grows. The start is the Soft-Impute
    fit at `lam`. `validation` chooses among a list of values of `lam`. `tol` bounds
    `Fit.stationarity`, and `options` are the other keywords of `soft_impute`.
    """
    if not (isinstance(gamma, int | float | np.number) and 1 < gamma < np.inf):
        raise ValueError(f"gamma must be a finite number above 1, not {gamma!r}")
    lams = as_grid(lam, "lam")
    if len(lams) > 1 and validation is None:
        raise ValueError("choosing among several values of lam needs validation cells")
    n_threads, comm = options.get("n_threads"), options.pop("comm", None)
    options.update(solver=solver, tol=tol)
    with never_hanging(comm):
        X = Incomplete(X, n_threads=n_threads, comm=comm)
        soft = _SoftStarts(X, options)

        def fit_at(lam: float, last: Fit | None) -> Fit:
            start = (
                (last or warm_start) if warm_start else soft.at_lam(lam, options.get("rank_max"))
            )
            return minimise(
                X, lam, penalty="concave", gamma=float(gamma), warm_start=start, **options
            )

        tracker = Tracker(X, validation, patience, "best", progress, n_threads)
        return _chosen(tracker.follow(lams.tolist(), fit_at), tol)


def _chosen(path: Path, tol: float) -> Fit:
    fit = path.best or path[-1]
    warn_unless_converged(fit, tol, stacklevel=4)
    return fit


def _hard_path(
    X: Any,
    ranks: ArrayLike | None,
    lams: ArrayLike | None,
    warm_start: Fit | None,
    validation: Any,
    keep: Keep,
    patience: int | None = PATIENCE,
    progress: bool | None = None,
    **options: Any,
) -> tuple[Path, Tracker]:
    if "rank_max" in options:
        raise TypeError("Hard-Impute takes rank, not rank_max")
    n_threads = options.get("n_threads")
    X = Incomplete(X, n_threads=n_threads, comm=options.pop("comm", None))
    tracker = Tracker(X, validation, patience, keep, progress, n_threads)
    if ranks is None and lams is None:
        if validation is None:
            raise ValueError(
                "Hard-Impute needs a rank, a lam, or validation cells to choose a rank"
            )
        ranks = _all_ranks(min(int(X.sum_across(X.shape[0])[0]), X.shape[1]))
    bounds: list[int | None] = [None]
    if ranks is not None:
        bounds = [*sorted(as_count(rank, "rank", 0) for rank in np.ravel(ranks).tolist())]
    if not bounds:
        raise ValueError("the list of ranks is empty")
    unpenalised = lams is None or (ranks is not None and np.array_equal(lams, 0))
    thresholds = [0.0] if lams is None or unpenalised else as_grid(lams, "lam").tolist()
    if len(bounds) > 1 and len(thresholds) > 1:
        raise ValueError("give a list of ranks or a list of thresholds, not both")
    soft = _SoftStarts(X, options)
    # Under weights w, a hard λ cuts the singular values at λ / √w, and a soft one at λ / w.
    to_soft = math.sqrt(X.total_weight() / max(X.sum_across(X.nnz)[0], 1)) or 1.0

    def fit_at(candidate: tuple[int | None, float], last: Fit | None) -> Fit:
        rank, lam = candidate
        if warm_start is None:
            if lam == 0 and rank is not None:
                start = soft.at_rank(rank)
            else:
                start = soft.at_lam(lam * to_soft, rank)
            start = unshrink(X, start, n_threads=n_threads)
            # On sparse data least squares can predict worse at every rank below the true one.
            tracker.consider_start(start)
        else:
            start = last or warm_start
        if lam == 0 or options.get("solver", "auto") != "auto":
            return minimise(X, lam, penalty="hard", rank_max=rank, warm_start=start, **options)
        return _settle_rank(X, lam, rank, start, **options)

    grid = [(bound, threshold) for bound in bounds for threshold in thresholds]
    return tracker.follow(grid, fit_at), tracker


def _all_ranks(limit: int) -> list[int]:
    """Every rank up to 32, then steps of a sixteenth."""
    ranks = [0]
    while ranks[-1] < limit:
        ranks.append(min(limit, ranks[-1] + max(1, ranks[-1] // 16)))
    return ranks


def _settle_rank(
    X: Incomplete,
    lam: float,
    rank_max: int | None,
    start: Fit,
    *,
    tol: float,
    max_iter: int = MAX_ITER,
    solver: Solver = "auto",
    **options: Any,
) -> Fit:
    """Alternate the paper's step, which picks the rank, with sweeps at that rank.

    Both lower the objective. The end is a fit that the sweeps accept and the step leaves alone.
    """
    options.update(penalty="hard", tol=tol)
    left = as_count(max_iter, "max_iter", 1)
    histories, fit, stationary = [], start, False
    while True:
        step = minimise(
            X, lam, solver="svd", max_iter=1, rank_max=rank_max, warm_start=fit, **options
        )
        # A step that keeps the rank may still have swapped one term for a better one.
        same_rank = stationary and step.rank == fit.rank
        if same_rank and step.objective >= (1 - tol) * fit.objective:
            break
        fit, left = step, left - 1
        histories.append(step.history)
        if left > 0 and step.stop_reason != "callback":
            fit = minimise(X, lam, solver=solver, max_iter=left, warm_start=step, **options)
            left -= fit.n_iter
            histories.append(fit.history)
        stationary = fit.converged
        if not stationary:
            break
        if left <= 0:  # none remains for the step that would confirm the rank
            fit = replace(fit, stop_reason="max_iter")
            break
    return replace(fit, n_iter=max_iter - left, history=_joined(histories))


def _joined(histories: list[Any]) -> Any:
    """Return one history, whose iterations and seconds run on from part to part."""
    parts: list[Any] = []
    for history in filter(len, histories):
        part = history.copy()
        if parts:
            for field in ("iteration", "seconds"):
                part[field] += parts[-1][field][-1]
        parts.append(part)
    return np.concatenate(parts or histories)


class _SoftStarts:
    """Soft-Impute fits for falling λ or rising rank, each started from the last."""

    def __init__(self, X: Incomplete, options: dict[str, Any]) -> None:
        own = ("tol", "solver", "max_iter", "callback", "rank_max")  # these are for the main solve
        self._X = X
        self._options = {name: value for name, value in options.items() if name not in own}
        self._fit: Fit | None = None
        self._lams: list[float] = []

    def at_lam(self, lam: float, rank_max: int | None, **options: Any) -> Fit:
        self._fit = minimise(
            self._X, lam, rank_max=rank_max, warm_start=self._fit, **self._options, **options
        )
        return self._fit

    def at_rank(self, rank: int) -> Fit:
        """Lower λ until the fit has this rank or the grid ends, and return its leading terms."""
        if not self._lams:
            grid = default_grid(self._X, START_LAMS, START_MIN_RATIO, **self._options).tolist()
            self._lams = grid[1:] or grid  # the first has rank 0
        while True:
            fit = self.at_lam(self._lams[0], rank + SPARE_RANK if rank else 0, **START_OPTIONS)
            if fit.rank >= rank or len(self._lams) == 1:
                return leading_terms(fit, rank)
            del self._lams[0]
