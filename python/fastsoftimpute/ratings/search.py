"""The choice of λ and of a rank bound for ratings, by the error on ratings that were held out."""

import math
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..core.arrays import Floats
from ..core.fit import Fit
from ..core.incomplete import Incomplete
from ..distributed.collective import gather
from ..path.grid import Path
from ..selection.scores import sum_across, total_weight

# Solves (X, λ, rank bound, warm start) -> fit, and the estimator's `method` applied to a soft fit.
Solve = Callable[[Incomplete, float, int | None, Fit | None], Fit]
Refine = Callable[[Incomplete, Fit], Fit]

SHARE = 0.1  # of the ratings is held out in each fold,
MOST_HELD_OUT = 500_000  # but more than this many add time and no precision;
LEAST_HELD_OUT = 10_000  # and small sets take as many folds as bring them near this many
LEAST_LAM = 1e-4  # of lambda_max
FIRST_BOUND = 16
WORTHWHILE = 3e-4  # the least relative fall in the error that counts as one
WORTH_DOUBLING = 1.5e-3  # the next doubling of the rank would gain about half, at twice the cost
PLAIN = 5e-3  # a relative change in the error that needs no second look
PATIENCE = 2
SAMPLE = 5_000  # held-out ratings kept for plots


def noise_level(X: Incomplete, comm: Any) -> float:
    """Return what λ should follow as the data change: the spectral norm of unit noise on them.

    That is about √(entries in a row) + √(entries in a column), and so depends little on the rest.
    """
    rows = sum_across(comm, np.count_nonzero(np.diff(X.indptr)))[0]
    columns = np.count_nonzero(sum_across(comm, np.bincount(X.cols, minlength=X.shape[1])))
    return math.sqrt(total_weight(X, comm)) * float(rows**-0.5 + columns**-0.5)


@dataclass(frozen=True, eq=False)
class Fold:
    """Ratings to fit, and the rest, to predict. It is solved at `scale` times the whole set's λ."""

    train: Incomplete
    scale: float
    rows: NDArray[np.int32]
    cols: NDArray[np.int32]
    values: Floats
    weights: Floats


def make_folds(
    X: Incomplete, user_keys: NDArray[np.uint32], item_keys: NDArray[np.uint32], comm: Any
) -> list[Fold]:
    """Hold out disjoint sets of ratings.

    A rating's lot is the product of its user's and its item's random keys, so the folds depend
    neither on the order of the ratings nor on how they are spread over processes.
    """
    count, weight = int(sum_across(comm, X.nnz)[0]), total_weight(X, comm)
    share = min(SHARE, MOST_HELD_OUT / count)
    n_folds = min(max(1, int(LEAST_HELD_OUT / (share * count))), round(1 / SHARE))
    lots = np.repeat(user_keys | 1, np.diff(X.indptr)) * (item_keys | 1)[X.cols]
    lots //= np.uint32(share * 2**32)
    folds = []
    for lot in range(n_folds):
        held = np.flatnonzero(lots == lot)
        if 0 < sum_across(comm, len(held))[0] < count:
            train = X.take(lots != lot)
            rows = (np.searchsorted(X.indptr, held, side="right") - 1).astype(np.int32)
            weights = np.ones(len(held)) if X.weights is None else X.weights[held]
            scale = math.sqrt(total_weight(train, comm) / weight)  # as in noise_level
            folds.append(Fold(train, scale, rows, X.cols[held], X.values[held], weights))
    return folds


@dataclass(frozen=True, eq=False)
class Trial:
    """One λ on every fold: the soft fits, those of the estimator's method, and their error."""

    lam: float
    bound: int
    soft: list[Fit]
    fits: list[Fit]
    error: float

    @property
    def bounded(self) -> bool:
        return any(fit.rank == self.bound > 0 for fit in self.soft)


class _Row(NamedTuple):
    lam: float
    rank: int
    training_error: float
    error: float
    gap: float
    seconds: float


class Search:
    """Walks λ down until the held-out error stops falling, with a rank bound that grows on demand.

    Attributes:
        best: The trial with the least error.
        baseline: The first trial: the mean and the offsets alone.
    """

    def __init__(
        self,
        folds: list[Fold],
        solve: Solve,
        refine: Refine,
        rank_max: int | None,
        rating_range: tuple[float, float],
        n_threads: int | None,
        comm: Any,
    ) -> None:
        self._folds, self._solve, self._refine = folds, solve, refine
        self._rank_max = math.inf if rank_max is None else rank_max
        self._range, self._n_threads, self._comm = rating_range, n_threads, comm
        self._held_weight = sum_across(comm, sum(fold.weights.sum() for fold in folds))[0]
        self._train_weight = sum(total_weight(fold.train, comm) for fold in folds)
        self._table: dict[float, _Row] = {}  # the best trial of each λ
        self._clock = time.perf_counter()

    def run(self, lambda_max: float, step: float) -> Iterator[Trial]:
        """Yield each trial: λ falls by the factor `step`, then the best is improved on."""
        trial = self.best = self._try(lambda_max, 0, None)
        self.baseline = trial
        yield self._record(trial)
        bound, idle = int(min(FIRST_BOUND, self._rank_max)), 0
        while bound > 0 and idle < PATIENCE and trial.lam * step >= lambda_max * LEAST_LAM:
            trial = self._try(trial.lam * step, bound, trial)
            while self._wants_more_rank(trial):
                bound = self._doubled(bound)
                trial = self._try(trial.lam, bound, trial)
            if trial.error < self.best.error * (1 - WORTHWHILE):
                idle = 0
            elif trial.bounded or _squared_error(trial) < _squared_error(self.baseline) / 2:
                # Before that, a flat error may only mean that λ is still too high for the signal:
                # lambda_max is often set by a few unusual users or items.
                idle += PATIENCE if trial.error > self.best.error * (1 + 2 * PLAIN) else 1
            yield self._record(trial)
        if (between := self._vertex(step)) is not None:
            yield self._record(self._try(between, self.best.bound, self.best))
        # Above the best λ more rank always looks better, so a close call is made only here.
        while (last := self.best).bounded and last.bound < self._rank_max:
            yield self._record(self._try(last.lam, self._doubled(last.bound), last))
            if self.best.error >= last.error * (1 - WORTH_DOUBLING):
                break

    def path(self, final: Fit) -> Path:
        """Return the table of trials, with `final` in the place of the best."""
        lams, ranks, training, errors, gaps, seconds = np.array(
            sorted(self._table.values())[::-1]
        ).T.copy()
        return Path(
            fits=tuple(final if lam == self.best.lam else None for lam in lams),
            lams=lams,
            ranks=ranks.astype(np.int64),
            training_error=training,
            validation_error=errors,
            gaps=gaps,
            seconds=seconds,
            stop_reason="validation" if len(lams) > 1 else "grid",
        )

    def margin(self) -> float:
        """Return two standard errors of the difference between the baseline's RMSE and the best."""
        gains = self._squares(self.baseline.fits) - self._squares(self.best.fits)
        # Mean squares differ by the difference of their roots times the sum of them.
        gains /= self.baseline.error + self.best.error or 1.0
        count, total, squares = sum_across(self._comm, [len(gains), gains.sum(), (gains**2).sum()])
        return float(2 * math.sqrt(max(squares - total**2 / count, 0.0)) / self._held_weight)

    def sample(self) -> tuple[Floats, Floats]:
        """Return some held-out ratings, and the best trial's predictions of them."""
        pairs = zip(self._folds, self.best.fits, strict=True)
        table = np.hstack([[fold.values, self._predict(fold, fit)] for fold, fit in pairs])
        stride = math.ceil(sum_across(self._comm, table.shape[1])[0] / SAMPLE)
        actual, predicted = np.hstack(gather(self._comm, table[:, ::stride].copy()))
        return actual, predicted

    def _try(self, lam: float, bound: int, start: Trial | None) -> Trial:
        soft = [
            self._solve(fold.train, lam * fold.scale, bound, start.soft[k] if start else None)
            for k, fold in enumerate(self._folds)
        ]
        fits = [self._refine(fold.train, fit) for fold, fit in zip(self._folds, soft, strict=True)]
        return Trial(lam, bound, soft, fits, self._error(fits))

    def _record(self, trial: Trial) -> Trial:
        if trial.error < self.best.error:
            self.best = trial
        training = math.sqrt(sum(fit.squared_error for fit in trial.fits) / self._train_weight)
        rank, gap = max(fit.rank for fit in trial.fits), max(fit.gap for fit in trial.fits)
        started, self._clock = self._clock, time.perf_counter()
        row = _Row(trial.lam, rank, training, trial.error, gap, self._clock - started)
        self._table[row.lam] = min(self._table.get(row.lam, row), row, key=lambda x: x.error)
        return trial

    def _doubled(self, bound: int) -> int:
        return int(min(2 * bound, self._rank_max))

    def _wants_more_rank(self, trial: Trial) -> bool:
        """Whether the bound binds, and the last quarter of the rank plainly lowers the error."""
        if not trial.bounded or trial.bound >= self._rank_max or trial.error >= self.best.error:
            return False
        kept = slice(trial.bound * 3 // 4)
        cut = [
            replace(fit, u=fit.u[:, kept].copy(), d=fit.d[kept], v=fit.v[:, kept].copy())
            for fit in trial.fits
        ]
        return trial.error < self._error(cut) * (1 - PLAIN)

    def _vertex(self, step: float) -> float | None:
        """Return the lowest point of a parabola in log λ around the best, if it promises a gain."""
        errors = [row.error for row in self._table.values()]
        at = errors.index(self.best.error)
        if not 0 < at < len(errors) - 1:
            return None
        above, least, below = errors[at - 1 : at + 2]
        shift = (above - below) / (2 * (above - 2 * least + below))
        gain = (above - below) * shift / 4
        return self.best.lam * step**shift if gain > least * WORTHWHILE / 3 else None

    def _predict(self, fold: Fold, fit: Fit) -> Floats:
        return fit.predict(fold.rows, fold.cols, n_threads=self._n_threads).clip(*self._range)

    def _squares(self, fits: list[Fit]) -> Floats:
        pairs = zip(self._folds, fits, strict=True)
        return np.concatenate(
            [f.weights * (self._predict(f, fit) - f.values) ** 2 for f, fit in pairs]
        )

    def _error(self, fits: list[Fit]) -> float:
        return math.sqrt(sum_across(self._comm, self._squares(fits).sum())[0] / self._held_weight)


def _squared_error(trial: Trial) -> float:
    return sum(fit.squared_error for fit in trial.soft)
