"""The treated units' path against its counterfactual, and the event study. It needs matplotlib."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from ..path.plots import subplots
from .result import PanelEffect

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

MOST_TICKS = 6
_SINCE = "periods since the treatment began"


def plot_effect(result: PanelEffect, axes: "Sequence[Axes] | None" = None) -> "Figure":
    """Plot the mean outcome of the treated beside its counterfactual, and the effects by period.

    `axes` are two, one for each.
    """
    if not isinstance(result, PanelEffect):
        raise TypeError(
            f"this plot needs the result of panel_effect, not a {type(result).__name__}"
        )
    left, right = subplots(1, 2, figsize=(10, 4))[1] if axes is None else axes
    _paths(result, left)
    _event_study(result, right)
    for ax in left, right:
        ax.axvline(-0.5, color="0.45", linewidth=1, linestyle=":")
        ax.legend(frameon=False)
    return cast("Figure", left.figure)


def _paths(result: PanelEffect, ax: "Axes") -> None:
    names, table = result.labels, result.counterfactual
    known = ~np.isnan(np.asarray(table["effect"]))
    steps, first, groups = np.unique(
        np.asarray(table["since_start"])[known], return_index=True, return_inverse=True
    )
    for name, style in ("observed", "-"), ("counterfactual", "--"):
        means = np.bincount(groups, np.asarray(table[name])[known]) / np.bincount(groups)
        ax.plot(steps, means, style, label=name)
    ax.set_ylabel(names.outcome, parse_math=False)
    ax.set_title("The treated unit" if result.n_units == 1 else "Mean of the treated units")
    times = np.asarray(table[names.time])[known]
    if (times == times[first][groups]).all():  # all started together, so show the calendar
        every = -(-len(steps) // MOST_TICKS)
        ticks = slice(np.searchsorted(steps, 0) % every, None, every)
        shown = times[first][ticks]
        if shown.dtype.kind == "M":
            shown = np.datetime_as_string(shown, "auto")
        texts = [f"{x:.10g}" if isinstance(x, float) else str(x) for x in shown]
        ax.set_xticks(steps[ticks], texts, parse_math=False)
        ax.set_xlabel(names.time, parse_math=False)
    else:
        ax.set_xlabel(_SINCE)
        ax.locator_params(axis="x", integer=True)


def _event_study(result: PanelEffect, ax: "Axes") -> None:
    period, estimate, low, high = (
        np.asarray(result.by_period[name]) for name in ("period", "estimate", "low", "high")
    )
    for rows, label, color in (period < 0, "placebo", "0.4"), (period >= 0, "effect", "C0"):
        if rows.any():
            ax.plot(period[rows], estimate[rows], ".-", color=color, label=label)
            # A lone period has no band, so it gets a bar.
            band: Any = ax.fill_between if rows.sum() > 1 else ax.vlines
            band(period[rows], low[rows], high[rows], color=color, alpha=0.25)
    ax.axhline(0, color="0.45", linewidth=1)
    ax.locator_params(axis="x", integer=True)
    ax.set(xlabel=_SINCE, title=f"Effect, with {100 * result.level:g}% intervals")
    ax.set_ylabel(f"change in {result.labels.outcome}", parse_math=False)
