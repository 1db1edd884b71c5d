"""Warm-started fits down a grid of λ."""

import math
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..core.arrays import Floats, as_count, as_floats
from ..core.atomic import FilePath
from ..core.fit import Fit
from ..core.incomplete import Incomplete
from ..core.solve import lambda_max, minimise
from ..distributed.collective import gather, never_hanging
from ..selection.checkpoint import Checkpoint, solver_settings
from .keeping import Keep
from .table import Path
from .tracker import Tracker

PATIENCE = 2


def soft_impute_path(
    X: Any,
    lams: ArrayLike | None = None,
    *,
    validation: Any = None,
    n_lams: int | None = None,
    lam_min_ratio: float | None = None,
    rank_max: int | None = None,
    stop_at_rank_max: bool = True,
    patience: int | None = PATIENCE,
    keep: Keep = "auto",
    progress: bool | None = None,
    warm_start: Fit | None = None,
    comm: Any = None,
    checkpoint: FilePath | None = None,
    resume: bool = False,
    **options: Any,
) -> Path:
    """Run `soft_impute` down a grid of λ, each solve starting from the last.

    Args:
        X: An `Incomplete`, or anything that it takes.
        lams: The grid, in any order. By default it falls geometrically from `lambda_max`.
        validation: Held-out cells of the same shape. They score each fit and set `Path.best`.
        n_lams: The length of the default grid: ten for each factor of 10, and at least 20.
        lam_min_ratio: Its last value over its first: 0.01, or 0.0001 if `validation` or `rank_max`
            can end the path.
        rank_max: A bound on the rank. The first fit at which it binds is the last of the path.
        stop_at_rank_max: False goes on down the grid at that rank.
        patience: Stop after this many fits that do not lower the validation error. None: never.
        keep: "auto" keeps every fit, but past 512 MiB their factors lie in temporary files and are
            read as they are used. "all" keeps them in memory. "last" keeps the last fit, and
            "best" the best (without `validation`, the last). The table is always whole.
        progress: Whether to show a bar. By default it appears in a terminal after two seconds.
        warm_start: A fit for the first solve to start from.
        comm: An mpi4py communicator. Each process passes its own rows of `X` and `validation`.
        checkpoint: A folder in which to save each fit as it is finished.
        resume: Go on from the fits in `checkpoint`, if there are any, to the result that an
            unbroken run gives. Fits of other data or settings are refused.
        options: Any other keyword of `soft_impute`.
    """
    with never_hanging(comm):
        X = Incomplete(X, n_threads=options.get("n_threads"), comm=comm)
        tracker = Tracker(X, validation, patience, keep, progress, options.get("n_threads"))
        options.update(rank_max=rank_max)
        identity = {"data": X, **solver_settings(options), "warm_start": warm_start}
        if lams is None:
            can_end = validation is not None or (rank_max is not None and stop_at_rank_max)
            if lam_min_ratio is None:
                lam_min_ratio = 1e-4 if can_end else 1e-2
            grid = default_grid(X, n_lams, lam_min_ratio, **options)
            # Not its values, since another processor may round lambda_max differently.
            identity["lams"] = f"{len(grid)} values down to {lam_min_ratio} of lambda_max"
        elif n_lams is not None or lam_min_ratio is not None:
            raise ValueError("n_lams and lam_min_ratio shape the default grid: give them or lams")
        else:
            grid = identity["lams"] = as_grid(lams)
        job = Checkpoint(checkpoint, resume, X.comm, identity)
        path = tracker.follow(
            grid.tolist(),
            lambda lam, last: job.minimise(X, lam, warm_start=last or warm_start, **options),
            rank_max if stop_at_rank_max else None,
        )
    tracker.warn(options.get("tol", 1e-3))
    return path


def walk(
    X: Any, lams: Iterable[float], warm_start: Fit | None = None, **options: Any
) -> Iterator[Fit]:
    """Yield a fit for each λ when asked for it, each started from the last. Never warns."""
    X = Incomplete(X, n_threads=options.get("n_threads"), comm=options.pop("comm", None))
    for lam in lams:
        warm_start = minimise(X, lam, warm_start=warm_start, **options)
        yield warm_start


def default_grid(X: Incomplete, n_lams: int | None, lam_min_ratio: float, **options: Any) -> Floats:
    """Return a geometric grid down from `lambda_max`, for the solver's `options`."""
    if not 0 < lam_min_ratio < 1:
        raise ValueError(f"lam_min_ratio must lie between 0 and 1, not {lam_min_ratio}")
    if n_lams is None:
        n_lams = max(20, round(-10 * math.log10(lam_min_ratio)))
    # The first process's, since powers round differently on other processors.
    ratios = gather(X.comm, np.geomspace(1, lam_min_ratio, as_count(n_lams, "n_lams", 1)))[0]
    names = ("offsets", "offset_ridge", "weighting", "background", "n_threads")
    top = lambda_max(X, **{name: options[name] for name in names if name in options})
    return top * ratios if top > 0 else np.ones(1)  # with nothing to fit, any λ gives rank 0


def as_grid(lams: ArrayLike, name: str = "lams") -> Floats:
    """Return positive, finite values of λ in descending order."""
    grid = np.atleast_1d(as_floats(lams, name))
    if grid.ndim != 1 or grid.size == 0:
        raise ValueError(f"{name} must be a list of numbers, but its shape is {grid.shape}")
    bad = grid[~(np.isfinite(grid) & (grid > 0))]
    if bad.size:
        hint = "; for a fit with no penalty, use hard_impute(X, rank=...)" if bad[0] == 0 else ""
        raise ValueError(f"{name} must be positive and finite, not {bad[0]}{hint}")
    return -np.sort(-grid)
