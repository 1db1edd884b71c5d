"""The candidate models of untreated outcomes.

Each comes down to a mean and a covariance between periods, with a flat prior on a unit's level. A
unit's counterfactual is then its conditional mean, given its untreated periods.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np

from ..core.arrays import Floats
from ..core.fit import Fit
from ..core.incomplete import Incomplete
from ..core.solve import lambda_max, minimise
from ..methods.gaussian import Gaussian, fit_gaussian
from .cells import Mask, linked, mean_of, relative_volatility, two_way

Prior = Literal["stationary", "walk", "drift", "noise"]

FLAT = 1e3  # a variance this many times the data's leaves a level or a loading free
JITTER = 1e-8  # of the mean variance; it keeps a covariance positive definite
EM_PRIOR_UNITS = 2.0
EM_STEPS = 30
SMOOTHING = 3.0  # periods over which the variance of changes is averaged


@dataclass(frozen=True, eq=False)
class Model:
    """A Gaussian over the periods, of which the training units covered those in `periods`."""

    gaussian: Gaussian
    periods: Mask
    n_threads: int | None

    def predict(self, rows: Floats) -> Floats:
        """Fill the gaps of `rows`. What the model cannot know stays NaN."""
        mean = np.where(self.periods, self.gaussian.mean, np.nan)
        return self.extend(rows - mean) + mean

    def extend(self, deviations: Floats) -> Floats:
        """Fill the gaps of rows that are measured from the mean."""
        levels = mean_of(deviations, 1)[:, None]
        centred = Gaussian(np.zeros(len(self.periods)), self.gaussian.covariance)
        return centred.condition(deviations - levels, n_threads=self.n_threads).means + levels


class Training:
    """The untreated outcomes of some units, and what the candidates share of them.

    `share` is their part of all the units that train the final model, and `tol` is the solver's.
    """

    def __init__(self, table: Floats, share: float, tol: float, n_threads: int | None) -> None:
        units, self.periods = linked(~np.isnan(table))
        self.effects, residuals = two_way(table[units])
        self.scale = float(np.sqrt(np.nanmean(residuals**2))) or 1.0
        self.residuals = residuals / self.scale
        self.share, self.tol, self.n_threads = share, tol, n_threads
        self._fits: dict[object, Fit] = {}
        self._priors: dict[Prior, Floats] = {}

    def model(self, mean: Floats, covariance: Floats) -> Model:
        """Return the model with these moments of the residuals, and any level for a unit."""
        # The size is the mean variance about a unit's own level.
        size = max((covariance.trace() - covariance.sum() / len(mean)) / len(mean), JITTER)
        covariance = covariance + size * FLAT
        covariance.flat[:: len(mean) + 1] += size * JITTER
        covariance *= self.scale**2
        gaussian = Gaussian(self.effects + self.scale * mean, covariance)
        return Model(gaussian, self.periods, self.n_threads)

    @cached_property
    def typical_changes(self) -> Floats:
        """The variance of the residuals' change into each period, smoothed over its neighbours."""
        squares = np.diff(self.residuals) ** 2
        return _smoothed(np.nansum(squares, axis=0), (~np.isnan(squares)).sum(axis=0))

    def volatility(self, rows: Floats) -> Floats:
        """Return how much each row varies from period to period, where the typical unit has 1."""
        return relative_volatility((rows - self.effects) / self.scale, self.typical_changes)

    @cached_property
    def moments(self) -> tuple[Floats, Floats]:
        """The residuals' mean and the covariance of their changes, with volatile units damped."""
        weights = relative_volatility(self.residuals, self.typical_changes) ** -0.5
        weights /= weights.mean()
        part = EM_PRIOR_UNITS / len(weights)
        changes = _prior("walk", self.typical_changes)
        prior = _cumulated(changes) + FLAT / part
        # Every fold starts afresh, so that none remembers the units that it holds out.
        fitted = fit_gaussian(
            self.residuals,
            prior,
            EM_PRIOR_UNITS,
            weights=weights,
            tol=3e-3,
            max_iter=EM_STEPS,
            n_threads=self.n_threads,
        )
        return fitted.mean, (1 + part) * _differenced(fitted.covariance) - part * changes

    def prior(self, name: Prior) -> Floats:
        """Return a time series' covariance of changes, matched to `moments`. The last is kept."""
        if name not in self._priors:
            changes = self.moments[1]
            variances = _smoothed(np.diag(changes), np.ones(len(changes)))
            self._priors = {name: _prior(name, variances, changes)}
        return self._priors[name]

    @cached_property
    def _entries(self) -> Incomplete:
        return Incomplete(self.residuals, n_threads=self.n_threads)

    @property
    def _options(self) -> dict[str, Any]:
        return {"offsets": "both", "offset_ridge": 0.0, "n_threads": self.n_threads}

    @cached_property
    def lambda_max(self) -> float:
        """In the outcome's units."""
        return self.scale * max(lambda_max(self._entries, **self._options), JITTER)

    def soft(self, lam: float) -> Fit:
        """Return the nuclear-norm fit of the residuals, started from the last one."""
        if lam not in self._fits:
            start = self._fits.get("last")
            self._fits[lam] = self._fits["last"] = minimise(
                self._entries, lam, tol=self.tol, warm_start=start, **self._options
            )
        return self._fits[lam]

    def hard(self, rank: int) -> Fit:
        """Return Hard-Impute's fit of the residuals, started from a loose nuclear-norm fit."""
        if ("rank", rank) not in self._fits:
            options = {"rank_max": rank, **self._options}
            lam = 0.02 * self.lambda_max / self.scale
            start = minimise(self._entries, lam, tol=1e-2, max_iter=10, **options)
            self._fits["rank", rank] = minimise(
                self._entries, 0, penalty="hard", max_iter=50, warm_start=start, **options
            )
        return self._fits["rank", rank]


@dataclass(frozen=True)
class Nuclear:
    """Athey et al.'s estimator. A unit's fit is its conditional mean under V diag(d) Vᵀ + λI."""

    lam: float

    def __call__(self, training: Training) -> Model:
        # Singular values grow as the root of the number of units.
        lam = self.lam * training.share**0.5 / training.scale
        fit = training.soft(lam)
        return _of_factors(training, fit, fit.d, lam)

    def __str__(self) -> str:
        return f"nuclear norm, lambda {self.lam:.4g}"


@dataclass(frozen=True)
class Factors:
    """Hard-Impute's factors. Rank 0 is plain fixed effects.

    A unit's loadings are shrunk toward those of the training units, unless they are `free`.
    """

    rank: int
    free: bool = False

    def __call__(self, training: Training) -> Model:
        fit = training.hard(self.rank)
        cells = int(np.count_nonzero(~np.isnan(training.residuals)))
        spare = max(cells - (fit.rank + 1) * (sum(fit.shape) - fit.rank - 1), 1)
        variances = fit.d**2 / len(fit.u) * (FLAT if self.free else 1)
        return _of_factors(training, fit, variances, max(fit.squared_error / spare, JITTER))

    def __str__(self) -> str:
        if not self.rank:
            return "fixed effects"
        return f"factors, rank {self.rank}{', free loadings' if self.free else ''}"


@dataclass(frozen=True)
class Shrunk:
    """The training units' covariance, plus `strength` times that of a simple time series."""

    prior: Prior
    strength: float

    def __call__(self, training: Training) -> Model:
        mean, changes = training.moments
        return training.model(
            mean, _cumulated(changes + self.strength * training.prior(self.prior))
        )

    def __str__(self) -> str:
        return f"Gaussian, {self.prior} prior of strength {self.strength:g}"


Candidate = Nuclear | Factors | Shrunk
PILOT = Shrunk("stationary", 0.3)  # a safe model, for use before any has been chosen


def _of_factors(training: Training, fit: Fit, variances: Floats, noise: float) -> Model:
    assert fit.col_offsets is not None
    covariance = (fit.v * variances) @ fit.v.T + noise * np.eye(len(fit.v))
    return training.model(fit.col_offsets, covariance)


def _prior(prior: Prior, variances: Floats, observed: Floats | None = None) -> Floats:
    """Return a covariance of the changes from period to period that has about these variances."""
    steps = np.arange(len(variances))
    lags, sizes = np.abs(steps[:, None] - steps), np.sqrt(np.outer(variances, variances))
    noise = _differenced(np.diag(np.r_[variances[:1], variances] / 2))
    if prior == "noise":  # independent errors about a level
        return noise
    if prior == "walk":  # a random walk, seen with error
        return (np.diag(variances) + noise) / 2
    if prior == "drift":  # growth that persists for some periods
        return np.asarray(sizes * 0.8**lags + 0.1 * noise)
    # The observed autocovariance at each lag. Dividing every lag's sum by the same count keeps the
    # matrix positive semidefinite.
    assert observed is not None
    by_lag = np.bincount(lags.ravel(), (observed / sizes).ravel()) / (2 * len(steps))
    by_lag[:1] *= 2
    return np.asarray(sizes * by_lag[lags] + 0.002 * noise)


def _smoothed(sums: Floats, counts: Any) -> Floats:
    steps = np.arange(len(sums))
    kernel = np.exp(-0.5 * ((steps[:, None] - steps) / SMOOTHING) ** 2)
    overall = sums.sum() / max(counts.sum(), 1)
    overall = overall if overall > JITTER else 1.0
    return np.asarray((kernel @ sums + 0.01 * overall) / (kernel @ counts + 0.01))


def _differenced(covariance: Floats) -> Floats:
    return np.diff(np.diff(covariance, axis=0), axis=1)


def _cumulated(changes: Floats) -> Floats:
    """Return the covariance of the paths that start at 0 and change so."""
    covariance = np.zeros((len(changes) + 1,) * 2)
    covariance[1:, 1:] = changes.cumsum(axis=0).cumsum(axis=1)
    return covariance
