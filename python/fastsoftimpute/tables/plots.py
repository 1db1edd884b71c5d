"""Figures of a table's gaps, and of what fills them. They need matplotlib."""

import math
from collections.abc import Hashable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from ..core.arrays import Floats, as_count
from ..path.plots import subplots
from .frames import UNREAD, find_columns, read_table
from .wild import without_wild

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_MOST_NAMES, _MOST_BANDS, _MOST_PANELS, _MOST_LABELS = 60, 1000, 12, 12


def plot_gaps(X: Any, ax: "Axes | None" = None) -> "Figure":
    """Plot where a table's gaps are, with rows of like patterns together."""
    table = read_table(X)
    gaps = np.isnan(table.values)
    shown = np.array([j for j in range(gaps.shape[1]) if table.types.get(j) not in UNREAD], np.intp)
    gaps = gaps[:, shown]
    shares = gaps.mean(axis=0)
    gaps = gaps[np.lexsort(np.packbits(gaps[:, np.argsort(-shares)], axis=1).T[::-1])]
    # A long table is shown as bands of rows, shaded by their share of gaps.
    edges = np.unique(np.linspace(0, len(gaps), _MOST_BANDS + 1).astype(np.intp))
    bands = np.add.reduceat(gaps, edges[:-1], axis=0, dtype=np.intp) / np.diff(edges)[:, None]
    ax = subplots()[1] if ax is None else ax
    extent = -0.5, len(shown) - 0.5, len(gaps), 0
    ax.imshow(
        bands, "Reds", vmin=0, vmax=1.3, aspect="auto", interpolation="nearest", extent=extent
    )
    if len(shown) <= _MOST_NAMES:
        names = [f"{table.name(j)} ({x:.0%})" for j, x in zip(shown.tolist(), shares, strict=True)]
        ax.set_xticks(range(len(shown)), names, rotation=90, parse_math=False)
    ax.set(ylabel="rows, by their pattern of gaps", title=f"Gaps: {gaps.mean():.1%} of the cells")
    figure: Any = ax.figure
    return figure  # type: ignore[no-any-return]


def plot_fills(
    imputer: Any, X: Any, columns: Sequence[Hashable] | None = None, draws: int = 5
) -> "Figure":
    """Plot each column's observed values beside its fills, and beside `draws` draws of its gaps.

    By default it shows the twelve columns with most gaps. Fills vary less than observed values and
    draws as much, unless the gaps lie where the other columns are unusual.
    """
    table = imputer._read(X)
    encoding = imputer._model.encoding
    gaps, values = np.isnan(table.values), encoding.align(table)
    if columns is None:
        counts = gaps.sum(axis=0) * encoding.modelled
        chosen = sorted(j for j in np.argsort(-counts, kind="stable")[:_MOST_PANELS] if counts[j])
    else:
        chosen = [found[0] for found in find_columns(columns, table, "columns")]
        if idle := [table.name(j) for j in chosen if not encoding.modelled[j]]:
            raise ValueError(f"the column {idle[0]!r} is not modelled, so it has no fills")
    if not chosen:
        raise ValueError("the table has no gaps that are filled, so there is nothing to plot")
    tables = [imputer._model.fill(table, imputer._limits(table), imputer.n_threads)]
    tables += imputer.sample(X, draws) if as_count(draws, "draws", 0) else []
    filled, *drawn = (encoding.align(read_table(x)) for x in tables)

    across = min(3, len(chosen))
    down = math.ceil(len(chosen) / across)
    figure, axes = subplots(down, across, squeeze=False, figsize=(3.6 * across, 2.6 * down + 0.4))
    for ax, j in zip(axes.flat, chosen, strict=False):
        series = {
            "observed": without_wild(values[:, j], encoding.fences[:, j]),
            "fills": filled[gaps[:, j], j],
            "draws": np.ravel([x[gaps[:, j], j] for x in drawn]),
        }
        series = {name: x[~np.isnan(x)] for name, x in series.items() if not np.isnan(x).all()}
        if j in encoding.levels:
            _bars(ax, series, encoding.levels[j].labels)
        else:
            _histograms(ax, series, encoding.logged[j] and encoding.shift[j] == 0)
        ax.set_title(f"{table.name(j)} ({gaps[:, j].sum():,} gaps)", parse_math=False)
    for ax in axes.flat[len(chosen) :]:
        ax.remove()
    axes[0, 0].set_ylabel("share")
    figure.legend(*axes[0, 0].get_legend_handles_labels(), loc="outside lower center", ncols=3)
    return figure  # type: ignore[no-any-return]


def _histograms(ax: "Axes", series: dict[str, Floats], logs: bool) -> None:
    everything = np.concatenate(list(series.values()))
    logs = logs and everything.min() > 0
    edges = np.histogram_bin_edges(np.log(everything) if logs else everything, 20)
    for k, (name, x) in enumerate(series.items()):
        shares = np.histogram(np.log(x) if logs else x, edges)[0] / len(x)
        at, alpha = np.exp(edges) if logs else edges, 1 if k else 0.35
        ax.stairs(shares, at, label=name, fill=not k, alpha=alpha, color=f"C{k}", linewidth=1.5)
    ax.set_xscale("log" if logs else "linear")


def _bars(ax: "Axes", series: dict[str, Floats], labels: list[Any]) -> None:
    shares = [
        np.bincount(x.astype(np.intp), minlength=len(labels)) / len(x) for x in series.values()
    ]
    shown = np.sort(np.argsort(-np.max(shares, axis=0), kind="stable")[:_MOST_LABELS])
    for k, name in enumerate(series):
        places = np.arange(len(shown)) + (k - 1) * 0.27
        ax.bar(places, shares[k][shown], 0.27, label=name, color=f"C{k}", alpha=1 if k else 0.35)
    names = [str(labels[k]) for k in shown]
    ax.set_xticks(range(len(shown)), names, rotation=30, ha="right", parse_math=False)
