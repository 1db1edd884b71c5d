"""The one search over a model's settings.

Candidates, folds, a score and a stopping rule go in, and a table of results comes out. The search
knows nothing of what a candidate, a fold or a model is, so every estimator can use it.
"""

import math
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Sized
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

import numpy as np

Candidate = TypeVar("Candidate")
Model = TypeVar("Model")
Row = dict[str, Any]

PROGRESS_DELAY = 2.0  # seconds before a bar that was not asked for appears


@dataclass(frozen=True, eq=False)
class Trial(Generic[Candidate, Model]):
    """One candidate, its model of each fold, and their error."""

    candidate: Candidate
    models: list[Model]
    error: float
    seconds: float


class Search(Generic[Candidate, Model]):
    """Tries candidates on every fold, and keeps the models of the best and of the last.

    Args:
        folds: The training sets, each with what it holds out.
        fit: `fit(candidate, fold, start)` returns a model. `start` is an earlier model of that
            fold, or None.
        score: Returns the error of the folds' models together. Less is better, so negate a gain.
        describe: Returns more columns for a trial's row of the table.

    Attributes:
        table: A row for each trial, in their order, with "candidate", "error" and "seconds".
        best, last: The first trial of least error (or the last, if none has one), and the last.
    """

    best: Trial[Candidate, Model]
    last: Trial[Candidate, Model]

    def __init__(
        self,
        folds: Sequence[Any],
        fit: Callable[[Candidate, Any, Model | None], Model],
        score: Callable[[list[Model]], float],
        describe: Callable[[Trial[Candidate, Model]], Mapping[str, Any]] = lambda _: {},
    ) -> None:
        self.folds, self._fit, self._score, self._describe = folds, fit, score, describe
        self.table: list[Row] = []

    def visit(
        self, candidate: Candidate, start: Trial[Candidate, Model] | None = None
    ) -> Trial[Candidate, Model]:
        """Try one candidate, from the models of `start`, and add its row to the table."""
        started = time.perf_counter()
        models = [
            self._fit(candidate, fold, start.models[k] if start else None)
            for k, fold in enumerate(self.folds)
        ]
        trial = Trial(candidate, models, self._score(models), time.perf_counter() - started)
        if not self.table or trial.error < self.best.error or math.isnan(self.best.error):
            self.best = trial
        self.last = trial
        row = {"candidate": candidate, "error": trial.error, "seconds": trial.seconds}
        self.table.append(row | dict(self._describe(trial)))
        return trial

    def run(
        self,
        candidates: Iterable[Candidate],
        stop: Callable[[Trial[Candidate, Model]], object] = lambda _: False,
        progress: bool | None = False,
    ) -> bool:
        """Visit each candidate, from the last trial, and return whether `stop` cut that short.

        `candidates` may be a generator that reads `last` and `best` to choose the next one.
        """
        count = len(candidates) if isinstance(candidates, Sized) else None
        with progress_bar(count, False if count == 1 else progress) as bar:
            for candidate in candidates:
                trial = self.visit(candidate, self.last if self.table else None)
                if not math.isnan(self.best.error):
                    bar.set_postfix(best=f"{abs(self.best.error):.4g}", refresh=False)
                bar.update()
                if stop(trial):
                    return True
        return False


@dataclass
class Patience:
    """The stopping rule for an error that falls and then rises.

    It stops after `steps` trials in a row that do not lower the least error by the share `fall`, or
    at one that exceeds it by the share `rise`. A trial that `counts` denies spends no patience.
    """

    steps: float
    fall: float = 0.0
    rise: float = math.inf
    counts: Callable[[Trial[Any, Any]], bool] = lambda _: True
    least: float = math.inf
    idle: float = 0

    def __call__(self, trial: Trial[Any, Any]) -> bool:
        change, size = trial.error - self.least, abs(self.least)
        if change == -math.inf or change < -self.fall * size:
            self.idle = 0
        elif self.counts(trial):
            self.idle += self.steps if change > self.rise * size else 1
        self.least = min(self.least, trial.error)
        return self.idle >= self.steps


def geometric(top: float, step: float, least_ratio: float) -> Iterator[float]:
    """Yield `top`, then each value `step` times the last, down to `least_ratio` of `top`."""
    value = top
    while value >= least_ratio * top:
        yield value
        value *= step


def vertex(values: Sequence[float], errors: Sequence[float]) -> tuple[float, float] | None:
    """Return the setting and the error at the bottom of a parabola in the setting's logarithm.

    It passes through the least error and its two neighbours. None if the least is at an end.
    """
    at = int(np.argmin(errors))
    if not 0 < at < len(errors) - 1:
        return None
    logs = np.log(np.divide(values[at - 1 : at + 2], values[at]))
    curvature, slope, least = np.polyfit(logs, errors[at - 1 : at + 2], 2)
    if not curvature > 0:
        return None
    shift = -slope / (2 * curvature)
    # Rounded, so that processes whose LAPACK differs in the last bit try the same value.
    return values[at] * round(math.exp(shift), 4), float(least + slope * shift / 2)


def progress_bar(count: int | None, progress: bool | None) -> Any:
    """Return a tqdm bar of fits. With `progress` None it shows only in a terminal, on long runs."""
    from tqdm import tqdm

    class Bar(tqdm):  # type: ignore[misc]
        monitor_interval = 0  # no thread that outlives the call

    if progress is None:
        return Bar(total=count, unit="fit", disable=None, delay=PROGRESS_DELAY, leave=False)
    return Bar(total=count, unit="fit", disable=not progress)
