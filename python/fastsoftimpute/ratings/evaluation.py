"""Judging a recommender on events that it has not seen, beside the simplest rivals."""

import math
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from ..core.arrays import Floats, as_count
from ..core.ids import Coded, Codes, hashes
from ..core.incomplete import Incomplete
from ..core.solve import minimise
from ..distributed.collective import gather, never_hanging, sum_across, together
from ..selection.settings import as_seed
from .base import warn
from .events import Events
from .lists import Ranking
from .profiles import Profiles
from .recommender import Recommender
from .rows import among, rows_of, rows_or_zeros
from .scoring import Bilinear, Scoring
from .serving import By
from .state import State

LIST_SCORES = "precision", "recall", "ndcg", "coverage"
MOST_PLACES = 2**21  # in the lists that are held at once
MOST_SAMPLED = 2**20  # numbers that a quantile is taken of


@dataclass(frozen=True, kw_only=True)
class Evaluation:
    """How well a recommender foretold test events. Print it. NaN marks what does not apply.

    Attributes:
        rmse: The error of the predicted ratings. Its baseline is that of user and item means.
        precision, recall, ndcg: Of lists of `n` items, as means over the `n_users` who have a
            relevant item. Their baselines are those of the most popular unseen items.
        coverage: The share of the model's items that are in any of those lists.
        liked: The least rating that made an item relevant.
        split: How the test events were held out; empty if they were given.
        n_events: The test events' distinct pairs of user and item.
        n_seen: Those of them that the model already holds, which the lists' scores leave out.
        n_unknown_users, n_unknown_items: Those whose user, or whose item, the model does not know.
    """

    n: int
    rmse: float
    precision: float
    recall: float
    ndcg: float
    coverage: float
    baseline_rmse: float
    baseline_precision: float
    baseline_recall: float
    baseline_ndcg: float
    baseline_coverage: float
    liked: float
    split: str
    n_users: int
    n_events: int
    n_seen: int
    n_unknown_users: int
    n_unknown_items: int

    def to_dict(self) -> dict[str, Any]:
        """Return the fields as JSON takes them, with None for NaN."""
        return {name: None if x != x else x for name, x in asdict(self).items()}

    def __str__(self) -> str:
        rows = [("rmse", "RMSE", "user and item means")] + [
            (name, f"{name.replace('ndcg', 'nDCG')} at {self.n}", "the most popular items")
            for name in LIST_SCORES
        ]
        lines = [f"{'':<18}{'model':>9}{'baseline':>10}"]
        for name, title, baseline in rows:
            ours, theirs = getattr(self, name), getattr(self, f"baseline_{name}")
            if not math.isnan(ours):
                lines.append(f"{title:<18}{ours:>9.4f}{theirs:>10.4f}  ({baseline})")
        relevant = "chose" if math.isnan(self.liked) else f"rated {self.liked:g} or more"
        lines += [
            f"Test events: {self.n_events:,}{f' ({self.split})' if self.split else ''}. "
            f"Lists judged: {self.n_users:,}, by the items that their users {relevant}."
        ]
        for count, words in [
            (self.n_unknown_users, "with an unknown user"),
            (self.n_unknown_items, "with an unknown item"),
            (self.n_seen, "that the model already holds"),
        ]:
            if count:
                lines.append(f"Test events {words}: {count:,}.")
        return "\n".join(lines)


def evaluate(
    model: Recommender,
    users: Any,
    items: Any = None,
    ratings: Any = None,
    n: int = 10,
    *,
    by: By = "auto",
    liked: float | None = None,
    times: Any = None,
    test_share: float = 0.2,
    user_features: Any = None,
    item_features: Any = None,
) -> Evaluation:
    """Score a recommender's predictions and lists, each beside its baseline. It is not changed.

    Args:
        model: If it is fitted, the events are all for the test. If not, they are split, and a
            clone is fitted to the rest: by time if there are `times`, and otherwise at random.
        users, items, ratings, times: The events, as for `fit`.
        n, by: As for `recommend`. Items whose scores tie count as if in a random order.
        liked: The least rating that makes a test item relevant; by default the median of the
            model's ratings. Without ratings, every test item is relevant.
        test_share, user_features, item_features: The share to hold out, and features for the fit.
    """
    if not isinstance(model, Recommender):
        raise TypeError(f"model must be a Recommender, not {type(model).__name__}")
    with never_hanging(model.comm):
        n, split = as_count(n, "n", 1), ""
        test = model._events(users, items, ratings, None, times)
        if not hasattr(model, "_state"):
            held, split = _held_out(test, test_share, model.random_state, model.comm)
            train, test = test.take(~held), test.take(held)
            model = model.clone().fit(
                _used(train.rows, train.users),
                _used(train.cols, train.items),
                train.values,
                times=train.times,
                user_features=user_features,
                item_features=item_features,
            )
        elif user_features is not None or item_features is not None:
            raise ValueError("features are for a model that is not fitted; pass model.clone()")
        return _judge(model, test, n, by, liked, split)


def _held_out(events: Events, share: float, random_state: Any, comm: Any) -> tuple[Any, str]:
    """Return which events to test on. One moment, or one pair, is never on both sides."""
    if not 0 < share < 1:
        raise ValueError(f"test_share must lie between 0 and 1, not {share!r}")
    if events.times is not None:
        held = events.times > _quantile(events.times, 1 - share, comm)
        words = f"the latest {share:.0%}"
    else:
        seed = 2**41 + 2 * gather(comm, as_seed(random_state))[0]  # not one of the fit's own
        keys = hashes(events.users, seed) | 1, hashes(events.items, seed + 1) | 1
        held = keys[0][events.rows] * keys[1][events.cols] < share * 2**32
        words = f"a random {share:.0%}"
    if not sum_across(comm, [held.sum(), (~held).sum()]).all():
        cause = "too few events" if events.times is None else "too few distinct times"
        raise ValueError(f"there are {cause} to hold out {words} of them")
    return held, words


def _used(codes: Codes, labels: Any) -> Coded:
    used = np.bincount(codes, minlength=len(labels)) > 0
    return Coded((np.cumsum(used, dtype=np.int32) - 1)[codes], labels[used])


def _quantile(values: Any, share: float, comm: Any) -> float:
    step = int(sum_across(comm, len(values))[0]) // MOST_SAMPLED + 1
    sample = np.concatenate(gather(comm, np.array(values[::step], np.float64)))
    return float(np.quantile(sample, share, method="lower")) if len(sample) else math.nan


def _judge(
    model: Recommender, test: Events, n: int, by: By, liked: float | None, split: str
) -> Evaluation:
    state, comm = model._fitted(), model.comm
    rated = state.feedback == "explicit" and test.values is not None
    with together(comm):
        X = model._matrix(test, "explicit" if rated else "implicit")
        ranking = model._ranking(state, by)
    profiles, places = model._ask_users(state, test.users, True)
    own, rows = profiles.take(places), X.rows
    cols = model._ask_items(state, test.items)[X.cols]
    size = np.int64(len(state.items))
    cells = np.where(cols >= 0, rows * size + cols, -1)
    seen = among(cells, np.sort(rows_of(own.starts) * size + own.seen))
    counts = sum_across(comm, [X.nnz, seen.sum(), (places[rows] < 0).sum(), (cols < 0).sum()])
    if counts[0] == 0:
        raise ValueError("there are no events to test on")
    if not split and counts[1] > counts[0] / 2:
        warn(
            f"The model already holds {counts[1] / counts[0]:.0%} of these events, so they are no "
            "fair test. Without a fitted model, some are held out of a new fit."
        )

    scores = {"rmse": math.nan, "baseline_rmse": math.nan, "liked": math.nan}
    relevant = ~seen
    if rated:
        means, median = _means_and_median(state, test, X, cols, model)
        predicted = state.model.predict(own.vectors, rows, cols, model._threads)
        for name, values in ("rmse", predicted), ("baseline_rmse", means):
            squares = np.square(values.clip(*state.rating_range) - X.values).sum()
            scores[name] = math.sqrt(sum_across(comm, squares)[0] / counts[0])
        scores["liked"] = median if liked is None else float(liked)
        relevant &= X.values >= scores["liked"]

    wanted = np.bincount(rows[relevant], minlength=len(places))
    judged = np.flatnonzero(wanted).astype(np.int32)
    popular = Scoring(Bilinear(slice(0), np.empty((size, 0)), state.items.counts))
    baseline = Ranking(scoring=popular, n_threads=model._threads)
    n_users = int(sum_across(comm, len(judged))[0])
    targets = np.sort(cells[relevant & (cols >= 0)])
    for prefix, each in ("", ranking), ("baseline_", baseline):
        gains, listed = _gains(each, own, judged, targets, min(n, int(size)))
        discount = 1 / np.log2(np.arange(2, min(n, max(size, wanted.max(initial=0))) + 2))
        ideal = np.cumsum(discount)[np.minimum(wanted[judged], n) - 1]
        hits, found = gains.sum(axis=1), (gains * discount[: gains.shape[1]]).sum(axis=1)
        sums = [hits.sum() / n, (hits / wanted[judged]).sum(), (found / ideal).sum()]
        totals = [*sum_across(comm, sums) / max(n_users, 1), np.mean(sum_across(comm, listed) > 0)]
        for name, value in zip(LIST_SCORES, totals, strict=True):
            scores[prefix + name] = float(value) if n_users else math.nan
    n_events, n_seen, n_unknown_users, n_unknown_items = map(int, counts)
    return Evaluation(
        n=n,
        split=split,
        n_users=n_users,
        n_events=n_events,
        n_seen=n_seen,
        n_unknown_users=n_unknown_users,
        n_unknown_items=n_unknown_items,
        **scores,
    )


def _means_and_median(
    state: State, test: Events, X: Incomplete, cols: Codes, model: Recommender
) -> tuple[Floats, float]:
    """Return what user and item means predict for the entries of `X`, and the median rating."""
    held = Profiles.concatenate(state.users.settled())
    if any(gather(model.comm, held.lost_values)):
        warn(
            "This model comes from a file of format 1, which did not keep the ratings, so the RMSE "
            "has no baseline, and the median rating is that of the test."
        )
        return np.full(X.nnz, np.nan), _quantile(X.values, 0.5, model.comm)
    ratings = Incomplete(held.matrix(len(state.items), model._threads), comm=model.comm)
    fit = minimise(
        ratings, 1.0, rank_max=0, offsets="both", n_threads=model._threads, bound_gap=False
    )
    users = rows_or_zeros(np.asarray(fit.row_offsets), held.index.find(test.users))[X.rows]
    items = rows_or_zeros(np.asarray(fit.col_offsets), cols)
    return fit.mean + users + items, _quantile(ratings.values, 0.5, model.comm)


def _gains(
    ranking: Ranking, users: Profiles, rows: Codes, targets: Any, n: int
) -> tuple[Floats, Any]:
    """Return the chance that each place of each list holds a target, and which items are listed.

    `targets` are cells, row × items + column. Tied places share their targets evenly, so a list
    whose last place ties with the next is lengthened until that tie ends.
    """
    size = len(ranking.scoring.first.bias)
    gains, listed = np.zeros((len(rows), n)), np.zeros(size + 1, bool)
    pending, length = np.arange(len(rows)), n + 1
    while len(pending):
        unfinished = []
        for block in np.array_split(pending, len(pending) * length // MOST_PLACES + 1):
            cols, scores = ranking.best(users.vectors, users.sets, rows[block], length)
            hits = among(rows[block, None] * np.int64(size) + cols, targets) & (cols >= 0)
            starts_tie = np.ones(scores.shape, bool)
            starts_tie[:, 1:] = scores[:, 1:] != scores[:, :-1]
            ties = np.cumsum(starts_tie).reshape(scores.shape) - 1
            shares = np.bincount(ties.ravel(), hits.ravel()) / np.bincount(ties.ravel())
            gains[block], listed[cols[:, :n]] = shares[ties[:, :n]], True
            unfinished.append(block[ties[:, n - 1] == ties[:, -1]])
        pending, length = np.concatenate(unfinished), min(8 * length, size + 1)
    return gains, listed[:size]
