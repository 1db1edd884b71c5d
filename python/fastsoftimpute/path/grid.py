"""Warm-started fits down a grid of λ."""

import math
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, overload

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ..core.arrays import Floats, as_count, as_floats
from ..core.atomic import FilePath
from ..core.fit import Fit
from ..core.incomplete import Incomplete
from ..core.solve import lambda_max, minimise, warn_unless_converged
from ..distributed.collective import is_first, never_hanging
from ..persistence import storage
from ..selection.checkpoint import Checkpoint, solver_settings
from ..selection.scores import Validation, total_weight

Keep = Literal["auto", "all", "best", "last"]
PathEnd = Literal["grid", "rank_max", "validation", "callback"]

MEMORY_FOR_FITS = 2**29  # bytes of factors that keep="auto" holds in memory
PATIENCE = 2
PROGRESS_DELAY = 2.0  # seconds before a bar that was not asked for appears


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Path(Sequence[Fit]):
    """A sequence of fits, largest λ first. Printing it gives a table.

    Attributes:
        lams, ranks, gaps, seconds: One value for each fit.
        training_error, validation_error: Weighted RMSE, in the units of the values given. The
            second is NaN without validation cells.
        stop_reason: What ended the path: the end of the "grid", "rank_max", the "validation" error
            or the "callback".
        fits: The fits, with None for those that `keep` dropped.
    """

    fits: tuple[Fit | None, ...]
    lams: Floats
    ranks: NDArray[np.int64]
    training_error: Floats
    validation_error: Floats
    gaps: Floats
    seconds: Floats
    stop_reason: PathEnd

    @property
    def best_index(self) -> int | None:
        """The first position of the least validation error; None without validation cells."""
        errors = self.validation_error
        return None if np.isnan(errors).all() else int(np.nanargmin(errors))

    @property
    def best(self) -> Fit | None:
        """The fit with the least validation error; None without validation cells."""
        return None if self.best_index is None else self[self.best_index]

    def __len__(self) -> int:
        return len(self.fits)

    @overload
    def __getitem__(self, index: int) -> Fit: ...
    @overload
    def __getitem__(self, index: slice) -> list[Fit]: ...
    def __getitem__(self, index: int | slice) -> Fit | list[Fit]:
        if isinstance(index, slice):
            return [self[i] for i in range(len(self))[index]]
        fit = self.fits[index]
        if fit is None:
            raise LookupError(f'fit {index} of the path was not kept; keep="auto" keeps every fit')
        return fit

    def save(self, path: FilePath) -> None:
        """Write the table and the kept fits to a file that `load` opens."""
        storage.save(self, path)

    def __repr__(self) -> str:
        columns = [
            ("lam", self.lams, ".5g"),
            ("rank", self.ranks, "d"),
            ("training", self.training_error, ".5g"),
            ("validation", self.validation_error, ".5g"),
            ("gap", self.gaps, ".1e"),
            ("seconds", self.seconds, ".3f"),
        ]
        shown = [column for column in columns if not np.isnan(column[1]).all()]
        lines = ["".join(f"{name:>12}" for name, _, _ in shown)]
        for i in range(len(self)):
            cells = "".join(f"{values[i]:>12{style}}" for _, values, style in shown)
            lines.append(cells + ("  best" if i == self.best_index else ""))
        endings = {
            "rank_max": "Stopped where rank_max binds.",
            "validation": "Stopped where the validation error no longer fell.",
            "callback": "Stopped by the callback.",
        }
        if self.stop_reason in endings:
            lines.append(endings[self.stop_reason])
        return "\n".join(lines)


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
        X = Incomplete(X, n_threads=options.get("n_threads"))
        tracker = Tracker(X, validation, patience, keep, progress, options.get("n_threads"), comm)
        options.update(rank_max=rank_max, warm_start=warm_start, comm=comm)
        identity = {"data": X, **solver_settings(options)}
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
        fits = walk(
            X, grid, solve=Checkpoint(checkpoint, resume, comm, identity).minimise, **options
        )
        path = tracker.follow(fits, len(grid), rank_max if stop_at_rank_max else None)
    tracker.warn(options.get("tol", 1e-3))
    return path


def walk(
    X: Any,
    lams: Iterable[float],
    warm_start: Fit | None = None,
    *,
    solve: Callable[..., Fit] = minimise,
    **options: Any,
) -> Iterator[Fit]:
    """Yield a fit for each λ when asked for it, each started from the last. Never warns."""
    X = Incomplete(X, n_threads=options.get("n_threads"))
    for lam in lams:
        warm_start = solve(X, lam, warm_start=warm_start, **options)
        yield warm_start


def default_grid(X: Incomplete, n_lams: int | None, lam_min_ratio: float, **options: Any) -> Floats:
    """Return a geometric grid down from `lambda_max`, for the solver's `options`."""
    if not 0 < lam_min_ratio < 1:
        raise ValueError(f"lam_min_ratio must lie between 0 and 1, not {lam_min_ratio}")
    if n_lams is None:
        n_lams = max(20, round(-10 * math.log10(lam_min_ratio)))
    ratios = np.geomspace(1, lam_min_ratio, as_count(n_lams, "n_lams", 1))
    names = ("offsets", "offset_ridge", "weighting", "n_threads", "comm")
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


class Tracker:
    """Scores fits as they come, decides when to stop, and keeps what `keep` asks for."""

    def __init__(
        self,
        X: Incomplete,
        validation: Any,
        patience: int | None,
        keep: Keep,
        progress: bool | None,
        n_threads: int | None,
        comm: Any,
    ) -> None:
        if keep not in ("auto", "all", "best", "last"):
            raise ValueError(f'keep must be "auto", "all", "best" or "last", not {keep!r}')
        self._keep = keep
        self._patience = math.inf if patience is None else as_count(patience, "patience", 1)
        self._progress = progress if is_first(comm) else False
        self._weight = total_weight(X, comm)
        self._validation = (
            None if validation is None else Validation(validation, X.shape, n_threads, comm)
        )
        self._fits: list[Fit | None] = []
        self._bytes_held = 0
        self._idle = 0  # fits since the validation error last fell
        self._least_seen = math.inf
        self._unconverged: Fit | None = None

    def follow(self, fits: Iterable[Fit], count: int, rank_max: int | None = None) -> Path:
        """Draw up to `count` fits, and none after the first at which `rank_max` binds."""
        rows = []
        least = math.inf
        end: PathEnd = "grid"
        with progress_bar(count, self._progress if count > 1 else False) as bar:
            started = time.perf_counter()
            for fit in fits:
                # A fit from a checkpoint took longer to solve than to read.
                seconds = np.nanmax(fit.history["seconds"], initial=time.perf_counter() - started)
                training = math.sqrt(fit.squared_error / self._weight) if self._weight else 0.0
                error = math.nan if self._validation is None else self._validation.error(fit)
                rows.append((fit.lam, fit.rank, training, error, fit.gap, seconds))
                self._hold(fit, is_best=self._validation is None or error < least)
                if error < least:
                    least, self._idle = error, 0
                    self._least_seen = min(self._least_seen, error)
                elif self._validation is not None and fit.rank > 0:  # rank 0 is the same fit again
                    self._idle += 1
                bar.set_postfix(lam=f"{fit.lam:.4g}", rank=fit.rank, refresh=False)
                bar.update()
                if fit.stop_reason in ("max_iter", "precision"):
                    self._unconverged = fit
                if fit.stop_reason == "callback":
                    end = "callback"
                elif fit.rank == rank_max and not fit.converged:
                    end = "rank_max"
                elif self._idle >= self._patience:
                    end = "validation"
                if end != "grid":
                    break
                started = time.perf_counter()
        lams, ranks, training_error, validation_error, gaps, times = np.array(rows).T.copy()
        return Path(
            fits=tuple(self._fits),
            lams=lams,
            ranks=ranks.astype(np.int64),
            training_error=training_error,
            validation_error=validation_error,
            gaps=gaps,
            seconds=times,
            stop_reason=end,
        )

    def consider_start(self, start: Fit) -> None:
        """Spend no patience on the next fit if its start predicts better than anything before."""
        if self._validation is not None:
            error = self._validation.error(start)
            if error < self._least_seen:
                self._least_seen, self._idle = error, -1

    def warn(self, tol: float) -> None:
        """Warn once for the whole path. A rank bound is a way to end it, and no cause."""
        if self._unconverged is not None:
            warn_unless_converged(self._unconverged, tol, stacklevel=4)

    def _hold(self, fit: Fit, is_best: bool) -> None:
        if self._keep == "best" and not is_best:
            self._fits.append(None)
            return
        if self._keep in ("best", "last"):
            self._fits = [None] * len(self._fits)
        elif self._keep == "auto" and self._fits:
            previous = self._fits[-1]  # the newest is in memory anyway, as the next warm start
            if previous is not None and previous.rank > 0:
                self._bytes_held += previous.u.nbytes + previous.v.nbytes
                if self._bytes_held > MEMORY_FOR_FITS:
                    self._fits[-1] = _on_disk(previous)
        self._fits.append(fit)


def _on_disk(fit: Fit) -> Fit:
    """Map the factors from a file with no name, which vanishes with them or with the process."""
    with tempfile.TemporaryFile() as file:
        try:
            file.write(np.ascontiguousarray(fit.u).data)
            file.write(np.ascontiguousarray(fit.v).data)
            file.flush()
        except OSError as error:
            raise OSError(
                error.errno,
                f"{error.strerror}: the fits of this path do not fit in {tempfile.gettempdir()}; "
                'set TMPDIR, or pass keep="best" or "last"',
            ) from None
        both = np.asarray(np.memmap(file, np.float64, "c", shape=(sum(fit.shape), fit.rank)))
    return replace(fit, u=both[: len(fit.u)], v=both[len(fit.u) :])


def progress_bar(count: int | None, progress: bool | None) -> Any:
    """Return a tqdm bar of fits. With `progress` None it shows only in a terminal, on long runs."""
    from tqdm import tqdm

    class Bar(tqdm):  # type: ignore[misc]
        monitor_interval = 0  # no thread that outlives the call

    if progress is None:
        return Bar(total=count, unit="fit", disable=None, delay=PROGRESS_DELAY, leave=False)
    return Bar(total=count, unit="fit", disable=not progress)
