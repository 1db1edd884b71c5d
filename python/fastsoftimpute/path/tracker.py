"""The search whose one fold is the caller's own training and validation cells."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..core.arrays import as_count
from ..core.fit import Fit
from ..core.incomplete import Incomplete
from ..core.solve import warn_unless_converged
from ..distributed.collective import is_first
from ..selection.scores import Validation
from ..selection.search import Candidate, Patience, Row, Search, Trial
from .keeping import Keep, KeptFits
from .table import Path, PathEnd, describe_fits


class Tracker:
    """Scores the fits of a path as they come, decides when to stop, and keeps what is asked for."""

    def __init__(
        self,
        X: Incomplete,
        validation: Any,
        patience: int | None,
        keep: Keep,
        progress: bool | None,
        n_threads: int | None,
    ) -> None:
        self._X, self._weight, self._kept = X, X.total_weight(), KeptFits(keep)
        self._patience = Patience(
            math.inf if patience is None else as_count(patience, "patience", 1),
            # Rank 0 is the same fit again.
            counts=lambda trial: validation is not None and trial.models[0].rank > 0,
        )
        self._progress = progress if is_first(X.comm) else False
        self._validation = None if validation is None else Validation(validation, X, n_threads)
        self._least_start = math.inf
        self._unconverged: Fit | None = None

    def follow(
        self,
        candidates: Sequence[Candidate],
        fit: Callable[[Candidate, Fit | None], Fit],
        rank_max: int | None = None,
    ) -> Path:
        """Call `fit(candidate, last fit)` for each, up to the first at which `rank_max` binds."""
        end: PathEnd = "grid"

        def stop(trial: Trial[Candidate, Fit]) -> bool:
            nonlocal end
            (last,) = trial.models
            self._kept.add(last, is_best=trial is search.best)
            if last.stop_reason in ("max_iter", "precision"):
                self._unconverged = last
            if last.stop_reason == "callback":
                end = "callback"
            elif last.rank == rank_max and not last.converged:
                end = "rank_max"
            elif self._patience(trial):
                end = "validation"
            return end != "grid"

        search: Search[Candidate, Fit] = Search(
            [self._X],
            lambda candidate, _, start: fit(candidate, start),
            lambda fits: self._error(*fits),
            self._describe,
        )
        search.run(candidates, stop, self._progress)
        return Path.of(search.table, self._kept.fits, end)

    def consider_start(self, start: Fit) -> None:
        """Spend no patience on the next fit if its start predicts better than anything before."""
        if (error := self._error(start)) < min(self._least_start, self._patience.least):
            self._least_start, self._patience.idle = error, -1

    def warn(self, tol: float) -> None:
        """Warn once for the whole path. A rank bound is a way to end it, and no cause."""
        if self._unconverged is not None:
            warn_unless_converged(self._unconverged, tol, stacklevel=4)

    def _error(self, fit: Fit) -> float:
        return math.nan if self._validation is None else self._validation.error(fit)

    def _describe(self, trial: Trial[Any, Fit]) -> Row:
        (fit,) = trial.models
        # A fit from a checkpoint took longer to solve than to read.
        seconds = np.nanmax(fit.history["seconds"], initial=trial.seconds)
        return describe_fits(fit.lam, [fit], self._weight) | {"seconds": seconds}
