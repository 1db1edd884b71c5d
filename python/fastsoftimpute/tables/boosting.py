"""Boosted trees that correct a Gaussian's fills, one set for each column.

A cell's features are the Gaussian's prediction of it, and the rest of its row filled without it.
So an observed cell, from which the trees learn, looks to them just as a gap does.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from .. import _core
from ..core.arrays import Floats, Indices
from .folds import Holdout
from .gaussians import Normal, NormalFit
from .settings import Settings, side_by_side

_BOOSTERS, _DEPTH, _RATE, _ROUNDS = 4, 5, 0.15, 150
# Trees learn from this many observed cells of a column, and are kept if they remove this share of
# the squared error. Less than that is mostly the luck of stopping at the best round.
_LEAST_CELLS, MOST_CELLS = 60, 20_000
_LEAST_GAIN = 0.003


@dataclass(frozen=True, eq=False)
class Forest:
    """The trees of the terms from `start` up to `stop`, as the engine keeps them."""

    start: int
    stop: int
    boosters: int
    features: NDArray[np.int32]
    thresholds: Floats
    leaves: Floats

    def correction(self, filled: Floats, parts: NDArray[np.int32] | None = None) -> Floats:
        trees = self.boosters, self.features, self.thresholds, self.leaves
        return _core.predict_trees(_features(filled, self.start), parts, *trees)


@dataclass(frozen=True, eq=False)
class Boosted:
    base: Normal
    forests: list[Forest]

    def predict(self, terms: Floats, upper: Floats | None, n_threads: int | None) -> Floats:
        return self.correct(terms, self.base.predict(terms, upper, n_threads), n_threads)

    def correct(self, terms: Floats, filled: Floats, n_threads: int | None) -> Floats:
        """Return the fills of `base`, with the trees' corrections."""
        corrected = filled.copy()

        def add(forest: Forest) -> None:
            rows = np.flatnonzero(np.isnan(terms[:, forest.start]))
            corrected[rows, forest.start : forest.stop] += forest.correction(filled[rows])

        side_by_side(add, self.forests, n_threads if len(terms) > 200 else 1)
        return corrected


def fit_boosted(
    holdout: Holdout, base: NormalFit, columns: Indices, settings: Settings
) -> tuple[Boosted, Floats]:
    """Return the model, and hidden cells as predicted by the boosters that did not see them."""
    table, model = holdout.table, base.model
    variables = model.variables.from_terms(table)
    order = np.random.default_rng(settings.seed).permutation(len(table))
    parts = (np.argsort(order) % _BOOSTERS).astype(np.int32)

    def grow(j: int) -> Forest | None:
        at = holdout.encoding.terms(j)
        rows = order[~np.isnan(table[order, at.start])][:MOST_CELLS]
        if len(rows) < _LEAST_CELLS:
            return None
        others = variables[rows]
        others[:, holdout.encoding.owners[model.variables.sources] == j] = np.nan
        filled = model.predict_from(others, None, 1)
        residuals = table[rows, at] - filled[:, at]
        size = float(np.sqrt(np.mean(np.square(residuals)))) or 1.0  # the engine takes float32
        features, thresholds, leaves = _core.boost(
            _features(filled, at.start),
            residuals / size,
            parts[rows],
            *(_BOOSTERS, _DEPTH, _RATE, _ROUNDS, _LEAST_GAIN, settings.seed + j),
        )
        forest = Forest(int(at.start), int(at.stop), _BOOSTERS, features, thresholds, leaves * size)
        return forest if len(leaves) else None

    forests = [x for x in side_by_side(grow, columns.tolist(), settings.n_threads) if x]
    predicted = []
    for fold, normal in zip(holdout.folds, base.folds, strict=True):
        rows, places = np.unique(fold.term_rows, return_inverse=True)
        filled = normal.predict(holdout.without(fold)[rows], None, settings.n_threads)
        corrected = filled.copy()
        for forest in forests:
            at = places[fold.terms == forest.start]
            corrected[at, forest.start : forest.stop] += forest.correction(
                filled[at], parts[rows[at]]
            )
        predicted.append(corrected[places, fold.terms])
    return Boosted(model, forests), np.concatenate(predicted)


def _features(filled: Floats, first: int) -> Floats:
    """Put the column's own prediction first, where every tree sees it."""
    return np.roll(filled, -first, axis=1)
