"""Folds of units. They serve twice: to try candidates on placebos, and to resample the estimate."""

from dataclasses import dataclass

import numpy as np

from ..core.arrays import Indices
from .cells import Mask, any_in, linked
from .design import Design

MANY_TREATED = 20  # from here on, the treated units themselves show how the estimate varies
FOLDS, LEAST_FOLDS = 20, 5
PERIODS_IN_ALL_FOLDS = 4000  # a fold costs the cube of the periods, so a long panel gets fewer
MOST_CELLS_FOR_FINE = 30_000  # twice the folds steady the jackknife, where that is cheap
MOST_TRAINING = 2000  # units; a fold of a larger panel is a random sample
ENOUGH_PLACEBOS = 400


@dataclass(frozen=True, eq=False)
class Fold:
    """The units that a fold keeps, and the placebos that it makes of the others.

    A placebo is a control that shows only the cells that a treated unit has untreated, and whose
    cells in that unit's treated periods are to be predicted.

    Attributes:
        kept: Which units stay in.
        controls: The row of each placebo's control.
        visible, targets: Its cells, as tables of placebos by periods.
    """

    kept: Mask
    controls: Indices
    visible: Mask
    targets: Mask


def donors_of(design: Design) -> Mask:
    """Mark the units that show how untreated outcomes go on into the periods of treatment."""
    first = design.targets.any(axis=0).argmax()
    donors = any_in(design.visible[:, first:], 1) | ~any_in(design.targets, 1)
    return donors if linked(design.visible[donors])[1].all() else np.ones_like(donors)


def is_sampled(training: Mask) -> bool:
    return bool(training.sum() * (1 - 1 / FOLDS) > MOST_TRAINING)


def make_folds(design: Design, training: Mask, seed: int) -> list[Fold]:
    """Leave out each of some groups of units in turn, or sample them. `design` is shuffled.

    The first folds get the placebos, until there are enough.
    """
    units = len(design.units)
    useful = any_in(design.visible[:, any_in(design.targets, 0)], 1)
    count = int(np.clip(PERIODS_IN_ALL_FOLDS // len(design.periods), LEAST_FOLDS, FOLDS))
    if is_sampled(training):
        rng, size = np.random.default_rng(seed), units * MOST_TRAINING // training.sum()
        samples = [rng.permutation(units) < size for _ in range(count)]
    else:
        fine = len(design.cases) >= MANY_TREATED and design.outcome.size <= MOST_CELLS_FOR_FINE
        count = min(2 * count if fine else count, useful.sum())
        groups = np.empty(units, int)  # dealt in turn, so that each has its share of each kind
        groups[np.lexsort([design.targets.any(axis=1), ~useful])] = np.arange(units) % count
        samples = [groups != group for group in range(count if count > 1 else 0)]

    cells = np.hstack([design.visible[design.cases], design.targets[design.cases]])
    packed = np.packbits(cells, axis=1)
    first = np.unique(packed.view(f"V{packed.shape[1]}"), return_index=True)[1]
    shown, hidden = np.hsplit(cells[np.sort(first)], 2)
    each = int(np.clip(ENOUGH_PLACEBOS // useful.sum(), 1, len(first)))  # patterns for a control

    folds, unused, made = [], useful.copy(), 0
    for kept in samples:
        room = ENOUGH_PLACEBOS // 2 if made < ENOUGH_PLACEBOS else 0
        controls = np.repeat(np.flatnonzero(unused & ~kept)[:room], each)
        unused[controls] = False
        known = design.visible[controls] & linked(design.visible[kept & training])[1]
        # Each takes the next pattern, in turn, under which it has cells to show and to predict.
        fits = (known @ shown.T.astype(np.float32) > 0) & (known @ hidden.T.astype(np.float32) > 0)
        turns = (np.arange(len(first)) - made - np.arange(len(controls))[:, None]) % len(first)
        patterns = np.where(fits, turns, len(first)).argmin(axis=1)
        used = fits.any(axis=1)
        visible, targets = (known & table[patterns] for table in (shown, hidden))
        folds.append(Fold(kept, controls[used], visible[used], targets[used]))
        made += used.sum()
    return folds
