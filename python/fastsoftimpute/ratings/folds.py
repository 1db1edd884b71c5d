"""Ratings that are held out while settings are chosen."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..core.arrays import Floats
from ..core.incomplete import Incomplete

SHARE = 0.1  # of the ratings is held out in each fold,
MOST_HELD_OUT = 500_000  # but more than this many add time and no precision;
LEAST_HELD_OUT = 10_000  # and small sets take as many folds as bring them near this many


class Keys(NamedTuple):
    """A random number for each user and each item, which depends on its id and the seed alone."""

    users: NDArray[np.uint32]
    items: NDArray[np.uint32]


def noise_level(X: Incomplete) -> float:
    """Return what λ should follow as the data change: the spectral norm of unit noise on them.

    That is about √(entries in a row) + √(entries in a column), and so depends little on the rest.
    """
    rows = X.sum_across(np.count_nonzero(np.diff(X.indptr)))[0]
    columns = np.count_nonzero(X.sum_across(np.bincount(X.cols, minlength=X.shape[1])))
    return math.sqrt(X.total_weight()) * float(rows**-0.5 + columns**-0.5)


@dataclass(frozen=True, eq=False)
class Fold:
    """Ratings to fit, and the rest, to predict. It is solved at `scale` times the whole set's λ."""

    train: Incomplete
    scale: float
    rows: NDArray[np.int32]
    cols: NDArray[np.int32]
    values: Floats
    weights: Floats


def make_folds(X: Incomplete, keys: Keys, n_threads: int | None) -> list[Fold]:
    """Hold out disjoint sets of ratings.

    A rating's lot is the product of its user's and its item's random keys, so the folds depend
    neither on the order of the ratings nor on how they are spread over processes.
    """
    count, weight = int(X.sum_across(X.nnz)[0]), X.total_weight()
    share = min(SHARE, MOST_HELD_OUT / count)
    n_folds = min(max(1, int(LEAST_HELD_OUT / (share * count))), round(1 / SHARE))
    lots = np.repeat(keys.users | 1, np.diff(X.indptr)) * (keys.items | 1)[X.cols]
    lots //= np.uint32(share * 2**32)
    folds = []
    for lot in range(n_folds):
        held = np.flatnonzero(lots == lot)
        if 0 < X.sum_across(len(held))[0] < count:
            train = X.take(lots != lot, n_threads)
            rows = (np.searchsorted(X.indptr, held, side="right") - 1).astype(np.int32)
            weights = np.ones(len(held)) if X.weights is None else X.weights[held]
            scale = math.sqrt(train.total_weight() / weight)  # as in noise_level
            folds.append(Fold(train, scale, rows, X.cols[held], X.values[held], weights))
    return folds
