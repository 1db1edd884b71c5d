"""The model of which items a user chooses.

A user's score for an item is z + popularity * (the item's share of the users) + neighbours * (its
co-occurrence with the user's history) / √(the history's length). The low-rank Z minimises

    ½ Σ_chosen w (1 - z)² + ½ Σ_all p_i q_j z² + λ ‖D_r^½ Z D_c^½‖_*.
"""

import math
import numbers
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..core.arrays import Floats, as_count
from ..core.fit import Fit
from ..core.incomplete import Incomplete
from ..distributed.collective import gather
from ..methods.fold_in import balanced_coordinates
from .growing import appended
from .matrices import column_counts, revalued, row_counts
from .priors import with_ones
from .regressions import Reals, Regressions
from .scoring import Bilinear, Neighbours

USER_EXPOSURE = 0.5  # an active user has passed over more items than an idle one
LEAST_POPULARITY = 1e-3  # so that an empty history gets the most popular items


class ChoiceSettings(NamedTuple):
    """All but the first two carry over from one set of choices to another of a different size.

    Attributes:
        rank, sweeps: The bound on the rank, and the iterations of a fit at which it binds.
        penalty: λ, over the fourth root of a user's mean count times an item's.
        background: The weight of all the cells together, over that of the choices.
        exposure: An item's q follows its count to this power.
        confidence: How fast a choice's w grows with the logarithm of its count.
        neighbours, popularity: The weights of those terms of the score.
    """

    rank: int = 64
    sweeps: int = 6
    penalty: float = 0.7
    background: float = 8.0
    exposure: float = 0.25
    confidence: float = 1.0
    neighbours: float = 0.2
    popularity: float = 0.1

    @classmethod
    def of(cls, given: Any) -> "ChoiceSettings":
        """Check a user's dict, and fill it up with the defaults."""
        if not isinstance(given, Mapping) or not set(given) <= set(cls._fields):
            keys = ", ".join(cls._fields)
            raise ValueError(f"choice_settings must be a dict with some of {keys}; not {given!r}")
        checked: dict[str, Any] = {}
        for key, value in given.items():
            name, positive = f"choice_settings[{key!r}]", key in ("sweeps", "penalty", "background")
            if key in ("rank", "sweeps"):
                checked[key] = as_count(value, name, int(positive))
                continue
            number = checked[key] = float(value) if isinstance(value, numbers.Real) else math.nan
            if not (0 <= number < math.inf and (number or not positive)):
                least = "above 0" if positive else "of at least 0"
                raise ValueError(f"{name} must be a finite number {least}, not {value!r}")
        if checked.get("exposure", 0) > 1:
            raise ValueError(
                f"choice_settings['exposure'] must be at most 1, not {given['exposure']}"
            )
        return cls(**checked)


class Confidence(NamedTuple):
    """Turns events into choices of value 1, in which a count of `typical` has w = 1.

    A `slope` of None is for ratings, whose values and weights say nothing of a choice.
    """

    slope: float | None = None
    typical: float = 1.0

    @classmethod
    def of(cls, X: Incomplete, slope: float) -> "Confidence":
        logs = np.log(X.values).sum() if (X.values != 1).any() else 0.0
        total, events = X.sum_across([logs, X.nnz])
        return cls(slope, math.exp(total / events))

    def choices(self, X: Incomplete, n_threads: int | None) -> Incomplete:
        unchanged = X.weights is None if self.slope is None else self.typical == 1
        if unchanged and (X.values == 1).all():
            return X
        weights = None
        if self.slope is not None:
            weights = 1 + self.slope * np.log1p(X.values / self.typical)
            weights *= (1 if X.weights is None else X.weights) / (1 + self.slope * math.log(2))
        return revalued(X, np.ones(X.nnz), weights, n_threads)


class Side(NamedTuple):
    """The weights of the users' rows, or of the items', as they follow from their counts.

    p = scale * count^exposure, and D = (count + p * others) / mean, where `others` is Σ q.
    """

    scale: float
    exposure: float
    others: float
    mean: float

    def background(self, counts: Floats) -> Floats:
        return np.where(counts > 0, self.scale * counts**self.exposure, 0.0)

    def precision(self, counts: Floats, lam: float, gram: Floats) -> NDArray[np.float32]:
        """Return each row's ridges, given the diagonal of the other side's weighted Gram matrix."""
        background = self.background(counts)
        ridges = lam * np.maximum(counts + background * self.others, 1) / self.mean
        precision = np.outer(background.astype(np.float32), gram.astype(np.float32))
        precision += ridges.astype(np.float32)[:, None]
        return precision


class ChoiceProblem:
    """The convex problem that some settings make of a matrix of events."""

    def __init__(
        self, X: Incomplete, settings: ChoiceSettings, counted: bool, n_threads: int | None
    ) -> None:
        """`counted` says that the values are counts, and not ratings."""
        self.settings = settings
        self.confidence = Confidence.of(X, settings.confidence) if counted else Confidence()
        self.X = self.confidence.choices(X, n_threads)
        rows, self.counts = row_counts(X), column_counts(X)
        cols, events = self.counts[self.counts > 0], self.counts.sum()
        self.n_users, powers = X.sum_across([np.count_nonzero(rows), (rows**USER_EXPOSURE).sum()])
        # Σ q is the number of items, and Σ p Σ q the background's whole weight.
        whole, n = settings.background * events, len(cols)
        self.users = Side(whole / n / powers, USER_EXPOSURE, n, (events + whole) / self.n_users)
        scale = n / (cols**settings.exposure).sum()
        self.items = Side(scale, settings.exposure, whole / n, (events + whole) / n)
        self.background = self.users.background(rows), self.items.background(self.counts)
        self.lam_unit = float((events**2 / self.n_users / n) ** 0.25)

    def model(self, fit: Fit, neighbours: Neighbours | None) -> "ChoiceModel":
        """Return the fit's item side, turned so that its background Gram matrix is diagonal."""
        (p, q), X = self.background, self.X
        turn = balanced_coordinates(fit, X) * math.sqrt(fit.lam)
        gram, rotation = np.linalg.eigh(turn.T @ weighted_gram(fit.v, q) @ turn)
        gram, turn = gather(X.comm, (gram[::-1], turn @ rotation[:, ::-1]))[0]
        to_users = np.linalg.solve(turn, np.diag(fit.d)).T
        user_gram = X.sum_across(weighted_gram(fit.u, p))
        return ChoiceModel(
            settings=self.settings,
            factors=(fit.v @ turn).astype(np.float32),
            bias=popularity_bias(self.settings, self.counts, self.n_users),
            neighbours=neighbours if self.settings.neighbours else None,
            confidence=self.confidence,
            lam=fit.lam,
            n_users=float(self.n_users),
            users=self.users,
            items=self.items,
            user_gram=np.einsum("it,it->t", to_users, user_gram @ to_users),
            item_gram=gram.clip(0),
        )


@dataclass(frozen=True, eq=False, kw_only=True)
class ChoiceModel:
    """The item side. A user's part of a vector is their factors, and then the neighbours' pull.

    `cold_users` and `cold_items` map features to the factors of those who have no events.
    """

    settings: ChoiceSettings
    factors: NDArray[np.float32]
    bias: Floats
    neighbours: Neighbours | None = None
    confidence: Confidence
    lam: float
    n_users: float
    users: Side
    items: Side
    user_gram: Floats
    item_gram: Floats
    cold_users: Floats | None = None
    cold_items: Floats | None = None

    @classmethod
    def of_popularity(cls, counts: Floats, n_users: float) -> "ChoiceModel":
        """Return the model that has only the popularity term."""
        settings, none = ChoiceSettings(rank=0, neighbours=0.0, popularity=1.0), np.zeros(0)
        return cls(
            settings=settings,
            factors=np.zeros((len(counts), 0), np.float32),
            bias=popularity_bias(settings, counts, n_users),
            n_users=n_users,
            confidence=Confidence(),
            lam=1.0,
            users=Side(0.0, 0.0, 0.0, 1.0),
            items=Side(0.0, 0.0, 0.0, 1.0),
            user_gram=none,
            item_gram=none,
        )

    @property
    def rank(self) -> int:
        return int(self.factors.shape[1])

    @property
    def first(self) -> Bilinear:
        return Bilinear(slice(0, self.rank), self.factors, self.bias)

    @property
    def second(self) -> Neighbours | None:
        return None if self.neighbours is None else self.neighbours._replace(pull=self.rank)

    def solve_users(self, X: Incomplete, features: Floats | None, n_threads: int | None) -> Floats:
        """Return the parts of the users whose events are the rows of `X`."""
        counts, parts = row_counts(X), np.empty((X.shape[0], self.rank + 1))
        parts[:, -1] = self.settings.neighbours / np.sqrt(np.maximum(counts, 1))
        if self.rank:
            choices = self.confidence.choices(X, n_threads)
            parts[:, :-1] = self._regressions(counts).solve(choices, n_threads).rows
            _fill_cold(parts[:, :-1], counts, features, self.cold_users)
        return parts

    def contributions(self, X: Incomplete, part: Floats, col: int) -> Floats:
        """Return what each event in the one row of `X` adds to the score of the item `col`."""
        choices = self.confidence.choices(X, 1)
        added = self._regressions(row_counts(X)).contributions(choices, self.factors[col])
        if self.neighbours is not None:
            each = np.arange(X.nnz, dtype=np.int32)
            apart = X.from_triplets(each, X.cols, choices.values, (X.nnz, X.shape[1]), n_threads=1)
            added += part[-1] * self.neighbours.sums(apart, each, np.full_like(each, col), 1)
        return added

    def with_cold_items(self, counts: Floats, features: Floats) -> "ChoiceModel":
        """Give the items that have features and no events the factors of items like them."""
        factors = self.factors.copy()
        _fill_cold(factors, counts, features, self.cold_items)
        return replace(self, factors=factors)

    def with_items(
        self, events: Incomplete, parts: Floats, features: Floats, n_threads: int | None
    ) -> "ChoiceModel":
        """Add an item for each row of `events`, whose columns are the users with these `parts`."""
        counts, users = row_counts(events), parts[:, :-1].astype(np.float32)
        precision = self.items.precision(counts, self.lam, self.user_gram)
        choices = self.confidence.choices(events, n_threads)
        factors = Regressions(users, None, 0.0, precision).solve(choices, n_threads).rows
        _fill_cold(factors, counts, features, self.cold_items)
        bias = popularity_bias(self.settings, counts, self.n_users)
        return replace(
            self, factors=appended(self.factors, factors), bias=appended(self.bias, bias)
        )

    def to_state(self) -> dict[str, Any]:
        return {k: x._asdict() if k in _PARTS and x else x for k, x in vars(self).items()}

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> "ChoiceModel":
        return cls(**{k: _PARTS[k](**x) if k in _PARTS and x else x for k, x in state.items()})

    def _regressions(self, counts: Floats) -> Regressions:
        precision = self.users.precision(counts, self.lam, self.item_gram)
        return Regressions(self.factors, None, 0.0, precision)


_PARTS: dict[str, Any] = {
    "settings": ChoiceSettings,
    "neighbours": Neighbours,
    "confidence": Confidence,
    "users": Side,
    "items": Side,
}


def popularity_bias(settings: ChoiceSettings, counts: Floats, n_users: float) -> Floats:
    """An item that nobody has chosen yet counts as half a choice, so that liking can rank it."""
    return max(settings.popularity, LEAST_POPULARITY) * np.maximum(counts, 0.5) / n_users


def weighted_gram(rows: Floats, weights: Floats) -> Floats:
    gram = np.zeros((rows.shape[1],) * 2)
    for start in range(0, len(rows), 4096):
        block = rows[start : start + 4096] * np.sqrt(weights[start : start + 4096, None])
        gram += block.T @ block
    return gram


def _fill_cold(
    factors: Reals, counts: Floats, features: Floats | None, cold: Floats | None
) -> None:
    if cold is not None and features is not None:
        rows = (counts == 0) & features.any(axis=1)
        factors[rows] = with_ones(features[rows]) @ cold
