"""Recommender on choices: nDCG at 20 and time beside implicit's ALS, and its cost at scale.

    python -m benchmarks.choices --data DATA [--peers PEERS] [--sets NAME,...] [SECTION ...]

A set is judged on its published split, or else on a random fifth of its pairs. Every rating of the
MovieLens sets counts as a choice, and no set's counts are used.
"""

import argparse
import statistics
import time
import warnings
from collections.abc import Iterator
from typing import Any, NamedTuple

import fastsoftimpute as fsi
import numpy as np
from scipy.sparse import csr_array

from . import memory, peers, sections, workloads
from .timing import duration, print_table, timed
from .workloads import Array, Entries, Unavailable

LENGTH = 20
MOST_USERS = 6000  # are judged, in a set of 10,000 or more


class Contest(NamedTuple):
    """ALS's best settings at rank 128 on the test pairs, and our quickest to the same nDCG."""

    alpha: float
    regularization: float
    ours: dict[str, float]


CONTESTS = {
    "lastfm": Contest(20, 50, {"rank": 32, "sweeps": 5, "background": 5, "neighbours": 0.3}),
    "ml-100k": Contest(2, 22, {"rank": 24, "sweeps": 4, "penalty": 0.9, "neighbours": 0}),
    "ml-1m": Contest(2, 35, {"sweeps": 5, "penalty": 0.8, "exposure": 0, "neighbours": 0}),
    "groceries": Contest(1, 30, {"rank": 0, "neighbours": 1, "popularity": 2}),
    "citeulike_a": Contest(50, 30, {"rank": 0, "neighbours": 1, "popularity": 16}),
    "amazon_beauty": Contest(100, 120, {"rank": 0, "neighbours": 1, "popularity": 30}),
    "gowalla": Contest(40, 60, {"rank": 16, "sweeps": 3, "neighbours": 0.5, "popularity": 1}),
}


class Choices:
    """A set's training pairs, and the judge of lists on its test pairs."""

    def __init__(self, name: str, options: argparse.Namespace) -> None:
        self.options, folder = options, "ratings" if name.startswith("ml-") else "choices"
        pairs = self._read(f"{folder}/{name}.npz")
        try:
            self.train, test = pairs, self._read(f"{folder}/{name}_test.npz")
        except Unavailable:
            self.train, test = workloads.split(pairs, 0.2, options.seed)
        self.users = np.unique(test.rows)
        if pairs.shape[0] >= 10_000 and len(self.users) > MOST_USERS:
            drawn = np.random.default_rng(options.seed).choice(self.users, MOST_USERS, False)
            self.users = np.sort(drawn)
        self.seen, self.wanted = (
            csr_array((x.values, (x.rows, x.cols)), pairs.shape)[self.users]
            for x in (self.train, test)
        )

    def _read(self, relative: str) -> Entries:
        with np.load(workloads.data_file(self.options.data, relative)) as stored:
            rows, (m, n) = stored["row"], stored["shape"].tolist()
            return Entries(rows, stored["col"], np.ones(len(rows)), (m, n))

    def ndcg(self, lists: Array) -> float:
        rows = np.arange(len(lists)).repeat(LENGTH)
        hits = self.wanted[rows, lists.ravel()].reshape(lists.shape) > 0
        gains = 1 / np.log2(np.arange(2, LENGTH + 2))
        best = gains.cumsum()[np.diff(self.wanted.indptr).clip(max=LENGTH) - 1]
        return float(np.mean(hits @ gains / best))

    def of_factors(self, left: Array, right: Array) -> float:
        """Return the nDCG of the scores `left @ right.T`."""
        left, right, lists = left[self.users].astype(np.float32), right.astype(np.float32), []
        for start in range(0, len(left), 500):
            losses = -left[start : start + 500] @ right.T
            losses[self.seen[start : start + 500].nonzero()] = np.inf
            best = losses.argpartition(LENGTH)[:, :LENGTH]
            lists.append(np.take_along_axis(best, np.take_along_axis(losses, best, 1).argsort(), 1))
        return self.ndcg(np.vstack(lists))

    def popular(self) -> float:
        m, n = self.train.shape
        return self.of_factors(np.ones((m, 1)), np.bincount(self.train.cols, minlength=n)[:, None])

    def als(self, contest: Contest) -> tuple[float, float]:
        """Return the nDCG and the seconds."""
        settings = {"alpha": contest.alpha, "regularization": contest.regularization}
        runner = peers.Peers(self.options.peers, self.options.threads)
        answer = runner.run("implicit", self.train._asdict(), factors=128, **settings)
        return self.of_factors(answer["left"], answer["right"]), float(answer["seconds"])

    def ours(self, settings: dict[str, float] | None = None) -> tuple[float, float, Any]:
        """Return the nDCG, the seconds and the model."""
        model = fsi.Recommender(
            choice_settings=settings, n_threads=self.options.threads, progress=False
        )
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", fsi.BaselineWarning)
            seconds = timed(lambda: model.fit(*self.train[:2]))[0]
        return self.ndcg(model.recommend(self.users, LENGTH).items), seconds, model


def lists(options: argparse.Namespace) -> None:
    """The default, and given settings, against ALS tuned on the test pairs."""
    gains, speeds = [], []

    def measure(name: str) -> list[object]:
        choices, contest = Choices(name, options), CONTESTS[name]
        theirs, their_time = choices.als(contest)
        ours, our_time, model = choices.ours()
        quick, quick_time, _ = choices.ours(contest.ours)
        gains.append(ours / theirs - 1)
        speeds.append(their_time / quick_time)
        return [
            *(f"{choices.popular():.4f}", f"{theirs:.4f} ({duration(their_time)})"),
            *(f"{ours:.4f} (rank {model.rank_})", f"{our_time / their_time:.1f}"),
            *(f"{quick:.4f}{'' if quick >= theirs else ', short'}", f"{speeds[-1]:.1f}"),
        ]

    def rows() -> Iterator[list[object]]:
        yield from workloads.rows_or_skips(options.sets.split(","), measure)
        if gains:
            gain, speed = statistics.mean(gains), statistics.geometric_mean(speeds)
            yield ["Mean", "", "", f"{gain:+.1%} on ALS", "", "", f"{speed:.1f}"]

    header = ["Data", "Most popular", "ALS, tuned", "Default", "Its time in ALS fits"]
    print_table("nDCG at 20", [*header, "Settings given", "Times as fast as ALS"], rows())


def synthetic_choices(count: int, seed: int) -> tuple[Array, Array]:
    """Return distinct pairs: 100 for a user, among 50,000 items that each of 50 tastes reorders."""
    rng, n = np.random.default_rng(seed), 50_000
    rows, cols = np.empty((2, count), np.int32)
    done = first = 0
    while done < count:
        users = np.arange(first, first + 10_000).repeat(rng.geometric(1 / 110, 10_000))
        places = (n * rng.random(len(users)) ** 3).astype(np.int64)
        cells = np.sort(users * n + (places + users % 50 * (n // 50)) % n)
        cells = cells[np.diff(cells, prepend=-1) > 0][: count - done]
        rows[done : done + len(cells)], cols[done : done + len(cells)] = np.divmod(cells, n)
        done, first = done + len(cells), first + 10_000
    return rows, cols


def fit_synthetic(count: int, options: argparse.Namespace) -> tuple[float, float]:
    """Return the seconds, and the most bytes that the process held, its input included."""
    pairs = synthetic_choices(count, options.seed)
    model = fsi.Recommender(choice_settings={"rank": 64}, n_threads=options.threads)
    started = time.perf_counter()
    model.fit(*pairs)
    return time.perf_counter() - started, memory.resident(peak=True)


def scale(options: argparse.Namespace) -> None:
    """Time and memory at rank 64, for --most choices and for a tenth of that."""
    counts = options.most // 10, options.most
    results = [memory.in_new_process(fit_synthetic, count, options) for count in counts]
    rows = (
        [f"{count:,}", duration(seconds), f"{seconds / results[0][0]:.1f}", f"{peak / 1e9:.2f} GB"]
        for count, (seconds, peak) in zip(counts, results, strict=True)
    )
    print_table("Choices at rank 64", ["Choices", "Time", "Relative", "Peak memory"], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sets", default=",".join(CONTESTS), help="by default %(default)s")
    parser.add_argument("--most", type=int, default=100_000_000, help="choices, for scale")
    peers.add_options(parser)
    sections.run(parser, [lists, scale])


if __name__ == "__main__":
    main()
