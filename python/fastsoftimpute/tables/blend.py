"""The models that suit a table, and the mix of them that predicts its hidden cells best."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ..core.arrays import Floats, Indices
from .boosting import MOST_CELLS, Boosted, fit_boosted
from .curves import Variables
from .estimation import cycles
from .folds import Holdout
from .gaussians import Normal, NormalFit, fit_normal, fit_transposed
from .low_rank import LowRank, LowRankFit, fit_low_rank
from .settings import Settings, side_by_side

Model = LowRank | Normal | Boosted

# What a step of EM may cost, in processor cycles: for a Gaussian at all, and on the longer side;
# for a second one with logs, or with curves; and for all columns' features of trees.
MOST_CYCLES, _LONG_SIDE_CYCLES = 3e9, 5e7
_LOGS_CYCLES, _CURVES_CYCLES, _TREES_CYCLES = 2e8, 6e7, 3e10
# The transposed model fills a row by a regression on all the fitted rows.
_MOST_REGRESSION_CYCLES = 5e10
# With more rows, trees find the curves as well, and sooner.
_CURVES, _CURVES_ROWS = 2, range(50, 2000)
_MOST_CELLS_APART = 1_000_000
_SHARES = 10  # A model's weight is a whole number of tenths.


@dataclass(frozen=True, eq=False)
class Blend:
    """Models by name, with weights that sum to 1."""

    models: dict[str, Model]
    weights: dict[str, float]

    def predict(self, terms: Floats, upper: Floats | None, n_threads: int | None) -> Floats:
        """Return predictions of the gaps' terms. The other cells hold nothing of use."""
        found: dict[Model, Floats] = {}

        # Not recursive: a closure that held itself would keep these arrays until a collection.
        def predict(model: Model) -> Floats:
            base = model.base if isinstance(model, Boosted) else model
            if base not in found:
                found[base] = base.predict(terms, upper, n_threads)
            if isinstance(model, Boosted):
                return model.correct(terms, found[base], n_threads)
            return found[base]

        return np.asarray(sum(w * predict(self.models[name]) for name, w in self.weights.items()))


class Choice(NamedTuple):
    """The blend, its predictions of hidden cells, each model's error, and two of the fits."""

    blend: Blend
    predicted: Floats
    errors: dict[str, float]
    low_rank: LowRankFit
    plain: NormalFit | None


def choose(holdout: Holdout, settings: Settings) -> Choice:
    encoding = holdout.encoding
    table = holdout.table[:, encoding.modelled[encoding.owners]]
    free = settings.automatic and bool(holdout.folds)
    transposed = free and _suits_transposed(table)
    budget = _LONG_SIDE_CYCLES if transposed else MOST_CYCLES
    variables = _variables(holdout, table, budget) if free else {}

    # A small table's fits are too short to share, so each takes a thread of its own.
    apart = bool(variables) and table.size < _MOST_CELLS_APART
    own = settings.with_one_thread() if apart else settings
    tasks: list[Callable[[], Any]] = [partial(fit_low_rank, holdout, own, rough=bool(variables))]
    tasks += [partial(fit_normal, holdout, x, own) for x in variables.values()]
    low_rank, *fits = side_by_side(lambda task: task(), tasks, settings.n_threads if apart else 1)
    normals: dict[str, NormalFit] = dict(zip(variables, fits, strict=True))

    found: dict[str, tuple[Model, Floats]] = {k: (x.model, x.predicted) for k, x in normals.items()}
    if transposed:
        found["transposed gaussian"] = fit_transposed(holdout, low_rank.model.fit, settings)
    if normals and len(columns := _columns_for_trees(holdout, table)):
        name = min(normals, key=lambda name: holdout.error(normals[name].predicted))
        boosted, predicted = fit_boosted(holdout, normals[name], columns, settings)
        if boosted.forests:
            found[f"{name} {'and' if 'with' in name else 'with'} trees"] = boosted, predicted
    if holdout.upper is None or not found:  # it knows nothing of limits
        found[settings.low_rank_method] = low_rank.model, low_rank.predicted

    names, shares, errors = list(found), np.ones(1), {}
    if holdout.folds:
        errors = {name: holdout.error(predicted) for name, (_, predicted) in found.items()}
        shares = _shares(holdout, np.array([holdout.clip(x) for _, x in found.values()]))
    weights = {names[k]: float(shares[k]) for k in np.argsort(-shares, kind="stable") if shares[k]}
    predicted = np.asarray(sum(weight * found[name][1] for name, weight in weights.items()))
    blend = Blend({name: found[name][0] for name in weights}, weights)
    return Choice(blend, predicted, errors, low_rank, normals.get("gaussian"))


def _suits_transposed(table: Floats) -> bool:
    rows, width = table.shape
    regressions = np.count_nonzero(~np.isnan(table)) * rows**2 / 16
    return bool(
        rows < width and regressions < _MOST_REGRESSION_CYCLES and cycles(table.T) < MOST_CYCLES
    )


def _variables(holdout: Holdout, table: Floats, budget: float) -> dict[str, Variables]:
    """Return those of each Gaussian over the columns that is affordable, by its name."""
    encoding, folds, (rows, width) = holdout.encoding, len(holdout.folds), table.shape
    if (cost := cycles(table) * folds) > budget:
        return {}
    found = {"gaussian": Variables.of(encoding, holdout.table)}
    if holdout.upper is None and encoding.modelled.sum() > 1 and cost < _LOGS_CYCLES:
        per_term = 1 + _CURVES * encoding.numeric.sum() / width
        curved = rows in _CURVES_ROWS and cycles(table, per_term) * folds < _CURVES_CYCLES
        other = Variables.of(encoding, holdout.table, logs=True, curves=_CURVES * curved)
        if other.logs or other.curves:
            found["gaussian with curves" if other.curves else "gaussian with logs"] = other
    return found


def _columns_for_trees(holdout: Holdout, table: Floats) -> Indices:
    """Return those with gaps; or all of a complete table, which is fitted for later ones."""
    encoding = holdout.encoding
    gaps = (holdout.counts < len(table)) & encoding.modelled
    columns = np.flatnonzero(gaps if gaps.any() else encoding.modelled)
    cost = len(columns) * cycles(table[:MOST_CELLS])
    useful = holdout.upper is None and encoding.modelled.sum() > 1
    return columns if useful and cost < _TREES_CYCLES else columns[:0]


def _shares(holdout: Holdout, predictions: Floats) -> Floats:
    """Give out the shares one at a time, each to the model that then lowers the error most."""
    errors = predictions - holdout.actual
    gram = (errors * holdout.weights) @ errors.T
    counts = np.zeros(len(gram))
    for _ in range(_SHARES):
        counts[np.argmin(2 * gram @ counts + np.diag(gram))] += 1
    return counts / _SHARES
