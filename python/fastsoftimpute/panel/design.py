"""A panel as tables of units by periods: which cells are treated, and which can be estimated."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ..core.arrays import Floats, Indices
from .cells import Mask, linked, two_way

PLACEBO_PERIODS = 3


@dataclass(frozen=True, eq=False)
class Design:
    """Tables of units by periods.

    Attributes:
        outcome: NaN where it, or a covariate, is missing.
        treated: False where the treatment is off or unknown.
        since: In a treated cell, the calendar periods since that spell of treatment began.
        covariates: One table for each.
        places: Each period's place in the calendar.
        units, periods: The rows' and columns' numbers among the labels of the user's frame.
    """

    outcome: Floats
    treated: Mask
    since: Indices
    covariates: Floats
    places: Indices
    units: Indices
    periods: Indices

    @cached_property
    def untreated(self) -> Floats:
        """The outcomes that a model may learn from."""
        return np.where(self.treated, np.nan, self.outcome)

    @cached_property
    def visible(self) -> Mask:
        return ~np.isnan(self.untreated)

    @cached_property
    def targets(self) -> Mask:
        """The cells whose effects are averaged."""
        return self.treated & ~np.isnan(self.outcome)

    @cached_property
    def cases(self) -> Indices:
        """The rows of the units that have such a cell."""
        return np.flatnonzero(self.targets.any(axis=1))

    def adjusted(self, coefficients: Floats) -> Floats:
        """Return the untreated outcomes less the covariates' part."""
        if not len(coefficients):
            return self.untreated
        return self.untreated - np.tensordot(coefficients, self.covariates, 1)

    def from_start(self) -> Indices:
        """Return each cell's calendar periods since its unit's first treatment began."""
        first = self.treated.argmax(axis=1, keepdims=True)
        start: Indices = self.places[first] - np.take_along_axis(self.since, first, axis=1)
        return self.places - start

    def take(self, rows: Indices, columns: Indices) -> "Design":
        cells = np.ix_(rows, columns)
        return Design(
            self.outcome[cells],
            self.treated[cells],
            self.since[cells],
            self.covariates[:, rows[:, None], columns],
            self.places[columns],
            self.units[rows],
            self.periods[columns],
        )

    def estimable(self) -> "Design":
        """Return the units and periods that untreated cells link together."""
        units, periods = linked(self.visible)
        return self.take(np.flatnonzero(units), np.flatnonzero(periods))

    def shuffled(self, seed: int) -> "Design":
        """Return the units in a random order that follows from their values and the seed alone.

        Folds are cut from this order, so the result does not depend on the units' names or levels,
        on the order of the user's rows, or on the unit of any column.
        """
        rng = np.random.default_rng(seed)
        probe = rng.random(len(self.periods))

        def signature(table: Floats, known: Mask) -> Floats:
            squares = np.nan_to_num(two_way(np.where(known, table, np.nan))[1]) ** 2
            return np.asarray(np.round(squares @ probe / (squares.mean() or 1), 6))

        known = self.visible | self.targets
        keys = [  # the last decides first; treated outcomes only break ties
            signature(self.outcome, known),
            *(signature(table, known) for table in self.covariates),
            np.round((self.visible + 2 * self.targets) @ probe, 6),
            signature(self.outcome, self.visible),
        ]
        rows = np.lexsort(keys)[rng.permutation(len(self.units))]
        return self.take(rows, np.arange(len(self.periods)))

    def backdated(self) -> "Design":
        """Return the placebo's design, whose targets are the last periods before treatment.

        Each unit keeps at least as many earlier cells as it gives up, and its treated cells go.
        """
        since = self.from_start()
        before = self.visible & (since < 0) & self.targets.any(axis=1, keepdims=True)
        recent = np.cumsum((since < 0)[:, ::-1], axis=1)[:, ::-1] <= PLACEBO_PERIODS
        count = before.sum(axis=1, keepdims=True)
        held = before & recent & (before.cumsum(axis=1) > count - count // 2)
        return replace(self, outcome=self.untreated, treated=held, since=since)


def since_start(treatment: Floats, places: Indices) -> Indices:
    """Return the periods since each cell's spell began. NaN in `treatment` does not end a spell."""
    columns = np.arange(len(places))
    last_off = np.maximum.accumulate(np.where(treatment == 0, columns, -1), axis=1)
    on = np.where(treatment == 1, columns, len(places) - 1)
    next_on = np.minimum.accumulate(on[:, ::-1], axis=1)[:, ::-1]
    start = np.take_along_axis(next_on, np.minimum(last_off + 1, columns), axis=1)
    return np.asarray(places - places[start])
