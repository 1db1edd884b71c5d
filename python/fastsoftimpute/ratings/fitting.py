"""Fitting a recommender."""

import math
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from ..core.atomic import FilePath
from ..core.fit import Fit
from ..core.ids import Index, Labels
from ..core.incomplete import Incomplete
from ..core.solve import warn_unless_converged
from ..distributed.collective import gather, sum_across, thread_share, together
from ..selection.report import BaselineWarning
from ..selection.settings import as_seed
from .base import Base, warn
from .catalogue import Catalogue
from .events import Events
from .features import FeatureTable
from .matrices import revalued
from .model import Feedback
from .profiles import Profiles
from .rows import ColumnSets, rows_of, rows_or_zeros
from .state import State
from .users import Users

if TYPE_CHECKING:
    from typing_extensions import Self

# With fewer, not beating the baseline says little about the data: only the report mentions it.
LEAST_EVENTS_TO_WARN = 200
# A window of time that moves on keeps most of the old events, and one day's events keep few.
LEAST_SHARE_KEPT = 1 / 3
SAMPLED_USERS = 2000  # for measuring that share


class Fitting(Base):
    def fit(
        self,
        users: Any,
        items: Any = None,
        ratings: Any = None,
        weights: Any = None,
        *,
        times: Any = None,
        user_features: Any = None,
        item_features: Any = None,
        checkpoint: FilePath | None = None,
        resume: bool = False,
    ) -> "Self":
        """Fit to columns of events, or to a SciPy sparse matrix, whose indices are then the ids.

        Args:
            users, items: Ids of any hashable type.
            ratings: A number for each pair; under `feedback="implicit"`, a count. None for choices.
            weights: How much each event counts, relative to their mean. One of 0 is not given.
            times: Dates or numbers. They say which of repeated events is the "last".
            user_features, item_features: Data frames whose first column is the id. Ids that have
                no events join the model too.
            checkpoint: A folder in which to keep each solve as it ends.
            resume: Go on from what `checkpoint` holds, to the model of an unbroken run.
        """
        with self._writing():
            frames = {"user_features": user_features, "item_features": item_features}
            job = {"checkpoint": checkpoint, "resume": resume}
            self._fit((users, items, ratings, weights, times), frames, None, job)
        return self

    def refit(
        self,
        users: Any,
        items: Any = None,
        ratings: Any = None,
        weights: Any = None,
        *,
        times: Any = None,
        user_features: Any = None,
        item_features: Any = None,
    ) -> "Self":
        """Fit to all the events as they now stand, old and new, starting from the present factors.

        Events, users and items may have come or gone, but data that lack most of the model's events
        are refused. Automatic settings are carried over, and no error is measured. They are
        searched for anew if the number of events has doubled or halved since the last search.
        """
        with self._writing():
            state = self._fitted()
            frames = {"user_features": user_features, "item_features": item_features}
            for name in state.features:
                if frames[name] is None:
                    raise ValueError(f"this model was fitted with {name}, so refit needs them too")
            self._fit((users, items, ratings, weights, times), frames, state, {})
        return self

    def _fit(
        self,
        columns: tuple[Any, ...],
        frames: dict[str, Any],
        old: State | None,
        job: dict[str, Any],
    ) -> None:
        from .trainer import Trainer  # with SciPy, which serving does without

        self._check_settings()
        self._thread_share = thread_share(self.comm)
        tables = {name: FeatureTable.of(x, name) for name, x in frames.items() if x is not None}
        feedback, mark, users, items, X = self._prepare(columns, tables)
        count = int(X.sum_across(X.nnz)[0])
        if count == 0:
            raise ValueError("there are no ratings or choices to fit")
        mean_weight = X.total_weight() / count
        if X.weights is not None:
            X = revalued(X, X.values, X.weights / mean_weight, self._threads)
        if old is not None:
            _require_most_events(old, users, items, X)
        warm = old if old is not None and old.feedback == feedback else None
        limits = self._stated_range() or _ends(X.values, self.comm)
        if feedback == "implicit":
            limits = -math.inf, math.inf
        outcome = Trainer(
            X=X,
            users=users,
            items=items,
            feedback=feedback,
            lam=self.lam,
            rank_max=self.rank_max,
            method=self.method,
            tol=self.tol,
            weighting=self.weighting,
            offset_ridge=self.offset_ridge,
            choice_settings=self.choice_settings,
            rating_range=limits,
            user_features=tables.get("user_features"),
            item_features=tables.get("item_features"),
            n_threads=self._threads,
            seed=gather(self.comm, as_seed(self.random_state))[0],
            progress=self.progress,
            **job,
        ).fit(*((warm.tuning, _warm_start(warm, users, items)) if warm else ()))
        self._state = State(
            users=Users(Profiles.of(users, outcome.vectors, X)),
            items=Catalogue(outcome.model, Index(items), outcome.item_counts),
            fit=outcome.fit,
            report=outcome.report,
            path=outcome.path,
            heldout=outcome.heldout,
            rating_range=limits,
            n_ratings=count,
            units=(mark, mean_weight),
            features=list(tables),
            tuning=outcome.tuning,
        )
        if outcome.fit.stop_reason != "rank_max":
            warn_unless_converged(outcome.fit, outcome.tol, stacklevel=4)
        if outcome.report.beats_baseline is False and count >= LEAST_EVENTS_TO_WARN:
            warn(str(outcome.report), BaselineWarning)

    def _prepare(
        self, columns: tuple[Any, ...], tables: dict[str, FeatureTable]
    ) -> tuple[Feedback, float, Labels, Labels, Incomplete]:
        """Return the matrix and its labels, so that the events can be freed before it is solved."""
        given = self._events(*columns)
        feedback, mark = self._feedback_of(given)
        for name, table in tables.items():
            ids = given.users if name == "user_features" else given.items
            if not any(gather(self.comm, bool((Index(ids).find(table.ids) >= 0).any()))):
                raise ValueError(
                    f"none of the ids in the first column of {name}, such as "
                    f"{table.ids[:1].tolist()}, is among the events', such as {ids[:1].tolist()}"
                )
        item_table = tables.get("item_features")
        given = given.with_labels(
            self._own(tables.get("user_features")), item_table.ids if item_table else None
        )
        with together(self.comm):
            X = self._matrix(given.in_units(mark, 1), feedback)
        return feedback, mark, given.users, given.items, Incomplete(X, comm=self.comm)

    def _feedback_of(self, given: Events) -> tuple[Feedback, float]:
        """Also return the value that counts as one choice: that of all events, if they agree."""
        if self.feedback != "auto":
            return self.feedback, 1.0
        if given.values is None:
            return "implicit", 1.0
        least, most = _ends(given.values, self.comm)
        for_ratings = self.method != "soft" or self.rating_range is not None
        return ("implicit", least) if least == most > 0 and not for_ratings else ("explicit", 1.0)


def _ends(values: Any, comm: Any) -> tuple[float, float]:
    ends = gather(comm, (values.min(initial=np.inf), values.max(initial=-np.inf)))
    return float(min(low for low, _ in ends)), float(max(high for _, high in ends))


def _require_most_events(old: State, users: Labels, items: Labels, X: Incomplete) -> None:
    ids = old.users.ids
    held = old.users.get(ids[:: len(ids) // SAMPLED_USERS + 1])
    given = ColumnSets(X.indptr, X.cols).take(Index(users).find(held.ids))
    cols, size = old.items.find(items)[given.cols], len(old.items)
    cells = (rows_of(given.starts) * np.int64(size) + cols)[cols >= 0]
    kept = np.isin(rows_of(held.starts) * np.int64(size) + held.seen, cells)
    n_kept, n_held = sum_across(X.comm, [kept.sum(), len(kept)])
    if n_kept < LEAST_SHARE_KEPT * n_held:
        raise ValueError(
            f"refit takes all the events, old and new, but these hold only {n_kept / n_held:.0%} "
            "of the model's, and the rest would be lost; add new events with update_users, or "
            "call fit to start afresh"
        )


def _warm_start(old: State, users: Labels, items: Labels) -> Fit:
    """Return the present fit on other users and items, with zeros for those that it lacks."""
    rows, cols = old.users.fitted.index.find(users), old.items.find(items)
    fit = old.with_fit_rows(lambda array: rows_or_zeros(array, rows)).fit
    cols[cols >= len(fit.v)] = -1
    offsets = None if fit.col_offsets is None else rows_or_zeros(fit.col_offsets, cols)
    return replace(fit, v=rows_or_zeros(fit.v, cols), col_offsets=offsets)
