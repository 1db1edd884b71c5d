"""Training on ratings: the nuclear-norm fit, its variational rival, and the model of who rates."""

import math
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ..core.arrays import Floats
from ..core.fit import Fit
from ..core.incomplete import Incomplete
from ..core.solve import lambda_max
from ..methods.fold_in import FoldIn
from ..selection.report import Report
from .choice_search import WARM_SWEEPS
from .choices import ChoiceModel, ChoiceProblem, ChoiceSettings
from .folds import Fold, make_folds, noise_level
from .job import Job, Outcome
from .matrices import column_counts, row_counts
from .rating_models import Known, NuclearRatings, RatingModel
from .scoring import Bilinear, Neighbours
from .search import HeldOut, LambdaSearch, is_bounded, refined
from .shortlists import HeldOutLists
from .solves import BOUNDED_TOL, SEARCH_MAX_ITER, SEARCH_TOL, Solves
from .strangers import for_strangers
from .variational import Posterior, Units, Variational, as_fit

# The error of a soft fit is smooth in λ. That of the others jumps with each unit of rank.
STEPS = {"soft": 0.7, "unshrunk": 0.85, "hard": 0.85}
WHO_RATES = ChoiceSettings(rank=32, sweeps=6, exposure=0.0, confidence=0.0)
FEW_RATINGS = 10  # for each user and item, on average: then half that rank does as well
LIKING_SCALE = 0.4  # of the ratings' standard deviation: a logistic curve like the errors' normal
# The variational fit prunes factors and adds none, so it starts from a generous nuclear-norm fit.
START_RANK = 30  # at least: with the offsets, a row is then two cache lines
START_LAM = 0.7
FIRST_ROUNDS = 3  # of the variational fit, if no search has said how many it needs
# A fit of all the ratings goes on from that of a fold, which lacks at most a tenth of them.
LATER_ROUNDS, LATER_ROUNDS_IF_FEW = 2, 1
FEW_HELD_OUT = 0.06


class Plan(NamedTuple):
    """What to fit to all the ratings, and from where. `choices` is None for popularity alone."""

    lam: float
    bound: int | None
    choices: ChoiceSettings | None
    variational: bool = False
    start: Fit | None = None
    rough_tol: float = BOUNDED_TOL
    choice_start: Fit | None = None
    posterior: Posterior | None = None
    rounds: int = FIRST_ROUNDS + LATER_ROUNDS
    neighbours: Neighbours | None = None


def train_ratings(job: Job, tuning: dict[str, Any] | None, start: Fit | None) -> Outcome:
    training = _Training(job, job.solves(start))
    if job.lam != "auto":
        return training.finish(Plan(float(job.lam), job.rank_max, job.given_choices, start=start))
    if tuning is None:
        return training.automatic()
    bounds = [bound for bound in (tuning["rank_bound"], job.rank_max) if bound is not None]
    plan = Plan(
        tuning["lam_per_noise"] * noise_level(job.X),
        min(bounds, default=None),
        job.given_choices or WHO_RATES._replace(**tuning.get("choice_settings", {})),
        tuning.get("variational", False) and training.may_be_variational,
        start,
        rounds=tuning.get("rounds", FIRST_ROUNDS) + LATER_ROUNDS,
    )
    return training.finish(plan)._replace(tuning=tuning)


class _Training:
    def __init__(self, job: Job, solves: Solves) -> None:
        self.job, self.solves, self.units = job, solves, Units.of(job.X)
        self.liking = self.units.center, LIKING_SCALE * self.units.spread
        # Another method, or a tolerance, asks for the nuclear-norm fit.
        self.may_be_variational = job.method == "soft" and job.tol is None

    def automatic(self) -> Outcome:
        """Choose λ, a rank bound, the model and the lists' weights on held-out ratings."""
        job, X = self.job, self.job.X
        each = job.size / (job.n_users + np.count_nonzero(job.of_items.counts))
        who_rates = job.given_choices or WHO_RATES._replace(
            rank=WHO_RATES.rank // (2 if each < FEW_RATINGS else 1)
        )
        if job.offset_ridge == "auto":  # once, so that every fold and every λ shares it
            means = self.solves.ratings(X, 1.0, 0, None, max_iter=1, bound_gap=False)
            self.solves = replace(self.solves, offset_ridge=means.offset_ridge)
        top = lambda_max(X, **self.solves.problem)
        folds = make_folds(X, job.keys, job.n_threads) if top > 0 else []
        if not folds:  # the offsets explain everything, or there is too little to hold any out
            return self.finish(Plan(top or 1.0, 0, who_rates))

        held = HeldOut(folds, job.rating_range, job.n_threads)
        refine = partial(self.solves.refined, max_iter=SEARCH_MAX_ITER)
        # Past that rank the factors hold more numbers than there are ratings. The nuclear-norm fit
        # then gains slowly and at great cost, and the variational one does better with few factors.
        enough = each if self.may_be_variational else math.inf
        search = LambdaSearch(held, self.solves.trial, refine, job.rank_max, enough)
        search.find(top, STEPS[job.method], job.bar)
        best, fits = search.best, refined(search.best)
        lam, bound = best.candidate
        if job.method != "soft":  # whose rank, more than λ, is what was chosen
            bound = max(model.soft.rank for model in best.models)
        # What the folds did not need, the whole set may: only a bound that bound is kept.
        kept = bound if job.method != "soft" or is_bounded(best) or bound == 0 else job.rank_max

        choice_fits, choices, chosen = zip(
            *(self._who_rates(f.train, who_rates) for f in folds), strict=True
        )
        plan = Plan(lam, kept, who_rates, False, best.models[0].soft, SEARCH_TOL, choice_fits[0])
        rounds = FIRST_ROUNDS
        if self.may_be_variational:
            runs = zip(folds, choices, chosen, fits, strict=True)
            posteriors, counts, rivals = zip(*(self._rival(plan, *x) for x in runs), strict=True)
            if held.error(list(rivals)) < best.error:
                few = X.sum_across(len(folds[0].rows))[0] < FEW_HELD_OUT * job.size
                later = LATER_ROUNDS_IF_FEW if few else LATER_ROUNDS
                plan = plan._replace(variational=True, posterior=posteriors[0], rounds=later)
                rounds, fits = max(counts), list(rivals)
        if job.given_choices is None:
            lists = HeldOutLists(folds, job.keys, self.liking[0], job.n_threads)
            weighed = self._weighed(lists, choices, fits)
            plan = plan._replace(choices=weighed, neighbours=lists.folds[0].neighbours)

        outcome = self.finish(plan)
        report = replace(
            outcome.report,
            heldout_rmse=held.error(fits),
            baseline_rmse=search.baseline.error,
            margin=held.margin(fits, refined(search.baseline)),
        )
        tuning = {
            "lam_per_noise": lam / noise_level(X),
            "rank_bound": kept,
            "variational": plan.variational,
            "rounds": rounds,
            "choice_settings": (plan.choices or who_rates)._asdict(),
        }
        return outcome._replace(
            tuning=tuning if outcome.fit.rank and bound else None,
            report=report,
            path=search.path(outcome.fit),
            heldout=held.sample(fits),
        )

    def finish(self, plan: Plan) -> Outcome:
        """Fit all the ratings."""
        job, X, users = self.job, self.job.X, self.job.of_users
        if plan.choices is None:
            choices = ChoiceModel.of_popularity(job.of_items.counts, job.n_users)
            events = X
        else:
            problem = ChoiceProblem(X, plan.choices, False, job.n_threads)
            sweeps = WARM_SWEEPS if plan.choice_start and not job.given_choices else None
            fit = self.solves.choices(problem, plan.choice_start, sweeps)
            choices = job.choice_model(problem, fit, plan.neighbours)
            events = problem.X
        chosen = choices.solve_users(events, users.features, job.n_threads)
        known = self._known(X, choices, chosen)
        ratings, parts, fit, report = (self._variational if plan.variational else self._nuclear)(
            plan, known
        )
        return Outcome(
            job.model(choices=choices, ratings=ratings, liking=self.liking),
            np.hstack([chosen, parts, users.features]),
            job.of_items.counts,
            fit,
            report,
            self.solves.final_tol,
        )

    def _nuclear(
        self, plan: Plan, known: tuple[Known, Known]
    ) -> tuple[RatingModel, Floats, Fit, Report]:
        job, X = self.job, self.job.X
        soft = self.solves.final(X, plan.lam, plan.bound, plan.start, plan.rough_tol)
        fit = self.solves.refined(X, soft)
        model = NuclearRatings.of(fit, FoldIn.of(fit, X, soft))
        parts = np.column_stack([fit.u * fit.d, np.asarray(fit.row_offsets)])
        if len(job.of_users.groups) or len(job.of_items.groups):
            model, parts = model.with_features(
                parts, known, job.n_users, job.of_users.cold_map, job.of_items.cold_map
            )
        bounded = soft.rank == plan.bound and soft.gap > self.solves.final_tol
        return model, parts, fit, _report(plan, fit, rank_bounded=bounded)

    def _variational(
        self, plan: Plan, known: tuple[Known, Known]
    ) -> tuple[RatingModel, Floats, Fit, Report]:
        X = self.job.X
        run = self._run(X, known, plan.posterior or self._generous(X, plan, 1.0, plan.start))
        run.run(plan.rounds)
        model = run.model()[0]
        if self.job.rank_max != len(model.user_spreads):
            model = for_strangers(model, X, known[0].features, self.job.n_threads)
        parts = model.solve_users(X, known[0], self.job.n_threads)
        assert plan.start is not None
        fit = replace(as_fit(model, parts, X, plan.start), lam=plan.lam)
        return model, parts, fit, _report(plan, fit, model="Variational factors")

    def _rival(
        self, plan: Plan, fold: Fold, choices: ChoiceModel, chosen: Floats, fit: Fit
    ) -> tuple[Posterior, int, Fit]:
        """Return a fold's variational fit and its rounds. It starts from the nuclear-norm `fit`."""
        X = fold.train
        known = self._known(X, choices, chosen)
        run = self._run(X, known, self._generous(X, plan, fold.scale, fit))
        targets = (fold.values - self.units.center) / self.units.spread

        def error(posterior: Posterior) -> float:
            ratings = Bilinear(slice(None), posterior.items, np.zeros(X.shape[1]))
            errors = ratings.at(posterior.users, fold.rows, fold.cols, self.job.n_threads) - targets
            return math.sqrt(X.sum_across(fold.weights @ errors**2)[0])

        rounds = run.settle(error)
        return run.run(0), rounds, as_fit(*run.model(), X, fit)

    def _generous(self, X: Incomplete, plan: Plan, scale: float, start: Fit | None) -> Fit:
        rank, most = max(start.rank if start else 0, START_RANK), self.job.rank_max
        rank = rank if most is None else min(rank, most)
        lam = START_LAM * plan.lam * scale
        return self.solves.trial(X, lam, rank, start, BOUNDED_TOL)

    def _run(
        self, X: Incomplete, known: tuple[Known, Known], start: Fit | Posterior
    ) -> Variational:
        groups = self.job.of_users.groups, self.job.of_items.groups
        return Variational(X, known, groups, self.units, start, self.job.n_threads)

    def _who_rates(
        self, X: Incomplete, settings: ChoiceSettings
    ) -> tuple[Fit, ChoiceModel, Floats]:
        """Return the fit of who rates what, its item side and its users' parts."""
        problem = ChoiceProblem(X, settings, False, self.job.n_threads)
        fit = self.solves.choices(problem, None)
        model = problem.model(fit, None)
        return fit, model, model.solve_users(problem.X, None, self.job.n_threads)

    def _known(self, X: Incomplete, choices: ChoiceModel, chosen: Floats) -> tuple[Known, Known]:
        users, items = self.job.of_users, self.job.of_items
        counts = items.counts if X is self.job.X else column_counts(X)
        return (
            Known(chosen[:, :-1], row_counts(X), users.features),
            Known(choices.factors, counts, items.features),
        )

    def _weighed(
        self, held: HeldOutLists, choices: tuple[ChoiceModel, ...], fits: list[Fit]
    ) -> ChoiceSettings:
        """Return the settings under which lists best hold the held-out ratings that are liked."""
        settings = choices[0].settings
        for far in True, False:
            each = zip(held.folds, choices, fits, strict=False)
            lists = [f.shortlists(model, settings, (fit, *self.liking)) for f, model, fit in each]
            settings = held.weigh(lists, settings, far)[0]
        return held.simplified(lists, settings)


def _report(plan: Plan, fit: Fit, **more: Any) -> Report:
    return Report(lam=plan.lam, rank=fit.rank, gap=fit.gap, baseline="user and item means", **more)
