"""A table's columns as standardised terms, which every model reads and predicts, and the way back.

A number is one term, in logs if it spans orders of magnitude. A category has an indicator for each
common level, and one for all the rare ones. A column that is not modelled has one empty term.
"""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..core.arrays import Floats, Indices
from .bounds import evident_bounds, resolve_bounds
from .empty import constants, stand_ins
from .frames import Mask, Table
from .kinds import moments, passed_through, skewness
from .settings import Settings
from .wild import find_fences, is_wild

# A level has its own indicator if it is among this many commonest, and holds this share of cells.
_MOST_LEVELS, _RARE_SHARE = 32, 0.002


@dataclass(frozen=True, eq=False)
class Levels:
    """A category's kind and labels; for each label its share of the cells, and its indicator."""

    kind: str
    labels: list[Any]
    shares: Floats
    terms: Indices
    common: int  # The indicators before this one stand for one label each.

    @classmethod
    def of(cls, kind: str, labels: list[Any], codes: Floats) -> "Levels":
        counts = np.bincount(codes[~np.isnan(codes)].astype(np.intp), minlength=len(labels))
        shares = counts / counts.sum()
        ranks = np.argsort(np.argsort(-counts, kind="stable"))
        common = int(np.clip(np.count_nonzero(shares >= _RARE_SHARE), 2, _MOST_LEVELS))
        return cls(kind, labels, shares, np.minimum(ranks, common), common)

    @cached_property
    def term_shares(self) -> Floats:
        return np.asarray(np.bincount(self.terms, self.shares), np.float64)

    def likeliest(self, chances: Floats) -> Indices:
        """Return the label of each row's largest indicator."""
        labels = np.argsort(self.terms, kind="stable")
        return np.asarray(labels[chances[:, : self.common].argmax(axis=1)])

    def probabilities(self, chances: Floats) -> Floats:
        """Share out the indicators' predictions, so that no label is ruled out."""
        chances = np.maximum(chances, self.term_shares / 100)
        chances /= chances.sum(axis=1, keepdims=True)
        return np.asarray(chances[:, self.terms] * (self.shares / self.term_shares[self.terms]))


@dataclass(frozen=True, eq=False, kw_only=True)
class Encoding:
    """All arrays have an element for each column, but `center` and `scale` for each term.

    Attributes:
        passed: What each column is that is passed through.
        levels: The categories.
        modelled: Which columns take part in the fit.
        constant, copies: The fills of the others: a value, or NaN for none; or as in `stand_ins`.
        fences, bounds: Rows of lower and upper ends, for cells that count and for fills.
        logged, shift: Where the term is log(x + shift).
        skewed: Where that would make a column more nearly normal.
        whole: Where every number is whole.
    """

    names: list[Hashable] | None
    passed: dict[int, str]
    levels: dict[int, Levels]
    modelled: Mask
    constant: Floats
    copies: NDArray[np.int64]
    fences: Floats
    bounds: Floats
    logged: Mask
    shift: Floats
    skewed: Mask
    whole: Mask
    center: Floats
    scale: Floats

    @classmethod
    def of(
        cls,
        table: Table,
        sample: Floats,
        settings: Settings,
        limits: dict[int, Floats],
        judge_numbers: bool,
    ) -> "Encoding":
        """Learn from `sample`, which holds rows of the table's values."""
        whole = np.asarray(~(sample > np.floor(sample)).any(axis=0))
        passed = passed_through(table, whole, judge_numbers)
        levels = {
            j: Levels.of(table.types[j], labels, table.values[:, j])
            for j, labels in table.levels.items()
            if j not in passed and len(labels) > 1
        }
        numbers = sample.copy()
        numbers[:, [*passed, *table.levels]] = np.nan
        fences = find_fences(numbers)
        numbers[is_wild(numbers, fences)] = np.nan
        least = np.fmin.reduce(numbers)
        varied = least < np.fmax.reduce(numbers)
        constant = constants(numbers)
        empty = ~varied & np.isnan(constant)
        empty[[*passed, *table.levels]] = False
        if settings.fill_empty is not None:
            constant[empty] = settings.fill_empty
        shift, skewed, logged = skewness(numbers)
        logged &= settings.automatic and bool(settings.scale)
        if limits:  # amounts go together in logs
            logged |= skewed if 2 * skewed.sum() < varied.sum() else varied & (least > 0)
        for j, limit in limits.items():  # what has a detection limit is an amount
            if least[j] > 0 and not (limit <= 0).any():
                logged[j] = skewed[j] = True
            fences[0, j] = min(fences[0, j], 0) if logged[j] else fences[0, j]
        evident = evident_bounds(numbers, whole, skewed)
        evident[0, list(limits)] = np.where(least[list(limits)] >= 0, 0, -np.inf)
        # A long upper tail is expected of these, and a value without a logarithm is not.
        fences[0, logged] = np.maximum(fences[0], np.nextafter(-shift, 1))[logged]
        fences[1, logged & ~is_wild(sample, fences).any(axis=0)] = np.inf
        modelled = varied.copy()
        modelled[list(levels)] = True
        unscaled = cls(
            names=table.columns,
            passed=passed,
            levels=levels,
            modelled=modelled,
            constant=constant,
            copies=stand_ins(numbers, empty, varied, table.columns),
            fences=fences,
            bounds=resolve_bounds(settings.bounds, table, evident),
            logged=logged,
            shift=shift,
            skewed=skewed,
            whole=whole,
            center=np.zeros(0),
            scale=np.zeros(0),
        )
        center, scale = moments(unscaled._warp(numbers))
        center, scale = (
            center[unscaled.owners],
            (scale if settings.scale else scale**0)[unscaled.owners],
        )
        for j, category in levels.items():
            # The variance is shared among as many directions as the levels in effect have.
            center[unscaled.terms(j)] = shares = category.term_shares
            agreement = shares @ shares
            scale[unscaled.terms(j)] = np.sqrt(min(1 - agreement, agreement))
        return replace(unscaled, center=center, scale=scale)

    @cached_property
    def starts(self) -> Indices:
        """Column j has the terms from `starts[j]` up to `starts[j + 1]`."""
        widths = np.ones(len(self.modelled), np.intp)
        widths[list(self.levels)] = [len(x.term_shares) for x in self.levels.values()]
        return np.concatenate([[0], np.cumsum(widths)])

    @cached_property
    def owners(self) -> Indices:
        """The column of each term."""
        return np.repeat(np.arange(len(self.modelled)), np.diff(self.starts))

    @cached_property
    def numeric(self) -> Mask:
        """Which columns are modelled as numbers."""
        return np.asarray(self.modelled & (np.diff(self.starts) == 1))

    def terms(self, j: int) -> slice:
        return slice(self.starts[j], self.starts[j + 1])

    def name(self, j: int) -> Hashable:
        return j if self.names is None else self.names[j]

    def align(self, table: Table) -> Floats:
        """Return a table's values with its labels numbered as here. A new label is a gap."""
        values = table.values
        for j in table.levels.keys() | table.types.keys() | self.levels.keys():
            fitted, labels, column = self.levels.get(j), table.levels.get(j), table.values[:, j]
            if fitted and labels != fitted.labels:
                seen = ~np.isnan(column)
                codes = column[seen].astype(np.intp)
                if labels is None:  # the levels were numbers, and are not marked as levels here
                    distinct, codes = np.unique(column[seen], return_inverse=True)
                    labels = distinct.tolist()
                places = {label: place for place, label in enumerate(fitted.labels)}
                known = np.array([places.get(x, np.nan) for x in labels], np.float64)[codes]
            elif self.numeric[j] and table.types.get(j) == "boolean":
                seen = ~np.isnan(column)
                known = np.array(labels, np.float64)[column[seen].astype(np.intp)]
            elif self.numeric[j] and table.types[j] != "integer" and labels != []:
                raise ValueError(f"column {self.name(j)!r} held numbers in fit, but does not here")
            else:
                continue
            values = values.copy() if values is table.values else values
            values[seen, j] = known
        return values

    def encode(self, values: Floats) -> Floats:
        """Return the terms of rows, with NaN for gaps and for wild cells."""
        ignored = is_wild(values, self.fences) | ~self.modelled
        terms = self._warp(np.where(ignored, np.nan, values))
        if self.levels:
            terms = terms.take(self.owners, axis=1)
        for j, category in self.levels.items():
            width = len(category.term_shares)
            indicators = np.vstack([np.eye(width)[category.terms], np.full(width, np.nan)])
            terms[:, self.terms(j)] = indicators[
                np.nan_to_num(values[:, j], nan=-1).astype(np.intp)
            ]
        terms -= self.center
        terms /= self.scale
        return terms

    def encode_limits(self, limits: Floats) -> Floats:
        """Return limits on the columns' values as limits on their terms: NaN for a category's."""
        with np.errstate(divide="ignore"):
            floor = np.where(self.logged, -self.shift, -np.inf)
            warped = self._warp(np.where(self.numeric, np.maximum(limits, floor), np.nan))
        return np.asarray((warped.take(self.owners, axis=1) - self.center) / self.scale)

    def decode(self, terms: Floats, smearing: Floats | float = 0.0) -> Floats:
        """Return values within the bounds for every cell. `smearing` is added to logarithms."""
        firsts = terms.take(self.starts[:-1], axis=1) if self.levels else terms
        values = self.restore(np.arange(len(self.modelled)), firsts, smearing)
        for j, category in self.levels.items():
            values[:, j] = category.likeliest(self.chances(terms[:, self.terms(j)], j))
        return values

    def restore(self, cols: Indices, terms: Floats, smearing: Floats | float = 0.0) -> Floats:
        """Return the numbers for terms whose last axis lies in the columns `cols`."""
        first, logged, idle = self.starts[cols], self.logged[cols], ~self.modelled[cols]
        values = terms * self.scale[first]
        values += self.center[first]
        if logged.any():
            logs = np.minimum((values + smearing)[..., logged], np.log(np.finfo(float).max) - 1)
            values[..., logged] = np.exp(logs) - self.shift[cols[logged]]
        values[..., idle] = self.constant[cols[idle]]
        return np.asarray(np.clip(values, *self.bounds[:, cols], out=values))

    def chances(self, terms: Floats, j: int) -> Floats:
        """Return a category's predicted indicators, from its own terms."""
        at = self.terms(j)
        return terms * self.scale[at] + self.center[at]

    def _warp(self, values: Floats) -> Floats:
        """Take logs in place."""
        if self.logged.any():
            values[:, self.logged] = np.log(values[:, self.logged] + self.shift[self.logged])
        return values
