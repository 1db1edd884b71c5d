"""Which cells of a table are hidden while λ is chosen."""

import math

import numpy as np
from numpy.typing import NDArray

Mask = NDArray[np.bool_]

# A fold hides at most one cell in this many, so that it stays much like the whole table.
PARTS = 10
# Folds are added until this many cells are scored. The error curve is then known to about 0.1%,
# since its points share their noise.
CELLS_WANTED = 5000
MOST_FOLDS = 20
# Copied gaps stand for the real ones if they make up this share of the gaps in their new rows.
LEAST_FIDELITY = 0.75
# Gaps in fewer rows than this say little about those that new rows will have.
LEAST_DONORS, LEAST_DONOR_SHARE = 10, 0.02


def hidden_cells(observed: Mask, rng: np.random.Generator) -> list[NDArray[np.intp]]:
    """Return, for each fold, the flat positions of the cells that it hides.

    Gaps that come in blocks are harder to fill than scattered ones, and want a larger λ. So where
    the table has enough nearly complete rows, they are given the gaps of other rows. Otherwise,
    the cells are drawn at random.
    """
    return _copied_gaps(observed, rng) or _scattered(observed, rng)


def _scattered(observed: Mask, rng: np.random.Generator) -> list[NDArray[np.intp]]:
    cells = np.flatnonzero(observed)
    if len(cells) < 2:
        return []
    parts = min(PARTS, len(cells))
    size = len(cells) // parts
    count = min(MOST_FOLDS, math.ceil(CELLS_WANTED / size))
    folds: list[NDArray[np.intp]] = []
    while len(folds) < count:  # no cell is hidden twice before each has been once
        more = min(parts, count - len(folds))
        folds += list(rng.choice(cells, (more, size), replace=False))
    return [np.sort(fold) for fold in folds]


def _copied_gaps(observed: Mask, rng: np.random.Generator) -> list[NDArray[np.intp]]:
    m, n = observed.shape
    counts = np.count_nonzero(observed, axis=1)
    donors = np.flatnonzero((counts > 0) & (counts < n))
    if len(donors) < max(LEAST_DONORS, LEAST_DONOR_SHARE * m):
        return []
    # The fullest third of the rows, with those that tie with them.
    hosts = np.flatnonzero(counts >= np.quantile(counts[counts > 0], 2 / 3))
    budget = counts.sum() / PARTS
    folds: list[NDArray[np.intp]] = []
    copied = own = scored = 0
    while len(folds) < MOST_FOLDS and scored < CELLS_WANTED:
        rows = rng.choice(hosts, min(len(hosts) // 3, m // 5 + 1), replace=False)
        gaps = ~observed[rng.choice(donors, len(rows))]
        hidden = gaps & observed[rows]
        sizes = np.count_nonzero(hidden, axis=1)
        # Each row weighs as much as it adds to the score.
        copied += sizes @ np.count_nonzero(gaps, axis=1)
        own += sizes @ np.count_nonzero(~gaps & ~observed[rows], axis=1)
        at, cols = np.nonzero(hidden[np.cumsum(sizes) - sizes < budget])
        folds.append(np.sort(rows[at] * n + cols))
        scored += len(at)
    faithful = copied >= LEAST_FIDELITY * (copied + own)
    return [fold for fold in folds if len(fold)] if faithful else []
