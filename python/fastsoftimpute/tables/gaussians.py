"""Gaussian models of a table's terms, with the weight of the prior chosen on hidden cells.

A nuclear-norm fit learns the columns' covariance from filled values as if they had been observed,
which pulls the fills towards the mean. EM keeps the fills' own covariance, and does not.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from ..core.arrays import Floats
from ..core.fit import Fit
from ..methods.fold_in import FoldIn
from ..methods.gaussian import Gaussian
from ..selection.search import Patience, Search, geometric, vertex
from .curves import Variables
from .estimation import Estimator, unit_prior
from .folds import Holdout
from .low_rank import LowRank
from .settings import Settings

# The prior's weight starts at this many rows for each variable, and moves in these steps until the
# error has fallen by less than the share _FLAT.
_FIRST_WEIGHT, _STEP, _FLAT = 1.5, 0.25, 2e-3
_LEAST_SHARE = 1e-7  # of the rows' weight. Below it, rounding would spoil the covariance.
# EM's tolerance and most steps, in the search and in the final fit.
_ROUGH, _FINE = (0.1, 14), (0.03, 40)


@dataclass(frozen=True, eq=False)
class Normal:
    """Rows of these variables follow this Gaussian, whose prior had the weight of so many rows."""

    variables: Variables
    gaussian: Gaussian
    prior_weight: float

    def predict(self, terms: Floats, upper: Floats | None, n_threads: int | None) -> Floats:
        return self.predict_from(self.variables.from_terms(terms), upper, n_threads)

    def predict_from(
        self, variables: Floats, upper: Floats | None, n_threads: int | None
    ) -> Floats:
        found = self.gaussian.condition(
            variables,
            upper=None if upper is None else self.variables.from_terms(upper),
            variances=bool(self.variables.logs),
            n_threads=n_threads,
        )
        return self.variables.to_terms(found.means, found.variances)

    def spreads(self, terms: Floats, upper: Floats | None, n_threads: int | None) -> Floats:
        """Return the gaps' standard deviations, for a model without logs or curves."""
        variables = self.variables
        found = self.gaussian.condition(
            variables.from_terms(terms),
            upper=None if upper is None else variables.from_terms(upper),
            variances=True,
            n_threads=n_threads,
        )
        return np.sqrt(variables.to_terms(found.variances, found.variances))


class NormalFit(NamedTuple):
    """A model of the whole table, that of each fold, and their predictions."""

    model: Normal
    folds: list[Normal]
    predicted: Floats


class _Fitted(NamedTuple):
    gaussian: Gaussian
    predicted: Floats


def fit_normal(holdout: Holdout, variables: Variables, settings: Settings) -> NormalFit:
    """Fit a Gaussian whose observations are the rows."""
    table, threads = variables.from_terms(holdout.table), settings.n_threads
    upper = None if holdout.upper is None else variables.from_terms(holdout.upper)
    prior = unit_prior(table)
    owners = holdout.encoding.owners[variables.sources]
    rests = [
        Estimator(variables.from_terms(holdout.without(x)), upper, owners) for x in holdout.folds
    ]

    def fit(weight: float, k: int, start: Gaussian | None) -> _Fitted:
        fold = holdout.folds[k]
        gaussian = rests[k].fit(prior, weight, start, _ROUGH, threads)
        rows, places = np.unique(fold.term_rows, return_inverse=True)
        limits = None if holdout.upper is None else holdout.upper[rows]
        found = Normal(variables, gaussian, weight).predict_from(
            rests[k].table[rows], limits, threads
        )
        return _Fitted(gaussian, found[places, fold.terms])

    weight, best = _search(holdout, fit, table.shape, settings)
    gaussian = Estimator(table, upper, owners).fit(prior, weight, best[0].gaussian, _FINE, threads)
    return NormalFit(
        Normal(variables, gaussian, weight),
        [Normal(variables, x.gaussian, weight) for x in best],
        np.concatenate([x.predicted for x in best]),
    )


def fit_transposed(holdout: Holdout, like: Fit, settings: Settings) -> tuple[LowRank, Floats]:
    """Fit a Gaussian whose observations are the columns, as suits a wide table.

    A new row is regressed on the filled rows. For one of those, that gives back its own fills.
    """
    modelled = holdout.encoding.modelled[holdout.encoding.owners]
    places, threads = np.cumsum(modelled) - 1, settings.n_threads

    def turned(table: Floats) -> Floats:
        return np.ascontiguousarray(table.T[modelled])

    table = turned(holdout.table)
    upper = None if holdout.upper is None else turned(holdout.upper)
    unit, owners = unit_prior(table), np.arange(table.shape[1])
    rests = [Estimator(turned(holdout.without(fold)), upper, owners) for fold in holdout.folds]

    def prior(weight: float) -> Floats:
        # Centring made each column's observed cells sum to 0, which says nothing of its gaps. A
        # constant in the covariance leaves the column's level free.
        return np.asarray(unit + unit[0, 0] * (len(table) + weight) / weight)

    def fit(weight: float, k: int, start: Gaussian | None) -> _Fitted:
        fold = holdout.folds[k]
        start = start or Gaussian(np.zeros(len(unit)), unit + unit[0, 0])
        gaussian = rests[k].fit(prior(weight), weight, start, _ROUGH, threads)
        found = gaussian.condition(rests[k].table, upper=upper, n_threads=threads).means
        return _Fitted(gaussian, found[places[fold.terms], fold.term_rows])

    weight, best = _search(holdout, fit, table.shape, settings)
    gaussian = Estimator(table, upper, owners).fit(
        prior(weight), weight, best[0].gaussian, _FINE, threads
    )
    basis = np.zeros(holdout.table.shape[::-1])
    basis[modelled] = gaussian.condition(table, upper=upper, n_threads=threads).means
    center = basis.mean(axis=1)
    basis -= center[:, None]
    fold_in = FoldIn(
        basis=basis,
        mixing=np.eye(len(unit)),
        center=center,
        # The regression knows no limits, so with those a fitted row must lean on its own fills.
        ridge=unit[0, 0] * (weight if upper is None else weight / 100),
        weighting=0.0,
        offset_ridge=None,
    )
    size = len(unit)
    factors = replace(like, u=np.zeros((0, size)), d=np.ones(size), v=basis, col_offsets=center)
    return LowRank(factors, fold_in), np.concatenate([x.predicted for x in best])


def _search(
    holdout: Holdout,
    fit: Callable[[float, int, Gaussian | None], _Fitted],
    shape: tuple[int, ...],
    settings: Settings,
) -> tuple[float, list[_Fitted]]:
    """Return the prior's best weight, and the folds' fits nearest to it."""
    search: Search[float, _Fitted] = Search(
        range(len(holdout.folds)),
        lambda weight, k, start: fit(weight, k, start.gaussian if start else None),
        lambda models: holdout.error(np.concatenate([x.predicted for x in models])),
    )
    first = _FIRST_WEIGHT * shape[1]
    lighter = geometric(first, _STEP, _LEAST_SHARE * shape[0] / first)
    search.run(lighter, Patience(1, _FLAT), settings.progress)
    if search.best.candidate == first:
        heavier = (first / _STEP**k for k in range(1, 6))
        search.run(heavier, Patience(1, _FLAT, least=search.best.error), settings.progress)
    weights, errors = zip(*sorted((x["candidate"], x["error"]) for x in search.table), strict=True)
    found = vertex(weights, errors)
    return found[0] if found else search.best.candidate, search.best.models
