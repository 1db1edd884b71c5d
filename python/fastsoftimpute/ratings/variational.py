"""Variational Bayes for ratings, with a prior mean that is linear in what else is known.

A rating is a_i · b_j plus noise, where a_i = (factors, offset, 1) and b_j = (factors, 1, offset).
Each coordinate of a_i is normal about a linear function of the user's choice factors, activity and
features, and b_j likewise. The posterior is taken as independent normals. A sweep updates the
users' means and variances, then the items', and learns the priors and the noise from them.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .. import _core
from ..core.arrays import Floats
from ..core.fit import Fit
from ..core.incomplete import Incomplete
from ..distributed.collective import gather, sum_across
from .matrices import revalued, transposed
from .priors import BLOCK, FREE, Total, cold_map, evident_ridges, with_ones
from .rating_models import Known, RatingModel, VariationalRatings
from .regressions import Reals, Regressions

STEPS = 2  # of conjugate gradients in a half sweep
RIDGE = 1.0  # on the coefficients of choice factors, which are scaled to unit length
FIRST_VARIANCE, LEAST_VARIANCE = 1e-4, 1e-8  # of the ratings' own
LEAST_EFFECT = 0.01  # a factor that moves ratings by less than this share of the noise is dropped
ROUND, MOST_ROUNDS = 5, 20  # the sweeps in a round, after which factors are dropped
LEAST_GAIN, SETTLED_NOISE = 2e-3, 0.03  # relative changes over a round


class Units(NamedTuple):
    """The ratings' mean and standard deviation."""

    center: float
    spread: float

    @classmethod
    def of(cls, X: Incomplete) -> "Units":
        count, total = X.sum_across([X.nnz, X.values.sum()])
        blocks = (X.values[at : at + 2**15] - total / count for at in range(0, X.nnz, 2**15))
        squares = X.sum_across(sum(block @ block for block in blocks))[0]
        return cls(float(total / count), math.sqrt(squares / count) or 1.0)


class Posterior(NamedTuple):
    """Where a run starts and ends, in the units of standardised ratings."""

    users: Reals
    items: Reals
    noise: float
    variances: tuple[Floats | None, Floats | None] = None, None  # each side's, about its prior mean


class _Side:
    """The posterior and the prior of the users, or of the items. Coordinate `one` is held at 1."""

    def __init__(
        self,
        X: Incomplete,
        known: Known,
        groups: NDArray[np.intp],
        means: Reals,
        one: int,
        total: Total,
        columns_across: Any,
    ) -> None:
        self.X, self.known, self.groups, self.one, self.total = X, known, groups, one, total
        self.means, self._across = means.astype(np.float32), columns_across
        self.variances: Reals = np.zeros_like(self.means)
        self.seen = (known.counts > 0).astype(np.float64)
        self._seen = self.seen.astype(np.float32)
        self.count = total(self.seen.sum())[0]

    def scales(self) -> Floats:
        """Return how much a unit of each coordinate on the other side moves a typical rating."""
        squares = self.total(np.einsum("i,it,it->t", self.known.counts, self.means, self.means))
        return np.sqrt(squares / self.total(self.known.counts.sum()) + LEAST_VARIANCE)

    def begin(self, scales: Floats, prior_variances: Floats | None) -> None:
        design = self.known.design()
        fixed = np.full(design.shape[1] - len(self.groups), RIDGE)
        fixed[0] = FREE
        targets = self.means * scales
        system = evident_ridges(design, self.seen, targets, fixed, self.groups, self.total)[0]
        self._design = design.astype(np.float32)
        self._solver, inverse = np.empty_like(self._design), np.linalg.inv(system)
        for at in range(0, len(design), BLOCK):
            self._solver[at : at + BLOCK] = design[at : at + BLOCK] @ inverse
        self._solver *= self._seen[:, None]
        self._learn_prior()
        if prior_variances is None:  # the start is shrunk, so its spread is too small
            prior_variances = 1.5 * self.mean(self.means**2) + FIRST_VARIANCE
        self.prior_variances = prior_variances

    def update(self, other: "_Side", noise: float, n_threads: int | None) -> float:
        """Return the expected loss before the update."""
        problem = Regressions(other.means, other.variances, self.prior, self.precision(noise))
        solved = problem.solve(self.X, n_threads, self.means, STEPS, noise, self._across)
        self.means, self.variances = solved.rows, solved.variances
        self.variances *= noise
        self._learn_prior()
        return solved.loss

    def precision(self, noise: float) -> Floats:
        precision = noise / self.prior_variances
        precision[self.one] = np.inf
        return precision

    def cold(self, scales: Floats) -> Floats:
        """Return the map from features to the means of rows with no ratings, and set those."""
        _, counts, features = self.known
        cold = cold_map(features, self.groups, self.means * scales, counts, self.total) / scales
        cold[:, self.one] = np.arange(len(cold)) == 0
        self.means[counts == 0] = with_ones(features[counts == 0]) @ cold
        return cold

    def keep(self, kept: NDArray[np.bool_]) -> None:
        """Drop the other coordinates."""
        self.means = np.ascontiguousarray(self.means[:, kept])
        self.variances = np.ascontiguousarray(self.variances[:, kept])
        self._learn_prior()

    def _learn_prior(self) -> None:
        self.coefficients = self.total(self._solver.T @ self.means)
        self.prior = self._design @ self.coefficients.astype(np.float32)
        self.prior[:, self.one] = 1
        squares = np.zeros(self.means.shape[1])
        for at in range(0, len(self.means), BLOCK):
            rows = slice(at, at + BLOCK)
            spread = np.square(self.means[rows] - self.prior[rows]) + self.variances[rows]
            squares += self._seen[rows] @ spread
        self.prior_variances = self.total(squares) / self.count + LEAST_VARIANCE

    def mean(self, rows: Reals) -> Floats:
        return np.asarray(self.total(self._seen @ rows) / self.count)


class Variational:
    """Fits `X`. Each side's `groups` are those of the columns of its features."""

    def __init__(
        self,
        X: Incomplete,
        known: tuple[Known, Known],
        groups: tuple[NDArray[np.intp], NDArray[np.intp]],
        units: Units,
        start: Fit | Posterior,
        n_threads: int | None,
    ) -> None:
        X = revalued(X, (X.values - units.center) / units.spread, X.weights, n_threads)
        self._units, self._n_threads, self._size = units, n_threads, X.sum_across(X.nnz)[0]
        if isinstance(start, Fit):
            start = self._balanced(start, X)
        self.noise = start.noise
        self.users = _Side(X, known[0], groups[0], start.users, -1, X.sum_across, None)
        alone = partial(sum_across, None)
        self.items = _Side(
            transposed(X, n_threads), known[1], groups[1], start.items, -2, alone, X.comm
        )
        self.users.begin(self.items.scales(), start.variances[0])
        self.items.begin(self.users.scales(), start.variances[1])

    def run(self, rounds: int) -> Posterior:
        for _ in range(rounds):
            _core.with_recycling(self._round)  # each half sweep frees what the next one needs
        variances = self.users.prior_variances, self.items.prior_variances
        return Posterior(self.users.means, self.items.means, self.noise, variances)

    def settle(self, error: Callable[[Posterior], float]) -> int:
        """Run until a round changes neither the held-out `error` nor the noise, and count them.

        Noisy ratings take two to four rounds. Clean ones go on gaining for much longer.
        """
        last = error(self.run(1))
        for rounds in range(2, MOST_ROUNDS + 1):
            noise, now = self.noise, error(self.run(1))
            if now > last * (1 - LEAST_GAIN) and abs(self.noise / noise - 1) < SETTLED_NOISE:
                return rounds
            last = now
        return MOST_ROUNDS

    def _round(self) -> None:
        users, items = self.users, self.items
        for _ in range(ROUND):
            users.update(items, self.noise, self._n_threads)
            loss = items.update(users, self.noise, self._n_threads)
            self.noise = max(loss / self._size, LEAST_VARIANCE)
        kept = users.scales() * items.scales() > LEAST_EFFECT * math.sqrt(self.noise)
        kept[-2:] = True
        kept = gather(users.X.comm, kept)[0]
        if not kept.all():
            users.keep(kept)
            items.keep(kept)

    def model(self) -> tuple[VariationalRatings, Floats]:
        """Return the model in the ratings' own units, and the users' parts as they stand."""
        users, items, (center, spread) = self.users, self.items, self._units
        user_scales, item_scales = users.scales(), items.scales()
        cold_users = spread * users.cold(item_scales)[:, :-1]
        cold_items, origin = items.cold(user_scales), cold_users[0]
        # From (factors, 1, offset) to (factors, 1, the rating by the average user).
        to_rows = np.eye(len(origin) + 1)
        to_rows[:, -1] = np.append(origin, spread)
        to_rows[-2, -1] += center
        rows, cold_items = items.means @ to_rows, cold_items @ to_rows
        deviations = rows - with_ones(items.known.features) @ cold_items
        variances = items.mean(deviations**2 + items.variances @ to_rows**2)
        with np.errstate(divide="ignore"):
            item_precision = spread**2 * self.noise / variances
        item_precision[-2] = np.inf
        counts = users.known.counts
        model = VariationalRatings(
            items=rows[:, :-1].copy(),
            bias=rows[:, -1].copy(),
            average_item=cold_items[0].copy(),
            cold_items=cold_items,
            item_precision=item_precision,
            user_spreads=user_scales[:-2].copy(),
            variances=items.variances[:, :-1].astype(np.float64),
            new_variances=np.append(variances[:-2], 0),
            precision=users.precision(self.noise)[:-1],
            warm_users=spread * users.coefficients[:, :-1],
            cold_users=cold_users,
            least_count=float(min(gather(users.X.comm, counts[counts > 0].min(initial=np.inf)))),
            origin=origin.copy(),
            offsets=center + spread * items.means[:, -1].astype(np.float64),
        )
        return model, spread * users.means[:, :-1].astype(np.float64) - origin

    def _balanced(self, fit: Fit, X: Incomplete) -> Posterior:
        """Share the singular values out so that users' and items' factors are of a size."""
        (center, spread), n = self._units, len(fit.v)
        m = X.sum_across(len(fit.u))[0]
        roots, tilt = np.sqrt(fit.d / spread), (m / n) ** 0.25
        offsets = (
            np.asarray(fit.row_offsets) / spread,
            (fit.mean - center + np.asarray(fit.col_offsets)) / spread,
        )
        return Posterior(
            np.column_stack([fit.u * (roots * tilt), offsets[0], np.ones(len(fit.u))]),
            np.column_stack([fit.v * (roots / tilt), np.ones(n), offsets[1]]),
            max(fit.squared_error / spread**2 / self._size, LEAST_VARIANCE),
        )


def as_fit(model: RatingModel, parts: Floats, X: Incomplete, like: Fit) -> Fit:
    """Return the same predictions as a `Fit`. It solves no convex problem, so it has no gap."""
    average, mean = model.average_item[:-1], float(model.average_item[-1])
    left = parts[:, :-1]
    basis, right = np.linalg.qr(model.items[:, :-1] - average[:-1])
    squares, turn = np.linalg.eigh(right @ X.sum_across(left.T @ left) @ right.T)
    kept = np.flatnonzero(squares > 1e-14 * squares.max(initial=0))[::-1]
    d, turn = np.sqrt(squares[kept]), turn[:, kept]
    d, to_u, v = gather(X.comm, (d, right.T @ turn / d, basis @ turn))[0]
    return replace(
        like,
        u=left @ to_u,
        d=d,
        v=v,
        mean=mean,
        row_offsets=parts @ average,
        col_offsets=model.bias - mean,
        method="variational",
        row_penalty=None,
        col_penalty=None,
        objective=math.nan,
        squared_error=math.nan,
        gap=math.nan,
        stationarity=math.nan,
        stop_reason="converged",
        history=like.history[:0],
    )
