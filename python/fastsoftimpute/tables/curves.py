"""The variables of a Gaussian model: a table's terms, as they are or with logs and curves.

A curve is cos(πtu), where u is a number's rank in (0, 1), made orthogonal to the column's variables
before it. With curves, each fill is a sum of smooth functions of the other columns.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..core.arrays import Floats, Indices
from .encoding import Encoding

_KNOTS = 33


@dataclass(frozen=True, eq=False)
class Variables:
    """The modelled terms come first, and then the curves.

    Attributes:
        width: The number of terms.
        terms: Those that are modelled.
        logs: For each variable that is (log(term - zero) - center) / scale: those three, and the
            least and the greatest logarithm that it may stand for.
        curves: For each variable that has some, a row of its quantiles, and one for each curve.
    """

    width: int
    terms: Indices
    logs: dict[int, Floats]
    curves: dict[int, Floats]

    @classmethod
    def of(
        cls, encoding: Encoding, table: Floats, logs: bool = False, curves: int = 0
    ) -> "Variables":
        terms = np.flatnonzero(encoding.modelled[encoding.owners])
        self = cls(table.shape[1], terms, {}, {})
        numbers = np.flatnonzero(encoding.numeric[encoding.owners[terms]] & bool(logs or curves))
        for v in numbers.tolist():
            term = terms[v]
            j, x = encoding.owners[term], table[~np.isnan(table[:, term]), term]
            spread = x.std()
            if logs and encoding.skewed[j] and not encoding.logged[j]:
                zero = -(encoding.center[term] + encoding.shift[j]) / encoding.scale[term]
                x = np.log(x - zero)
                ends = x.min() - x.std(), x.max() + x.std()
                self.logs[v] = np.array([zero, x.mean(), x.std() / spread, *ends])
                x = (x - x.mean()) / self.logs[v][2]
            if curves and len(table_of_curves := _curves(x, curves)) > 1:
                self.curves[v] = table_of_curves
        return self

    @cached_property
    def sources(self) -> Indices:
        """The term that each variable is made from."""
        more = [self.terms[v] for v, table in self.curves.items() for _ in table[1:]]
        return np.concatenate([self.terms, np.array(more, np.intp)])

    def from_terms(self, table: Floats) -> Floats:
        if len(self.terms) == self.width and not self.logs and not self.curves:
            return table
        variables = table.take(self.sources, axis=1)
        for v, (zero, center, scale, least, _) in self.logs.items():
            logs = np.log(np.maximum(variables[:, v] - zero, np.exp(least)))
            variables[:, v] = (logs - center) / scale
        at = len(self.terms)
        for v, (knots, *curves) in self.curves.items():
            for curve in curves:
                variables[:, at] = np.interp(variables[:, v], knots, curve)
                at += 1
        return variables

    def to_terms(self, means: Floats, variances: Floats) -> Floats:
        """Return the terms' expected values. `variances` is read only where there are logs."""
        if len(self.sources) == len(self.terms) == self.width and not self.logs:
            return means
        table = np.zeros((len(means), self.width))
        table[:, self.terms] = means[:, : len(self.terms)]
        for v, (zero, center, scale, _, most) in self.logs.items():
            logs = center + scale * means[:, v] + scale**2 * variances[:, v] / 2
            table[:, self.terms[v]] = zero + np.exp(np.minimum(logs, most))
        return table


def _curves(x: Floats, count: int) -> Floats:
    """Return knots, and the values there of up to `count` curves with the spread of `x`."""
    ordered = np.sort(x)
    knots = np.unique(ordered[np.linspace(0, len(x) - 1, _KNOTS).astype(np.intp)])
    ranks = (ordered.searchsorted(knots, "left") + ordered.searchsorted(knots, "right")) / (
        2 * len(x)
    )
    masses = np.diff(np.concatenate([[0], (ranks[1:] + ranks[:-1]) / 2, [1]]))
    waves = np.cos(np.pi * np.outer(ranks, np.arange(1, min(count, len(knots) - 2) + 1)))
    roots = np.sqrt(masses)[:, None]
    basis, _ = np.linalg.qr(roots * np.column_stack([np.ones(len(knots)), knots, waves]))
    return np.vstack([knots, (basis[:, 2:] / roots).T * x.std()])
