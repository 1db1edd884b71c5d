"""Which cells of a table are hidden to choose a model and to measure its error.

They should be as hard to fill as the real gaps, which come in blocks, and where other columns are
high or low. So rows with gaps lend their patterns to rows that resemble them.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ..core.arrays import Floats, Indices
from ..methods.gaussian import fit_gaussian
from .encoding import Encoding
from .frames import Mask

# A fold hides at most these shares of the table's and of a column's cells, so that it stays much
# like the whole table.
_TABLE_SHARE, _COLUMN_SHARE = 0.1, 0.25
# Folds are added until they score this many cells in this many rows, or the work is spent.
_CELLS_WANTED, _ROWS_WANTED = 2000, 400
_MOST_FOLDS, _MOST_WORK = 12, 200_000  # cells, over all folds
# A pattern goes to the best of this many rows. A row that has other gaps takes less of it, so as to
# end with about as many as the lender, but at least this share.
_CANDIDATES, _LEAST_SHARE = 16, 0.35
_LIKENESS = 3  # the weight of the rows' values in that choice, beside their gaps
_MOST_COMPARED = 4_000_000  # cells, in one fold
# In the other rows, this share of the cells is hidden at random. They cover the columns that have
# no gaps, and count for less.
_SCATTERED_SHARE, _SCATTERED_WEIGHT = 0.05, 0.05
_TERMS_TO_MATCH = 40
_STRATA, _LEAST_MASS = 5, 3


class Fold(NamedTuple):
    """Hidden cells and their weights; and for each of their terms, its row, place and cell."""

    rows: Indices
    cols: Indices
    weights: Floats
    term_rows: Indices
    terms: Indices
    cells: Indices


@dataclass(frozen=True, eq=False)
class Holdout:
    """The terms of a table, the limits above its gaps, and its folds.

    A model's predictions are one array: those of each fold's hidden terms, in turn.
    """

    encoding: Encoding
    table: Floats
    upper: Floats | None
    folds: list[Fold]

    @classmethod
    def of(
        cls, encoding: Encoding, table: Floats, upper: Floats | None, rng: np.random.Generator
    ) -> "Holdout":
        first, columns = encoding.starts[:-1], np.flatnonzero(encoding.modelled)
        observed = ~np.isnan(table[:, first[columns]])
        gaps = ~observed if upper is None else ~observed & np.isnan(upper[:, first[columns]])
        folds = []
        for rows, cols, weights in hidden_cells(table, observed, gaps, rng):
            cols = columns[cols]
            widths = np.diff(encoding.starts)[cols]
            cells = np.repeat(np.arange(len(cols)), widths)
            terms = np.arange(len(cells)) + (first[cols] - np.cumsum(widths) + widths)[cells]
            folds.append(Fold(rows, cols, weights, rows[cells], terms, cells))
        return cls(encoding, table, upper, folds)

    @cached_property
    def all(self) -> Fold:
        """The folds as one."""
        offsets = np.cumsum([0] + [len(fold.rows) for fold in self.folds])
        folds = [x._replace(cells=x.cells + at) for x, at in zip(self.folds, offsets, strict=False)]
        return Fold(*map(np.concatenate, zip(*folds, strict=True)))

    @cached_property
    def counts(self) -> Indices:
        """Each column's cells, or 1 for none."""
        gaps = np.count_nonzero(np.isnan(self.table), axis=0)[self.encoding.starts[:-1]]
        return np.asarray(np.maximum(len(self.table) - gaps, 1))

    @cached_property
    def actual(self) -> Floats:
        return self.table[self.all.term_rows, self.all.terms]

    @cached_property
    def weights(self) -> Floats:
        """Of the hidden terms. They sum to 1, and a category counts as much as a number."""
        encoding, share = self.encoding, np.ones(self.table.shape[1])
        for j, category in encoding.levels.items():
            at = encoding.terms(j)
            share[at] = encoding.scale[at] ** 2 / (1 - category.term_shares @ category.term_shares)
        return np.asarray(
            (self.all.weights / self.all.weights.sum())[self.all.cells] * share[self.all.terms]
        )

    @cached_property
    def _bounds(self) -> Floats:
        bounds = self.encoding.encode_limits(self.encoding.bounds)
        for j in self.encoding.levels:
            at = self.encoding.terms(j)
            bounds[:, at] = ([[0], [1]] - self.encoding.center[at]) / self.encoding.scale[at]
        return bounds[:, self.all.terms]

    def clip(self, predicted: Floats) -> Floats:
        return np.asarray(np.clip(predicted, *self._bounds))

    def error(self, predicted: Floats) -> float:
        return math.sqrt(self.weights @ (self.clip(predicted) - self.actual) ** 2)

    def without(self, fold: Fold) -> Floats:
        """Return the table with the fold's cells as gaps."""
        rest = self.table.copy()
        rest[fold.term_rows, fold.terms] = np.nan
        return rest


def hidden_cells(
    table: Floats, observed: Mask, gaps: Mask, rng: np.random.Generator
) -> list[tuple[Indices, Indices, Floats]]:
    """Return each fold's rows, columns and weights. `table` holds the rows' terms."""
    leanings, loadings = _leanings(table, gaps)
    lenders = np.flatnonzero(gaps.any(axis=1) & observed.any(axis=1))
    room = np.count_nonzero(observed, axis=0)
    folds: list[tuple[Indices, Indices, Floats]] = []
    cells = rows = 0
    for _ in range(int(np.clip(_MOST_WORK // max(observed.size, 1), 1, _MOST_FOLDS))):
        if cells >= _CELLS_WANTED and rows >= _ROWS_WANTED:
            break
        copied = np.zeros(observed.shape, bool)
        if len(lenders):
            hosts, hidden = _copy_patterns(observed, gaps, leanings, lenders, rng)
            copied[hosts] = hidden & (np.cumsum(hidden, axis=0) <= np.ceil(_COLUMN_SHARE * room))
        share = _SCATTERED_SHARE if copied.any() else _TABLE_SHARE
        scattered = (rng.random(observed.shape, np.float32) < share) & observed
        scattered[copied.any(axis=1)] = False
        hidden = copied | scattered
        hidden[:, np.count_nonzero(hidden, axis=0) == room] = False
        at, cols = np.nonzero(hidden)
        if len(at):
            counted = copied[at, cols] | (not copied.any())
            folds.append((at, cols, np.where(counted, 1, _SCATTERED_WEIGHT)))
            cells, rows = cells + counted.sum(), rows + len(np.unique(at[counted]))
    if folds and leanings.size:
        _reweigh(folds, gaps, leanings @ loadings)
    return folds


def _reweigh(folds: list[tuple[Indices, Indices, Floats]], gaps: Mask, chances: Floats) -> None:
    """Where gaps are likeliest, few cells are left to hide, so make each of those count for more.

    Each column's rows fall into strata with equally many gaps, which get equal weight.
    """
    rows, cols, weights = map(np.concatenate, zip(*folds, strict=True))
    for j in np.flatnonzero(np.bincount(cols, weights) >= _STRATA * _LEAST_MASS):
        if not gaps[:, j].any():
            continue
        at = np.flatnonzero(cols == j)
        edges = np.quantile(chances[gaps[:, j], j], np.arange(1, _STRATA) / _STRATA)
        strata = np.searchsorted(edges, chances[rows[at], j])
        masses = np.bincount(strata, weights[at], _STRATA)
        wanted = np.bincount(np.searchsorted(edges, chances[gaps[:, j], j]), minlength=_STRATA)
        weights[at] *= (wanted * masses.sum() / wanted.sum() / np.maximum(masses, _LEAST_MASS))[
            strata
        ]
    for _, _, own in folds:
        own[:], weights = weights[: len(own)], weights[len(own) :]


def _copy_patterns(
    observed: Mask, gaps: Mask, leanings: Floats, lenders: Indices, rng: np.random.Generator
) -> tuple[Indices, Mask]:
    """Return distinct rows, and the cells that each hides."""
    m, n = observed.shape
    budget = _TABLE_SHARE * np.count_nonzero(observed)
    size = np.count_nonzero(gaps) / len(lenders)
    count = math.ceil(min(m, 3 * budget / size, _MOST_COMPARED / _CANDIDATES / n))
    lenders = np.resize(rng.permutation(lenders), count)
    candidates = rng.integers(m, size=(count, _CANDIDATES))
    wanted = gaps[lenders].astype(np.float32)
    offered = (observed[candidates].astype(np.float32) @ wanted[:, :, None])[..., 0]
    totals = np.count_nonzero(gaps, axis=1)
    lent = totals[lenders, None]
    others = totals[candidates] - (lent - offered)
    unlike = np.square(leanings[candidates] - leanings[lenders, None]).sum(axis=2)
    cost = np.where(offered > 0, unlike + (others + lent - offered) / (lent + 1), np.inf)
    best = np.arange(count), cost.argmin(axis=1)
    first = np.sort(np.unique(candidates[best], return_index=True)[1])
    hosts, lenders = candidates[best][first], lenders[first]
    share = np.maximum(1 - others[best] / np.maximum(offered[best], 1), _LEAST_SHARE)[first]
    hidden = gaps[lenders] & observed[hosts] & (rng.random((len(hosts), n)) < share[:, None])
    sizes = np.count_nonzero(hidden, axis=1)
    taken = np.cumsum(sizes) - sizes < budget
    return hosts[taken], hidden[taken]


def _leanings(table: Floats, gaps: Mask) -> tuple[Floats, Floats]:
    """Return a few scores for each row, and their loadings on each column's chance of a gap.

    They come from a regression of the gaps on the terms, in the few directions in which it explains
    more than chance would.
    """
    squares = np.nansum(table**2, axis=0)  # large for full columns and common levels
    count = min(_TERMS_TO_MATCH, len(table) // 5, np.count_nonzero(squares))
    fullest = np.argsort(-squares, kind="stable")[:count]
    m, n = len(table), len(fullest)
    if not n or not gaps.any():
        return np.zeros((m, 0)), np.zeros((0, gaps.shape[1]))
    # Filled with means, the terms would give their own gaps away.
    known = table.take(fullest, axis=1)
    known /= np.sqrt(np.nanmean(known**2, axis=0))
    rough = fit_gaussian(known[:: 1 + m // 1000], np.eye(n), n, max_iter=7, n_threads=1)
    known = rough.condition(known, n_threads=1).means
    known -= known.mean(axis=0)
    known /= np.sqrt(np.einsum("ij,ij->j", known, known)) + 1e-300
    marks = gaps - gaps.mean(axis=0)
    marks /= np.sqrt(np.einsum("ij,ij->j", marks, marks)) + 1e-300
    whitening = np.linalg.inv(np.linalg.cholesky(known.T @ known + 0.1 * np.eye(n))).T
    directions, strengths, loadings = np.linalg.svd(
        whitening.T @ (known.T @ marks), full_matrices=False
    )
    chance = (math.sqrt(n) + math.sqrt(np.count_nonzero(gaps.any(axis=0)))) / math.sqrt(m)
    strengths = np.sqrt(np.maximum(strengths[:6] ** 2 - chance**2, 0))
    kept = np.flatnonzero(strengths)
    scores = known @ (whitening @ directions[:, kept] * strengths[kept])
    return scores * (_LIKENESS * math.sqrt(m)), loadings[kept]
