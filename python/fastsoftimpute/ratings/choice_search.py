"""The choice model's settings, by the nDCG of lists on choices that were held out."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from ..core.fit import Fit
from ..selection.search import Search, Trial, progress_bar
from .choices import ChoiceProblem, ChoiceSettings
from .shortlists import WORTHWHILE, HeldOutLists, ListFold, Shortlists

WORTH_DOUBLING = 5e-3  # the least relative gain for twice the rank, and twice the cost of a list
DIMINISHING = 3  # the next doubling gains about this many times less
MOST_RANK = 256
WARM_SWEEPS = 3
MOST_MOVES = 3  # along one setting


class Axis(NamedTuple):
    """A setting that moves by the factor `step`, within limits."""

    name: str
    step: float
    least: float
    most: float

    def walk(self, settings: ChoiceSettings, sign: int) -> Iterator[dict[str, float]]:
        """Yield the changes to `settings` of each move, up or down."""
        for moves in range(sign, sign * (MOST_MOVES + 1), sign):
            if self.name == "exposure":  # which is a power, so its steps add
                changes = {self.name: settings.exposure + moves * self.step}
            else:
                changes = {self.name: getattr(settings, self.name) * self.step**moves}
            if self.name == "background":  # the best penalty grows with it, as about this power
                changes["penalty"] = settings.penalty * self.step ** (0.4 * moves)
            if self.least <= changes[self.name] <= self.most:
                yield changes


# The last matters only where there are counts.
AXES = [
    Axis("penalty", 1.35, 0.1, 10.0),
    Axis("exposure", 0.25, 0.0, 0.75),
    Axis("background", 2.5, 1.0, 100.0),
    Axis("confidence", 4.0, 0.05, 20.0),
]


class Fitted(NamedTuple):
    fit: Fit
    lists: Shortlists


class ChoiceSearch(Search[ChoiceSettings, Fitted]):
    """Moves one setting at a time while that gains, and then doubles the rank while that does.

    Every trial weighs the score's terms anew, which needs no fit.

    Attributes:
        chosen, settings: The last trial that gained enough, and its settings with their weights.
    """

    chosen: Trial[ChoiceSettings, Fitted]
    _weighed: ChoiceSettings

    def __init__(
        self,
        held: HeldOutLists,
        solve: Callable[[ChoiceProblem, Fit | None], Fit],
        first: ChoiceSettings,
        n_threads: int | None,
    ) -> None:
        def fit(settings: ChoiceSettings, fold: ListFold, start: Fitted | None) -> Fitted:
            problem = ChoiceProblem(fold.train, settings, True, n_threads)
            found = solve(problem, start.fit if start else None)
            return Fitted(found, fold.shortlists(problem.model(found, None), settings))

        def score(models: list[Fitted]) -> float:
            lists = [each.lists for each in models]
            self._weighed, ndcg = held.weigh(lists, self._weighed, far=not self.table)
            return -ndcg

        super().__init__(held.folds, fit, score)
        self.settings = self._weighed = first

    def find(self, rank_max: int | None, counts_vary: bool, progress: bool | None) -> None:
        with progress_bar(None, progress) as self._bar:
            # The first trial only finds the weights and a start. Others must beat the second,
            # which has had the same advantages as they.
            self._try({}, None)
            self._try({}, None)
            for axis in AXES if counts_vary else AXES[:-1]:
                if not self._climb(axis, 1):
                    self._climb(axis, -1)
            most = MOST_RANK if rank_max is None else rank_max
            while max(each.fit.rank for each in self.chosen.models) == self.settings.rank < most:
                before = self.chosen
                self._try({"rank": min(2 * self.settings.rank, most)}, WORTH_DOUBLING)
                if self.chosen.error >= before.error * (1 + DIMINISHING * WORTH_DOUBLING):
                    break

    def _climb(self, axis: Axis, sign: int) -> bool:
        """Move along the axis for as long as that gains, and return whether it did."""
        before = self.chosen
        for changes in axis.walk(self.settings, sign):
            if not self._try(changes, WORTHWHILE):
                break
        return self.chosen is not before

    def _try(self, changes: dict[str, Any], least_gain: float | None) -> bool:
        """Return whether the changes gain enough, or need not, and so are kept."""
        start = self.chosen if self.table else None
        settings = self._weighed = self.settings._replace(**changes)
        if start is not None and "rank" not in changes:
            settings = settings._replace(sweeps=WARM_SWEEPS)
        trial = self.visit(settings, start)
        self._bar.update()
        if least_gain is not None and trial.error >= self.chosen.error * (1 + least_gain):
            return False
        self.chosen, self.settings = trial, self._weighed
        return True
