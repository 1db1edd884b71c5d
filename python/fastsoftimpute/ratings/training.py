"""The solves that turn a matrix of ratings into a recommender's fit."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

from ..core.arrays import Floats
from ..core.atomic import FilePath
from ..core.fit import Fit
from ..core.ids import Labels, hashes
from ..core.incomplete import Incomplete
from ..core.solve import lambda_max
from ..distributed.collective import is_first
from ..methods.fold_in import FoldIn
from ..methods.refine import refine
from ..path.table import Path
from ..selection.checkpoint import Checkpoint
from ..selection.report import Report
from ..selection.settings import Method
from .folds import Keys, make_folds, noise_level
from .search import HeldOut, LambdaSearch, is_bounded, refined

# A fit of free rank gets the usual certificate. One at a rank bound has none to get, and is solved
# only as far as predictions can tell: these are its tolerances where the objective is all squared
# error. With little noise it is mostly penalty, and they shrink in proportion.
CERTIFIED_TOL = 1e-3
BOUNDED_TOL = 5e-2
SEARCH_TOL = 1.5e-2  # trials differ by a part in a thousand, and must not lag behind λ
SEARCH_MAX_ITER = 200
# The error of a soft fit is smooth in λ. That of the others jumps with each unit of rank.
STEPS = {"soft": 0.7, "unshrunk": 0.85, "hard": 0.85}


class Tuning(NamedTuple):
    """What a search chose, in a form that carries over to a somewhat different set of ratings."""

    lam_per_noise: float
    rank_bound: int | None
    n_ratings: int


class Outcome(NamedTuple):
    """A final fit, solved to `tol`. The last three are None unless λ was searched for."""

    fit: Fit
    fold_in: FoldIn
    report: Report
    tol: float
    tuning: Tuning | None = None
    path: Path | None = None
    heldout: tuple[Floats, Floats] | None = None


@dataclass(frozen=True, kw_only=True)
class Trainer:
    """Fits `X`. The solves form a fixed sequence, so a checkpoint resumes by replaying them."""

    X: Incomplete
    method: Method
    tol: float | None
    weighting: float
    offset_ridge: float
    n_threads: int | None
    seed: int
    checkpoint: FilePath | None = None
    resume: bool = False

    def at(self, lam: float, bound: int | None, warm_start: Fit | None = None) -> Outcome:
        """Fit at a given λ."""
        job = self._job(lam=lam, rank_max=bound, warm_start=warm_start)
        return self._finish(job, lam, bound, warm_start)

    def retuned(self, tuning: Tuning, rank_max: int | None, warm_start: Fit) -> Outcome:
        """Fit at what an earlier search would have chosen for these ratings."""
        bounds = [bound for bound in (tuning.rank_bound, rank_max) if bound is not None]
        lam = tuning.lam_per_noise * noise_level(self.X)
        return self.at(lam, min(bounds, default=None), warm_start)._replace(tuning=tuning)

    def automatic(
        self,
        users: Labels,
        items: Labels,
        rank_max: int | None,
        rating_range: tuple[float, float],
        progress: bool | None,
    ) -> Outcome:
        """Choose λ and a rank bound on held-out ratings, then fit all the ratings."""
        X = self.X
        keys = hashes(users, 2 * self.seed), hashes(items, 2 * self.seed + 1)
        job = self._job(
            lam="auto", rank_max=rank_max, rating_range=rating_range, users=keys[0], items=keys[1]
        )
        top = lambda_max(X, **self._problem())
        folds = make_folds(X, Keys(*keys), self.n_threads) if top > 0 else []
        if not folds:  # the offsets explain everything, or there is too little to hold any out
            return self._finish(job, top or 1.0, 0, None)

        held = HeldOut(folds, rating_range, self.n_threads)
        search = LambdaSearch(
            held,
            partial(self._rough, job, tol=SEARCH_TOL, max_iter=SEARCH_MAX_ITER),
            partial(self._refine, max_iter=SEARCH_MAX_ITER),
            rank_max,
        )
        search.find(top, STEPS[self.method], progress if is_first(X.comm) else False)
        best = search.best
        lam, bound = best.candidate
        if self.method != "soft":  # whose rank, more than λ, is what was chosen
            bound = max(each.soft.rank for each in best.models)
        # What the folds did not need, the whole set may: only a bound that bound is kept.
        kept = bound if self.method != "soft" or is_bounded(best) or bound == 0 else rank_max
        outcome = self._finish(job, lam, kept, best.models[0].soft, SEARCH_TOL)
        report = replace(
            outcome.report,
            heldout_rmse=best.error,
            baseline_rmse=search.baseline.error,
            margin=held.margin(refined(best), refined(search.baseline)),
        )
        tuning = Tuning(lam / noise_level(X), kept, int(X.sum_across(X.nnz)[0]))
        return outcome._replace(
            tuning=tuning if outcome.fit.rank else None,
            report=report,
            path=search.path(outcome.fit),
            heldout=held.sample(refined(best)),
        )

    def _finish(
        self,
        job: Checkpoint,
        lam: float,
        bound: int | None,
        start: Fit | None,
        rough_tol: float = BOUNDED_TOL,
    ) -> Outcome:
        tol, soft = self.tol or CERTIFIED_TOL, None
        if self.tol is None and bound:
            soft = self._rough(job, self.X, lam, bound, start, rough_tol)
        if soft is None or (soft.rank != bound and soft.gap > tol):
            soft = self._solve(job, self.X, lam, bound, soft or start, tol=tol)
        fit = self._refine(self.X, soft)
        report = Report(
            lam=lam,
            rank=fit.rank,
            gap=fit.gap,
            baseline="user and item means",
            rank_bounded=soft.rank == bound and soft.gap > tol,
        )
        return Outcome(fit, FoldIn.of(fit, self.X, soft), report, tol)

    def _problem(self) -> dict[str, Any]:
        return {
            "offsets": "both",
            "offset_ridge": self.offset_ridge,
            "weighting": self.weighting,
            "n_threads": self.n_threads,
        }

    def _job(self, **identity: Any) -> Checkpoint:
        for name in ("method", "tol", "weighting", "offset_ridge", "seed"):
            identity[name] = getattr(self, name)
        return Checkpoint(
            self.checkpoint, self.resume, self.X.comm, {"ratings": self.X, **identity}
        )

    def _solve(
        self,
        job: Checkpoint,
        X: Incomplete,
        lam: float,
        bound: int | None,
        start: Fit | None,
        **options: Any,
    ) -> Fit:
        options.update(self._problem(), seed=self.seed)
        return job.minimise(X, lam, rank_max=bound, warm_start=start, **options)

    def _rough(
        self,
        job: Checkpoint,
        X: Incomplete,
        lam: float,
        bound: int | None,
        start: Fit | None,
        tol: float,
        **options: Any,
    ) -> Fit:
        """Solve to `tol`, scaled by the share of squared error in the result's own objective."""
        while True:
            aim = tol if start is None else _scaled(tol, start)
            start = self._solve(job, X, lam, bound, start, tol=aim, **options)
            if _scaled(tol, start) > aim / 2:
                return start

    def _refine(self, X: Incomplete, soft: Fit, **options: Any) -> Fit:
        options.update(tol=self.tol or _scaled(SEARCH_TOL, soft))
        options.update(n_threads=self.n_threads, seed=self.seed)
        return refine(X, soft, self.method, **options)


def _scaled(tol: float, fit: Fit) -> float:
    share = fit.squared_error / 2 / fit.objective if fit.objective > 0 else 1.0
    return max(tol * share, CERTIFIED_TOL)
