"""The recommender's solves by the engine."""

from dataclasses import dataclass, replace
from typing import Any

from ..core.fit import Fit
from ..core.incomplete import Incomplete
from ..methods.refine import refine
from ..selection.checkpoint import Checkpoint
from ..selection.settings import Method
from .choices import ChoiceProblem

# A fit of free rank gets the usual certificate. One at a rank bound has none to get, and is solved
# only as far as predictions can tell: these are its tolerances where the objective is all squared
# error. With little noise it is mostly penalty, and they shrink in proportion.
CERTIFIED_TOL = 1e-3
BOUNDED_TOL = 5e-2
SEARCH_TOL = 1.5e-2  # trials differ by a part in a thousand, and must not lag behind λ
# A trial's iterations. On millions of ratings each trial goes on with the work of the last, and a
# few of them settle all but the factors that fit noise.
SEARCH_MAX_ITER, SEARCH_LEAST_ITER, SEARCH_VISITS = 200, 6, 100_000_000


@dataclass(frozen=True, kw_only=True)
class Solves:
    """They form a fixed sequence, so the `job`'s checkpoint resumes by replaying them."""

    job: Checkpoint
    method: Method
    tol: float | None
    weighting: float
    offset_ridge: Any
    n_threads: int | None
    seed: int

    @property
    def final_tol(self) -> float:
        return self.tol or CERTIFIED_TOL

    @property
    def problem(self) -> dict[str, Any]:
        """The keywords that define the problem of ratings."""
        names = "offset_ridge", "weighting", "n_threads"
        return {"offsets": "both", **{name: getattr(self, name) for name in names}}

    def ratings(
        self, X: Incomplete, lam: float, bound: int | None, start: Fit | None, **options: Any
    ) -> Fit:
        options.update(self.problem, seed=self.seed)
        return self.job.minimise(X, lam, rank_max=bound, warm_start=start, **options)

    def final(
        self,
        X: Incomplete,
        lam: float,
        bound: int | None,
        start: Fit | None,
        rough_tol: float = BOUNDED_TOL,
    ) -> Fit:
        """Return the soft fit of ratings, certified unless the bound binds."""
        soft = None
        if self.tol is None and bound:
            soft = self.rough(X, lam, bound, start, rough_tol)
        if soft is None or (soft.rank != bound and soft.gap > self.final_tol):
            soft = self.ratings(X, lam, bound, soft or start, tol=self.final_tol)
        return soft

    def trial(
        self,
        X: Incomplete,
        lam: float,
        bound: int | None,
        start: Fit | None,
        tol: float = SEARCH_TOL,
    ) -> Fit:
        afforded = int(SEARCH_VISITS / X.sum_across(X.nnz)[0])
        most = min(max(afforded, SEARCH_LEAST_ITER), SEARCH_MAX_ITER)
        return self.rough(X, lam, bound, start, tol, max_iter=most, bound_gap=False)

    def rough(
        self,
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
            start = self.ratings(X, lam, bound, start, tol=aim, **options)
            if _scaled(tol, start) > aim / 2:
                return start

    def refined(self, X: Incomplete, soft: Fit, **options: Any) -> Fit:
        options.update(tol=self.tol or _scaled(SEARCH_TOL, soft))
        return refine(X, soft, self.method, n_threads=self.n_threads, seed=self.seed, **options)

    def choices(
        self,
        problem: ChoiceProblem,
        start: Fit | None,
        sweeps: int | None = None,
        bound_gap: bool = False,
    ) -> Fit:
        """Run the settings' sweeps at their rank, which is all that lists gain from."""
        limits = {"rank_max": problem.settings.rank, "max_iter": sweeps or problem.settings.sweeps}
        return self._choices(problem, start, tol=CERTIFIED_TOL, bound_gap=bound_gap, **limits)

    def final_choices(self, problem: ChoiceProblem, bound: int | None, start: Fit | None) -> Fit:
        """Return the fit of choices, certified unless the bound binds."""
        if self.tol is None and bound is not None:
            start = self.choices(problem, start, bound_gap=True)
            if start.converged or start.rank == bound:
                return start if start.converged else replace(start, stop_reason="rank_max")
        return self._choices(problem, start, rank_max=bound, tol=self.final_tol)

    def _choices(self, problem: ChoiceProblem, start: Fit | None, **options: Any) -> Fit:
        options.update(background=problem.background, weighting=1.0, warm_start=start)
        lam = problem.settings.penalty * problem.lam_unit
        return self.job.minimise(
            problem.X, lam, n_threads=self.n_threads, seed=self.seed, **options
        )


def _scaled(tol: float, fit: Fit) -> float:
    share = fit.squared_error / 2 / fit.objective if fit.objective > 0 else 1.0
    return max(tol * share, CERTIFIED_TOL)
