"""The nDCG of lists on held-out events, and the weights of the score's terms that raise it.

Other weights mostly reorder the same items, so they are judged within a shortlist for each user.
"""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..core.arrays import Floats
from ..core.fit import Fit
from .choices import LEAST_POPULARITY, ChoiceModel, ChoiceSettings, popularity_bias
from .folds import Fold, Keys
from .lists import Ranking
from .matrices import column_counts, row_counts, some_rows
from .neighbours import find_neighbours
from .rows import ColumnSets, among
from .scoring import Bilinear, Liking, Scoring

LENGTH, SHORTLIST = 20, 60
ENOUGH_CHOICES, MOST_FOLDS = 4000, 5  # folds are used until they hold out so many
# The users who are judged are a sample if they have more choices, or their lists more scores,
MOST_CHOICES, MOST_SCORES = 15_000, 100_000_000
LEAST_USERS = 1000  # but of no fewer than this
WORTHWHILE = 2e-3  # the least relative gain in nDCG that counts as one
MOST_ROUNDS = 3  # of moves of the weights
WEIGHTS = LEAST_POPULARITY, 100.0  # beyond these, a term is as good as absent or alone


class Shortlists(NamedTuple):
    """The terms of the score, with a row of items for each judged user who has a hit among them.

    A hit is the place of a held-out choice. It has a user, and a share: 1 over their ideal DCG.
    """

    low_rank: NDArray[np.float32]
    neighbours: NDArray[np.float32]
    popularity: NDArray[np.float32]
    hits: tuple[NDArray[np.intp], ...]
    users: NDArray[np.intp]
    shares: Floats

    def gains(self, settings: ChoiceSettings) -> Floats:
        """Return what each hit adds to its user's nDCG. Tied items share their places."""
        scores = self.low_rank + np.float32(settings.neighbours) * self.neighbours
        scores += np.float32(settings.popularity) * self.popularity
        others, own = scores[self.hits[0]], scores[self.hits][:, None]
        places = (np.count_nonzero(others > own, 1) + np.count_nonzero(others >= own, 1) - 1) / 2
        return np.where(places < LENGTH, self.shares / np.log2(places + 2), 0)


class ListFold:
    """A fold's choices to fit, and a sample of its users with what they went on to choose."""

    def __init__(self, fold: Fold, least_value: float, keys: Keys, n_threads: int | None) -> None:
        X = self.train = fold.train
        self.neighbours, self.counts = find_neighbours(X, keys, n_threads), column_counts(X)
        rows, cols = fold.rows[fold.values >= least_value], fold.cols[fold.values >= least_value]
        choices, users = X.sum_across([len(rows), len(np.unique(rows))]).clip(1)
        share = min(MOST_CHOICES / choices, MOST_SCORES / users / X.shape[1])
        judged = keys.users[rows] < 2.0**32 * max(share, LEAST_USERS / users)
        self.users, own, counts = np.unique(rows[judged], return_inverse=True, return_counts=True)
        self._histories, self._n_threads = some_rows(X, self.users, n_threads), n_threads
        self._cells = own * X.shape[1] + cols[judged]
        self._ideal = np.cumsum(1 / np.log2(np.arange(LENGTH) + 2))[counts.clip(max=LENGTH) - 1]

    def shortlists(
        self,
        model: ChoiceModel,
        settings: ChoiceSettings,
        liking: tuple[Fit, float, float] | None = None,
    ) -> Shortlists:
        """List by the weights of `settings`, and by any fit of ratings, threshold and scale."""
        X, threads = self._histories, self._n_threads
        bias = popularity_bias(settings, self.counts, model.n_users)
        model = replace(model, settings=settings, bias=bias, neighbours=self.neighbours)
        vectors, gate = model.solve_users(X, None, threads), None
        if liking is not None:
            fit, start = liking[0], vectors.shape[1]
            offsets = np.asarray(fit.row_offsets)[self.users]
            vectors = np.column_stack([vectors, fit.u[self.users] * fit.d, offsets])
            items = np.column_stack([fit.v, np.ones(len(fit.v))])
            rating = Bilinear(slice(start, None), items, fit.mean + np.asarray(fit.col_offsets))
            gate = Liking(rating, *liking[1:])
        ranking = Ranking(scoring=Scoring(model.first, model.second, gate), n_threads=threads)
        everyone, length = np.arange(len(vectors), dtype=np.int32), min(SHORTLIST, X.shape[1])
        cols = ranking.best(vectors, ColumnSets(X.indptr, X.cols), everyone, length)[0]

        cells = everyone[:, None] * np.int64(X.shape[1]) + cols
        hits = among(cells, self._cells) & (cols >= 0)
        users = everyone[hits.any(axis=1)]
        rows, listed, cols = users.repeat(length), cols[users] >= 0, cols[users].ravel().clip(0)
        terms = np.array(
            [
                model.first.at(vectors, rows, cols, threads) - bias[cols],
                self.neighbours.sums(X, rows, cols, threads) / np.sqrt(row_counts(X).clip(1))[rows],
                bias[cols] / max(settings.popularity, LEAST_POPULARITY),
            ],
            np.float32,
        )
        if gate is not None:
            terms *= gate.chance(vectors, rows, cols, threads)
        low_rank, near, popularity = terms.reshape(3, -1, length)
        low_rank[~listed] = -np.inf
        places = np.nonzero(hits[users])
        owners = users[places[0]].astype(np.intp)
        return Shortlists(low_rank, near, popularity, places, owners, 1 / self._ideal[owners])


class HeldOutLists:
    """The nDCG of shortlists, one to each fold."""

    def __init__(
        self, folds: list[Fold], keys: Keys, least_value: float, n_threads: int | None
    ) -> None:
        """Lists should hold the held-out events whose value is at least `least_value`."""
        self._X = folds[0].train
        count = min(
            math.ceil(ENOUGH_CHOICES / self._X.sum_across(len(folds[0].rows))[0]), MOST_FOLDS
        )
        self.folds = [ListFold(fold, least_value, keys, n_threads) for fold in folds[:count]]
        self._users = max(self._X.sum_across(sum(len(f.users) for f in self.folds))[0], 1)

    def ndcg(self, lists: list[Shortlists], settings: ChoiceSettings) -> float:
        gains = sum(each.gains(settings).sum() for each in lists)
        return float(self._X.sum_across(gains)[0] / self._users)

    def weigh(
        self, lists: list[Shortlists], settings: ChoiceSettings, far: bool
    ) -> tuple[ChoiceSettings, float]:
        """Return the settings with the best weights of the terms, and their nDCG.

        Each move scales one weight, or both, by 2 or, if `far`, by up to 64. Far from the weights
        that drew up the shortlists, the nDCG is only a guide.
        """
        tried = {settings: self.ndcg(lists, settings)}
        factors = [2.0 ** (sign * k) for k in ((1, 2, 4, 6) if far else (1,)) for sign in (1, -1)]
        for _ in range(MOST_ROUNDS):
            first = settings
            for powers in (1, 0), (0, 1), (1, 1):
                for factor in factors:
                    scaled = np.power(factor, powers) * (settings.neighbours, settings.popularity)
                    near, popular = scaled.clip(*WEIGHTS).tolist()
                    moved = settings._replace(neighbours=near, popularity=popular)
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
            popular.append(theirs := fold.shortlists(model, model.settings))
            gain = np.bincount(ours.users, ours.gains(settings), len(fold.users))
            gains.append(gain - np.bincount(theirs.users, theirs.gains(model.settings), len(gain)))
        every = np.concatenate(gains)
        total, squares = self._X.sum_across([every.sum(), every @ every])
        margin = 2 * math.sqrt(max(squares - total**2 / self._users, 0)) / self._users
        return self.ndcg(popular, model.settings), margin
