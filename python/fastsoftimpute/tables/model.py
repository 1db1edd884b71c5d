"""A fitted imputer. This is the way that a table takes, and none of it imports scikit-learn.

Table -> Encoding -> terms -> Holdout -> models -> Blend -> terms -> values -> the user's table
"""

import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..core.arrays import Floats, Indices
from ..core.fit import Fit
from ..core.solve import warn_unless_converged
from ..core.threads import serial_blas
from ..path.table import Path
from ..selection.report import BaselineWarning
from .blend import Blend, choose
from .bounds import resolve_below
from .calibration import Calibration
from .encoding import Encoding
from .folds import Holdout
from .frames import Table, listing
from .report import Census, TableReport, describe_columns, measure
from .settings import Settings, side_by_side
from .summaries import as_level

# A tall table is learnt from about this many observed cells, in at least this many rows for each
# column. More would change the fills by less than a thousandth of their error.
_MOST_CELLS, _ROWS_PER_COLUMN = 3_000_000, 200
_CELLS_OF_RARE_COLUMN = 2000
_CHUNK_CELLS = 1_000_000  # are filled at a time
_MOST_SHOWN = 5000
# With fewer cells, not beating the means says little about the data: only the report mentions it.
_LEAST_CELLS_TO_WARN = 200


@dataclass(frozen=True, eq=False)
class Rows:
    """Some rows' values, with labels numbered as in the fit, and the limits above their gaps."""

    values: Floats
    limits: Floats | None

    @classmethod
    def of(cls, values: Floats, below: dict[int, Floats], rows: Indices | slice) -> "Rows":
        part = values[rows]
        if not below:
            return cls(part, None)
        limits = np.full(part.shape, np.nan)
        for j, limit in below.items():
            limits[:, j] = limit if len(limit) == 1 else limit[rows]
        return cls(part, np.where(np.isnan(part), limits, np.nan))

    def encode(self, encoding: Encoding) -> tuple[Floats, Floats | None]:
        upper = None if self.limits is None else encoding.encode_limits(self.limits)
        return encoding.encode(self.values), upper


@dataclass(frozen=True, eq=False, kw_only=True)
class TableModel:
    """See `SoftImputer`.

    Attributes:
        below: The detection limits that hold for a whole column, and so for later tables too.
        with_gaps: The columns that had gaps.
        rows: The number of rows that were fitted.
        rounds: Whether integers are filled with integers, as they are not by a model of format 1.
    """

    encoding: Encoding
    blend: Blend
    calibration: Calibration | None
    below: dict[int, Floats]
    fit: Fit
    path: Path | None
    heldout: tuple[Floats, Floats] | None
    report: TableReport
    with_gaps: Indices
    rows: int
    rounds: bool = True

    @classmethod
    @serial_blas()
    def of(cls, table: Table, settings: Settings, judge_numbers: bool = True) -> "TableModel":
        """Fit. Unless `judge_numbers`, no column of numbers is taken for ids or dates."""
        rng, below = np.random.default_rng(settings.seed), resolve_below(settings.below, table)
        chosen = _sample_rows(table.values, rng) if settings.automatic else slice(None)
        sample = Rows.of(table.values, below, chosen)
        encoding = Encoding.of(table, sample.values, settings, below, judge_numbers)
        terms, upper = sample.encode(encoding)
        holdout = Holdout(encoding, terms, upper, [])
        if settings.lam == "auto":
            holdout = Holdout.of(encoding, terms, upper, rng)
        choice = choose(holdout, settings)
        low_rank = choice.low_rank

        census, calibration, heldout = Census.of(encoding, table.values), None, None
        if holdout.folds:
            calibration = Calibration.of(
                holdout, choice.predicted, choice.plain, settings.n_threads
            )
            found = measure(
                holdout,
                sample.values,
                choice.predicted,
                calibration.smearing,
                census,
                settings.scale,
            )
            shown = rng.permutation(len(holdout.actual))[:_MOST_SHOWN]
            heldout = holdout.actual[shown], holdout.clip(choice.predicted)[shown]
        else:
            found = describe_columns(
                encoding, census, np.full((2, len(census.gaps)), np.nan), census.blind
            )
        fit, soft, weights = low_rank.model.fit, low_rank.soft, choice.blend.weights
        report = TableReport(
            lam=soft.lam,
            rank=fit.rank,
            gap=fit.gap,
            model=" + ".join(f"{w:g} {x}" if w < 1 else x for x, w in weights.items()),
            baseline="column means",
            units="standard deviations" if settings.scale else "",
            rank_bounded=soft.stop_reason == "rank_max" and soft.rank == settings.rank_max,
            candidates=choice.errors,
            weights=weights,
            **found,
        )
        solved = fit if settings.method == "hard" else soft
        if solved.stop_reason != "rank_max":  # a bound that was asked for is in the report
            warn_unless_converged(solved, settings.tol, stacklevel=6)
        _warn(report, encoding, census, holdout.counts.sum())
        return cls(
            encoding=encoding,
            blend=choice.blend,
            calibration=calibration,
            below={j: limit for j, limit in below.items() if len(limit) == 1},
            fit=fit,
            path=low_rank.path,
            heldout=heldout,
            report=report,
            with_gaps=np.setdiff1d(np.flatnonzero(census.gaps), list(encoding.passed)),
            rows=len(terms),
        )

    def limits(self, table: Table, below: Any) -> dict[int, Floats]:
        """Return the fitted detection limits, with those of `below` that are this table's own."""
        own = (
            {x: limit for x, limit in below.items() if np.ndim(limit)}
            if hasattr(below, "items")
            else None
        )
        return self.below | resolve_below(own, table)

    @serial_blas()
    def fill(self, table: Table, below: dict[int, Floats], n_threads: int | None) -> Any:
        """Return a table of the same kind, with each row filled from its own cells."""
        smearing = self.calibration.smearing if self.calibration else np.zeros(1)

        def fill(rows: Rows, threads: int | None) -> Floats:
            terms = self.blend.predict(*rows.encode(self.encoding), threads)
            # Under a limit a typical value serves better than the mean: it is analysed in logs.
            added = smearing if rows.limits is None else np.isnan(rows.limits) * smearing
            return self.finish(table, rows, self.encoding.decode(terms, added))

        return self.like(table, self.by_chunks(table, below, fill, n_threads))

    @serial_blas()
    def intervals(
        self, table: Table, below: dict[int, Floats], level: float, n_threads: int | None
    ) -> tuple[Any, Any]:
        calibration, encoding = self.calibrated("intervals"), self.encoding
        tail, cols = (1 - as_level(level)) / 2, encoding.owners

        def end(at: float, outer: np.ufunc) -> Any:
            def fill(rows: Rows, threads: int | None) -> Floats:
                terms, upper = rows.encode(encoding)
                smeared = calibration.smearing[cols] / encoding.scale
                fills = self.blend.predict(terms, upper, threads)
                errors = calibration.spreads(terms, upper, fills, cols, threads)
                errors *= calibration.quantile(cols, at)
                terms = fills + outer(errors, outer(smeared, 0))
                values = encoding.decode(terms)
                values[:, list(encoding.levels)] = np.nan
                return self.finish(table, rows, values, rounded=False)

            filled = self.by_chunks(table, below, fill, n_threads)
            return table.like(filled, {}, self._kept(table) | set(encoding.levels), integers=False)

        return end(tail, np.minimum), end(1 - tail, np.maximum)

    @serial_blas()
    def probabilities(
        self, table: Table, below: dict[int, Floats], n_threads: int | None
    ) -> dict[Any, Any]:
        encoding, values = self.encoding, self.encoding.align(table)
        found = {j: np.zeros((len(values), len(x.labels))) for j, x in encoding.levels.items()}
        for rows in _chunks(np.arange(len(values)), len(encoding.owners)):
            terms = self.blend.predict(*Rows.of(values, below, rows).encode(encoding), n_threads)
            for j, category in encoding.levels.items():
                chances = category.probabilities(encoding.chances(terms[:, encoding.terms(j)], j))
                codes = values[rows, j, None]
                found[j][rows] = np.where(
                    np.isnan(codes), chances, codes == np.arange(chances.shape[1])
                )
        return {
            encoding.name(j): table.grid(x, encoding.levels[j].labels) for j, x in found.items()
        }

    def calibrated(self, purpose: str) -> Calibration:
        if self.calibration is None:
            raise ValueError(
                f"{purpose} need the errors on hidden cells, and this imputer has none; fit it "
                "again, with lam='auto'"
            )
        return self.calibration

    def by_chunks(
        self,
        table: Table,
        below: dict[int, Floats],
        fill: Callable[[Rows, int | None], Floats],
        n_threads: int | None,
    ) -> Floats:
        """Return the table's values, with `fill` applied to the rows that have gaps."""
        values = self.encoding.align(table)
        filled = values.copy() if values is table.values else values
        chunks = list(
            _chunks(np.flatnonzero(np.isnan(values).any(axis=1)), len(self.encoding.owners))
        )

        def task(rows: Indices) -> None:
            filled[rows] = fill(Rows.of(values, below, rows), n_threads if len(chunks) == 1 else 1)

        side_by_side(task, chunks, n_threads)
        return filled

    def finish(self, table: Table, rows: Rows, fills: Floats, rounded: bool = True) -> Floats:
        """Put the observed values back among `fills`, and keep those under their limits."""
        encoding, gaps = self.encoding, np.isnan(rows.values)
        if rows.limits is not None:
            np.fmin(fills, np.nextafter(rows.limits, -np.inf), out=fills)
            if rounded:  # so that rounding cannot carry an integer up to its limit
                integers = [j for j, kind in table.types.items() if kind == "integer"]
                fills[:, integers] = np.fmin(fills, np.ceil(rows.limits) - 1)[:, integers]
        np.copyto(fills, rows.values, where=~gaps)
        targets, sources = encoding.copies
        copied = np.clip(fills[:, sources], *encoding.bounds[:, targets])
        fills[:, targets] = np.where(gaps[:, targets], copied, fills[:, targets])
        return fills

    def like(self, table: Table, filled: Floats) -> Any:
        labels = {j: category.labels for j, category in self.encoding.levels.items()}
        return table.like(filled, labels, self._kept(table), self.rounds)

    def _kept(self, table: Table) -> set[int]:
        """Return the columns that come back as they are."""
        encoding = self.encoding
        modelled = encoding.modelled
        unfilled = np.setdiff1d(
            np.flatnonzero(~modelled & np.isnan(encoding.constant)), encoding.copies[0]
        )
        others = {j for j, kind in table.types.items() if kind != "integer" and not modelled[j]}
        return others | set(encoding.passed) | set(unfilled.tolist())


def _chunks(rows: Indices, width: int) -> Iterator[Indices]:
    size = max(_CHUNK_CELLS // width, 256)
    return (rows[start : start + size] for start in range(0, len(rows), size))


def _sample_rows(values: Floats, rng: np.random.Generator) -> Indices | slice:
    """Return the rows to learn from: all, or a sample that has enough of every column."""
    m, n = values.shape
    seen = ~np.isnan(values)
    counts = np.count_nonzero(seen, axis=0)
    size = max(_MOST_CELLS * m // max(counts.sum(), 1), _ROWS_PER_COLUMN * n)
    if size >= m:
        return slice(None)
    chosen = rng.random(m) < size / m
    for j in np.flatnonzero(counts * size < _CELLS_OF_RARE_COLUMN * m):
        chosen[rng.permutation(np.flatnonzero(seen[:, j]))[:_CELLS_OF_RARE_COLUMN]] = True
    return np.flatnonzero(chosen)


def _warn(report: TableReport, encoding: Encoding, census: Census, cells: int) -> None:
    def warn(message: str, category: type[Warning] = UserWarning) -> None:
        warnings.warn(message, category, stacklevel=7)

    def lacking(names: list[Any]) -> str:
        single = any(report.columns[name]["gaps"] < census.rows for name in names)
        found = "At most one value is" if single else "No value is"
        return (
            f"{found} observed in column{'s' * (len(names) > 1)} {listing(names)}: the gaps there"
        )

    if report.left_empty:
        warn(f"{lacking(report.left_empty)} stay empty. For numbers, fill_empty=0 fills them.")
    if encoding.copies.size:
        warn(
            f"{lacking([encoding.name(j) for j in encoding.copies[0].tolist()])} are filled with "
            "copies of the nearest column, since the columns are in order and neighbours are alike."
        )
    gaps = census.gaps[encoding.modelled].any()
    if report.significant is False and gaps and cells >= _LEAST_CELLS_TO_WARN:
        warn("\n".join(report.verdict()), BaselineWarning)
