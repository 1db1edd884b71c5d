"""What `panel_effect` returns, and its summary in words."""

import math
import textwrap
from dataclasses import asdict, dataclass
from typing import Any, NamedTuple

import numpy as np

from ..tables.summaries import text_table
from .frames import Labels
from .inference import NONE, RESAMPLING

MOST_SHOWN = 8


class LeftOut(NamedTuple):
    """A "unit", "period" or "covariate" that the estimate does not cover, and why."""

    kind: str
    name: Any
    reason: str


@dataclass(frozen=True, eq=False, kw_only=True)
class Estimate:
    """An average effect over some cells.

    Attributes:
        estimate, se: The average, and its standard error.
        low, high: The interval.
        p_value: Of the two-sided test that the average is 0.
        inference: Where `se` comes from: "placebos", "resampling of units", or "none" if there
            are too few controls for either.
        n_units, n_cells: How many units and cells the average is over.
    """

    estimate: float
    se: float
    low: float
    high: float
    p_value: float
    inference: str
    n_units: int
    n_cells: int


@dataclass(frozen=True, eq=False, kw_only=True)
class Placebo(Estimate):
    """The "effect" in the last periods before treatment, which were held out.

    Attributes:
        passed: Whether its interval holds 0, as it should. None if it has no interval.
    """

    passed: bool | None


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class PanelEffect(Estimate):
    """The average effect on the treated cells, with the attributes of `Estimate` and these.

    The frames are of the kind that `panel_effect` was given.

    Attributes:
        by_period: The effect by calendar periods since the treatment began, from 0. The rows
            below 0 are those of the placebo.
        by_unit: The effect on each treated unit.
        counterfactual: A row for each treated unit and period, with the outcome, the treatment,
            the counterfactual and their difference. An untreated period is predicted from the
            unit's other untreated periods.
        placebo: The check on the periods before treatment; None if there are too few of them.
        left_out: The units, periods and covariates that could not be used.
        coefficients: Those of the covariates, by name.
        weights: Each model's part in the counterfactual.
        lam: The penalty of `method="nuclear"`, as `soft_impute` counts it; otherwise None.
        n_controls: The units that have no treated cell in the average.
        labels: The names of the panel's columns, units and periods.
    """

    by_period: Any
    by_unit: Any
    counterfactual: Any
    placebo: Placebo | None
    left_out: list[LeftOut]
    coefficients: dict[str, float]
    weights: dict[str, float]
    lam: float | None
    n_controls: int
    method: str
    level: float
    labels: Labels

    def to_dict(self) -> dict[str, Any]:
        """Return all but the counterfactual as JSON takes it, with None for NaN."""
        fields = {x: y for x, y in vars(self).items() if x not in ("counterfactual", "labels")}
        fields |= {
            "by_period": _records(self.by_period),
            "by_unit": _records(self.by_unit),
            "placebo": self.placebo and asdict(self.placebo),
            "left_out": [x._asdict() for x in self.left_out],
        }
        return dict(_plain(fields))

    def __repr__(self) -> str:
        names = self.labels
        periods = {x: np.asarray(self.by_period[x]) for x in ("period", "estimate", "low", "high")}
        shown = np.unique(np.linspace(0, len(periods["period"]) - 1, 20).round().astype(int))
        best = max(self.weights, key=self.weights.__getitem__)
        if len(self.weights) > 1:
            best = f"an average of {len(self.weights)}, led by {best} ({self.weights[best]:.0%})"
        lines = [
            f"Effect of {names.treatment} on {names.outcome}: {self._stated(self)}",
            f"It is the average over {_counted(self.n_cells, 'treated cell')} of "
            f"{_counted(self.n_units, 'unit')}, beside {_counted(self.n_controls, 'other unit')}. "
            + self._source(),
            f"Model: {best}.",
            self._check(),
            *self._omissions(),
        ]
        table = text_table({name: column[shown].tolist() for name, column in periods.items()})
        return "\n".join(textwrap.fill(line, 100) for line in lines) + f"\n\n{table}"

    def _stated(self, x: Estimate) -> str:
        if x.inference == NONE:
            return f"{x.estimate:.4g}"
        interval = f"{100 * self.level:g}% interval {x.low:.4g} to {x.high:.4g}"
        return f"{x.estimate:.4g} ({interval}, standard error {x.se:.3g})"

    def _source(self) -> str:
        if self.inference == NONE:
            return "There is no interval: that takes at least two controls."
        if self.inference == RESAMPLING:
            return "The interval comes from resampling of units."
        return "The interval comes from placebos: controls that were predicted as if treated."

    def _check(self) -> str:
        if self.placebo is None or self.placebo.passed is None:
            return "The placebo check was not made: there are too few periods or controls."
        found = self._stated(self.placebo)
        if self.placebo.passed:
            return f'Placebo check passed: no clear "effect" just before treatment, at {found}.'
        return (
            f'Placebo check FAILED: the last periods before treatment show an "effect" of {found}. '
            "The units anticipated the treatment or were already departing from the controls, so "
            "the estimate may be biased."
        )

    def _omissions(self) -> list[str]:
        groups: dict[tuple[str, str], list[str]] = {}
        for kind, name, reason in self.left_out:
            groups.setdefault((kind, reason), []).append(str(name))
        return [
            f"Left out {_counted(len(names), kind)} ({reason}): {', '.join(names[:MOST_SHOWN])}"
            + (", ..." if len(names) > MOST_SHOWN else "")
            for (kind, reason), names in groups.items()
        ]


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def _records(frame: Any) -> list[dict[str, Any]]:
    names = list(getattr(frame, "column_names", None) or getattr(frame, "columns", frame))
    columns = [np.asarray(frame[name]).tolist() for name in names]
    return [dict(zip(names, row, strict=True)) for row in zip(*columns, strict=True)]


def _plain(value: Any) -> Any:
    if isinstance(value, dict):
        return {str(name): _plain(x) for name, x in value.items()}
    if isinstance(value, list):
        return [_plain(x) for x in value]
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    return value if value is None or isinstance(value, int | str) else str(value)
