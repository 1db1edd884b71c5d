"""Averages of the treated cells' effects, and their standard errors."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import special

from ..core.arrays import Floats, Indices
from ..methods.gaussian import Gaussian
from .cells import Mask, mean_of, ratio
from .counterfactual import Counterfactual
from .folds import MANY_TREATED
from .models import Model

PLACEBOS, RESAMPLING, NONE = "placebos", "resampling of units", "none"


@dataclass(frozen=True, eq=False)
class Averages:
    """One average effect for each group of cells, with what its interval needs."""

    estimate: Floats
    se: Floats
    df: Floats
    units: Indices
    inference: NDArray[np.str_]

    def columns(self, level: float) -> dict[str, Floats]:
        margin = self.se * special.stdtrit(self.df, (1 + level) / 2)
        with np.errstate(divide="ignore", invalid="ignore"):
            p_value = 2 * special.stdtr(self.df, -np.abs(self.estimate / self.se))
        return {
            "estimate": self.estimate,
            "se": self.se,
            "low": self.estimate - margin,
            "high": self.estimate + margin,
            "p_value": p_value,
        }


class Effects:
    """The effect in each treated cell, and how uncertain their averages are.

    With many treated units, an average varies as it does between the folds (a jackknife). With few,
    each unit adds the variance of a placebo's error, and the folds add what the units share: the
    error of the model itself.
    """

    def __init__(self, fit: Counterfactual) -> None:
        design, placebos = fit.design, fit.placebos
        self._fit, self._targets = fit, design.targets[design.cases]
        self._rows = np.nonzero(self._targets)[0]
        self._actual = design.outcome[design.cases][self._targets]
        self._effects = self._actual - fit.predicted[self._targets]
        self._since = design.since[design.cases][self._targets]
        self._controls = len(np.unique(placebos.controls))

        def variances(units: Indices, visible: Mask, targets: Mask) -> tuple[Floats, Floats]:
            cells, means = _variances(fit.pilot, visible, targets)
            volatility = fit.volatility(units, visible)
            return cells * volatility[:, None], means * volatility

        # The pilot says how a variance depends on the pattern of cells, and placebos set its size.
        cells, means = variances(design.cases, design.visible[design.cases], self._targets)
        tried = ~np.isnan(placebos.errors)
        tried_cells, tried_means = variances(placebos.controls, placebos.visible, tried)
        self._unit_variances = means * mean_of(mean_of(placebos.errors, 1) ** 2 / tried_means, 0)
        excess = placebos.errors**2 / np.where(tried, tried_cells, np.nan)
        self._cell_variances = (cells * _by_period(excess))[self._targets]

    def overall(self) -> Averages:
        counts = np.bincount(self._rows)
        own = np.sum(counts**2 * self._unit_variances, keepdims=True) / counts.sum() ** 2
        share = np.sum(counts**2, keepdims=True) / counts.sum() ** 2
        return self._averages(np.zeros_like(self._rows), own, share, np.array([len(counts)]))

    def by_unit(self) -> Averages:
        ones = np.ones(len(self._targets), int)
        return self._averages(self._rows, self._unit_variances, ones.astype(float), ones)

    def by_period(self) -> tuple[Indices, Averages]:
        """Return the periods since the start that occur, and their averages."""
        periods, groups = np.unique(self._since, return_inverse=True)
        counts = np.bincount(groups)
        own = np.bincount(groups, self._cell_variances) / counts**2
        units = np.bincount(np.unique(self._rows * len(periods) + groups) % len(periods))
        return periods, self._averages(groups, own, 1 / units, units)

    def _averages(self, groups: Indices, own: Floats, share: Floats, units: Indices) -> Averages:
        """`own` is the variance that the units add; `share` sums their squared weights."""
        fit, counts = self._fit, np.bincount(groups)
        estimate = np.bincount(groups, self._effects) / counts
        folds = len(fit.kept)
        of_model, of_all = np.empty((2, folds, len(counts)))
        for k, (kept, predicted) in enumerate(zip(fit.kept, fit.replicates, strict=True)):
            effects, cells = self._actual - predicted, kept[self._rows]
            of_model[k] = np.bincount(groups, effects) / counts
            of_all[k] = ratio(np.bincount(groups, effects * cells), np.bincount(groups, cells))

        def spread(replicates: Floats) -> Floats:
            """The delete-d jackknife: the folds' variance, times the units kept over those left."""
            variance = mean_of((replicates - mean_of(replicates, 0)) ** 2, 0)
            return variance * fit.kept_share / (1 - fit.kept_share)

        many = (units * min(1, 2 * fit.kept_share) >= MANY_TREATED) & (folds > 1)
        # A placebo's error holds one unit's part of the model's error already.
        variance = np.where(many, spread(of_all), own + (1 - share) * spread(of_model))
        df = np.where(many, folds, self._controls) - 1.0
        known = (df > 0) & ~np.isnan(variance)
        return Averages(
            estimate,
            np.where(known, np.sqrt(variance), np.nan),
            np.where(known, df, np.nan),
            units,
            np.where(known, np.where(many, RESAMPLING, PLACEBOS), NONE),
        )


def _variances(model: Model, visible: Mask, targets: Mask) -> tuple[Floats, Floats]:
    """Return the conditional variance of each cell, and of the mean of each row's targets."""
    K = model.gaussian.covariance
    gaps = np.where(visible, 0.0, np.nan)
    given = Gaussian(np.zeros(len(K)), K).condition(gaps, variances=True, n_threads=model.n_threads)
    # For a contrast c and k = Kc, it is cᵀ(k − k̂), where k̂ extends k's visible cells.
    contrasts = ratio(targets.T, targets.sum(axis=1)).T - ratio(visible.T, visible.sum(axis=1)).T
    k = contrasts @ K
    return given.variances, np.sum(contrasts * (k - model.extend(k + gaps)), axis=1)


def _by_period(excess: Floats) -> Floats:
    """Average each column, leaning on the mean of all where a column has few values."""
    counts = (~np.isnan(excess)).sum(axis=0)
    return ratio(np.nansum(excess, axis=0) + 5 * mean_of(excess.ravel(), 0), counts + 5)
