"""A path of fits, with its table of errors."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, overload

import numpy as np
from numpy.typing import NDArray

from ..core.arrays import Floats
from ..core.fit import Fit
from ..core.saving import Savable
from ..selection.search import Row

PathEnd = Literal["grid", "rank_max", "validation", "callback"]


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Path(Sequence[Fit], Savable):
    """A sequence of fits, largest λ first. Printing it gives a table.

    Attributes:
        lams, ranks, gaps, seconds: One value for each fit.
        training_error, validation_error: Weighted RMSE, in the units of the values given. The
            second is NaN without validation cells.
        stop_reason: What ended the path: the end of the "grid", "rank_max", the "validation" error
            or the "callback".
        fits: The fits, with None for those that `keep` dropped.
    """

    fits: tuple[Fit | None, ...]
    lams: Floats
    ranks: NDArray[np.int64]
    training_error: Floats
    validation_error: Floats
    gaps: Floats
    seconds: Floats
    stop_reason: PathEnd

    @classmethod
    def of(cls, table: Sequence[Row], fits: Sequence[Fit | None], stop_reason: PathEnd) -> "Path":
        """Take the table of a search whose trials were described by `describe_fits`."""
        names = "lam", "rank", "training_error", "error", "gap", "seconds"
        columns = {name: np.array([row[name] for row in table], np.float64) for name in names}
        return cls(
            fits=tuple(fits),
            lams=columns["lam"],
            ranks=columns["rank"].astype(np.int64),
            training_error=columns["training_error"],
            validation_error=columns["error"],
            gaps=columns["gap"],
            seconds=columns["seconds"],
            stop_reason=stop_reason,
        )

    @property
    def best_index(self) -> int | None:
        """The first position of the least validation error; None without validation cells."""
        errors = self.validation_error
        return None if np.isnan(errors).all() else int(np.nanargmin(errors))

    @property
    def best(self) -> Fit | None:
        """The fit with the least validation error; None without validation cells."""
        return None if self.best_index is None else self[self.best_index]

    def __len__(self) -> int:
        return len(self.fits)

    @overload
    def __getitem__(self, index: int) -> Fit: ...
    @overload
    def __getitem__(self, index: slice) -> list[Fit]: ...
    def __getitem__(self, index: int | slice) -> Fit | list[Fit]:
        if isinstance(index, slice):
            return [self[i] for i in range(len(self))[index]]
        fit = self.fits[index]
        if fit is None:
            raise LookupError(f'fit {index} of the path was not kept; keep="auto" keeps every fit')
        return fit

    def __repr__(self) -> str:
        columns = [
            ("lam", self.lams, ".5g"),
            ("rank", self.ranks, "d"),
            ("training", self.training_error, ".5g"),
            ("validation", self.validation_error, ".5g"),
            ("gap", self.gaps, ".1e"),
            ("seconds", self.seconds, ".3f"),
        ]
        shown = [column for column in columns if not np.isnan(column[1]).all()]
        lines = ["".join(f"{name:>12}" for name, _, _ in shown)]
        for i in range(len(self)):
            cells = "".join(f"{values[i]:>12{style}}" for _, values, style in shown)
            lines.append(cells + ("  best" if i == self.best_index else ""))
        endings = {
            "rank_max": "Stopped where rank_max binds.",
            "validation": "Stopped where the validation error no longer fell.",
            "callback": "Stopped by the callback.",
        }
        if self.stop_reason in endings:
            lines.append(endings[self.stop_reason])
        return "\n".join(lines)


def describe_fits(lam: float, fits: Sequence[Fit], weight: float) -> Row:
    """Return a path's columns for the folds' fits at one λ, to entries of this total weight."""
    squared_error = sum(fit.squared_error for fit in fits)
    return {
        "lam": lam,
        "rank": math.ceil(np.mean([fit.rank for fit in fits])),
        "training_error": math.sqrt(squared_error / weight) if weight else 0.0,
        "gap": max(fit.gap for fit in fits),
    }
