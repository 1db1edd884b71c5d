"""What the imputer found in a table, and how well it fills each column."""

import math
from collections.abc import Hashable
from dataclasses import dataclass, field, fields
from typing import Any, NamedTuple

import numpy as np

from ..core.arrays import Floats, Indices
from ..selection.report import Report
from .encoding import Encoding
from .folds import Holdout
from .frames import listing
from .kinds import moments
from .summaries import text_table
from .wild import is_wild

_MOST_LINES, _MOST_WILD, _MOST_ROWS = 30, 1000, 10
# A column with fewer hidden cells makes up the number with the whole table's mean loss.
_LEAST_CELLS = 10


@dataclass(frozen=True, eq=False, kw_only=True)
class TableReport(Report):
    """A `Report` on a table. Its RMSEs are those of the numbers, in standard deviations.

    Attributes:
        columns: By name, each column's "kind" and "gaps"; "error" and "baseline_error", which are
            RMSEs in its own unit beside the mean's, or shares of wrong labels beside the mode's;
            and "mean_only", its fills that are no better founded than the mean or the mode.
        relative_error: The mean, over the columns with gaps, of error over baseline error.
        candidates: Each model's held-out RMSE on the standardised terms.
        weights: Each model's share in the fills.
        passed_through: By name, what each column is that was left as it is.
        left_empty: The columns whose gaps stay, since they hold too little to go on.
        wild: The values that did not shape the fit, each with "column", "value", "count", "rows".
        empty_rows: The number of rows without any value that the models use.
        significant: Whether the fills beat means and modes by more than chance would.
    """

    columns: dict[Hashable, dict[str, Any]] = field(default_factory=dict)
    relative_error: float = math.nan
    candidates: dict[str, float] = field(default_factory=dict)
    weights: dict[str, float] = field(default_factory=dict)
    passed_through: dict[Hashable, str] = field(default_factory=dict)
    left_empty: list[Hashable] = field(default_factory=list)
    wild: list[dict[str, Any]] = field(default_factory=list)
    empty_rows: int = 0
    significant: bool | None = None

    @property
    def beats_baseline(self) -> bool | None:
        return self.significant

    def to_dict(self) -> dict[str, Any]:
        found = {x.name: getattr(self, x.name) for x in fields(self)}
        found["beats_baseline"] = found.pop("significant")
        return dict(_as_json(found))

    def __hash__(self) -> int:
        return hash((self.lam, self.rank))

    def __str__(self) -> str:
        return "\n".join([*self.verdict(), *self._table(), *self._remarks()])

    def verdict(self) -> list[str]:
        """Return the lines on the table as a whole."""
        lines = [f"Model: {self.model}"] if self.model else []
        if len(self.candidates) < 2 or "soft" in self.weights:
            rank = f"rank {self.rank}{' (bounded)' * self.rank_bounded}"
            gap = (
                "" if self.rank_bounded or math.isnan(self.gap) else f", duality gap {self.gap:.1g}"
            )
            lines.append(f"Low-rank fit: lambda {self.lam:.4g}, {rank}{gap}")
        if self.significant is None:
            return [*lines, "The error was not measured: no entries were held out."]
        units = f" (in {self.units})" if self.units else ""
        lines.append(
            f"Held-out RMSE {self.heldout_rmse:.4g}, against {self.baseline_rmse:.4g} for "
            f"{self.baseline}{units}."
        )
        if not self.significant:
            lines.append(f"The model does not beat {self.baseline} on these data.")
        return lines

    def _table(self) -> list[str]:
        measured = {x: row for x, row in self.columns.items() if not math.isnan(row["error"])}
        names = [x for x, row in measured.items() if row["gaps"]] or list(measured)
        shown = sorted(names, key=lambda x: -measured[x]["gaps"])[:_MOST_LINES]
        if not shown:
            return []
        shown = names if len(names) == len(shown) else shown
        headings = {
            "kind": "kind",
            "gaps": "gaps",
            "error": "error",
            "baseline_error": "mean or mode",
        }
        cells = {title: [measured[x][key] for x in shown] for key, title in headings.items()}
        lines = [text_table({"column": map(str, shown), **cells})]
        if len(names) > len(shown):
            lines.append(f"... and {len(names) - len(shown):,} more columns.")
        return lines

    def _remarks(self) -> list[str]:
        lines = []
        if self.empty_rows:
            lines.append(
                f"Rows with nothing to go on, filled with means and modes: {self.empty_rows:,}. "
                "The errors above include them."
            )
        blind = [
            x
            for x, row in self.columns.items()
            if row["mean_only"] == row["gaps"] > self.empty_rows
        ]
        if blind:
            lines.append(f"Filled no better than by the mean or the mode: {listing(blind)}.")
        if self.left_empty:
            lines.append(f"Left empty, with too little to go on: {listing(self.left_empty)}.")
        if self.passed_through:
            shown = [f"{x!r} ({kind})" for x, kind in self.passed_through.items()]
            more = f" and {len(shown) - _MOST_LINES} more" * (len(shown) > _MOST_LINES)
            lines.append(f"Passed through: {', '.join(shown[:_MOST_LINES])}{more}.")
        for cell in self.wild[:_MOST_ROWS]:
            value = f"{cell['value']:.15g}"
            start = (
                f"Kept, but too far from the others to shape the fit: {value} in {cell['column']!r}"
            )
            if cell["count"] == 1:
                lines.append(f"{start}, row {cell['rows'][0]} (counting from 0).")
            else:
                lines.append(
                    f"{start}, {cell['count']:,} times. If it marks a gap, make it NaN, or give "
                    f"--gap={value}."
                )
        if len(self.wild) > _MOST_ROWS:
            lines.append("... and more such values, which the report's `wild` lists.")
        return lines


class Census(NamedTuple):
    """Counts over the whole table: for each column its gaps, and those in rows that are empty."""

    rows: int
    gaps: Indices
    blind: Indices
    empty_rows: int
    wild: list[dict[str, Any]]

    @classmethod
    def of(cls, encoding: Encoding, values: Floats) -> "Census":
        gaps, far = np.isnan(values), is_wild(values, encoding.fences)
        empty = (gaps | far | ~encoding.modelled).all(axis=1)
        wild = []
        for j in np.flatnonzero(far.any(axis=0))[:_MOST_WILD].tolist():
            rows = np.flatnonzero(far[:, j])
            for value in np.unique(values[rows, j])[:_MOST_ROWS].tolist():
                at = rows[values[rows, j] == value].tolist()
                wild.append(
                    {
                        "column": encoding.name(j),
                        "value": value,
                        "count": len(at),
                        "rows": at[:_MOST_ROWS],
                    }
                )
        counts = np.count_nonzero(gaps, axis=0), np.count_nonzero(gaps[empty], axis=0)
        return cls(len(values), *counts, int(empty.sum()), wild)


def describe_columns(
    encoding: Encoding, census: Census, errors: Floats, blind: Indices
) -> dict[str, Any]:
    """Return the report's fields on the columns. `errors` has a row for ours and the baseline's."""
    kinds = np.where(encoding.logged, "number (logs)", "number").astype(object)
    unfilled = ~encoding.modelled & np.isnan(encoding.constant)
    kinds[~encoding.modelled] = np.where(unfilled, "empty", "constant")[~encoding.modelled]
    kinds[encoding.copies[0]] = "copy of a neighbour"
    kinds[list(encoding.levels)] = [x.kind for x in encoding.levels.values()]
    kinds[list(encoding.passed)] = "passed through"
    unfilled[[*encoding.passed, *encoding.copies[0]]] = False
    keys = "kind", "gaps", "error", "baseline_error", "mean_only"
    rows = zip(
        kinds,
        census.gaps.tolist(),
        *errors.tolist(),
        (blind * encoding.modelled).tolist(),
        strict=True,
    )
    columns: dict[Hashable, dict[str, Any]] = {}
    for j, row in enumerate(rows):
        name = encoding.name(j)
        columns[(name, j) if name in columns else name] = dict(zip(keys, row, strict=True))
    return {
        "columns": columns,
        "passed_through": {encoding.name(j): kind for j, kind in sorted(encoding.passed.items())},
        "left_empty": [
            encoding.name(j) for j in np.flatnonzero(unfilled & (census.gaps > 0)).tolist()
        ],
        "wild": census.wild,
        "empty_rows": census.empty_rows,
    }


def measure(
    holdout: Holdout,
    sample: Floats,
    predicted: Floats,
    smearing: Floats,
    census: Census,
    scaled: bool,
) -> dict[str, Any]:
    """Return the report's fields from the hidden cells of `sample`, the values of `holdout`."""
    encoding, hidden = holdout.encoding, holdout.all
    count, cols, numeric = len(encoding.modelled), hidden.cols, encoding.numeric
    means, deviations = moments(np.where(is_wild(sample, encoding.fences), np.nan, sample))
    actual, firsts = sample[hidden.rows, cols], np.flatnonzero(np.diff(hidden.cells, prepend=-1))
    fills = encoding.restore(cols, predicted[firsts], smearing[cols])
    unseen = holdout.counts / np.maximum(holdout.counts - 1, 1)  # a mean without the cell itself
    losses = np.square([fills - actual, (means[cols] - actual) * unseen[cols]] / deviations[cols])
    whole = np.ones(count)  # the loss where nothing else is known
    for j, category in encoding.levels.items():
        terms = predicted[encoding.owners[hidden.terms] == j].reshape(-1, len(category.term_shares))
        guesses = category.likeliest(encoding.chances(terms, j))
        losses[:, cols == j] = (
            guesses != actual[cols == j],
            category.shares.argmax() != actual[cols == j],
        )
        whole[j] = 1 - category.shares.max()
    masses = np.bincount(cols, hidden.weights, count)
    with np.errstate(invalid="ignore"):
        mean_losses = (
            np.array([np.bincount(cols, hidden.weights * x, count) for x in losses]) / masses
        )
    cells = np.bincount(cols, minlength=count)
    useless = (mean_losses[0] >= mean_losses[1]) & (cells >= _LEAST_CELLS)
    if (thin := numeric & (cells < _LEAST_CELLS)).any() and numeric[cols].any():
        usual = np.average(losses, 1, hidden.weights * numeric[cols])[:, None]
        own = cells[thin] / _LEAST_CELLS
        mean_losses[:, thin] = own * np.nan_to_num(mean_losses[:, thin]) + (1 - own) * usual
    in_empty_rows = census.blind / np.maximum(census.gaps, 1)
    mean_losses += in_empty_rows * (whole - mean_losses)
    errors = np.where(numeric, np.sqrt(mean_losses) * deviations, mean_losses)

    def with_gaps(among: Any) -> Floats:
        weights = among * (masses > 0) * census.gaps
        return np.asarray(weights if weights.any() else among * masses, np.float64)

    numbers, labels = with_gaps(numeric), with_gaps(~numeric) > 0
    if numbers.any():
        units = deviations / deviations.max() if not scaled else np.ones(count)
        rmses = np.sqrt(np.nan_to_num(mean_losses) @ (numbers * units**2) / numbers.sum())
        rmses *= 1 if scaled else deviations.max()
    else:
        rmses = np.array([holdout.error(predicted), holdout.error(0 * predicted)])
    counted = with_gaps(encoding.modelled) > 0
    labels &= counted
    with np.errstate(all="ignore"):
        ratios = np.where(
            labels, errors[0, labels].sum() / errors[1, labels].sum(), errors[0] / errors[1]
        )
    ratios = ratios[counted & np.isfinite(ratios)]

    # The gain of each hidden cell, which counts once however many folds hid it.
    baseline = holdout.actual * unseen[cols[hidden.cells]]
    squares = baseline**2 - (holdout.clip(predicted) - holdout.actual) ** 2
    gains = np.bincount(hidden.cells, holdout.weights * squares)
    repeats = len(cols) / len(np.unique(hidden.rows * count + cols))
    margin = 2 * math.sqrt(repeats * len(cols)) * float(gains.std())
    # One huge gain is its own standard error, so the test is also made on the gains' roots.
    roots = np.sign(gains) * np.sqrt(np.abs(gains))
    steady = roots.sum() > 3 * math.sqrt(repeats * len(cols)) * roots.std()
    return {
        **describe_columns(encoding, census, errors, np.where(useless, census.gaps, census.blind)),
        "heldout_rmse": float(rmses[0]),
        "baseline_rmse": float(rmses[1]),
        "relative_error": float(ratios.mean()) if len(ratios) else math.nan,
        "margin": margin / (holdout.error(predicted) + holdout.error(0 * predicted) or 1),
        "significant": bool(gains.sum() > (0 if steady else margin)),
    }


def _as_json(value: Any) -> Any:
    if isinstance(value, dict):
        return {k if isinstance(k, str) else str(k): _as_json(x) for k, x in value.items()}
    if isinstance(value, list):
        return list(map(_as_json, value))
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    return value if value is None or isinstance(value, int | str) else str(value)
