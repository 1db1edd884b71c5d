"""Figures that show what a search chose and why. They need matplotlib."""

from typing import TYPE_CHECKING, Any

import numpy as np

from ..core.fit import Fit
from .table import Path

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_GUIDE: dict[str, Any] = {"color": "0.45", "linewidth": 1}


def plot_path(model: Any, ax: "Axes | None" = None) -> "Figure":
    """Plot the error and the rank against λ, for a `Path` or a fitted estimator."""
    path = model if isinstance(model, Path) else _attribute(model, "path_", "a Path")
    ax, figure = _axes(ax)
    ax.plot(path.lams, path.training_error, ".-", color="C1", label="training")
    if path.best_index is not None:
        ax.plot(path.lams, path.validation_error, "o-", color="C0", label="held out")
        chosen = getattr(model, "lam_", path.lams[path.best_index])
        ax.axvline(chosen, linestyle=":", label=f"chosen λ = {chosen:.3g}", **_GUIDE)
    if report := getattr(model, "report_", None):
        ax.axhline(report.baseline_rmse, linestyle="--", label=report.baseline, **_GUIDE)
    ax.set(xscale="log", xlabel="λ", ylabel=_with_units("RMSE", model))
    ax.invert_xaxis()  # the order of the search
    ranks: Any = ax.twinx()
    ranks.plot(path.lams, path.ranks, ".-", color="C2", label="rank")
    ranks.set_ylabel("rank", color="C2")
    ranks.locator_params(axis="y", integer=True)
    ax.legend(
        handles=[*ax.lines, *ranks.lines],
        loc="lower center",
        bbox_to_anchor=(0.5, 1),
        ncols=3,
        frameon=False,
    )
    return figure


def plot_spectrum(model: Any, ax: "Axes | None" = None) -> "Figure":
    """Plot the singular values of a `Fit`, of a path's best or last fit, or of an estimator's."""
    if isinstance(model, Path):
        model = model.best or model[-1]
    fit = model if isinstance(model, Fit) else _attribute(model, "fit_", "a Fit, a Path")
    ax, figure = _axes(ax)
    ax.plot(np.arange(1, fit.rank + 1), fit.d, "o-")
    ax.locator_params(axis="x", integer=True)
    ax.set(xlabel="component", ylabel="singular value", title=f"rank {fit.rank}")
    if fit.rank and fit.d[0] > 30 * fit.d[-1]:
        ax.set_yscale("log")
    return figure


def plot_heldout(model: Any, ax: "Axes | None" = None) -> "Figure":
    """Plot an estimator's predictions for the entries that its search hid, against the truth."""
    actual, predicted = _attribute(model, "heldout_")
    ax, figure = _axes(ax)
    ax.scatter(actual, predicted, s=8, alpha=0.35, linewidths=0)
    ends = [actual.min(), actual.max()]
    ax.plot(ends, ends, **_GUIDE)
    report = model.report_
    ax.set(
        xlabel=_with_units("held out", model),
        ylabel="predicted",
        title=f"RMSE {report.heldout_rmse:.3g} ({report.baseline}: {report.baseline_rmse:.3g})",
    )
    return figure


def _attribute(model: Any, name: str, others: str = "") -> Any:
    if not hasattr(model, name):
        kinds = f"{others} or a fitted estimator" if others else "a fitted estimator"
        raise TypeError(f"this plot needs {kinds}, which this {type(model).__name__} is not")
    if getattr(model, name) is None:
        if getattr(model, "feedback_", None) == "implicit":
            raise ValueError("a model of choices has no errors to plot; its report gives its nDCG")
        raise ValueError("no entries were held out, so there is nothing to plot; use lam='auto'")
    return getattr(model, name)


def _with_units(label: str, model: Any) -> str:
    units = model.report_.units if hasattr(model, "report_") else ""
    return f"{label} ({units})" if units else label


def subplots(*args: Any, **options: Any) -> Any:
    """Return `pyplot.subplots`' figure and axes, or say that matplotlib is needed."""
    try:
        from matplotlib import pyplot
    except ModuleNotFoundError as error:
        message = "plots need matplotlib: pip install matplotlib"
        raise ModuleNotFoundError(message, name="matplotlib") from error
    return pyplot.subplots(*args, layout="constrained", **options)


def _axes(ax: Any) -> tuple["Axes", "Figure"]:
    ax = subplots()[1] if ax is None else ax
    return ax, ax.figure
