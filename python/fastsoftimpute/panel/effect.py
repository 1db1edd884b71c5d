"""The effect of a treatment on a panel, in one call."""

import math
from collections.abc import Sequence
from dataclasses import replace
from numbers import Real
from typing import Any, Literal

import numpy as np

from ..core.arrays import as_count, as_threads
from ..core.threads import serial_blas
from ..tables.summaries import as_level
from .cells import any_in
from .counterfactual import Counterfactual
from .covariates import identified
from .design import Design
from .frames import Labels, read_panel
from .inference import Averages, Effects
from .models import Nuclear
from .result import LeftOut, PanelEffect, Placebo

ROUNDING = 1e-6  # of the outcome's spread; a placebo "effect" below it is none


@serial_blas()
def panel_effect(
    frame: Any,
    unit: str = "unit",
    time: str = "time",
    outcome: str = "outcome",
    treatment: str = "treatment",
    covariates: Sequence[str] = (),
    method: Literal["auto", "nuclear"] = "auto",
    level: float = 0.95,
    *,
    lam: float | None = None,
    random_state: int = 0,
    n_threads: int | None = None,
) -> PanelEffect:
    """Estimate what a treatment did, from what the treated units would have done without it.

    Args:
        frame: A pandas, polars or PyArrow frame, or a dict of columns, with a row for each unit
            and period. Rows and outcomes may be missing.
        unit, time, outcome: The names of those columns. Periods are numbers, dates, ordered
            categories, or text such as "2020Q1".
        treatment: The column that is 1 while a unit is treated, and otherwise 0. Units may start
            at different times, and stop again.
        covariates: Columns of numbers that vary over time, and that the treatment does not affect.
        method: "auto" averages nuclear-norm, factor and Gaussian models by how well they predict
            controls. "nuclear" is the estimator of Athey et al. (2021).
        level: The coverage of the intervals.
        lam: The penalty of `method="nuclear"`, as in `soft_impute`. By default it is the one that
            predicts controls best.
        random_state: Seeds the folds.
        n_threads: As in `soft_impute`. The result does not depend on it.
    """
    level, seed = as_level(level), as_count(random_state, "random_state", 0)
    as_threads(n_threads)
    if method not in ("auto", "nuclear"):
        raise ValueError(f"method must be 'auto' or 'nuclear', not {method!r}")
    nuclear = method == "nuclear"
    if lam is not None and not (nuclear and isinstance(lam, Real) and 0 < lam < math.inf):
        raise ValueError(f"lam must be a number above 0, with method='nuclear', not {lam!r}")
    covariates = [covariates] if isinstance(covariates, str) else list(covariates)
    given, labels = read_panel(frame, unit, time, outcome, treatment, covariates)
    design, used, left_out = _usable(given, labels)
    design = design.shuffled(seed)

    fit = Counterfactual(design, nuclear, None if lam is None else [Nuclear(lam)], seed, n_threads)
    effects = Effects(fit)
    by_period = [_by_period(effects, level)]
    placebo = None
    if (backdated := design.backdated().estimable()).targets.any():
        check = Effects(Counterfactual(backdated, nuclear, fit.candidates, seed, n_threads))
        placebo = _placebo(check, backdated, level)
        by_period.insert(0, _by_period(check, level))

    order = np.argsort(design.units[design.cases])
    by_unit = {name: x[order] for name, x in effects.by_unit().columns(level).items()}
    by_unit["n_periods"] = design.targets[design.cases[order]].sum(axis=1)
    weights = sorted(fit.weights.items(), key=lambda item: -item[1])
    best = weights[0][0]
    return PanelEffect(
        **_overall(effects.overall(), design, level),
        by_period=labels.frame(
            {x: np.concatenate([y[x] for y in by_period]) for x in by_period[0]}
        ),
        by_unit=labels.frame(
            {labels.unit: labels.units.take(design.units[design.cases[order]])} | by_unit
        ),
        counterfactual=_paths(fit, labels),
        placebo=placebo,
        left_out=left_out,
        coefficients=dict(zip(used, fit.coefficients.tolist(), strict=True)),
        weights={str(candidate): weight for candidate, weight in weights},
        lam=best.lam if nuclear and isinstance(best, Nuclear) else None,
        n_controls=len(design.units) - len(design.cases),
        method=method,
        level=level,
        labels=labels,
    )


def _usable(given: Design, labels: Labels) -> tuple[Design, list[str], list[LeftOut]]:
    """Return the part of a design that can be estimated, its covariates, and what is left out."""
    values = "outcome" if not labels.covariates else "outcome with all its covariates"
    if not given.treated.any():
        raise ValueError(f"no unit is treated: {labels.treatment!r} is never 1")
    if not given.targets.any():
        raise ValueError(f"no treated period has an {values}")
    design = given.estimable()
    if not design.targets.any():
        raise ValueError(
            "no effect can be estimated: that takes a treated unit with an untreated period, and "
            "another unit that is untreated both then and during the treatment"
        )

    left_out = []
    apart = "no untreated cell links it to the rest"
    for kind, names, kept, axis, alone in (
        ("unit", labels.units, design.units, 1, "always treated"),
        ("period", labels.periods, design.periods, 0, "no control"),
    ):
        visible, targets = any_in(given.visible, axis), any_in(given.targets, axis)
        for k in np.setdiff1d(np.arange(len(names)), kept):
            reason = apart if visible[k] else alone if targets[k] else f"no {values}"
            left_out.append(LeftOut(kind, names[k].as_py(), reason))
    idle = np.setdiff1d(design.units, design.units[design.cases])
    for k in idle[given.treated[idle].any(axis=1)]:
        reason = f"no treated period with a control and an {values}; it serves as a control"
        left_out.append(LeftOut("unit", labels.units[k].as_py(), reason))

    varies = identified(design)
    reason = "in the untreated cells it follows from the units, periods and other covariates"
    named = list(zip(labels.covariates, varies, strict=True))
    left_out += [LeftOut("covariate", name, reason) for name, kept in named if not kept]
    design = replace(design, covariates=design.covariates[varies])
    return design, [name for name, kept in named if kept], left_out


def _overall(average: Averages, design: Design, level: float) -> dict[str, Any]:
    return {name: x.item() for name, x in average.columns(level).items()} | {
        "inference": average.inference.item(),
        "n_units": len(design.cases),
        "n_cells": int(design.targets.sum()),
    }


def _placebo(effects: Effects, design: Design, level: float) -> Placebo:
    found = _overall(effects.overall(), design, level)
    slack = ROUNDING * np.nanstd(design.outcome - np.nanmean(design.outcome, 1, keepdims=True))
    passed = bool(found["low"] - slack <= 0 <= found["high"] + slack)
    return Placebo(**found, passed=None if math.isnan(found["se"]) else passed)


def _by_period(effects: Effects, level: float) -> dict[str, Any]:
    periods, averages = effects.by_period()
    sources = {"n_units": averages.units, "inference": averages.inference}
    return {"period": periods} | averages.columns(level) | sources


def _paths(fit: Counterfactual, labels: Labels) -> Any:
    """Return the treated units' outcomes and counterfactuals, as a long frame."""
    design = fit.design
    order = np.argsort(design.units[design.cases])
    rows, counterfactual = design.cases[order], fit.fitted()[order].ravel()
    outcome = design.outcome[rows].ravel()
    return labels.frame(
        {
            labels.unit: labels.units.take(np.repeat(design.units[rows], len(design.periods))),
            labels.time: labels.periods.take(np.tile(design.periods, len(rows))),
            "observed": outcome,
            "counterfactual": counterfactual,
            "effect": outcome - counterfactual,
            "treated": design.treated[rows].ravel(),
            "since_start": design.from_start()[rows].ravel(),
        }
    )
