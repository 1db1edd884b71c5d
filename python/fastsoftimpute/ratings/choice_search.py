"""The choice model's settings, by the nDCG of lists on choices that were held out."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..core.arrays import Floats
from ..core.fit import Fit
from ..selection.search import Search, Trial, progress_bar
from .choices import ChoiceModel, ChoiceProblem, ChoiceSettings, popularity_bias
from .folds import Fold, Keys
from .lists import Ranking
from .matrices import column_counts, some_rows
from .neighbours import find_neighbours
from .rows import ColumnSets
from .scoring import Neighbours, Scoring

LENGTH = 20  # of the lists that are judged,
SHORTLIST = 60  # and of those within which the terms of the score are weighed
ENOUGH_CHOICES, MOST_FOLDS = 4000, 5  # folds are used until they hold out so many
# The users who are judged are a sample if they have more choices, or their lists more scores,
MOST_CHOICES, MOST_SCORES = 15_000, 100_000_000
LEAST_USERS = 1000  # but of no fewer than this
WORTHWHILE = 2e-3  # the least relative gain in nDCG that counts as one
WORTH_DOUBLING = 5e-3  # of the rank, and so of the cost of a fit and of each list
DIMINISHING = 3  # the next doubling gains about this many times less
MOST_RANK = 256
WARM_SWEEPS = 4
MOST_MOVES = 3  # along one setting

Chances = Callable[[NDArray[np.intp], NDArray[np.int32]], Floats]  # of liking, by row and column


class Shortlists(NamedTuple):
    """The terms of the score, with a row of items for each judged user who has a hit among them.

    A hit is the place of a held-out choice. Its `share` is 1 over its user's ideal DCG.
    """

    low_rank: NDArray[np.float32]
    neighbours: NDArray[np.float32]
    popularity: NDArray[np.float32]
    hits: tuple[NDArray[np.intp], ...]
    shares: Floats
    users: NDArray[np.intp]

    def gains(self, settings: ChoiceSettings) -> Floats:
        """Return what each hit adds to its user's nDCG. Tied items share their places."""
        scores = self.low_rank + np.float32(settings.neighbours) * self.neighbours
        scores += np.float32(popularity_bias(settings, np.ones(1), 1)[0]) * self.popularity
        others, own = scores[self.hits[0]], scores[self.hits][:, None]
        places = (np.count_nonzero(others > own, 1) + np.count_nonzero(others >= own, 1) - 1) / 2
        return np.where(places < LENGTH, self.shares / np.log2(places + 2), 0)


class ListFold:
    """A fold's choices to fit, and a sample of its users with what they went on to choose."""

    def __init__(
        self, fold: Fold, wanted: NDArray[np.bool_], keys: Keys, n_threads: int | None
    ) -> None:
        """`wanted` marks the held-out events that a list should hold."""
        self.train, self._n_threads = fold.train, n_threads
        self.neighbours: Neighbours = find_neighbours(fold.train, keys, n_threads)
        self.counts = column_counts(fold.train)
        rows, cols = fold.rows[wanted], fold.cols[wanted]
        choices, users = fold.train.sum_across([len(rows), len(np.unique(rows))]).clip(1)
        share = min(MOST_CHOICES / choices, MOST_SCORES / users / fold.train.shape[1])
        judged = keys.users[rows] < 2.0**32 * max(share, LEAST_USERS / users)
        self.users, rows, counts = np.unique(rows[judged], return_inverse=True, return_counts=True)
        self.histories = some_rows(fold.train, self.users, n_threads)
        self._cells = rows * fold.train.shape[1] + cols[judged]
        self._ideal = np.cumsum(1 / np.log2(np.arange(LENGTH) + 2))[counts.clip(max=LENGTH) - 1]

    def shortlists(self, model: ChoiceModel, chances: Chances | None = None) -> Shortlists:
        X, threads = self.histories, self._n_threads
        vectors = model.solve_users(X, None, threads)
        ranking = Ranking(scoring=Scoring(model.first, model.second), n_threads=threads)
        everyone, length = np.arange(len(vectors), dtype=np.int32), min(SHORTLIST, X.shape[1])
        cols, scores = ranking.best(vectors, ColumnSets(X.indptr, X.cols), everyone, length)
        cells = np.arange(len(cols))[:, None] * X.shape[1] + cols
        found = (
            self._cells.take(np.searchsorted(self._cells, cells), mode="clip")
            if len(cols)
            else cells
        )
        hits = (found == cells) & (cols >= 0)
        users = np.flatnonzero(hits.any(axis=1))
        cols, scores, rows = cols[users], scores[users], users.repeat(cols.shape[1])
        listed, cols = cols >= 0, cols.clip(0)
        near = self.neighbours.sums(X, rows, cols.ravel(), threads).reshape(cols.shape)
        near /= np.sqrt(np.diff(X.indptr)[users].clip(1))[:, None]
        terms = [
            np.where(listed, scores - model.bias[cols] - model.settings.neighbours * near, -1e30),
            near,
            self.counts.clip(0.5)[cols] / model.n_users,
        ]
        if chances is not None:
            liking = chances(self.users[rows], cols.ravel()).reshape(cols.shape)
            terms = [term * np.where(listed, liking, 1) for term in terms]
        low_rank, near, popularity = (term.astype(np.float32) for term in terms)
        at = np.nonzero(hits[users])
        return Shortlists(
            low_rank, near, popularity, at, 1 / self._ideal[users[at[0]]], users[at[0]]
        )


class HeldOutLists:
    """The nDCG of shortlists, one to each fold."""

    def __init__(
        self, folds: list[Fold], keys: Keys, least_value: float, n_threads: int | None
    ) -> None:
        """Lists should hold the held-out events whose value is at least `least_value`."""
        self._X = folds[0].train
        used = folds[: math.ceil(ENOUGH_CHOICES / self._X.sum_across(len(folds[0].rows))[0])]
        self.folds = [ListFold(f, f.values >= least_value, keys, n_threads) for f in used[:MOST_FOLDS]]
        self._users = max(self._X.sum_across(sum(len(f.users) for f in self.folds))[0], 1)

    def ndcg(self, lists: list[Shortlists], settings: ChoiceSettings) -> float:
        gains = sum(each.gains(settings).sum() for each in lists)
        return float(self._X.sum_across(gains)[0] / self._users)

    def weigh(
        self, lists: list[Shortlists], settings: ChoiceSettings, far: bool
    ) -> tuple[ChoiceSettings, float]:
        """Return the settings with the best weights of the terms, and their nDCG.

        Each move scales one weight, or both, by 2 or, if `far`, by up to 64.
        """
        tried = {settings: self.ndcg(lists, settings)}
        factors = [2.0 ** (sign * k) for k in ((1, 2, 4, 6) if far else (1,)) for sign in (1, -1)]
        for _ in range(MOST_MOVES):
            first = settings
            for one, other in (1, 0), (0, 1), (1, 1):
                near, popular = settings.neighbours, settings.popularity
                for factor in factors:
                    moved = settings._replace(
                        neighbours=near * factor**one, popularity=popular * factor**other
                    )
                    if moved not in tried:
                        tried[moved] = self.ndcg(lists, moved)
                best = max(tried, key=tried.__getitem__)
                if tried[best] > tried[settings] * (1 + WORTHWHILE / 2):
                    settings = best
            if settings == first:
                break
        return settings, tried[settings]

    def simplified(self, lists: list[Shortlists], settings: ChoiceSettings) -> ChoiceSettings:
        """Return the settings without the neighbours, if those gain nothing."""
        without = settings._replace(neighbours=0.0)
        gains = self.ndcg(lists, settings) > self.ndcg(lists, without) * (1 + WORTHWHILE)
        return settings if gains else without

    def against_popularity(
        self, lists: list[Shortlists], settings: ChoiceSettings
    ) -> tuple[float, float]:
        """Return the nDCG of the most popular items, and two standard errors of the difference."""
        popular, gains = [], []
        for fold, ours in zip(self.folds, lists, strict=True):
            model = ChoiceModel.of_popularity(fold.counts, 1.0)
            popular.append(theirs := fold.shortlists(model))
            gain = np.bincount(ours.users, ours.gains(settings), len(fold.users))
            gains.append(gain - np.bincount(theirs.users, theirs.gains(model.settings), len(gain)))
        every = np.concatenate(gains)
        total, squares = self._X.sum_across([every.sum(), every @ every])
        margin = 2 * math.sqrt(max(squares - total**2 / self._users, 0)) / self._users
        return self.ndcg(popular, model.settings), margin


class Fitted(NamedTuple):
    fit: Fit
    lists: Shortlists


class ChoiceSearch(Search[ChoiceSettings, Fitted]):
    """Moves one setting at a time while that gains, and then doubles the rank while that does.

    Every trial weighs the score's terms anew, which needs no fit.

    Attributes:
        settings: The best that were found.
    """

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
            return Fitted(found, fold.shortlists(problem.model(found, fold.neighbours)))

        def score(models: list[Fitted]) -> float:
            lists = [each.lists for each in models]
            self._weighed, ndcg = held.weigh(lists, self.settings, far=not self.table)
            return -ndcg

        super().__init__(held.folds, fit, score)
        self.settings = first

    def find(self, rank_max: int | None, counts_vary: bool, progress: bool | None) -> None:
        """Leave the best trial in `chosen`."""
        with progress_bar(None, progress) as self._bar:
            self._try(self.settings, 0)
            for name, step, ends in _MOVES if counts_vary else _MOVES[:-1]:
                if not self._climb(name, step, ends, 1):
                    self._climb(name, step, ends, -1)
            most = MOST_RANK if rank_max is None else rank_max
            while max(each.fit.rank for each in self.chosen.models) == self.settings.rank < most:
                before = self.chosen.error
                doubled = self.settings._replace(rank=min(2 * self.settings.rank, most))
                self._try(doubled, WORTH_DOUBLING)
                if self.chosen.error >= before * (1 + DIMINISHING * WORTH_DOUBLING):
                    break

    def _climb(self, name: str, step: float, ends: tuple[float, float], sign: int) -> bool:
        moves = 0
        while moves < MOST_MOVES:
            moved = _moved(self.settings, name, step, sign)
            if not (ends[0] <= getattr(moved, name) <= ends[1] and self._try(moved, WORTHWHILE)):
                break
            moves += 1
        return moves > 0

    def _try(self, settings: ChoiceSettings, least_gain: float) -> bool:
        """Return whether the settings are the new choice."""
        start = self.chosen if self.table else None
        warm = start is not None and start.candidate.rank == settings.rank
        trial = self.visit(settings._replace(sweeps=WARM_SWEEPS) if warm else settings, start)
        self._bar.update()
        if start is not None and trial.error >= start.error * (1 + least_gain):
            return False
        self.chosen: Trial[ChoiceSettings, Fitted] = trial
        weighed = self._weighed
        self.settings = settings._replace(
            neighbours=weighed.neighbours, popularity=weighed.popularity
        )
        return True


# A setting, its step, and its range. The last matters only where there are counts.
_MOVES = [
    ("exposure", 0.25, (0.0, 0.75)),
    ("penalty", 1.35, (0.1, 10.0)),
    ("background", 2.5, (0.5, 100.0)),
    ("confidence", 4.0, (0.05, 20.0)),
]


def _moved(settings: ChoiceSettings, name: str, step: float, sign: int) -> ChoiceSettings:
    if name == "exposure":
        return settings._replace(exposure=settings.exposure + sign * step)
    changes = {name: getattr(settings, name) * step**sign}
    if name == "background":  # the best penalty grows with it, as about this power
        changes["penalty"] = settings.penalty * step ** (0.4 * sign)
    return settings._replace(**changes)
