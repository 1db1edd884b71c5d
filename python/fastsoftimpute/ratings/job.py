"""What the training of either model is given, and what it returns."""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..core.arrays import Floats
from ..core.atomic import FilePath
from ..core.fit import Fit
from ..core.ids import Labels, hashes
from ..core.incomplete import Incomplete
from ..core.solve import OffsetRidge
from ..distributed.collective import is_first, sum_across
from ..path.table import Path
from ..selection.checkpoint import Checkpoint
from ..selection.report import Report
from ..selection.settings import Method
from .choices import ChoiceModel, ChoiceProblem, ChoiceSettings
from .features import Encoder, FeatureTable
from .folds import Keys
from .matrices import column_counts, row_counts
from .model import Model
from .neighbours import find_neighbours, is_sampled
from .priors import Total, cold_map
from .regressions import Reals
from .scoring import Neighbours
from .solves import Solves


class Outcome(NamedTuple):
    """A model, its users' vectors, and its main part as a `Fit` that was solved to `tol`.

    The last three are None unless settings were searched for, and the last two for choices.
    """

    model: Model
    vectors: Floats
    item_counts: Floats
    fit: Fit
    report: Report
    tol: float
    tuning: dict[str, Any] | None = None
    path: Path | None = None
    heldout: tuple[Floats, Floats] | None = None


class Described(NamedTuple):
    """The users, or the items: their encoded features, and how many events each has."""

    encoder: Encoder
    features: Floats
    counts: Floats
    total: Total

    @classmethod
    def of(
        cls, table: FeatureTable | None, ids: Labels, counts: Floats, total: Total, name: str
    ) -> "Described":
        encoder = Encoder.of(table)
        return cls(encoder, encoder.encode(table, ids, name), counts, total)

    @property
    def groups(self) -> NDArray[np.intp]:
        return self.encoder.groups

    def cold_map(self, rows: Reals) -> Floats | None:
        """Return the map from features to these rows, for those with no events; None without."""
        if not self.features.shape[1]:
            return None
        return cold_map(self.features, self.groups, rows, self.counts, self.total)


@dataclass(frozen=True, eq=False, kw_only=True)
class Job:
    """The events `X`, whose rows and columns are `users` and `items`, and the settings."""

    X: Incomplete
    users: Labels
    items: Labels
    lam: float | Literal["auto"]
    rank_max: int | None
    method: Method
    tol: float | None
    weighting: float
    offset_ridge: OffsetRidge
    choice_settings: Any
    rating_range: tuple[float, float]
    user_features: FeatureTable | None = None
    item_features: FeatureTable | None = None
    n_threads: int | None
    seed: int
    progress: bool | None
    checkpoint: FilePath | None = None
    resume: bool = False

    @cached_property
    def size(self) -> int:
        return int(self.X.sum_across(self.X.nnz)[0])

    @cached_property
    def n_users(self) -> float:
        """Those who have events."""
        return float(self.X.sum_across(np.count_nonzero(self.of_users.counts))[0])

    @cached_property
    def keys(self) -> Keys:
        return Keys(hashes(self.users, 2 * self.seed), hashes(self.items, 2 * self.seed + 1))

    @cached_property
    def given_choices(self) -> ChoiceSettings | None:
        return None if self.choice_settings is None else ChoiceSettings.of(self.choice_settings)

    @cached_property
    def of_users(self) -> Described:
        given = self.user_features, self.users, row_counts(self.X)
        return Described.of(*given, self.X.sum_across, "user_features")

    @cached_property
    def of_items(self) -> Described:
        given = self.item_features, self.items, column_counts(self.X)
        return Described.of(*given, partial(sum_across, None), "item_features")

    @property
    def bar(self) -> bool | None:
        """Whether this process shows progress."""
        return self.progress if is_first(self.X.comm) else False

    def solves(self, warm_start: Fit | None) -> Solves:
        """Begin the sequence of solves."""
        shared = "method", "tol", "weighting", "offset_ridge", "seed"
        identity = {name: getattr(self, name) for name in (*shared, "lam", "rank_max")}
        identity.update(ratings=self.X, warm_start=warm_start, choice_settings=self.given_choices)
        if self.lam == "auto" and self.checkpoint is not None:
            identity.update(rating_range=self.rating_range, **self.keys._asdict())
        job = Checkpoint(self.checkpoint, self.resume, self.X.comm, identity)
        return Solves(job=job, n_threads=self.n_threads, **{k: identity[k] for k in shared})

    def choice_model(
        self, problem: ChoiceProblem, fit: Fit, of_fold: Neighbours | None = None
    ) -> ChoiceModel:
        """Return the model of all the choices, with its neighbours and its use of features.

        Where the neighbours come from a sample anyway, those `of_fold` are as good.
        """
        neighbours = of_fold if is_sampled(self.X) else None
        if problem.settings.neighbours and neighbours is None:
            neighbours = find_neighbours(self.X, self.keys, self.n_threads)
        model = problem.model(fit, neighbours)
        if len(self.of_users.groups):
            parts = model.solve_users(self.X, None, self.n_threads)
            model = replace(model, cold_users=self.of_users.cold_map(parts[:, :-1]))
        model = replace(model, cold_items=self.of_items.cold_map(model.factors))
        return model.with_cold_items(self.of_items.counts, self.of_items.features)

    def model(self, **parts: Any) -> Model:
        return Model(
            user_encoder=self.of_users.encoder, item_encoder=self.of_items.encoder, **parts
        )

    def vectors(self, model: Model) -> Floats:
        """Solve every user against the model's items, just as a later update will."""
        return model.users(self.X, self.of_users.features, self.n_threads)
