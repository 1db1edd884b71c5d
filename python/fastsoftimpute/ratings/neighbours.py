"""For each item, the items that share most users with it.

Low rank cannot hold what a handful of users know about two rare items, and this can.
"""

import numpy as np

from .. import _core
from ..core.arrays import as_threads
from ..core.incomplete import Incomplete
from ..distributed.collective import gather
from .folds import Keys
from .matrices import column_counts, row_counts
from .rows import entries_of
from .scoring import Neighbours

MOST_NEIGHBOURS = 200  # of an item,
MOST_IN_ALL = 20_000_000  # and of all items together
LONGEST_HISTORY = 150  # a longer one is sampled: it costs the square of its length
MOST_CHOICES = 10_000_000  # with more, the users are sampled


def find_neighbours(X: Incomplete, keys: Keys, n_threads: int | None) -> Neighbours:
    """Return the largest of S[j, k] = Σ_u 1 / √(n_u n_j n_k), over the users who chose both.

    The n are counts of choices. S is scaled so that a typical choice's best neighbour has 1.
    """
    sample = _sample(X, keys, n_threads)
    counts = column_counts(sample)
    scales = np.maximum(counts, 1) ** -0.5
    starts, columns, values = _core.cooccurrence(
        sample._observed,
        np.maximum(row_counts(sample), 1) ** -0.5,
        scales,
        scales,
        min(MOST_NEIGHBOURS, MOST_IN_ALL // X.shape[1] + 1),
        as_threads(n_threads),
    )
    if len(values):
        some = np.diff(starts) > 0
        values /= np.average(np.maximum.reduceat(values, starts[:-1][some]), weights=counts[some])
    return Neighbours(starts, columns, values)


def is_sampled(X: Incomplete) -> bool:
    return _share_of_users(X) < 1


def _share_of_users(X: Incomplete) -> float:
    size = X.sum_across(np.minimum(np.diff(X.indptr), LONGEST_HISTORY).sum())[0]
    return float(MOST_CHOICES / max(size, 1))


def _sample(X: Incomplete, keys: Keys, n_threads: int | None) -> Incomplete:
    """Return a bounded sample of every process's choices, whichever way they are spread."""
    lengths = np.diff(X.indptr)
    users = np.flatnonzero(keys.users < 2.0**32 * _share_of_users(X))
    counts = lengths[users]
    cols = X.cols[entries_of(X.indptr, users)[1]] if len(users) < len(lengths) else X.cols
    # Other bits than those that pick the folds and the users.
    lots = np.repeat(keys.users[users] * np.uint32(0x9E3779B1) | 1, counts) * (keys.items | 1)[cols]
    bars = (2**32 - 1) * np.minimum(1, LONGEST_HISTORY / np.maximum(counts, 1))
    kept = lots <= np.repeat(bars.astype(np.uint32), counts)
    rows = np.repeat(np.arange(len(users), dtype=np.int32), counts)
    parts = gather(X.comm, (len(users), rows[kept], cols[kept]))
    firsts = np.cumsum([0, *(part[0] for part in parts)], dtype=np.int32)
    rows = np.concatenate([part[1] + first for part, first in zip(parts, firsts, strict=False)])
    cols, shape = np.concatenate([part[2] for part in parts]), (int(firsts[-1]), X.shape[1])
    return Incomplete.from_triplets(rows, cols, np.ones(len(rows)), shape, n_threads=n_threads)
