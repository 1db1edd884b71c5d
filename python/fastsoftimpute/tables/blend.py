"""The models that suit a table, and the mix of them that predicts its hidden cells best."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..core.arrays import Floats
from .boosting import MOST_CELLS, Boosted, fit_boosted
from .curves import Variables
from .folds import Holdout
from .gaussians import Normal, NormalFit, cycles, fit_normal, fit_transposed
from .low_rank import LowRank, LowRankFit
from .settings import Settings

Model = LowRank | Normal | Boosted

# What a step of EM may cost, in processor cycles: for a Gaussian at all; for one on the longer
# side; for one with curves, or with logs; and for all columns' features of trees.
MOST_CYCLES, _LONG_SIDE_CYCLES, _CURVES_CYCLES, _TREES_CYCLES = 3e9, 5e7, 3e7, 3e10
# The transposed model fills a row by a regression on all the fitted rows.
_MOST_REGRESSION_CYCLES = 5e10
_CURVES, _LEAST_CURVES_ROWS = 2, 50
_SHARES = 10  # A model's weight is a whole number of tenths.


@dataclass(frozen=True, eq=False)
class Blend:
    """Models by name, with weights that sum to 1."""

    models: dict[str, Model]
    weights: dict[str, float]

    def predict(self, terms: Floats, upper: Floats | None, n_threads: int | None) -> Floats:
        """Return predictions of the gaps' terms. The other cells hold nothing of use."""
        found: dict[Model, Floats] = {}

        def predict(model: Model) -> Floats:
            if isinstance(model, Boosted):
                return model.correct(terms, predict(model.base), n_threads)
            if model not in found:
                found[model] = model.predict(terms, upper, n_threads)
            return found[model]

        return np.asarray(sum(w * predict(self.models[name]) for name, w in self.weights.items()))


class Choice(NamedTuple):
    """The blend, its predictions of hidden cells, each model's error, and the plain Gaussian."""

    blend: Blend
    predicted: Floats
    errors: dict[str, float]
    plain: NormalFit | None


def choose(holdout: Holdout, low_rank: LowRankFit, settings: Settings) -> Choice:
    found: dict[str, tuple[Model, Floats]] = {}
    plain = None
    if settings.automatic and holdout.folds:
        plain = _add_gaussians(holdout, low_rank, settings, found)
    if holdout.upper is None or not found:  # it knows nothing of limits
        found[settings.low_rank_method] = low_rank.model, low_rank.predicted
    names, shares, errors = list(found), np.ones(1), {}
    if holdout.folds:
        errors = {name: holdout.error(predicted) for name, (_, predicted) in found.items()}
        shares = _shares(holdout, np.array([holdout.clip(x) for _, x in found.values()]))
    weights = {names[k]: float(shares[k]) for k in np.argsort(-shares, kind="stable") if shares[k]}
    predicted = np.asarray(sum(weight * found[name][1] for name, weight in weights.items()))
    return Choice(Blend({x: found[x][0] for x in weights}, weights), predicted, errors, plain)


def _add_gaussians(
    holdout: Holdout,
    low_rank: LowRankFit,
    settings: Settings,
    found: dict[str, tuple[Model, Floats]],
) -> NormalFit | None:
    """Add those that are affordable to `found`, and return the plain one."""
    encoding, folds = holdout.encoding, len(holdout.folds)
    table = holdout.table[:, encoding.modelled[encoding.owners]]
    (rows, width), cost = table.shape, cycles(table)
    regressions = np.count_nonzero(~np.isnan(table)) * rows**2 / 16
    if rows < width and cycles(table.T) < MOST_CYCLES and regressions < _MOST_REGRESSION_CYCLES:
        found["transposed gaussian"] = fit_transposed(holdout, low_rank.model.fit, settings)
    if cost * folds > (_LONG_SIDE_CYCLES if found else MOST_CYCLES):
        return None
    plain = best = fit_normal(holdout, Variables.of(encoding, holdout.table), settings)
    found["gaussian"], name = (plain.model, plain.predicted), "gaussian"
    if holdout.upper is not None or encoding.modelled.sum() < 2:
        return plain

    per_term = 1 + _CURVES * encoding.numeric.sum() / width
    curved = cycles(table, per_term) * folds < _CURVES_CYCLES and rows >= _LEAST_CURVES_ROWS
    variables = Variables.of(encoding, holdout.table, logs=True, curves=_CURVES * curved)
    if variables.logs or variables.curves:
        other = fit_normal(holdout, variables, settings)
        other_name = "gaussian with curves" if variables.curves else "gaussian with logs"
        found[other_name] = other.model, other.predicted
        if holdout.error(other.predicted) < holdout.error(plain.predicted):
            best, name = other, other_name

    # A complete table is fitted for the sake of later ones, whose gaps may lie anywhere.
    gaps = np.isnan(holdout.table[:, encoding.starts[:-1]]).any(axis=0) & encoding.modelled
    columns = np.flatnonzero(gaps if gaps.any() else encoding.modelled)
    if len(columns) * cost * min(1, MOST_CELLS / rows) < _TREES_CYCLES:
        boosted, predicted = fit_boosted(holdout, best, columns, settings)
        if boosted.forests:
            found[f"{name} {'and' if 'with' in name else 'with'} trees"] = boosted, predicted
    return plain


def _shares(holdout: Holdout, predictions: Floats) -> Floats:
    """Give out the shares one at a time, each to the model that then lowers the error most."""
    errors = predictions - holdout.actual
    gram = (errors * holdout.weights) @ errors.T
    counts = np.zeros(len(gram))
    for _ in range(_SHARES):
        counts[np.argmin(2 * gram @ counts + np.diag(gram))] += 1
    return counts / _SHARES
