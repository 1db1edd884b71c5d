"""Tries the candidates on the folds' placebos, and weighs them by their errors."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from ..core.arrays import Floats, Indices
from ..selection.search import Patience, Search, Trial, geometric
from .cells import Mask
from .design import Design
from .folds import Fold
from .models import Candidate, Factors, Nuclear, Prior, Shrunk, Training

PRIORS: tuple[Prior, ...] = "stationary", "walk", "drift", "noise"
STRENGTHS = 30, 6, 1.2, 0.25, 0.05, 0.01, 0.002
MOST_FACTORS = 12
LEAST_WEIGHT = 0.02  # of the largest; a candidate below it is dropped
BELIEVED = 1.01, 1.07  # multiples of the least loss, between which belief in a factor model fades
SELECTED = 1, 2  # standard deviations, between which a shift passes from chance to selection


class Placebos(NamedTuple):
    """Predictions for controls that were left out, as tables of placebos by periods.

    Attributes:
        controls: The row of each one's control.
        visible: The cells that it showed.
        errors: NaN but in the cells that were predicted.
    """

    controls: Indices
    visible: Mask
    errors: Floats


class Choice(NamedTuple):
    """The outcome of the search.

    Attributes:
        candidates: Those that are worth trying on a similar design.
        weights: Each model's part in the counterfactual.
        placebos: Each is predicted with weights that its own control had no say in.
    """

    candidates: list[Candidate]
    weights: dict[Candidate, float]
    placebos: Placebos


def weigh(
    trainings: dict[Fold, Training],
    whole: Training,
    adjusted: Floats,
    design: Design,
    nuclear: bool,
    candidates: Sequence[Candidate] | None,
) -> Choice:
    """Weigh `candidates`, or those that a search finds. Under `nuclear` the best takes all."""
    folds = list(trainings)
    if not folds:  # with one control there is nothing to choose by
        plain = Nuclear(whole.lambda_max) if nuclear else Factors(0)
        only, nothing = candidates[0] if candidates else plain, adjusted[:0]
        return Choice([only], {only: 1.0}, Placebos(np.zeros(0, int), nothing > 0, nothing))
    controls = np.concatenate([fold.controls for fold in folds])
    visible = np.vstack([fold.visible for fold in folds])
    targets = np.vstack([fold.targets for fold in folds])
    rows = np.nonzero(targets)[0]
    damping = whole.volatility(np.where(visible, adjusted[controls], np.nan))[rows] ** -0.5
    owners = np.unique(controls, return_inverse=True)[1][rows]
    errors: dict[Candidate, Floats] = {}

    def means(cells: Floats) -> Floats:
        return np.bincount(rows, cells) / np.bincount(rows)

    def losses_of(cells: Floats) -> Floats:
        """Each control's squared errors: in the cells, and in their mean, as both are reported."""
        return np.asarray(np.bincount(owners, damping * (cells**2 + means(cells)[rows] ** 2)))

    def fit(candidate: Candidate, fold: Fold, _: Floats | None) -> Floats:
        actual = adjusted[fold.controls]
        predicted = candidate(trainings[fold]).predict(np.where(fold.visible, actual, np.nan))
        return (actual - predicted)[fold.targets]

    def record(trial: Trial[Candidate, Floats]) -> dict[str, float]:
        errors[trial.candidate] = np.concatenate(trial.models)
        return {}

    search = Search(folds, fit, lambda parts: float(losses_of(np.concatenate(parts)).sum()), record)
    families = [(candidates, len(candidates))] if candidates else _families(whole, nuclear)
    for family, patience in families:
        search.run(family, Patience(patience, fall=0.002))

    table = np.array(list(errors.values()))
    losses = np.array([losses_of(cells) for cells in table])
    totals, count = losses.sum(axis=1, keepdims=True), losses.shape[1]
    shares = _weights(totals, count, nuclear)[:, 0]
    weights = {x: float(share) for x, share in zip(errors, shares, strict=True) if share}
    blind = np.sum(_weights(totals - losses, count - 1, nuclear)[:, owners] * table, axis=0)
    worthy = list(weights)

    # Where a factor model holds, treatment may follow the loadings. Shrinking then biases every
    # treated unit the same way, which no placebo on controls can show.
    loss_of = dict(zip(errors, totals[:, 0], strict=True))
    factors = [x for x in errors if isinstance(x, Factors)]
    best = min(factors, key=loss_of.__getitem__, default=Factors(0))
    if best.rank and (belief := np.interp(loss_of[best], totals.min() * np.r_[BELIEVED], [1, 0])):
        worthy = list(dict.fromkeys([*worthy, best]))
        free = Factors(best.rank, free=True)
        search.visit(free)
        shift = _shift(whole, adjusted, design, weights, free, means(errors[free] - blind))
        share = float(belief * np.interp(shift, SELECTED, [0, 1]))
        if share > 0:
            weights = {x: w * (1 - share) for x, w in weights.items() if share < 1} | {free: share}
            blind += share * (errors[free] - blind)

    found = np.full(targets.shape, np.nan)
    found[targets] = blind
    return Choice(worthy, weights, Placebos(controls, visible, found))


def _families(whole: Training, nuclear: bool) -> Iterator[tuple[Iterable[Candidate], int]]:
    """Yield each family from simple to flexible, and how many steps it may fail to improve."""
    if nuclear:
        yield map(Nuclear, geometric(whole.lambda_max, 0.6, 1e-3)), 3
        return
    yield map(Nuclear, geometric(0.4 * whole.lambda_max, 0.35, 0.01)), 1
    yield map(Factors, range(min(MOST_FACTORS, min(whole.residuals.shape) // 2) + 1)), 2
    for prior in PRIORS:
        yield [Shrunk(prior, strength) for strength in STRENGTHS], 2


def _weights(losses: Floats, controls: int, best_only: bool) -> Floats:
    """Turn each column of the candidates' losses into weights.

    They go as the loss to the power −controls / 3. A Gaussian likelihood in which each control
    counts once would have −controls / 2, which trusts the winner more than its noise allows.
    """
    if best_only:
        return np.asarray(np.arange(len(losses))[:, None] == losses.argmin(axis=0), float)
    logs = np.log(np.maximum(losses, np.finfo(float).tiny))
    weights = np.exp(-controls / 3 * (logs - logs.min(axis=0)))
    weights[weights < LEAST_WEIGHT] = 0
    return np.asarray(weights / weights.sum(axis=0))


def _shift(
    whole: Training,
    adjusted: Floats,
    design: Design,
    weights: dict[Candidate, float],
    free: Factors,
    in_placebos: Floats,
) -> float:
    """Return by how many standard deviations free loadings move the average counterfactual.

    `in_placebos` has that move for each placebo, and so gives its size for units drawn at random.
    """
    rows, targets = adjusted[design.cases], design.targets[design.cases]
    blend = sum(weight * candidate(whole).predict(rows) for candidate, weight in weights.items())
    square = np.mean((free(whole).predict(rows) - blend)[targets]) ** 2
    variance = np.mean(in_placebos**2) * np.sum(targets.sum(axis=1) ** 2) / targets.sum() ** 2
    return float(np.sqrt(square / variance)) if variance else 0.0
