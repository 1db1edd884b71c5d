"""The estimators' speed, each task beside its best rival.

python -m benchmarks.estimator_speed --data DIR --peers DIR [--cache DIR] [SECTION ...]
"""

import argparse
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import fastsoftimpute as fsi
import numpy as np

from . import peers, sections, workloads
from .peers import Peers
from .search import fewest_iterations
from .timing import duration, print_table, timed
from .workloads import Array, Entries, rows_or_skips


class Result(NamedTuple):
    seconds: float
    rmse: float
    target: float = np.inf
    settings: str = ""

    @property
    def reached(self) -> bool:
        return self.rmse <= self.target

    def cells(self) -> list[str]:
        missed = "" if self.reached else f", short of {self.target}"
        return [f"{duration(self.seconds)}{self.settings}", f"{self.rmse:.4f}{missed}"]


class Contest(NamedTuple):
    """An RMSE 0.3% above the best that LIBMF was tuned to, and each side's tuned way there."""

    target: float
    ours: dict[str, Any]
    libmf_rank: int
    libmf_penalty: float
    libmf_passes: int


CONTESTS = {
    "ml-1m": Contest(0.843, {"lam": 16.0, "rank_max": 24}, 48, 0.045, 7),
    "ratings-10m": Contest(0.799, {"lam": 22.0, "rank_max": 12}, 48, 0.025, 6),
}


class Ratings:
    """A set of stars, with a tenth held out."""

    def __init__(self, name: str, options: argparse.Namespace) -> None:
        self.options = options
        self.train, self.test = workloads.split(self._read(name), seed=options.seed)

    def _read(self, name: str) -> Entries:
        if name != "ratings-10m":
            return workloads.read_ratings(self.options.data, name)
        return workloads.cached(self.options.cache, f"{name}-stars", workloads.ten_million_stars)

    def rmse(self, predictions: Array) -> float:
        return float(np.sqrt(np.mean((predictions.clip(1, 5) - self.test.values) ** 2)))

    def fit(self, **settings: Any) -> fsi.Recommender:
        model = fsi.Recommender(n_threads=self.options.threads, progress=False, **settings)
        return model.fit(*self.train[:3])

    def ours(self, **settings: Any) -> Result:
        seconds, model = timed(lambda: self.fit(**settings))
        described = f" (λ {model.lam_:.3g}, rank {model.rank_})"
        return Result(seconds, self.rmse(model.predict(*self.test[:2])), settings=described)

    def peer(self, peer: str, **settings: Any) -> Result:
        arrays = self.train._asdict() | {"test_rows": self.test.rows, "test_cols": self.test.cols}
        answer = Peers(self.options.peers, self.options.threads).run(peer, arrays, **settings)
        return Result(float(answer["seconds"]), self.rmse(answer["predictions"]))


class Table:
    """A real table with a fifth of its cells hidden. Errors are in column standard deviations."""

    def __init__(self, name: str, options: argparse.Namespace) -> None:
        self.options = options
        self.whole = workloads.read_table(options.data, name)
        self.given = workloads.hide(self.whole, seed=options.seed)

    def rmse(self, filled: Array) -> float:
        errors = (filled - self.whole) / np.nanstd(self.whole, axis=0)
        return float(np.sqrt(np.nanmean(errors[np.isnan(self.given)] ** 2)))

    def imputer(self, lam: Any = "auto") -> fsi.SoftImputer:
        return fsi.SoftImputer(lam, n_threads=self.options.threads, progress=False)

    def ours(self, lam: Any = "auto") -> Result:
        imputer = self.imputer(lam)
        seconds, filled = timed(lambda: imputer.fit_transform(self.given))
        described = f" (λ {imputer.lam_:.3g}, rank {imputer.rank_})"
        return Result(seconds, self.rmse(filled), settings=described)

    def peer(self, peer: str, **settings: Any) -> Result:
        runner = Peers(self.options.peers, self.options.threads)
        answer = runner.run(peer, {"table": self.given}, **settings)
        return Result(float(answer["seconds"]), self.rmse(answer["filled"]))


def print_duel(
    title: str, rival: str, names: Iterable[str], duel: Callable[[str], tuple[Result, Result]]
) -> None:
    """`duel` gives the rival's result, then ours."""

    def measure(name: str) -> list[object]:
        theirs, ours = duel(name)
        return [*ours.cells(), *theirs.cells(), f"{theirs.seconds / ours.seconds:.2f}"]

    header = ["Data", "Ours", "RMSE", rival, "RMSE", "Times as fast"]
    print_table(title, header, rows_or_skips(names, measure))


def libmf(options: argparse.Namespace) -> None:
    """Recommender with λ and a rank bound given, against LIBMF, to the same RMSE."""

    def duel(name: str) -> tuple[Result, Result]:
        ratings, contest = Ratings(name, options), CONTESTS[name]
        penalties = dict.fromkeys(["lambda_p2", "lambda_q2"], contest.libmf_penalty)

        def attempt(passes: int) -> Result:
            result = ratings.peer("libmf", k=contest.libmf_rank, nr_iters=passes, **penalties)
            described = f" (rank {contest.libmf_rank}, {passes} passes)"
            return result._replace(target=contest.target, settings=described)

        theirs = fewest_iterations(attempt, contest.libmf_passes, lower_too=True, most=15)
        return theirs, ratings.ours(**contest.ours)._replace(target=contest.target)

    print_duel("Recommender with λ given", "LIBMF", CONTESTS, duel)
    print(Peers(options.peers).builds("libmf"))


def cmfrec(options: argparse.Namespace) -> None:
    """The automatic Recommender, search included, against one default cmfrec fit."""

    def duel(name: str) -> tuple[Result, Result]:
        ratings = Ratings(name, options)
        return ratings.peer("cmfrec"), ratings.ours()

    print_duel("Recommender, automatic", "cmfrec's default", ["ml-100k", "ml-1m"], duel)


def fancyimpute(options: argparse.Namespace) -> None:
    """SoftImputer, given the λ that it would choose, against fancyimpute's default."""

    def duel(name: str) -> tuple[Result, Result]:
        table = Table(name, options)
        return table.peer("fancyimpute"), table.ours(table.imputer().fit(table.given).lam_)

    print_duel("SoftImputer with λ given", "fancyimpute", ["nci60", "nhanes"], duel)


def iterative(options: argparse.Namespace) -> None:
    """The automatic SoftImputer, search included, against IterativeImputer."""

    def duel(name: str) -> tuple[Result, Result]:
        table = Table(name, options)
        return table.peer("sklearn", imputer="IterativeImputer"), table.ours()

    print_duel("SoftImputer, automatic", "IterativeImputer", ["bfi", "nhanes"], duel)


def numpy_top(fit: fsi.Fit, n: int, block: int = 512) -> Array:
    """The bare float32 product and partition. It neither sorts nor leaves out what was rated."""
    users = np.column_stack([fit.u * fit.d, np.ones(len(fit.u))]).astype(np.float32)
    items = np.vstack([fit.v.T, fit.col_offsets]).astype(np.float32)
    parts = (users[start : start + block] @ items for start in range(0, len(users), block))
    return np.vstack([scores.argpartition(-n)[:, -n:].copy() for scores in parts])


def recommend(options: argparse.Namespace) -> None:
    """The top ten of every user, against a NumPy product with argpartition."""

    def measure(name: str) -> list[object]:
        model = Ratings(name, options).fit(lam=CONTESTS[name].ours["lam"], rank_max=48)
        users = model.users_
        ours = timed(lambda: model.recommend(users, n=10, by="rating"))[0]
        theirs = timed(lambda: numpy_top(model.fit_, 10))[0]
        shape = "{:,} × {:,}".format(*model.fit_.shape)
        return [shape, model.rank_, duration(ours), duration(theirs), f"{theirs / ours:.1f}"]

    header = ["Data", "Users × items", "Rank", "recommend", "NumPy", "Times as fast"]
    print_table("Ten items for every user", header, rows_or_skips(CONTESTS, measure))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    peers.add_options(parser)
    sections.run(parser, [libmf, cmfrec, fancyimpute, iterative, recommend])


if __name__ == "__main__":
    main()
