"""Choosing λ for a standardised table, by the error on hidden cells along a warm path."""

import itertools
import math
import time
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..core.arrays import Floats
from ..core.fit import Fit
from ..core.incomplete import Incomplete
from ..core.solve import lambda_max, minimise
from ..methods.fold_in import FoldIn
from ..methods.refine import refine
from ..path.grid import Path, PathEnd, progress_bar
from ..selection.settings import Method
from .folds import hidden_cells

# The error is smooth in log λ, so a coarse grid and one interpolated point find its minimum.
STEP = 0.5
LEAST_RATIO = 1e-4
# Once the noise has begun to enter a large fit, a whole step past the minimum would multiply the
# rank, and cost more than the rest of the search.
SHORT_STEP, COSTLY_RANK = 0.75, 40
LEAST_SHIFT = 0.07  # in log λ, for the interpolated point to be worth a fit
# The search ends after PATIENCE steps that change the error by less than the share FLAT, or after
# one that raises it by more.
PATIENCE, FLAT = 2, 2e-3
# Under Hard-Impute a step adds one to the rank, or one for each RANKS_PER_STEP that it has.
RANKS_PER_STEP = 3
# Predictions settle long before the duality gap closes.
TOL, MAX_ITER = 1e-2, 200
MOST_SHOWN = 5000


@dataclass(frozen=True)
class Choice:
    """What the search found. Errors and values are in standard units.

    Attributes:
        path: The folds' pooled errors, mean ranks and largest gaps, without fits.
        lam, rank_max: The best point.
        warm_start: One fold's soft fit there.
        rmse, baseline_rmse: The error there, and that of column means.
        margin: Two standard errors of the difference between them.
        actual, predicted: A sample of the hidden cells, at the best λ.
    """

    path: Path
    lam: float
    rank_max: int | None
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

    def predict(self, fit: Fit, n_threads: int | None) -> Floats:
        if fit.method != "hard":
            return fit.predict(self.rows, self.cols, n_threads=n_threads)
        # A short row has many exact fits: score the one that `transform` would give.
        fold_in = FoldIn.of(fit, self.training)
        return fold_in.predict(fit, self.training, self.rows, self.cols, n_threads)


@dataclass(frozen=True, eq=False)
class _Point:
    """All the folds at one λ."""

    lam: float = math.inf
    rank_max: int | None = None
    rank: int = 0
    training_error: float = math.inf
    error: float = math.inf
    gap: float = math.nan
    seconds: float = 0.0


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
        self.best = _Point()
        self.best_fits: list[Fit] = []
        self.best_predicted = self.means

    def visit(self, lam: float, rank_max: int | None, starts: list[Fit]) -> list[Fit]:
        """Score one point, and return each fold's soft fit."""
        started = time.perf_counter()
        softs, fits, parts = [], [], []
        for k, fold in enumerate(self.folds):
            soft = minimise(
                fold.training,
                lam * fold.lam_factor,
                warm_start=starts[k] if starts else None,
                rank_max=rank_max,
                **self.options,
            )
            fit = refine(fold.training, soft, self.method, **self.options)
            parts.append(fold.predict(fit, self.options["n_threads"]))
            softs.append(soft)
            fits.append(fit)
        predicted = np.clip(np.concatenate(parts) + self.means, *self.limits)
        trained = sum(fold.training.nnz for fold in self.folds)
        point = _Point(
            lam=lam,
            rank_max=rank_max,
            rank=math.ceil(np.mean([fit.rank for fit in fits])),
            training_error=math.sqrt(sum(fit.squared_error for fit in fits) / trained),
            error=_rms(predicted - self.actual),
            gap=max(fit.gap for fit in fits),
            seconds=time.perf_counter() - started,
        )
        self.points.append(point)
        if (point.error, -lam) < (self.best.error, -self.best.lam):
            self.best, self.best_fits, self.best_predicted = point, softs, predicted
        return softs

    def descend(self, top: float, progress: bool | None) -> PathEnd:
        """Walk down from `top` until the error stops falling."""
        full_rank = min(*self.folds[0].training.shape, self.rank_max or math.inf)
        fits: list[Fit] = []
        idle = rank = 0
        lam = top
        with progress_bar(None, progress) as bar:
            while lam > STEP * LEAST_RATIO * top:
                least = self.best.error
                fits = self.visit(lam, self._rank_bound(rank), fits)
                point = self.points[-1]
                bar.set_postfix(rank=point.rank, rmse=f"{point.error:.4g}", refresh=False)
                bar.update()
                if point.error < (1 - FLAT) * least:
                    idle = 0
                elif self.method == "soft":
                    idle += PATIENCE if point.error > (1 + FLAT) * least else 1
                elif point.rank > rank or point.rank == full_rank:  # they change with the rank
                    idle += 1
                if idle >= PATIENCE:
                    return "validation"
                rank = point.rank
                lam *= SHORT_STEP if COSTLY_RANK < rank < full_rank / 2 else STEP
        return "grid"

    def _rank_bound(self, last_rank: int) -> int | None:
        """A hard fit depends on its rank alone, which a step in λ could carry past the best."""
        if self.method != "hard":
            return self.rank_max
        bound = last_rank + max(1, last_rank // RANKS_PER_STEP)
        return bound if self.rank_max is None else min(bound, self.rank_max)

    def interpolate(self) -> None:
        """Look between the best point and its neighbours."""
        index = self.points.index(self.best)
        around = self.points[max(index - 1, 0) : index + 2]
        if self.method == "hard":
            for above, below in itertools.pairwise(around):
                lams = np.geomspace(above.lam, below.lam, max(below.rank - above.rank, 0) + 1)
                for rank, lam in enumerate(lams[1:-1], above.rank + 1):
                    self.visit(float(lam), rank, self.best_fits)
        elif index < len(self.points) - 1:
            shift = math.log(STEP) / 2  # from the top, where the error has a kink, half a step
            if index > 0:  # the vertex of the parabola
                logs = [math.log(point.lam / self.best.lam) for point in around]
                curvature, slope, _ = np.polyfit(logs, [point.error for point in around], 2)
                shift = -slope / (2 * curvature) if curvature > 0 else 0
            if LEAST_SHIFT < abs(shift) < -math.log(STEP):
                self.visit(self.best.lam * math.exp(shift), self.rank_max, self.best_fits)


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
    if top == 0:
        return None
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
    margin = 2 * np.std(gains / (baseline_rmse + search.best.error or 1.0)) / math.sqrt(distinct)
    shown = rng.choice(len(actual), min(len(actual), MOST_SHOWN), replace=False)
    return Choice(
        path=path,
        lam=search.best.lam,
        rank_max=search.best.rank_max,
        warm_start=search.best_fits[0],
        rmse=search.best.error,
        baseline_rmse=baseline_rmse,
        margin=float(margin),
        actual=actual[shown],
        predicted=predicted[shown],
    )


def _rms(values: Floats) -> float:
    return math.sqrt(np.mean(values * values))
