"""Fitting a recommender."""

import math
import numbers
import warnings
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from ..core.atomic import FilePath
from ..core.fit import Fit
from ..core.ids import Index, Labels
from ..core.incomplete import Incomplete
from ..core.solve import warn_unless_converged
from ..core.threads import serial_blas
from ..distributed.collective import (
    gather,
    never_hanging,
    sum_across,
    thread_share,
    together,
)
from ..selection.report import BaselineWarning
from ..selection.settings import as_seed, check_settings
from .profiles import Profiles, rows_or_zeros
from .state import Holder, State
from .training import Outcome, Trainer

if TYPE_CHECKING:
    from typing_extensions import Self

# With fewer, not beating the means says little about the data: only the report mentions it.
_LEAST_RATINGS_TO_WARN = 200


class Fitting(Holder):
    def fit(
        self,
        users: Any,
        items: Any = None,
        ratings: Any = None,
        weights: Any = None,
        *,
        checkpoint: FilePath | None = None,
        resume: bool = False,
    ) -> "Self":
        """Fit to three columns, or to a SciPy sparse matrix alone, whose indices are then the ids.

        Args:
            users, items: Ids of any hashable type.
            ratings: A number for each pair.
            weights: Multiply the squared errors. A rating of weight 0 counts as not given.
            checkpoint: A folder in which to keep each solve as it ends.
            resume: Go on from what `checkpoint` holds, to the model of an unbroken run.
        """
        with never_hanging(self.comm), self._writing, serial_blas():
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
    ) -> "Self":
        """Fit to all the ratings as they now stand, starting from the present factors.

        Ratings, users and items may have come or gone. An automatic λ is rescaled to their new
        density, and no error is measured. It is searched for anew only if the number of ratings
        has doubled or halved since the last search, or if that search chose rank 0.
        """
        with never_hanging(self.comm), self._writing, serial_blas():
            state = self._fitted()
            users, items, X = self._matrix(users, items, ratings, weights)
            trainer, limits = self._trainer(X), self._limits(X)
            count, tuning = sum_across(self.comm, X.nnz)[0], state.tuning
            if self.lam != "auto":
                outcome = trainer.at(float(self.lam), self.rank_max, self._warm_start(users, items))
            elif tuning is not None and tuning.n_ratings / 2 < count < tuning.n_ratings * 2:
                outcome = trainer.retuned(tuning, self.rank_max, self._warm_start(users, items))
            else:
                outcome = trainer.automatic(users, items, self.rank_max, limits, self.progress)
            self._adopt(outcome, users, items, X, limits)
        return self

    def _matrix(self, *columns: Any) -> tuple[Labels, Labels, Incomplete]:
        check_settings(self.lam, self.method, self.rank_max, self.n_threads)
        self._thread_share = thread_share(self.comm)
        if self.tol is not None and not (isinstance(self.tol, numbers.Real) and self.tol > 0):
            raise ValueError(f"tol must be a number above 0, not {self.tol!r}")
        given = self._events(*columns)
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
        fit, count = outcome.fit, int(X.sum_across(X.nnz)[0])
        profiles = Profiles.solved(users, X, fit.u, fit.row_offsets)
        self._state = State(
            fit=fit,
            report=outcome.report,
            path=outcome.path,
            heldout=outcome.heldout,
            rating_range=limits,
            n_ratings=count,
            items=Index(items),
            item_counts=X.sum_across(np.bincount(X.cols, minlength=len(items))),
            fitted_users=profiles,
            added_users=profiles.of(users[:0], with_seen=False),
            fold_in=outcome.fold_in,
            tuning=outcome.tuning,
        )
        if fit.stop_reason != "rank_max":
            warn_unless_converged(fit, outcome.tol, stacklevel=4)
        if outcome.report.beats_baseline is False and count >= _LEAST_RATINGS_TO_WARN:
            warnings.warn(str(outcome.report), BaselineWarning, stacklevel=3)

    def _warm_start(self, users: Labels, items: Labels) -> Fit:
        """Return the present fit on other users and items, with zeros for those that are new."""
        state = self._state
        held = Profiles.concatenate([part.of(users, with_seen=False) for part in state.held])
        rows, cols, fit = held.index.find(users), state.items.find(items), state.fit
        return replace(
            fit,
            u=rows_or_zeros(held.u, rows),
            row_offsets=rows_or_zeros(held.offsets, rows),
            v=rows_or_zeros(fit.v, cols),
            col_offsets=rows_or_zeros(fit.col_offsets, cols),
        )
