"""The item side of a recommender: all that it needs to turn a history into scores.

A user is one vector: their part of the choice model, their part of the rating model, and their
encoded features. Zeros are an unknown user. The model holds nothing of any one user.
"""

from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np

from ..core.arrays import Floats
from ..core.fit import Fit
from ..core.ids import Codes, Labels
from ..core.incomplete import Incomplete
from ..methods.fold_in import FoldIn
from .choices import ChoiceModel
from .features import Encoder, FeatureTable
from .matrices import row_counts, some_rows
from .rating_models import Known, NuclearRatings, RatingModel, VariationalRatings
from .regressions import Reals
from .scoring import Bilinear, Liking, Scoring

Feedback = Literal["explicit", "implicit"]

_BLOCK_USERS = 2**16  # are solved at once, which bounds the arrays on the way
_RATING_MODELS = {"nuclear": NuclearRatings, "variational": VariationalRatings}


@dataclass(frozen=True, eq=False, kw_only=True)
class Model:
    """Choices alone have no `ratings`, and a model of format 1 has no `choices`.

    Attributes:
        liking: The threshold and the scale of `Liking`.
    """

    choices: ChoiceModel | None
    ratings: RatingModel | None
    liking: tuple[float, float] = 0.0, 1.0
    user_encoder: Encoder = field(default_factory=Encoder)
    item_encoder: Encoder = field(default_factory=Encoder)

    @classmethod
    def of_fit(cls, fit: Fit, fold_in: FoldIn) -> "Model":
        """Return the model that ranks by the ratings of `fit`."""
        return cls(choices=None, ratings=NuclearRatings.of(fit, fold_in))

    @staticmethod
    def vectors_of(fit: Fit, u: Floats, offsets: Floats) -> Floats:
        """Return the vectors, under `of_fit`, of users with these rows of `u` and these offsets."""
        return np.column_stack([u * fit.d, offsets])

    @property
    def feedback(self) -> Feedback:
        return "implicit" if self.ratings is None else "explicit"

    @property
    def width(self) -> int:
        return int(self._rating_part.stop) + len(self.user_encoder.groups)

    @property
    def n_items(self) -> int:
        return len(self._main.bias)

    @property
    def choice_settings(self) -> dict[str, Any] | None:
        return None if self.choices is None else self.choices.settings._asdict()

    @property
    def user_part(self) -> slice:
        """The factors of the ratings, or else of the choices, in a vector."""
        part = self._main.part
        return slice(part.start, part.stop - (self.ratings is not None))

    @property
    def item_factors(self) -> Reals:
        return self._main.items[:, : self.user_part.stop - self.user_part.start]

    @property
    def similarity(self) -> Reals:
        """Rows whose cosines say how alike two items are: who chooses them, or how they rate."""
        if self.choices is not None and (self.choices.rank or self.ratings is None):
            return self.choices.factors
        assert self.ratings is not None
        return self.ratings.likeness

    def user_priors(self, table: FeatureTable | None, ids: Labels) -> Floats:
        """Return vectors that hold only these users' features, for `users`."""
        vectors = np.zeros((len(ids), self.width))
        vectors[:, self._feature_part] = self.user_encoder.encode(table, ids, "user_features")
        return vectors

    def users(
        self,
        X: Incomplete,
        known: Floats | None = None,
        n_threads: int | None = None,
        rated: bool = True,
    ) -> Floats:
        """Return the vectors of the users whose whole histories are the rows of `X`.

        Their features are the ends of the `known` vectors. Unless `rated`, the values are not
        ratings. A user's vector depends on that user alone.
        """
        vectors = np.zeros((X.shape[0], self.width))
        if known is not None and (width := len(self.user_encoder.groups)):
            vectors[:, -width:] = known[:, -width:]
        for start in range(0, len(vectors), _BLOCK_USERS):
            block = vectors[start : start + _BLOCK_USERS]
            whole = len(block) == len(vectors)
            rows = X if whole else some_rows(X, start + np.arange(len(block)), n_threads)
            if self.choices is not None:
                features = block[:, self._feature_part]
                block[:, self._choice_part] = self.choices.solve_users(rows, features, n_threads)
            if self.ratings is not None:
                given = rows if rated else rows.take(np.zeros(rows.nnz, bool), 1)
                parts = self.ratings.solve_users(given, self._known(rows, block), n_threads)
                block[:, self._rating_part] = parts
        return vectors

    def predict(
        self,
        vectors: Floats,
        rows: Codes,
        cols: Codes,
        n_threads: int | None = None,
        histories: Incomplete | None = None,
    ) -> Floats:
        """Return the unclipped rating, or else the choice score, of each pair.

        A column of -1 is an unknown item. `histories` has a row for each vector, and without it a
        choice score lacks the neighbours' term.
        """
        unknown, cols = cols < 0, np.maximum(cols, 0)
        values = self._main.at(vectors, rows, cols, n_threads)
        if self.ratings is not None:
            *item, bias = self.ratings.average_item
            values[unknown] = bias + (vectors[rows[unknown], self._rating_part] * item).sum(axis=1)
            return values
        if histories is not None and (neighbours := self.scoring("auto").neighbours):
            sums = neighbours.sums(histories, rows, cols, n_threads)
            values += vectors[rows, neighbours.pull] * sums
        values[unknown] = 0
        return values

    def scoring(self, by: str) -> Scoring:
        """Return how lists are ranked: `by` is "auto" or "rating"."""
        if not isinstance(by, str) or by not in ("auto", "rating"):
            raise ValueError(f"by must be 'auto' or 'rating', not {by!r}")
        if by == "rating" and self.ratings is None:
            raise ValueError('by="rating" needs ratings, and this model was fitted to choices')
        if by == "rating" or self.choices is None:
            return Scoring(self._main, is_rating=True)
        liking = None if self.ratings is None else Liking(self._main, *self.liking)
        return Scoring(self.choices.first, self.choices.second, liking)

    def explain(self, X: Incomplete, vector: Floats, col: int, by: str = "auto") -> Floats:
        """Return what each event in the one row of `X` adds to the item's choice score.

        Where that score is not personal, or `by` is "rating", it is the predicted rating instead.
        """
        scoring, vector = self.scoring(by), vector.reshape(1, -1)
        personal = not scoring.is_rating and (scoring.first.items.size or scoring.neighbours)
        if self.choices is not None and personal:
            return self.choices.contributions(X, vector[0, self._choice_part], col)
        if self.ratings is None:
            return np.zeros(X.nnz)
        return self.ratings.contributions(X, self._known(X, vector), col)

    def with_items(
        self,
        events: Incomplete,
        vectors: Floats,
        table: FeatureTable | None,
        ids: Labels,
        n_threads: int | None = None,
    ) -> "Model":
        """Return the model with the items `ids` added, from their features and their events.

        `events` has a row for each item, and a column for each of the users' `vectors`.
        """
        features = self.item_encoder.encode(table, ids, "item_features")
        choices, ratings = self.choices, self.ratings
        if choices is not None:
            choices = choices.with_items(events, vectors[:, self._choice_part], features, n_threads)
        if ratings is not None:
            parts = vectors[:, self._rating_part]
            ratings = ratings.with_items(events, parts, features, n_threads)
        return replace(self, choices=choices, ratings=ratings)

    def to_state(self) -> dict[str, Any]:
        kinds = {cls: name for name, cls in _RATING_MODELS.items()}
        return vars(self) | {
            "choices": self.choices and self.choices.to_state(),
            "ratings": self.ratings and {"kind": kinds[type(self.ratings)], **vars(self.ratings)},
            "user_encoder": self.user_encoder.to_state(),
            "item_encoder": self.item_encoder.to_state(),
        }

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> "Model":
        ratings = dict(state["ratings"] or {})
        return cls(
            choices=state["choices"] and ChoiceModel.from_state(state["choices"]),
            ratings=_RATING_MODELS[ratings.pop("kind")](**ratings) if ratings else None,
            liking=state["liking"],
            user_encoder=Encoder.from_state(state["user_encoder"]),
            item_encoder=Encoder.from_state(state["item_encoder"]),
        )

    @property
    def _choice_part(self) -> slice:
        return slice(0, 0 if self.choices is None else self.choices.rank + 1)

    @property
    def _rating_part(self) -> slice:
        start = self._choice_part.stop
        return slice(start, start + (0 if self.ratings is None else self.ratings.items.shape[1]))

    @property
    def _feature_part(self) -> slice:
        return slice(self._rating_part.stop, None)

    @property
    def _main(self) -> Bilinear:
        if self.ratings is not None:
            return Bilinear(self._rating_part, self.ratings.items, self.ratings.bias)
        assert self.choices is not None
        return self.choices.first

    def _known(self, X: Incomplete, vectors: Floats) -> Known:
        factors = vectors[:, self._choice_part][:, :-1]
        return Known(factors, row_counts(X), vectors[:, self._feature_part])
