"""How far a fill may lie from the truth, learnt from the hidden cells.

A gap's error is its spread, which says how much its row tells, times a number from its column's own
distribution. That is kept as quantiles at evenly spaced normal scores.
"""

from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

from ..core.arrays import Floats, Indices
from .folds import Holdout
from .gaussians import Normal, NormalFit

SCORES = np.linspace(-6, 6, 121)
LEVELS = np.array([NormalDist().cdf(z) for z in SCORES])
# A column with fewer hidden cells, or in a wider table, takes the shape of all columns' errors, and
# a size that is drawn towards theirs by this many cells.
_OWN_CELLS, _OWN_COLUMNS, _PRIOR_CELLS = 80, 500, 10
_DOUBT = 0.6
_LEAST_SPREAD, _LEAST_WIDENING = 1e-12, 0.25


@dataclass(frozen=True, eq=False)
class Calibration:
    """For each column a row of `quantiles`, which `shapes` names, and a factor on it.

    Attributes:
        normal: The plain Gaussian, which gives the spreads. Without one, they fall from a column's
            `deviations` towards `share` of them as a row has more cells.
        trends: Rows of the columns' usual fills, and of how fast errors grow with the fill.
        smearing: What turns a predicted logarithm into the logarithm of the expected value.
    """

    normal: Normal | None
    deviations: Floats
    share: float
    trends: Floats
    quantiles: Floats
    shapes: Indices
    factors: Floats
    smearing: Floats

    @classmethod
    def of(
        cls, holdout: Holdout, predicted: Floats, plain: NormalFit | None, n_threads: int | None
    ) -> "Calibration":
        encoding, hidden = holdout.encoding, holdout.all
        count, first = len(encoding.modelled), encoding.starts[:-1]
        numbers = encoding.numeric[encoding.owners[hidden.terms]]
        cols, weights = hidden.cols[hidden.cells[numbers]], hidden.weights[hidden.cells[numbers]]
        residuals = (holdout.actual - holdout.clip(predicted))[numbers]
        deviations = np.sqrt(np.nansum(holdout.table**2, axis=0) / holdout.counts[encoding.owners])
        deviations = np.maximum(deviations, _LEAST_SPREAD)
        share = min(1.0, holdout.error(predicted) / holdout.error(0 * predicted))
        parts = []
        for k, fold in enumerate(holdout.folds):
            rows, places = np.unique(fold.term_rows, return_inverse=True)
            upper = None if holdout.upper is None else holdout.upper[rows]
            found = _spreads(
                plain and plain.folds[k],
                deviations,
                share,
                holdout.without(fold)[rows],
                upper,
                n_threads,
            )
            parts.append(found[places, fold.terms])
        ratios = residuals / np.concatenate(parts)[numbers]

        masses = np.bincount(cols, weights, count)
        fills = holdout.clip(predicted)[numbers] / deviations[hidden.terms[numbers]]
        trends = _trends(cols, weights, fills, np.abs(ratios), count)
        ratios /= _widening(trends[:, cols], fills)
        sizes = np.bincount(cols, weights * np.abs(ratios), count)
        usual = sizes.sum() / masses.sum() if sizes.any() else 1.0
        factors = (sizes + _PRIOR_CELLS * usual) / (masses + _PRIOR_CELLS)
        ratios /= factors[cols]
        # A size that few cells gave is itself uncertain, and the models were chosen on those cells.
        effective = masses**2 / (np.bincount(cols, weights**2, count) + _LEAST_SPREAD)
        factors *= 1 + _DOUBT / np.sqrt(effective + _PRIOR_CELLS)
        quantiles, shapes = [_quantiles(ratios, weights)], np.zeros(count, np.intp)
        for j in np.flatnonzero((masses >= _OWN_CELLS) & (count <= _OWN_COLUMNS)).tolist():
            shapes[j] = len(quantiles)
            quantiles.append(_quantiles(ratios[cols == j], weights[cols == j]))

        # Duan's estimate, which a few wild misses must not carry away.
        growth = np.exp(
            np.clip(residuals * encoding.scale[first[cols]] * encoding.logged[cols], -3, 3)
        )
        smearing = np.log(
            (np.bincount(cols, weights * growth, count) + _PRIOR_CELLS) / (masses + _PRIOR_CELLS)
        )
        normal = plain and plain.model
        return cls(
            normal, deviations, share, trends, np.array(quantiles), shapes, factors, smearing
        )

    def spreads(
        self,
        terms: Floats,
        upper: Floats | None,
        fills: Floats,
        cols: Indices,
        n_threads: int | None,
    ) -> Floats:
        """`fills` are the predictions of `terms`, and `cols` names each term's column."""
        spreads = _spreads(self.normal, self.deviations, self.share, terms, upper, n_threads)
        return spreads * _widening(self.trends[:, cols], np.nan_to_num(fills) / self.deviations)

    def quantile(self, cols: Indices, levels: Floats | float) -> Floats:
        """Return the error, in spreads, under which this share of a column's errors lies."""
        places = np.interp(levels, LEVELS, np.arange(len(LEVELS)))
        low = np.minimum(places, len(LEVELS) - 2).astype(np.intp)
        below, above = (self.quantiles[self.shapes[cols], at] for at in (low, low + 1))
        return np.asarray((below + (places - low) * (above - below)) * self.factors[cols])

    def level(self, cols: Indices, errors: Floats) -> Floats:
        """The inverse of `quantile`."""
        levels, shapes = np.empty(len(cols)), self.shapes[cols]
        for shape in np.unique(shapes):
            at = shapes == shape
            levels[at] = np.interp(
                errors[at] / self.factors[cols[at]], self.quantiles[shape], LEVELS
            )
        return levels


def _spreads(
    normal: Normal | None,
    deviations: Floats,
    share: float,
    terms: Floats,
    upper: Floats | None,
    n_threads: int | None,
) -> Floats:
    if normal:
        return np.maximum(normal.spreads(terms, upper, n_threads), _LEAST_SPREAD)
    known = np.count_nonzero(~np.isnan(terms), axis=1, keepdims=True)
    return np.maximum(deviations * np.sqrt(share**2 + (1 - share**2) / (1 + known)), _LEAST_SPREAD)


def _trends(cols: Indices, weights: Floats, fills: Floats, sizes: Floats, count: int) -> Floats:
    """Return each column's mean fill, and the slope of its errors' relative size on the fill."""

    def total(values: Floats) -> Floats:
        return np.asarray(np.bincount(cols, weights * values, count), np.float64)

    masses = total(np.ones(len(cols))) + _LEAST_SPREAD
    centres, usual = total(fills) / masses, total(sizes) / masses + _LEAST_SPREAD
    offsets = fills - centres[cols]
    return np.array([centres, total(offsets * sizes) / usual / (total(offsets**2) + _PRIOR_CELLS)])


def _widening(trends: Floats, fills: Floats) -> Floats:
    return np.asarray(np.maximum(1 + trends[1] * (fills - trends[0]), _LEAST_WIDENING))


def _quantiles(errors: Floats, weights: Floats) -> Floats:
    """Return quantiles at `SCORES`. Beyond the errors that were seen, the tails are normal."""
    if not len(errors):
        return SCORES
    order = np.argsort(errors)
    errors, weights = errors[order], weights[order]
    # The k-th of n errors is exceeded by a new one with the chance (n + 1 - k) / (n + 1).
    scores = np.interp(
        (np.cumsum(weights) + (1 - weights) / 2) / (weights.sum() + 1), LEVELS, SCORES
    )
    tails = (SCORES - np.clip(SCORES, scores[0], scores[-1])) * np.sqrt(np.mean(errors**2))
    return np.asarray(np.interp(SCORES, scores, errors) + tails)
