"""A multivariate normal distribution for the rows of a dense table in which NaN marks a gap."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from .. import _core
from ..core.arrays import Floats, as_floats, as_threads


class Conditional(NamedTuple):
    """The gaps of each row, given its observed cells.

    Attributes:
        means: The table, with each gap's expected value.
        variances: Of the same shape, and 0 at observed cells. Empty unless asked for.
        log_density: That of each row's observed cells.
    """

    means: Floats
    variances: Floats
    log_density: Floats


@dataclass(frozen=True, eq=False)
class Gaussian:
    """A mean, a positive definite covariance, and the steps of EM that found them."""

    mean: Floats
    covariance: Floats
    n_iter: int = 0

    def condition(
        self,
        X: ArrayLike,
        *,
        upper: ArrayLike | None = None,
        variances: bool = False,
        n_threads: int | None = None,
    ) -> Conditional:
        """Condition each row on its own cells. A gap lies below its number in `upper`, if finite.

        Rows with one pattern of gaps share a solve, whose size is the number of their gaps or of
        their observed cells, whichever is less.
        """
        rows = as_floats(X, "X"), _optional(upper, "upper")
        return Conditional(
            *_core.condition(*rows, *self._moments(), variances, as_threads(n_threads))
        )

    def _moments(self) -> tuple[Floats, Floats]:
        return as_floats(self.mean, "mean"), as_floats(self.covariance, "covariance")


def fit_gaussian(
    X: ArrayLike,
    prior: ArrayLike,
    prior_weight: float,
    *,
    weights: ArrayLike | None = None,
    upper: ArrayLike | None = None,
    start: Gaussian | None = None,
    fit_mean: bool = True,
    tol: float = 1e-2,
    max_iter: int = 60,
    n_threads: int | None = None,
) -> Gaussian:
    """Fit a Gaussian to the rows of `X` by expectation maximisation.

    The covariance is (Σ w E[(x - mean)(x - mean)ᵀ] + prior_weight · prior) / (Σ w + prior_weight),
    where the expectation includes the covariance of the row's gaps. `upper` is as in `condition`.
    Without a `start`, it begins at the mean 0 and the covariance `prior`. It stops within about
    `tol` standard deviations of the maximum.
    """
    prior = as_floats(prior, "prior")
    start = start or Gaussian(np.zeros(len(prior)), prior)
    rows = as_floats(X, "X"), _optional(upper, "upper"), _optional(weights, "weights")
    belief = prior, prior_weight, not fit_mean
    return Gaussian(
        *_core.fit_gaussian(*rows, *belief, *start._moments(), tol, max_iter, as_threads(n_threads))
    )


def _optional(values: ArrayLike | None, name: str) -> Floats | None:
    return None if values is None else as_floats(values, name)
