"""The item side of a model of ratings, and each user's solve against it.

A user's part of a vector is their factors and then their offset, as differences from the average
user's, so that zeros stand for an unknown user. An item's row is its factors and then a 1.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from ..core.arrays import Floats
from ..core.fit import Fit
from ..core.incomplete import Incomplete
from ..methods.fold_in import FoldIn
from .growing import appended
from .matrices import revalued
from .priors import directions, with_ones
from .regressions import Reals, Regressions

ColdMap = Callable[[Floats], Floats | None]  # regresses rows on the features, if there are any

_LEAST_RIDGE = 1e-6  # an explanation divides by the ridges


class Known(NamedTuple):
    """What is known of some users or items besides their ratings' values."""

    choice_factors: Reals
    counts: Floats
    features: Floats

    def design(self) -> Floats:
        """Return the columns in which the prior mean of their rating factors is linear."""
        ones, activity = np.ones(len(self.counts)), np.log1p(self.counts)
        return np.column_stack([ones, activity, directions(self.choice_factors), self.features])


@dataclass(frozen=True, eq=False, kw_only=True)
class RatingModel:
    """The rating `part @ items[j] + bias[j]`.

    Attributes:
        average_item: The row and then the bias of an item of which nothing is known.
        cold_items: Maps `with_ones(features)` to the same, for an item with no ratings.
        item_precision: The ridges that hold a new item's row and bias to that.
        user_spreads: The size of each of the users' factors.
    """

    items: Floats
    bias: Floats
    average_item: Floats
    cold_items: Floats
    item_precision: Floats
    user_spreads: Floats

    @property
    def likeness(self) -> Floats:
        """Rows whose products are the covariances, over users, of two items' predictions."""
        return np.asarray((self.items - self.average_item[:-1])[:, :-1] * self.user_spreads)

    def solve_users(self, X: Incomplete, known: Known, n_threads: int | None) -> Floats:
        """Return the parts of the users whose ratings are the rows of `X`."""
        raise NotImplementedError

    def contributions(self, X: Incomplete, known: Known, col: int) -> Floats:
        """Return what each rating in the one row of `X` adds to the prediction for `col`."""
        raise NotImplementedError

    def with_items(
        self, events: Incomplete, parts: Floats, features: Floats, n_threads: int | None
    ) -> "RatingModel":
        """Add an item for each row of `events`, whose columns are the users with these `parts`."""
        users, prior = np.hstack([parts, np.ones((len(parts), 1))]), with_ones(features)
        prior = prior @ self.cold_items
        prior[:, -2] = 1
        rows = Regressions(users, None, prior, self.item_precision).solve(events, n_threads).rows
        items, bias = appended(self.items, rows[:, :-1]), appended(self.bias, rows[:, -1])
        return replace(self, items=items, bias=bias, **self._grown(rows[:, :-1], rows[:, -1]))

    def _grown(self, items: Reals, bias: Reals) -> dict[str, Any]:
        """Return the other fields that change when these items are added."""
        raise NotImplementedError


@dataclass(frozen=True, eq=False, kw_only=True)
class NuclearRatings(RatingModel):
    """A fit by `soft_impute`. Features matter only to those who have no ratings.

    Attributes:
        fold_in: The problem that a user solves. Its mixing gives a part's factors.
        to_basis: Maps an item's factors to its row of `fold_in.basis`.
        cold_users: Maps `with_ones(features)` to the part of a user with no ratings.
    """

    fold_in: FoldIn
    to_basis: Floats
    cold_users: Floats | None = None

    @classmethod
    def of(cls, fit: Fit, fold_in: FoldIn) -> "NuclearRatings":
        average = np.concatenate([np.zeros(fit.rank), [1.0, fit.mean]])
        offsets = np.zeros(len(fit.v)) if fit.col_offsets is None else fit.col_offsets
        # The penalty on balanced factors v √d is a ridge of λ.
        ridges = np.concatenate([fit.lam * fit.d, [np.inf, fit.offset_ridge]])
        return cls(
            items=np.hstack([fit.v, np.ones((len(fit.v), 1))]),
            bias=fit.mean + offsets,
            average_item=average,
            user_spreads=fit.d,
            cold_items=average[None],
            item_precision=np.maximum(ridges, _LEAST_RIDGE * np.append(fit.d**2, [1, 1])),
            fold_in=replace(fold_in, mixing=fold_in.mixing * fit.d),
            to_basis=fit.v.T @ fold_in.basis,
        )

    def solve_users(self, X: Incomplete, known: Known, n_threads: int | None) -> Floats:
        factors, offsets = self.fold_in.solve(X, n_threads)
        parts = np.column_stack([factors, np.zeros(len(factors)) if offsets is None else offsets])
        return self._with_cold_users(parts, known)

    def with_features(
        self,
        parts: Floats,
        known: tuple[Known, Known],
        n_users: float,
        of_users: ColdMap,
        of_items: ColdMap,
    ) -> tuple["NuclearRatings", Floats]:
        """Return the model and the users' parts, with those of the unrated from their features."""
        model, (users, items) = replace(self, cold_users=of_users(parts)), known
        # In units of the rating, so that the features are judged by what they predict.
        rows = np.column_stack([self.items, self.bias])
        scales = np.append(self.user_spreads / np.sqrt(n_users), [1, 1])
        if (cold_items := of_items(rows * scales)) is not None:
            cold_items, cold = cold_items / scales, (items.counts == 0) & items.features.any(axis=1)
            cold_items[:, -2] = np.arange(len(cold_items)) == 0
            rows[cold] = with_ones(items.features[cold]) @ cold_items
            basis, bias = self.fold_in.basis.copy(), rows[:, -1].copy()
            basis[cold] = rows[cold, :-2] @ self.to_basis
            fold_in = replace(self.fold_in, basis=basis, center=bias)
            model = replace(
                model, items=rows[:, :-1].copy(), bias=bias, cold_items=cold_items, fold_in=fold_in
            )
        return model, model._with_cold_users(parts, users)

    def _with_cold_users(self, parts: Floats, known: Known) -> Floats:
        if self.cold_users is not None:
            cold = (known.counts == 0) & known.features.any(axis=1)
            parts[cold] = with_ones(known.features[cold]) @ self.cold_users
        return parts

    def contributions(self, X: Incomplete, known: Known, col: int) -> Floats:
        fold_in, own = self.fold_in, np.arange(X.nnz)
        residuals = X.from_triplets(
            0 * own, own, X.values - self.bias[X.cols], (1, X.nnz), X.weights
        )
        basis = np.hstack([fold_in.basis[X.cols], np.ones((X.nnz, 1))])
        ridges = np.full(basis.shape[1], fold_in.ridge * max(X.nnz, 1) ** fold_in.weighting)
        ridges[-1] = max(fold_in.offset_ridge or 0.0, _LEAST_RIDGE)
        target = np.append(fold_in.mixing @ self.items[col, :-1], 1.0)
        return Regressions(basis, None, 0.0, ridges).contributions(residuals, target)

    def _grown(self, items: Reals, bias: Reals) -> dict[str, Any]:
        basis = appended(self.fold_in.basis, items[:, :-1] @ self.to_basis)
        center = appended(self.fold_in.center, bias)
        return {"fold_in": replace(self.fold_in, basis=basis, center=center)}


@dataclass(frozen=True, eq=False, kw_only=True)
class VariationalRatings(RatingModel):
    """Factors with a learnt prior, and a variance for each.

    Attributes:
        variances: Those of `items`. `new_variances` is the row of an item that is added later.
        precision: The noise's variance over that of a user's part about its prior mean.
        warm_users: Maps `Known.design()` to that prior mean.
        cold_users: Maps `with_ones(features)` to it for a user with no ratings.
        least_count: The fewest ratings that any fitted user had. `warm_users` says nothing of
            shorter histories, whose prior moves from the cold one to it in proportion.
        origin: The average user, from whom parts are differences.
        offsets: The bias, without what the average user's part adds to it.
    """

    variances: Floats
    new_variances: Floats
    precision: Floats
    warm_users: Floats
    cold_users: Floats
    least_count: float
    origin: Floats
    offsets: Floats

    def solve_users(self, X: Incomplete, known: Known, n_threads: int | None) -> Floats:
        solved = self._regressions(known).solve(self._targets(X, n_threads), n_threads)
        return np.asarray(solved.rows - self.origin)

    def contributions(self, X: Incomplete, known: Known, col: int) -> Floats:
        return self._regressions(known).contributions(self._targets(X, 1), self.items[col])

    def _regressions(self, known: Known) -> Regressions:
        enough = known._replace(counts=np.maximum(known.counts, self.least_count))
        # Unlike a matrix product, einsum gives a row the same bits alone or among others.
        cold = np.einsum("if,ft->it", with_ones(known.features), self.cold_users)
        warm = np.einsum("if,ft->it", enough.design(), self.warm_users)
        prior = cold + (warm - cold) * (known.counts / enough.counts)[:, None]
        return Regressions(self.items, self.variances, prior, self.precision)

    def _targets(self, X: Incomplete, n_threads: int | None) -> Incomplete:
        return revalued(X, X.values - self.offsets[X.cols], X.weights, n_threads)

    def _grown(self, items: Reals, bias: Reals) -> dict[str, Any]:
        return {
            "variances": appended(self.variances, np.tile(self.new_variances, (len(items), 1))),
            "offsets": appended(self.offsets, bias - items @ self.origin),
        }
