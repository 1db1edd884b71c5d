"""Choosing λ for a standardised table, by the error on hidden cells along a warm path."""

import math
import time
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..arrays import Floats
from ..fit import Fit
from ..incomplete import Incomplete
from ..path import Path, PathEnd, progress_bar
from ..solve import lambda_max, minimise
from .imputer_folds import hidden_cells
from .refine import refine
from .settings import Method

# The error is smooth in log λ, so a coarse grid and one interpolated point find its minimum.
STEP = 0.5
LEAST_RATIO = 1e-5
# The search ends after PATIENCE steps that each gain less than LEAST_GAIN, or one that loses
# more than CLEAR_LOSS.
PATIENCE, LEAST_GAIN, CLEAR_LOSS = 2, 1e-3, 1e-2
# Predictions settle long before the duality gap closes.
TOL, MAX_ITER = 1e-2, 200
MOST_SHOWN = 5000


@dataclass(frozen=True)
class Choice:
    """What the search found. Errors and values are in standard units.

    Attributes:
        path: The folds' pooled errors, mean ranks and largest gaps, without fits.
        warm_start: One fold's soft fit at the best λ.
        rmse, baseline_rmse: The error there, and that of column means.
        margin: Two standard errors of the difference between them.
        actual, predicted: A sample of the hidden cells, at the best λ.
    """

    path: Path
    lam: float
    warm_start: Fit
    rmse: float
    baseline_rmse: float
    margin: float
    actual: Floats
    predicted: Floats


class _Fold:
    """The table without some cells, centred again so that its means have not seen them."""

    def __init__(self, table: Floats, hidden: NDArray[np.intp], n_threads: int | None) -> None:
        self.rows, self.cols = np.divmod(hidden, table.shape[1])
        self.actual = table.ravel()[hidden]
        rest = table.copy()
        rest.ravel()[hidden] = np.nan
        counts = len(rest) - np.count_nonzero(np.isnan(rest), axis=0)
        # Each whole column sums to 0.
        means = -np.bincount(self.cols, self.actual, table.shape[1]) / np.maximum(counts, 1)
        means[counts == 0] = 0
        rest -= means
        self.means = means[self.cols]
        self.training = Incomplete(rest, n_threads=n_threads)
        # The noise's singular values, which λ must pass, grow as the root of the number of cells.
        self.lam_factor = math.sqrt(self.training.nnz / (self.training.nnz + len(hidden)))


@dataclass
class _Point:
    """All the folds at one λ."""

    lam: float
    rank: int
    training_error: float
    error: float
    gap: float
    seconds: float


class _Search:
    def __init__(
        self,
        folds: list[_Fold],
        limits: Floats,
        method: Method,
        rank_max: int | None,
        **options: Any,
    ) -> None:
        self.folds, self.method, self.rank_max = folds, method, rank_max
        self.options = {"tol": TOL, "max_iter": MAX_ITER, **options}
        self.cols = np.concatenate([fold.cols for fold in folds])
        self.actual = np.concatenate([fold.actual for fold in folds])
        self.means = np.concatenate([fold.means for fold in folds])
        self.limits = limits[:, self.cols]
        self.points: list[_Point] = []
        self.best_error = math.inf
        self.best_fits: list[Fit] = []
        self.best_predicted = self.means

    def visit(self, lam: float, starts: list[Fit]) -> list[Fit]:
        """Score `lam`, and return each fold's soft fit."""
        started = time.perf_counter()
        softs, fits, parts = [], [], []
        for k, fold in enumerate(self.folds):
            soft = minimise(
                fold.training,
                lam * fold.lam_factor,
                warm_start=starts[k] if starts else None,
                rank_max=self.rank_max,
                **self.options,
            )
            fit = refine(fold.training, soft, self.method, **self.options)
            parts.append(fit.predict(fold.rows, fold.cols, n_threads=self.options["n_threads"]))
            softs.append(soft)
            fits.append(fit)
        predicted = np.clip(np.concatenate(parts) + self.means, *self.limits)
        error = _rms(predicted - self.actual)
        trained = sum(fold.training.nnz for fold in self.folds)
        self.points.append(
            _Point(
                lam=lam,
                rank=math.ceil(np.mean([fit.rank for fit in fits])),
                training_error=math.sqrt(sum(fit.squared_error for fit in fits) / trained),
                error=error,
                gap=max(fit.gap for fit in fits),
                seconds=time.perf_counter() - started,
            )
        )
        if error < self.best_error:
            self.best_error, self.best_fits, self.best_predicted = error, softs, predicted
        return softs

    def descend(self, top: float, progress: bool | None) -> PathEnd:
        """Walk down from `top` until the error stops falling."""
        grid = top * STEP ** np.arange(math.ceil(math.log(LEAST_RATIO, STEP)) + 1)
        full_rank = min(*self.folds[0].training.shape, self.rank_max or math.inf)
        fits: list[Fit] = []
        idle = rank = 0
        with progress_bar(len(grid), progress) as bar:
            for lam in grid:
                least = self.best_error
                fits = self.visit(float(lam), fits)
                point = self.points[-1]
                bar.set_postfix(rank=point.rank, rmse=f"{point.error:.4g}", refresh=False)
                bar.update()
                if point.error < (1 - LEAST_GAIN) * least:
                    idle = 0
                elif self.method == "soft":
                    idle += PATIENCE if point.error > (1 + CLEAR_LOSS) * least else 1
                elif point.rank > rank or point.rank == full_rank:  # they change with the rank
                    idle += 1
                if idle >= PATIENCE:
                    return "validation"
                rank = point.rank
        return "grid"

    def interpolate(self) -> None:
        """Try the vertex of the parabola through the best point and its neighbours."""
        errors = [point.error for point in self.points]
        best = int(np.argmin(errors))
        if best == len(errors) - 1:
            return
        shift = 0.5  # from the top, where the error has a kink, try half a step
        if best > 0:
            before, at, after = errors[best - 1 : best + 2]
            shift = (before - after) / (2 * (before - 2 * at + after))
        if abs(shift) > 0.1:
            self.visit(self.points[best].lam * STEP**shift, self.best_fits)


def choose_lam(
    table: Floats,
    whole: Incomplete,
    limits: Floats,
    method: Method,
    rank_max: int | None,
    progress: bool | None,
    seed: int,
    n_threads: int | None,
) -> Choice | None:
    """Search a table of centred columns, given with NaN for gaps and as `whole`.

    Predictions are clipped to `limits`. Returns None if there is nothing to hide.
    """
    rng = np.random.default_rng(seed)
    folds = [_Fold(table, cells, n_threads) for cells in hidden_cells(~np.isnan(table), rng)]
    if not folds:
        return None
    search = _Search(folds, limits, method, rank_max, seed=seed, n_threads=n_threads)
    # A little above every rank-0 threshold, so that the first point is the column means.
    top = 1.001 * max(
        lambda_max(whole, n_threads=n_threads),
        *(lambda_max(fold.training, n_threads=n_threads) / fold.lam_factor for fold in folds),
    )
    end = search.descend(top, progress)
    search.interpolate()

    points = sorted(search.points, key=lambda point: -point.lam)
    path = Path(
        fits=(None,) * len(points),
        lams=np.array([point.lam for point in points]),
        ranks=np.array([point.rank for point in points], dtype=np.int64),
        training_error=np.array([point.training_error for point in points]),
        validation_error=np.array([point.error for point in points]),
        gaps=np.array([point.gap for point in points]),
        seconds=np.array([point.seconds for point in points]),
        stop_reason=end,
    )
    actual, predicted = search.actual, search.best_predicted
    baseline = np.clip(search.means, *search.limits)
    baseline_rmse = _rms(baseline - actual)
    # Mean squares differ by (difference of RMSEs) × (their sum). A cell counts once, however many
    # folds hid it.
    gains = (baseline - actual) ** 2 - (predicted - actual) ** 2
    distinct = len(actual)
    if len(folds) > 1:
        distinct = len(np.unique(np.concatenate([f.rows * table.shape[1] + f.cols for f in folds])))
    margin = 2 * gains.std() / math.sqrt(distinct) / (baseline_rmse + search.best_error or 1.0)
    shown = rng.choice(len(actual), min(len(actual), MOST_SHOWN), replace=False)
    return Choice(
        path=path,
        lam=float(path.lams[path.best_index]),
        warm_start=search.best_fits[0],
        rmse=search.best_error,
        baseline_rmse=baseline_rmse,
        margin=float(margin),
        actual=actual[shown],
        predicted=predicted[shown],
    )


def _rms(values: Floats) -> float:
    return math.sqrt(np.mean(values * values))
