"""Training on choices alone."""

import math
from dataclasses import replace
from typing import Any

from ..core.fit import Fit
from ..selection.report import Report
from .choice_search import ChoiceSearch
from .choices import ChoiceProblem, ChoiceSettings
from .folds import make_folds
from .job import Job, Outcome
from .scoring import Neighbours
from .shortlists import HeldOutLists
from .solves import Solves


def train_choices(job: Job, tuning: dict[str, Any] | None, start: Fit | None) -> Outcome:
    """With `lam` given the rank is free, unless `rank_max` or the settings bound it."""
    if job.method != "soft":
        raise ValueError(f"method={job.method!r} needs ratings; for choices, leave it at 'soft'")
    solves, settings = job.solves(start), job.given_choices or ChoiceSettings()
    measured: dict[str, Any] = {}
    near = None
    if job.given_choices is None and job.lam == "auto":
        if tuning is not None:
            settings = ChoiceSettings(**tuning["choice_settings"])
        else:
            settings, start, near, measured = _search(job, solves, _within(settings, job.rank_max))
            tuning = {"choice_settings": settings._asdict()} if measured else None

    bounded = job.lam == "auto" or "rank" in (job.choice_settings or ())
    bound = _within(settings, job.rank_max).rank if bounded else job.rank_max
    problem = ChoiceProblem(job.X, settings, True, job.n_threads)
    if job.lam != "auto":
        settings = settings._replace(penalty=float(job.lam) / problem.lam_unit)
    problem.settings = settings if bound is None else settings._replace(rank=bound)
    fit = solves.final_choices(problem, bound, start)
    if bound is None:
        problem.settings = settings._replace(rank=fit.rank)

    model = job.model(choices=job.choice_model(problem, fit, near), ratings=None)
    report = Report(
        lam=fit.lam if job.lam == "auto" else float(job.lam),
        rank=fit.rank,
        gap=fit.gap,
        model="Choices",
        baseline="the most popular items",
        rank_bounded=fit.rank == bound and not fit.converged,
    )
    report, counts = replace(report, **measured), job.of_items.counts
    return Outcome(model, job.vectors(model), counts, fit, report, solves.final_tol, tuning)


def _search(
    job: Job, solves: Solves, first: ChoiceSettings
) -> tuple[ChoiceSettings, Fit | None, Neighbours | None, dict[str, Any]]:
    """Return the best settings, a fold's fit and neighbours, and the held-out figures."""
    X = job.X
    folds = make_folds(X, job.keys, job.n_threads)
    if not folds:
        return first, None, None, {}
    held = HeldOutLists(folds, job.keys, -math.inf, job.n_threads)
    search = ChoiceSearch(held, solves.choices, first, job.n_threads)
    search.find(job.rank_max, bool(X.sum_across((X.values != 1).any())[0]), job.bar)
    fit, lists = search.chosen.models[0].fit, [each.lists for each in search.chosen.models]
    settings = held.simplified(lists, search.settings)
    baseline, margin = held.against_popularity(lists, settings)
    ndcg = held.ndcg(lists, settings)
    measured = {"heldout_ndcg": ndcg, "baseline_ndcg": baseline, "margin": margin}
    return settings, fit, held.folds[0].neighbours, measured


def _within(settings: ChoiceSettings, rank_max: int | None) -> ChoiceSettings:
    return settings if rank_max is None else settings._replace(rank=min(settings.rank, rank_max))
