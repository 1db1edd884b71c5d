"""Predictions and recommendations from explicit ratings."""

import copy
import math
import numbers
import warnings
from dataclasses import fields, replace
from pathlib import Path as FileName
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..core.arrays import Floats, as_count
from ..core.atomic import FilePath
from ..core.fit import Fit
from ..core.ids import Codes, Index, Labels, encode, is_single, join, type_names
from ..core.incomplete import Duplicates, Incomplete
from ..core.saving import storage
from ..core.solve import OFFSET_RIDGE, warn_unless_converged
from ..distributed.collective import (
    gather,
    is_first,
    never_hanging,
    sum_across,
    thread_share,
    together,
)
from ..methods.fold_in import FoldIn
from ..path.table import Path
from ..selection.report import BaselineWarning, Report
from ..selection.settings import Method, as_seed, check_settings, storable_random_state
from . import shards
from .events import Ratings
from .profiles import Profiles, rows_or_zeros
from .training import Outcome, Trainer, Tuning

# With fewer, not beating the means says little about the data: only the report mentions it.
_LEAST_RATINGS_TO_WARN = 200
_SETTINGS = (
    "lam",
    "method",
    "rank_max",
    "rating_range",
    "duplicates",
    "weighting",
    "offset_ridge",
    "tol",
    "n_threads",
    "random_state",
    "progress",
)
_FITTED = ("fit_", "report_", "path_", "heldout_", "rating_range_", "n_ratings_")


class Recommendations(NamedTuple):
    """Item ids and their predicted ratings, best first, with a row for each user."""

    items: Labels
    scores: Floats


class Recommender:
    """Predicts a rating as a mean, plus the user's and the item's offsets, plus a low-rank term.

    Args:
        lam: The weight of the penalty, or "auto" to choose it on held-out ratings.
        method: "soft", or that fit "unshrunk", or carried on to "hard" thresholding.
        rank_max: A bound on the rank. With `lam="auto"` the rank is also bounded where more of it
            no longer lowers the held-out error. `report_` says if a bound binds; nothing warns.
        rating_range: `(least, most)`, to which predictions are clipped. By default, the data's.
        duplicates: What to do if a user rates an item twice: "error", "mean" or "last".
        weighting, offset_ridge: As for `soft_impute`.
        tol: As for `soft_impute`. By default 0.001, or what predictions need if a bound binds.
        n_threads: By default all that the process may use. The result does not depend on it.
        random_state: Seeds the held-out ratings and the solver.
        progress: Whether to show a bar. By default it appears in a terminal after two seconds.
        comm: An mpi4py communicator. Every process then calls every method, each with its own
            share of the ratings or its own questions, which may be none.

    Attributes:
        users_, items_: The ids, in the order of the rows and columns of `fit_`. Users from
            `add_users` come last. With `comm`, the users are those that this process holds.
        lam_, rank_, fit_: What was chosen, and the fit to all the ratings.
        report_: The held-out error beside that of means alone. Print it.
        path_: The table of the search for λ, with `fit_` as its best; None if `lam` was given.
        heldout_: Some held-out ratings and their predictions; None if `lam` was given.
        rating_range_, n_ratings_: The range of predictions, and the number of ratings fitted.
    """

    fit_: Fit
    report_: Report
    path_: Path | None
    heldout_: tuple[Floats, Floats] | None
    rating_range_: tuple[float, float]
    n_ratings_: int
    _items: Index
    _fitted_users: Profiles
    _added_users: Profiles
    _fold_in: FoldIn
    _tuning: Tuning | None
    _item_counts: Floats | None
    _thread_share: int | None = None

    def __init__(
        self,
        lam: float | Literal["auto"] = "auto",
        *,
        method: Method = "soft",
        rank_max: int | None = None,
        rating_range: tuple[float, float] | None = None,
        duplicates: Duplicates = "error",
        weighting: float = 0.5,
        offset_ridge: float = OFFSET_RIDGE,
        tol: float | None = None,
        n_threads: int | None = None,
        random_state: Any = 0,
        progress: bool | None = None,
        comm: Any = None,
    ) -> None:
        self.lam = lam
        self.method = method
        self.rank_max = rank_max
        self.rating_range = rating_range
        self.duplicates = duplicates
        self.weighting = weighting
        self.offset_ridge = offset_ridge
        self.tol = tol
        self.n_threads = n_threads
        self.random_state = random_state
        self.progress = progress
        self.comm = comm

    @property
    def lam_(self) -> float:
        return self.report_.lam

    @property
    def rank_(self) -> int:
        return self.fit_.rank

    @property
    def users_(self) -> Labels:
        return join(part.ids for part in self._held())

    @property
    def items_(self) -> Labels:
        return self._items.labels.copy()

    @property
    def _threads(self) -> int | None:
        return self._thread_share if self.n_threads in (None, -1) else self.n_threads

    def fit(
        self,
        users: Any,
        items: Any = None,
        ratings: Any = None,
        weights: Any = None,
        *,
        checkpoint: FilePath | None = None,
        resume: bool = False,
    ) -> "Recommender":
        """Fit to three columns, or to a SciPy sparse matrix alone, whose indices are then the ids.

        Args:
            users, items: Ids of any hashable type.
            ratings: A number for each pair.
            weights: Multiply the squared errors. A rating of weight 0 counts as not given.
            checkpoint: A folder in which to keep each solve as it ends.
            resume: Go on from what `checkpoint` holds, to the model of an unbroken run.
        """
        with never_hanging(self.comm):
            users, items, X = self._matrix(users, items, ratings, weights)
            trainer, limits = self._trainer(X, checkpoint, resume), self._limits(X)
            if self.lam == "auto":
                outcome = trainer.automatic(users, items, self.rank_max, limits, self.progress)
            else:
                outcome = trainer.at(float(self.lam), self.rank_max)
            self._adopt(outcome, users, items, X, limits)
        return self

    def refit(
        self, users: Any, items: Any = None, ratings: Any = None, weights: Any = None
    ) -> "Recommender":
        """Fit to all the ratings as they now stand, starting from the present factors.

        Ratings, users and items may have come or gone. An automatic λ is rescaled to their new
        density, and no error is measured. It is searched for anew only if the number of ratings
        has doubled or halved since the last search, or if that search chose rank 0.
        """
        with never_hanging(self.comm):
            self._require_fitted()
            users, items, X = self._matrix(users, items, ratings, weights)
            trainer, limits = self._trainer(X), self._limits(X)
            count, tuning = sum_across(self.comm, X.nnz)[0], self._tuning
            if self.lam != "auto":
                outcome = trainer.at(float(self.lam), self.rank_max, self._warm_start(users, items))
            elif tuning is not None and tuning.n_ratings / 2 < count < tuning.n_ratings * 2:
                outcome = trainer.retuned(tuning, self.rank_max, self._warm_start(users, items))
            else:
                outcome = trainer.automatic(users, items, self.rank_max, limits, self.progress)
            self._adopt(outcome, users, items, X, limits)
        return self

    def add_users(self, users: Any, items: Any, ratings: Any, weights: Any = None) -> "Recommender":
        """Add new users from their ratings, and change nothing else. Unknown items are ignored.

        `users` is a column of ids, or one id for all the ratings.
        """
        with never_hanging(self.comm):
            self._require_fitted()
            given = self._ratings(users, items, ratings, weights)
            with together(self.comm):
                for part in self._held():
                    if (known := part.index.find(given.users) >= 0).any():
                        raise ValueError(
                            f"user {given.users.item(known.argmax())!r} is already in the model; "
                            "to change a user's ratings, use refit"
                        )
                cols = self._find_items(given.items)[given.cols]
                given = replace(given, items=self._items.labels, cols=cols).take(cols >= 0)
                X = given.matrix(self.duplicates, self._threads)
                new = Profiles.solved(given.users, X, *self._fold_in.solve(X, self._threads))
            self._added_users = Profiles.concatenate([self._added_users, new])
        return self

    def predict(self, users: Any, items: Any) -> Floats:
        """Return the rating of each pair. Either argument may be one id, for every pair.

        An unknown user or item adds nothing: the pair gets the mean and any offset that is known.
        """
        with never_hanging(self.comm):
            self._require_fitted()
            with together(self.comm):
                asked_users, asked_items = encode(users, "users"), encode(items, "items")
                lengths = len(asked_users.codes), len(asked_items.codes)
                if lengths[0] != lengths[1] and not (is_single(users) or is_single(items)):
                    raise ValueError("there are {} users but {} items".format(*lengths))
            profiles, rows = self._find_users(asked_users.labels, with_seen=False)
            cols = self._find_items(asked_items.labels)
            rows, cols = np.broadcast_arrays(rows[asked_users.codes], cols[asked_items.codes])
            scores = profiles.predict(rows, cols, self.fit_, self._threads)
            return scores.clip(*self.rating_range_, out=scores)

    def recommend(
        self,
        users: Any = None,
        n: int = 10,
        *,
        min_ratings: int | None = None,
        among: Any = None,
        popularity: float = 0.0,
        exclude_seen: bool = True,
    ) -> Recommendations:
        """Return the `n` items with the highest predictions that each user has not rated.

        Args:
            users: Ids, by default `users_`. One id gives one-dimensional arrays. An unknown user
                gets the items with the highest offsets.
            n: At most the number of items. If a user has fewer left, the row ends in None and NaN.
            min_ratings: Leave out items with fewer ratings. By default, items with only a handful,
                whose predictions are mostly chance, are used just to fill a list that is short.
            among: Ids of the only items to choose from. Unknown ones are ignored.
            popularity: Ranks an item higher by this many rating points for each doubling of its
                number of ratings. The scores are still the predictions.
            exclude_seen: False lets in the items that the user has rated.
        """
        with never_hanging(self.comm):
            self._require_fitted()
            with together(self.comm):
                n = min(as_count(n, "n", 0), len(self._items))
                least = as_count(1 if min_ratings is None else min_ratings, "min_ratings", 0)
                if not (isinstance(popularity, numbers.Real) and math.isfinite(popularity)):
                    raise ValueError(f"popularity must be a finite number, not {popularity!r}")
                asked = encode(self.users_ if users is None else users, "users")
                allowed = np.ones(len(self._items), bool)
                if among is not None:
                    cols = self._find_items(encode(among, "among").labels)
                    allowed = np.bincount(cols[cols >= 0], minlength=len(allowed)) > 0
            counts = self._counts()
            allowed &= counts >= least
            rare = counts < (_handful(counts) if min_ratings is None else 0)
            bonus = popularity * np.log2(np.maximum(counts, 1))
            fit = replace(self.fit_, col_offsets=bonus + np.asarray(self.fit_.col_offsets))
            profiles, rows = self._find_users(asked.labels, exclude_seen)
            cols, scores = profiles.best_items(
                rows[asked.codes], fit, allowed, rare, n, exclude_seen, self._threads
            )
        found = self._items.labels[cols]
        if (cols < 0).any():
            found = np.where(cols < 0, np.array(None), found)
        scores = (scores - bonus[cols]).clip(*self.rating_range_)
        if users is not None and is_single(users):
            return Recommendations(found[0], scores[0])
        return Recommendations(found, scores)

    def knows(self, *, users: Any = None, items: Any = None) -> NDArray[np.bool_]:
        """Return whether each of `users`, or each of `items`, is in the model."""
        with never_hanging(self.comm):
            self._require_fitted()
            if (users is None) == (items is None):
                raise ValueError("give either users or items")
            if users is None:
                codes, labels = encode(items, "items")
                return np.take(self._items.find(labels) >= 0, codes)
            codes, labels = encode(users, "users")
            return np.take(self._profiles(labels, with_seen=False).index.find(labels) >= 0, codes)

    def save(self, path: FilePath) -> None:
        """Write the model, with who rated what, to a file that `load` opens.

        With `comm`, the first process writes one ordinary file with every process's users.
        """
        with never_hanging(self.comm):
            self._require_fitted()
            whole = self if self.comm is None else self._collected(FileName(path).parent)
            with together(self.comm):
                if is_first(self.comm):
                    storage().save(whole, path)

    def __repr__(self) -> str:
        default = Recommender()
        values = {name: getattr(self, name) for name in _SETTINGS}
        changed = (f"{k}={x!r}" for k, x in values.items() if repr(x) != repr(getattr(default, k)))
        return f"Recommender({', '.join(changed)})"

    def _ratings(self, *columns: Any) -> Ratings:
        with together(self.comm):
            given = Ratings.of(*columns)
        return given if self.comm is None else shards.to_owners(given, self.comm)

    def _matrix(self, *columns: Any) -> tuple[Labels, Labels, Incomplete]:
        check_settings(self.lam, self.method, self.rank_max, self.n_threads)
        self._thread_share = thread_share(self.comm)
        if self.tol is not None and not (isinstance(self.tol, numbers.Real) and self.tol > 0):
            raise ValueError(f"tol must be a number above 0, not {self.tol!r}")
        given = self._ratings(*columns)
        with together(self.comm):
            X = given.matrix(self.duplicates, self._threads)
        if sum_across(self.comm, X.nnz)[0] == 0:
            raise ValueError("there are no ratings to fit")
        return given.users, given.items, Incomplete(X, comm=self.comm)

    def _limits(self, X: Incomplete) -> tuple[float, float]:
        if self.rating_range is None:
            ends = gather(self.comm, (X.values.min(initial=np.inf), X.values.max(initial=-np.inf)))
            return float(min(low for low, _ in ends)), float(max(high for _, high in ends))
        try:
            least, most = map(float, self.rating_range)
        except (TypeError, ValueError):
            least = most = math.nan
        if not least <= most:
            raise ValueError(f"rating_range must be (least, most), not {self.rating_range!r}")
        return least, most

    def _trainer(
        self, X: Incomplete, checkpoint: FilePath | None = None, resume: bool = False
    ) -> Trainer:
        return Trainer(
            X=X,
            method=self.method,
            tol=self.tol,
            weighting=self.weighting,
            offset_ridge=self.offset_ridge,
            n_threads=self._threads,
            seed=gather(self.comm, as_seed(self.random_state))[0],
            comm=self.comm,
            checkpoint=checkpoint,
            resume=resume,
        )

    def _adopt(
        self,
        outcome: Outcome,
        users: Labels,
        items: Labels,
        X: Incomplete,
        limits: tuple[float, float],
    ) -> None:
        """Replace the model, now that nothing can fail and leave half of it."""
        fit = self.fit_ = outcome.fit
        self.report_, self.path_, self.heldout_ = outcome.report, outcome.path, outcome.heldout
        self.rating_range_, self.n_ratings_ = limits, int(sum_across(self.comm, X.nnz)[0])
        self._items, self._item_counts = Index(items), None
        self._fitted_users = Profiles.solved(users, X, fit.u, fit.row_offsets)
        self._added_users = self._fitted_users.of(users[:0], with_seen=False)
        self._fold_in, self._tuning = outcome.fold_in, outcome.tuning
        if fit.stop_reason != "rank_max":
            warn_unless_converged(fit, outcome.tol, stacklevel=4)
        if self.report_.beats_baseline is False and self.n_ratings_ >= _LEAST_RATINGS_TO_WARN:
            warnings.warn(str(self.report_), BaselineWarning, stacklevel=3)

    def _warm_start(self, users: Labels, items: Labels) -> Fit:
        """Return the present fit on other users and items, with zeros for those that are new."""
        held = Profiles.concatenate([part.of(users, with_seen=False) for part in self._held()])
        rows, cols, fit = held.index.find(users), self._items.find(items), self.fit_
        return replace(
            fit,
            u=rows_or_zeros(held.u, rows),
            row_offsets=rows_or_zeros(held.offsets, rows),
            v=rows_or_zeros(fit.v, cols),
            col_offsets=rows_or_zeros(fit.col_offsets, cols),
        )

    def _require_fitted(self) -> None:
        if not hasattr(self, "fit_"):
            raise ValueError("this Recommender is not fitted yet; call fit first")

    def _held(self) -> list[Profiles]:
        return [self._fitted_users, self._added_users]

    def _profiles(self, users: Labels, with_seen: bool) -> Profiles:
        """Return profiles among which are those of all the known `users`."""
        if self.comm is not None:
            return shards.fetch(self._held(), users, with_seen, self.comm)
        if len(self._added_users.ids) == 0:
            return self._fitted_users
        return Profiles.concatenate([part.of(users, with_seen) for part in self._held()])

    def _find_users(self, users: Labels, with_seen: bool) -> tuple[Profiles, Codes]:
        profiles = self._profiles(users, with_seen)
        rows = profiles.index.find(users)
        kinds = gather(self.comm, set().union(*(part.index.type_names for part in self._held())))
        _warn_of_types("users", users[rows < 0], set().union(*kinds))
        return profiles, rows

    def _find_items(self, items: Labels) -> Codes:
        cols = self._items.find(items)
        _warn_of_types("items", items[cols < 0], self._items.type_names)
        return cols

    def _counts(self) -> Floats:
        """Return how many of the fitted ratings each item has."""
        if self._item_counts is None:
            counts = np.bincount(self._fitted_users.seen, minlength=len(self._items))
            self._item_counts = sum_across(self.comm, counts)
        return self._item_counts

    def _collected(self, folder: FileName) -> "Recommender":
        """Return, on the first process, the model with the users of all."""
        whole = copy.copy(self)
        whole.comm = None
        parts = [shards.collect(part, folder, self.comm) for part in self._held()]
        whole._fitted_users, whole._added_users = parts
        whole.fit_ = shards.whole_fit(self.fit_, parts[0], self.comm)
        if self.path_ is not None:
            fits = tuple(None if fit is None else whole.fit_ for fit in self.path_.fits)
            whole.path_ = replace(self.path_, fits=fits)
        return whole

    def _to_state(self) -> dict[str, Any]:
        self._require_fitted()
        if self.comm is not None:
            raise ValueError("this process holds only some of the users; call the model's save")
        settings = {name: getattr(self, name) for name in _SETTINGS}
        settings["random_state"] = storable_random_state(self.random_state)
        settings["n_threads"] = None  # the machine that loads the model has its own
        return {
            "settings": settings,
            **{name.rstrip("_"): getattr(self, name) for name in _FITTED},
            "items": self._items.labels,
            "fitted_users": _fields_of(self._fitted_users),
            "added_users": _fields_of(self._added_users),
            "fold_in": self._fold_in,
            "tuning": self._tuning and self._tuning._asdict(),
        }

    @classmethod
    def _from_state(cls, state: dict[str, Any]) -> "Recommender":
        self = cls(**state["settings"])
        for name in _FITTED:
            setattr(self, name, state[name.rstrip("_")])
        self._items, self._item_counts = Index(state["items"]), None
        self._fitted_users = Profiles(**state["fitted_users"])
        self._added_users = Profiles(**state["added_users"])
        self._fold_in = state["fold_in"]
        self._tuning = state["tuning"] and Tuning(**state["tuning"])
        return self


def _handful(counts: Floats) -> float:
    """Return ten or, in sparse data, a fifth of the count of a random rating's item."""
    return min(10.0, float(counts @ counts / counts.sum()) / 5)


def _fields_of(profiles: Profiles) -> dict[str, Any]:
    return {field.name: getattr(profiles, field.name) for field in fields(profiles)}


def _warn_of_types(name: str, unknown: Labels, known: set[str]) -> None:
    if strange := type_names(unknown) - known:
        warnings.warn(
            f"The model's {name} have ids of type {' or '.join(sorted(known))}, so ids of type "
            f"{' or '.join(sorted(strange))} match none and are treated as unknown.",
            stacklevel=4,
        )
