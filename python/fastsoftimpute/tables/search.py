"""Choosing λ for a standardised table, by the error on hidden cells along a warm path."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..core.arrays import Floats
from ..core.fit import Fit
from ..core.incomplete import Incomplete
from ..core.solve import lambda_max, minimise
from ..methods.fold_in import FoldIn
from ..methods.refine import refine
from ..path.table import Path, describe_fits
from ..selection.search import Patience, Search, Trial, vertex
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


class _Point(NamedTuple):
    lam: float
    rank_max: int | None


class _Fitted(NamedTuple):
    soft: Fit
    fit: Fit
    predicted: Floats


class _Fold:
    """The table without some cells, centred again so that its means have not seen them."""

    def __init__(
        self, table: Floats, hidden: NDArray[np.intp], limits: Floats, n_threads: int | None
    ) -> None:
        self.rows, self.cols = np.divmod(hidden, table.shape[1])
        self.actual, self.limits = table.ravel()[hidden], limits[:, self.cols]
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

    def fit(self, point: _Point, start: _Fitted | None, method: Method, **options: Any) -> _Fitted:
        X, threads = self.training, options["n_threads"]
        lam, warm = point.lam * self.lam_factor, start.soft if start else None
        soft = minimise(X, lam, warm_start=warm, rank_max=point.rank_max, **options)
        fit = refine(X, soft, method, **options)
        if method == "hard":  # a short row has many exact fits: score the one of `transform`
            found = FoldIn.of(fit, X).predict(fit, X, self.rows, self.cols, threads)
        else:
            found = fit.predict(self.rows, self.cols, n_threads=threads)
        return _Fitted(soft, fit, np.clip(found + self.means, *self.limits))


def _descent(
    search: Search[_Point, _Fitted], top: float, method: Method, rank_max: int | None, full: float
) -> Iterator[_Point]:
    lam, rank = top, 0
    while lam > STEP * LEAST_RATIO * top:
        # A hard fit depends on its rank alone, which a step in λ could carry past the best.
        bound = int(min(rank + max(1, rank // RANKS_PER_STEP), full))
        yield _Point(lam, bound if method == "hard" else rank_max)
        rank = search.table[-1]["rank"]
        lam *= SHORT_STEP if COSTLY_RANK < rank < full / 2 else STEP


def _between(search: Search[_Point, _Fitted], method: Method) -> Iterator[_Point]:
    """Yield points between the best and its neighbours."""
    best, table = search.best.candidate, list(search.table)
    index = [row["candidate"] for row in table].index(best)
    if method == "hard":
        for above, below in itertools.pairwise(table[max(index - 1, 0) : index + 2]):
            count = max(below["rank"] - above["rank"], 0) + 1
            lams = np.geomspace(above["lam"], below["lam"], count)[1:-1]
            yield from map(_Point, lams.tolist(), itertools.count(above["rank"] + 1))
    elif index == 0:  # at the top, where the error has a kink, half a step
        yield _Point(best.lam * math.sqrt(STEP), best.rank_max)
    else:
        found = vertex([row["lam"] for row in table], [row["error"] for row in table])
        if found and abs(math.log(found[0] / best.lam)) > LEAST_SHIFT:
            yield _Point(found[0], best.rank_max)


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
    folds = [_Fold(table, x, limits, n_threads) for x in hidden_cells(~np.isnan(table), rng)]
    tops = [lambda_max(fold.training, n_threads=n_threads) / fold.lam_factor for fold in folds]
    # A little above every rank-0 threshold, so that the first point is the column means.
    if not folds or (top := 1.001 * max(lambda_max(whole, n_threads=n_threads), *tops)) == 0:
        return None
    options = {"tol": TOL, "max_iter": MAX_ITER, "seed": seed, "n_threads": n_threads}
    actual = np.concatenate([fold.actual for fold in folds])
    trained = sum(fold.training.nnz for fold in folds)
    search: Search[_Point, _Fitted] = Search(
        folds,
        lambda point, fold, start: fold.fit(point, start, method, **options),
        lambda models: _rms(np.concatenate([x.predicted for x in models]) - actual),
        lambda trial: describe_fits(trial.candidate.lam, [x.fit for x in trial.models], trained),
    )
    full = min(*table.shape, math.inf if rank_max is None else rank_max)

    def gains_rank(_: Trial[_Point, _Fitted]) -> bool:  # only then do these two methods change
        before, now = ([0] + [row["rank"] for row in search.table])[-2:]
        return bool(now > before or now == full)

    stop = Patience(PATIENCE, FLAT, counts=gains_rank)
    if method == "soft":
        stop = Patience(PATIENCE, FLAT, FLAT)
    stopped = search.run(_descent(search, top, method, rank_max, full), stop, progress)
    for point in _between(search, method):
        search.visit(point, search.best)

    rows = sorted(search.table, key=lambda row: -row["lam"])
    path = Path.of(rows, [None] * len(rows), "validation" if stopped else "grid")
    predicted = np.concatenate([x.predicted for x in search.best.models])
    baseline = np.concatenate([np.clip(fold.means, *fold.limits) for fold in folds])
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
        lam=search.best.candidate.lam,
        rank_max=search.best.candidate.rank_max,
        warm_start=search.best.models[0].soft,
        rmse=search.best.error,
        baseline_rmse=baseline_rmse,
        margin=float(margin),
        actual=actual[shown],
        predicted=predicted[shown],
    )


def _rms(values: Floats) -> float:
    return math.sqrt(np.mean(values * values))
