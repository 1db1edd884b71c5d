"""The choice of λ and of a rank bound for ratings, by the error on ratings that were held out."""

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from ..core.arrays import Floats
from ..core.fit import Fit, leading_terms
from ..core.incomplete import Incomplete
from ..distributed.collective import gather
from ..path.table import Path, describe_fits
from ..selection.search import Patience, Row, Search, Trial, geometric, vertex
from .folds import Fold

# Solves (X, λ, rank bound, warm start) -> fit, and the estimator's `method` applied to a soft fit.
Solve = Callable[[Incomplete, float, int | None, Fit | None], Fit]
Refine = Callable[[Incomplete, Fit], Fit]

LEAST_LAM = 1e-4  # of lambda_max
FIRST_BOUND = 14  # with the two offsets, it and its doublings fill whole cache lines
WORTHWHILE = 3e-4  # the least relative fall in the error that counts as one
WORTH_DOUBLING = 1.5e-3  # the next doubling of the rank would gain about half, at twice the cost
PLAIN = 5e-3  # a relative change in the error that needs no second look
PATIENCE = 2
SAMPLE = 5_000  # held-out ratings kept for plots


class Candidate(NamedTuple):
    lam: float
    bound: int


class Fits(NamedTuple):
    """A fold's soft fit, and that of the estimator's method."""

    soft: Fit
    refined: Fit


class HeldOut:
    """The errors of fits, one to each fold, on the ratings that the folds hold out."""

    def __init__(
        self, folds: list[Fold], rating_range: tuple[float, float], n_threads: int | None
    ) -> None:
        self.folds, self._range, self._n_threads = folds, rating_range, n_threads
        self._X = folds[0].train
        self._weight = self._X.sum_across(sum(fold.weights.sum() for fold in folds))[0]

    def error(self, fits: list[Fit]) -> float:
        return math.sqrt(self._X.sum_across(self._squares(fits).sum())[0] / self._weight)

    def margin(self, fits: list[Fit], others: list[Fit]) -> float:
        """Return two standard errors of the difference between the two RMSEs."""
        gains = self._squares(others) - self._squares(fits)
        # Mean squares differ by the difference of their roots times the sum of them.
        gains /= self.error(others) + self.error(fits) or 1.0
        count, total, squares = self._X.sum_across([len(gains), gains.sum(), (gains**2).sum()])
        return float(2 * math.sqrt(max(squares - total**2 / count, 0.0)) / self._weight)

    def sample(self, fits: list[Fit]) -> tuple[Floats, Floats]:
        """Return some held-out ratings, and their predictions."""
        pairs = zip(self.folds, fits, strict=True)
        table = np.hstack([[fold.values, self._predict(fold, fit)] for fold, fit in pairs])
        stride = math.ceil(self._X.sum_across(table.shape[1])[0] / SAMPLE)
        actual, predicted = np.hstack(gather(self._X.comm, table[:, ::stride].copy()))
        return actual, predicted

    def _predict(self, fold: Fold, fit: Fit) -> Floats:
        return fit.predict(fold.rows, fold.cols, n_threads=self._n_threads).clip(*self._range)

    def _squares(self, fits: list[Fit]) -> Floats:
        pairs = zip(self.folds, fits, strict=True)
        return np.concatenate(
            [f.weights * (self._predict(f, fit) - f.values) ** 2 for f, fit in pairs]
        )


class LambdaSearch(Search[Candidate, Fits]):
    """Walks λ down until the held-out error stops falling, with a rank bound that grows on demand.

    Attributes:
        baseline: The first trial: the mean and the offsets alone.
        enough_rank: A bound that has reached this is not doubled.
    """

    def __init__(
        self, held: HeldOut, solve: Solve, refine: Refine, rank_max: int | None, enough_rank: float
    ) -> None:
        def fit(candidate: Candidate, fold: Fold, start: Fits | None) -> Fits:
            lam = candidate.lam * fold.scale
            soft = solve(fold.train, lam, candidate.bound, start.soft if start else None)
            return Fits(soft, refine(fold.train, soft))

        weight = sum(fold.train.total_weight() for fold in held.folds)
        super().__init__(
            held.folds,
            fit,
            lambda models: held.error([each.refined for each in models]),
            lambda trial: describe_fits(trial.candidate.lam, refined(trial), weight),
        )
        self._held, self._rank_max = held, math.inf if rank_max is None else rank_max
        self.enough_rank = min(enough_rank, self._rank_max)

    def find(self, lambda_max: float, step: float, progress: bool | None) -> None:
        """Let λ fall by the factor `step`, then improve on the best."""
        self.baseline = self.visit(Candidate(lambda_max, 0))
        self.run(self._falling(lambda_max, step), progress=progress)
        rows, best = self._rows(), self.best
        lowest = vertex([row["lam"] for row in rows], [row["error"] for row in rows])
        if lowest is not None and lowest[1] < best.error * (1 - WORTHWHILE / 3):
            self.visit(Candidate(lowest[0], best.candidate.bound), best)
        # Above the best λ more rank always looks better, so a close call is made only here.
        while self._wants_more_rank(last := self.best, WORTH_DOUBLING / 10):
            self.visit(self._doubled(last.candidate), last)
            if self.best.error >= last.error * (1 - WORTH_DOUBLING):
                break

    def path(self, final: Fit) -> Path:
        """Return the table of trials, with `final` in the place of the best."""
        rows = self._rows()
        fits = [final if row["lam"] == self.best.candidate.lam else None for row in rows]
        return Path.of(rows, fits, "validation" if len(rows) > 1 else "grid")

    def _falling(self, top: float, step: float) -> Iterator[Candidate]:
        # Until half the error is fitted, a flat held-out error may only mean that λ is still too
        # high for the signal: lambda_max is often set by a few unusual users or items.
        half = _squared_error(self.baseline) / 2
        patience = Patience(
            PATIENCE, WORTHWHILE, 2 * PLAIN, lambda t: is_bounded(t) or _squared_error(t) < half
        )
        patience(self.baseline)
        bound = int(min(FIRST_BOUND, self._rank_max))
        for lam in geometric(top * step, step, LEAST_LAM / step) if bound else ():
            yield Candidate(lam, bound)
            while self._wants_more_rank(self.last, PLAIN):
                yield self._doubled(self.last.candidate)
            bound = self.last.candidate.bound
            if patience(self.last):
                return

    def _rows(self) -> list[Row]:
        """Return the best row of each λ, from the highest down."""
        ordered = sorted(self.table, key=lambda row: (row["lam"], row["error"]), reverse=True)
        return list({row["lam"]: row for row in ordered}.values())

    def _could_grow(self, trial: Trial[Candidate, Fits]) -> bool:
        return is_bounded(trial) and trial.candidate.bound < self.enough_rank

    def _doubled(self, candidate: Candidate) -> Candidate:
        return Candidate(candidate.lam, int(min(2 * candidate.bound + 2, self._rank_max)))

    def _wants_more_rank(self, trial: Trial[Candidate, Fits], gain: float) -> bool:
        """Whether the bound binds, and the rank's last quarter lowers the error by this share."""
        if trial is not self.best or not self._could_grow(trial):
            return False
        cut = [leading_terms(fit, trial.candidate.bound * 3 // 4) for fit in refined(trial)]
        return trial.error < self._held.error(cut) * (1 - gain)


def refined(trial: Trial[Candidate, Fits]) -> list[Fit]:
    return [each.refined for each in trial.models]


def is_bounded(trial: Trial[Candidate, Fits]) -> bool:
    return any(each.soft.rank == trial.candidate.bound > 0 for each in trial.models)


def _squared_error(trial: Trial[Candidate, Fits]) -> float:
    return sum(each.soft.squared_error for each in trial.models)
