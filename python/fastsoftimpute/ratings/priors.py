"""Ridge regressions of factors on what else is known of a user or an item."""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ..core.arrays import Floats
from .regressions import Reals

Total = Callable[[ArrayLike], Floats]  # adds an array over the processes that hold the rows

BLOCK = 4096  # rows whose temporary arrays stay in cache
FREE = 1e-6  # the ridge of an intercept
RIDGES = 0.1, 1e9
EVIDENCE_STEPS = 12


def directions(factors: Reals) -> Reals:
    """Return the rows scaled to unit length, but for those that are zero."""
    lengths = np.sqrt(np.einsum("ij,ij->i", factors, factors))[:, None]
    return np.asarray(factors / np.where(lengths > 0, lengths, 1))


def evident_ridges(
    design: Reals,
    weights: Floats,
    targets: Reals,
    fixed: Floats,
    groups: NDArray[np.intp],
    total: Total,
) -> tuple[Floats, Floats]:
    """Return `design`'s weighted Gram matrix plus ridges, and the coefficients for `targets`.

    The first columns have the ridges `fixed`. Each of the `groups` of the rest gets the ridge under
    which the targets are likeliest, by MacKay's iteration, so a feature that is noise drops out.
    """
    both = np.zeros((design.shape[1], design.shape[1] + targets.shape[1]))
    for at in range(0, len(design), BLOCK):
        rows = slice(at, at + BLOCK)
        both += (design[rows].T * weights[rows]) @ np.hstack([design[rows], targets[rows]])
    gram, cross = np.hsplit(total(both), [design.shape[1]])
    count, squares = total([weights.sum(), weights @ np.einsum("ij,ij->i", targets, targets)])
    ridges, own = np.concatenate([fixed, np.ones(len(groups))]), slice(len(fixed), None)
    for _ in range(EVIDENCE_STEPS if len(groups) else 0):
        inverse = np.linalg.inv(gram + np.diag(ridges))
        coefficients, used = inverse @ cross, 1 - ridges * inverse.diagonal()
        sizes = (coefficients**2).sum(axis=1)
        error = squares - (coefficients * cross).sum() - ridges @ sizes
        noise = max(error, 0.0) / max(count - used.sum(), 1.0)
        signal = np.maximum(np.bincount(groups, sizes[own]), 1e-100)
        ridges[own] = (noise * np.bincount(groups, used[own]) / signal).clip(*RIDGES)[groups]
    system = gram + np.diag(ridges)
    return system, np.linalg.solve(system, cross)


def cold_map(
    features: Floats, groups: NDArray[np.intp], rows: Reals, counts: Floats, total: Total
) -> Floats:
    """Return the map from `with_ones(features)` to the `rows` of those who have no events yet.

    A row weighs as its `counts`, since a newcomer's future events come from active rows as often.
    """
    events, squares = total([counts.sum(), counts @ counts])
    weights = counts * (events / squares)  # they add up to the effective number of rows
    return evident_ridges(with_ones(features), weights, rows, np.array([FREE]), groups, total)[1]


def with_ones(features: Floats) -> Floats:
    return np.hstack([np.ones((len(features), 1)), features])
