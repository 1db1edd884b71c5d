"""The nuclear-norm fit of a table's terms, with λ chosen on hidden cells along a warm path."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ..core.arrays import Floats
from ..core.fit import Fit
from ..core.incomplete import Incomplete
from ..core.scaling import Scaling
from ..core.solve import lambda_max, minimise
from ..methods.fold_in import FoldIn
from ..methods.refine import refine
from ..path.table import Path, describe_fits
from ..selection.search import Patience, Search, Trial, geometric, vertex
from ..selection.settings import Method
from .folds import Fold, Holdout
from .settings import Settings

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
# A rough search takes longer steps to a looser tolerance, and ends when one gains little.
ROUGH_STEP, ROUGH_TOL, ROUGH_FLAT = 0.4, 5e-2, 1e-2


@dataclass(frozen=True, eq=False)
class LowRank:
    """A fit's columns, on which each row is regressed."""

    fit: Fit
    fold_in: FoldIn

    def predict(self, terms: Floats, upper: Floats | None, n_threads: int | None) -> Floats:
        rows, cols = np.nonzero(np.isnan(terms))
        known, filled = Incomplete(terms, n_threads=n_threads), terms.copy()
        filled[rows, cols] = self.fold_in.predict(self.fit, known, rows, cols, n_threads)
        return filled


class LowRankFit(NamedTuple):
    """The model, the soft fit that it came from, and the search's path and predictions, if any."""

    model: LowRank
    soft: Fit
    path: Path | None
    predicted: Floats


class _Point(NamedTuple):
    lam: float
    rank_max: int | None


class _Fitted(NamedTuple):
    soft: Fit
    fit: Fit
    predicted: Floats


class _Training:
    """The table without a fold's cells, centred again so that its means have not seen them."""

    def __init__(self, holdout: Holdout, fold: Fold, n_threads: int | None) -> None:
        self.cells = fold.term_rows, fold.terms
        rest = holdout.without(fold)
        means = np.nansum(rest, axis=0) / np.maximum(np.count_nonzero(~np.isnan(rest), axis=0), 1)
        rest -= means
        self.means = means[fold.terms]
        self.X = Incomplete(rest, n_threads=n_threads)
        # The noise's singular values, which λ must pass, grow as the root of the number of cells.
        self.lam_factor = math.sqrt(self.X.nnz / (self.X.nnz + len(fold.terms)))

    def fit(self, point: _Point, start: _Fitted | None, method: Method, **options: Any) -> _Fitted:
        X, threads = self.X, options["n_threads"]
        lam, warm = point.lam * self.lam_factor, start.soft if start else None
        soft = minimise(X, lam, warm_start=warm, rank_max=point.rank_max, **options)
        fit = refine(X, soft, method, **options)
        if method == "hard":  # a short row has many exact fits: score the one of `transform`
            found = FoldIn.of(fit, X).predict(fit, X, *self.cells, threads)
        else:
            found = fit.predict(*self.cells, n_threads=threads)
        return _Fitted(soft, fit, found + self.means)


def fit_low_rank(holdout: Holdout, settings: Settings, rough: bool) -> LowRankFit:
    """Fit the whole table, at the given λ or at the one that predicts the hidden cells best.

    A `rough` search suits a table for which the fit will at most have a share in a blend.
    """
    method, encoding, rows = settings.low_rank_method, holdout.encoding, len(holdout.table)
    whole = Incomplete(holdout.table, n_threads=settings.n_threads)
    whole.scaling = Scaling(np.zeros(rows), encoding.center, np.ones(rows), encoding.scale)
    # With nothing to hide there is nothing to fit, and any λ will do.
    point = _Point(1.0 if isinstance(settings.lam, str) else settings.lam, settings.rank_max)
    start, table, stopped, predicted = None, [], False, np.zeros(0)
    if holdout.folds:
        search, stopped = _search(holdout, whole, settings, rough)
        point, start = search.best.candidate, search.best.models[0].soft
        table = sorted(search.table, key=lambda row: -row["lam"])
        predicted = np.concatenate([x.predicted for x in search.best.models])
    solver: dict[str, Any] = {"tol": settings.tol, "max_iter": settings.max_iter}
    solver |= {"seed": settings.seed, "n_threads": settings.n_threads}
    soft = minimise(whole, point.lam, rank_max=point.rank_max, warm_start=start, **solver)
    fit = refine(whole, soft, method, **solver)
    fits = [fit if row["lam"] == point.lam else None for row in table]
    path = Path.of(table, fits, "validation" if stopped else "grid") if table else None
    return LowRankFit(LowRank(fit, FoldIn.of(fit, whole, soft)), soft, path, predicted)


def _search(
    holdout: Holdout, whole: Incomplete, settings: Settings, rough: bool
) -> tuple[Search[_Point, _Fitted], bool]:
    """Return the search, and whether the error ended it."""
    method, rank_max, threads = settings.low_rank_method, settings.rank_max, settings.n_threads
    folds = [_Training(holdout, fold, threads) for fold in holdout.folds]
    tops = [lambda_max(fold.X, n_threads=threads) / fold.lam_factor for fold in folds]
    # A little above every rank-0 threshold, so that the first point is the column means.
    top = 1.001 * max(lambda_max(whole, n_threads=threads), *tops)
    options = {
        "tol": ROUGH_TOL if rough else TOL,
        "max_iter": MAX_ITER,
        "seed": settings.seed,
        "n_threads": threads,
    }
    trained = sum(fold.X.nnz for fold in folds)
    search: Search[_Point, _Fitted] = Search(
        folds,
        lambda point, fold, start: fold.fit(point, start, method, **options),
        lambda models: holdout.error(np.concatenate([x.predicted for x in models])),
        lambda trial: describe_fits(trial.candidate.lam, [x.fit for x in trial.models], trained),
    )
    full = min(*whole.shape, math.inf if rank_max is None else rank_max)

    def gains_rank(_: Trial[_Point, _Fitted]) -> bool:  # only then do the other methods change
        before, now = ([0] + [row["rank"] for row in search.table])[-2:]
        return bool(now > before or now == full)

    stop = Patience(1, ROUGH_FLAT) if rough else Patience(PATIENCE, FLAT, FLAT)
    if method != "soft":
        stop = Patience(PATIENCE, FLAT, counts=gains_rank)
    points = _descent(search, top, method, rank_max, full)
    if rough:
        points = (_Point(lam, None) for lam in geometric(top, ROUGH_STEP, LEAST_RATIO))
    stopped = search.run(points, stop, settings.progress)
    for point in _between(search, method):
        search.visit(point, search.best)
    return search, stopped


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
