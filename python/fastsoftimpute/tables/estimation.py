"""One fit of a Gaussian to a table's variables, at a given weight of the prior."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..core.arrays import Floats, Indices
from ..methods.gaussian import Gaussian, fit_gaussian

# A column that is observed in less than this share of the rows gets a step of its own, while those
# steps' small solves cost less than this many passes over the table, or than this many cycles.
_SPARSE_SHARE, _SPARSE_PASSES, _SPARSE_CYCLES = 0.3, 5, 3e6


def cycles(table: Floats, per_term: float = 1.0) -> float:
    """Return the rough cost of a step of EM, with this many variables for each term."""
    width = per_term * table.shape[1]
    gaps = per_term * np.count_nonzero(np.isnan(table), axis=1) + 0.05 * width
    size = np.minimum(gaps, width - gaps)
    return float(np.sum(size**2 * (3 + size / 8) + width * (10 + width / 6)) + 2 * width**3)


def unit_prior(variables: Floats) -> Floats:
    """Return a covariance without correlations, on the scale of the table."""
    return np.eye(variables.shape[1]) * float(np.nanmean(np.square(variables)))


@dataclass(frozen=True, eq=False)
class Estimator:
    """A table, the limits above its gaps, and a number that the variables of one column share."""

    table: Floats
    upper: Floats | None
    owners: Indices

    def fit(
        self,
        prior: Floats,
        weight: float,
        start: Gaussian | None,
        effort: tuple[float, int],
        n_threads: int | None,
        weights: Floats | None = None,
    ) -> Gaussian:
        """`effort` is EM's tolerance and its most steps. `weights` are the rows'."""

        def em(rows: Indices | slice, start: Gaussian | None, steps: int) -> Gaussian:
            return fit_gaussian(
                self.table[rows],
                prior,
                weight,
                weights=None if weights is None else weights[rows],
                upper=None if self.upper is None else self.upper[rows],
                start=start,
                tol=effort[0],
                max_iter=steps,
                n_threads=n_threads,
            )

        # EM moves a column's regression only the observed share of the way at each step. A step on
        # the rows that hold the column moves it all the way, and has the same fixed point.
        gaussian = em(slice(None), start, effort[1])
        for own, rows in self._sparse * 2:
            if weights is None or np.count_nonzero(weights[rows]) > 1:
                gaussian = _with_regression(gaussian, em(rows, gaussian, 1), own)
        return gaussian

    @cached_property
    def _sparse(self) -> list[tuple[Indices, Indices]]:
        """The variables and the rows of the sparsest columns."""
        known = ~np.isnan(self.table)
        if self.upper is not None:
            known |= np.isfinite(self.upper)
        counts, firsts = (
            np.count_nonzero(known, axis=0),
            np.unique(self.owners, return_index=True)[1],
        )
        sparse = [v for v in firsts.tolist() if 1 < counts[v] < _SPARSE_SHARE * len(known)]
        if not sparse or len(firsts) < 2:
            return []
        budget = max(_SPARSE_PASSES * cycles(self.table), _SPARSE_CYCLES)
        sparse = sorted(sparse, key=lambda v: counts[v])[
            : int(budget / (3 * len(counts) ** 3 + 3e5))
        ]
        return [
            (np.flatnonzero(self.owners == self.owners[v]), np.flatnonzero(known[:, v]))
            for v in reversed(sparse)
        ]


def _with_regression(gaussian: Gaussian, source: Gaussian, own: Indices) -> Gaussian:
    """Return `gaussian` with the law of the variables `own`, given the rest, of `source`."""
    rest, S = np.delete(np.arange(len(source.mean)), own), source.covariance
    slopes = np.linalg.solve(S[np.ix_(rest, rest)], S[np.ix_(rest, own)])
    residual = S[np.ix_(own, own)] - S[np.ix_(own, rest)] @ slopes
    mean, covariance = gaussian.mean.copy(), gaussian.covariance.copy()
    mean[own] = source.mean[own] + (mean - source.mean)[rest] @ slopes
    cross = covariance[np.ix_(rest, rest)] @ slopes
    covariance[np.ix_(rest, own)], covariance[np.ix_(own, rest)] = cross, cross.T
    block = residual + slopes.T @ cross
    covariance[np.ix_(own, own)] = (block + block.T) / 2
    return Gaussian(mean, covariance, gaussian.n_iter)
