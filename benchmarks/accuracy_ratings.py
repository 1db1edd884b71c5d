"""Recommender with no arguments, beside its peers: RMSE, precision at 10, and features.

    python -m benchmarks.accuracy_ratings --data DATA --peers PEERS [NAME ...]

A tenth of each set is held out. A "tuned" peer keeps the best of a small grid on those very
ratings, which flatters it. Without --data, only the synthetic set runs.
"""

import argparse
import itertools
from collections.abc import Iterator
from typing import Any

import fastsoftimpute as fsi
import numpy as np

from . import peers, workloads
from .timing import print_table
from .workloads import Array, Entries, Unavailable

SETS = ("ml-100k", "ml-1m", "douban-movie", "jester1", "epinions", "synthetic")
TOP = 10


def load(name: str, options: argparse.Namespace) -> tuple[Entries, Entries]:
    if name == "synthetic":
        entries = workloads.star_ratings(3000, 1000, 300_000, options.seed)
    else:
        entries = workloads.read_ratings(options.data, name)
    return workloads.split(entries, seed=options.seed)


def rmse(predictions: Array, train: Entries, test: Entries) -> float:
    predictions = np.nan_to_num(predictions, nan=train.values.mean())
    errors = predictions.clip(train.values.min(), train.values.max()) - test.values
    return float(np.sqrt(np.mean(errors**2)))


def peer_grids(train: Entries) -> dict[str, tuple[str, list[dict[str, Any]]]]:
    """Return each column's peer and settings. Penalties follow the spread of the ratings."""
    spread = float(train.values.std())
    ridges = [spread * factor for factor in (10, 20, 40, 80)]
    return {
        "cmfrec, default": ("cmfrec", [{}]),
        "cmfrec, tuned": ("cmfrec", [{"k": 64, "lambda_": ridge} for ridge in ridges]),
        "LIBMF, tuned": (
            "libmf",
            [
                {"k": 64, "lambda_p2": ridge, "lambda_q2": ridge, "nr_iters": passes}
                for ridge, passes in itertools.product(
                    [spread * factor for factor in (0.05, 0.08, 0.12, 0.2)], (15, 40)
                )
            ],
        ),
    }


def peer_errors(runner: peers.Peers, train: Entries, test: Entries) -> Iterator[str]:
    arrays = train._asdict() | {"test_rows": test.rows, "test_cols": test.cols}
    for peer, grid in peer_grids(train).values():
        # LIBMF fits no mean, and starts from positive factors.
        shift = 0.0 if peer != "libmf" else max(0.0, 1 - float(train.values.min()))
        given = arrays | {"values": train.values + shift}
        try:
            answers = [runner.run(peer, given, **settings) for settings in grid]
        except Unavailable:
            yield "skipped"
        else:
            yield f"{min(rmse(a['predictions'] - shift, train, test) for a in answers):.4f}"


def most_rated_unseen(train: Entries, users: Array) -> Array:
    """Return for each user the TOP most rated items that they have not rated."""
    counts = np.bincount(train.cols, minlength=train.shape[1])
    by_count = np.argsort(-counts, kind="stable")
    X = fsi.Incomplete.from_triplets(*train)
    lists = np.full((len(users), TOP), -1)
    for row, user in zip(lists, users, strict=True):
        seen = X.cols[X.indptr[user] : X.indptr[user + 1]]
        head = by_count[: len(seen) + TOP]
        unseen = head[~np.isin(head, seen)][:TOP]
        row[: len(unseen)] = unseen
    return lists


def list_rows(model: Any, train: Entries, test: Entries) -> Iterator[list[str]]:
    """Score lists by the held-out ratings that are at or above the training ratings' median."""
    n = train.shape[1]
    cells = test.rows.astype(np.int64) * n + test.cols
    liked = test.values >= np.median(train.values)
    users = np.unique(test.rows[liked]).astype(np.int64)
    counts = np.bincount(train.cols, minlength=n)

    def ours(by: str) -> Array:
        items, scores = model.recommend(users, TOP, by=by)
        return np.where(np.isnan(scores), -1, items).astype(np.int64)

    rivals = {
        "default": ours("auto"),
        '`by="rating"`': ours("rating"),
        "most rated": most_rated_unseen(train, users),
    }
    for name, lists in rivals.items():
        rated = np.isin(cells, (users[:, None] * n + lists)[lists >= 0])
        hits, typical = np.count_nonzero(rated & liked), np.median(counts[lists[lists >= 0]])
        yield [name, f"{hits / lists.size:.4f}", f"{hits / rated.sum():.2f}", f"{typical:.0f}"]


def feature_rows(options: argparse.Namespace) -> Iterator[list[str]]:
    """Score MovieLens 100K's held-out items, users and ratings, with features and without."""
    import pandas as pd

    ratings, users, items = (
        pd.read_csv(workloads.data_file(options.data, f"side/ml100k_{name}.csv.gz"))
        for name in ("ratings", "users", "items")
    )
    entries = Entries(*(ratings.iloc[:, k].to_numpy() for k in range(3)), (0, 0))
    features = {"user_features": users, "item_features": items[["item", "year", "genres"]]}
    splits = {
        "New items": entries.cols % 10 == 0,
        "New users": entries.rows % 10 == 0,
        "A random tenth": np.random.default_rng(options.seed).random(len(ratings)) < 0.1,
    }
    for name, held in splits.items():
        train, test = entries.take(~held), entries.take(held)
        model = fsi.Recommender(n_threads=options.threads)
        fits = (model.fit(*train[:3], **given) for given in ({}, features))
        yield [name, *(f"{rmse(fit.predict(*test[:2]), train, test):.4f}" for fit in fits)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(SETS))
    parser.add_argument("--no-peers", action="store_true", help="leave their columns out")
    workloads.add_options(parser)
    peers.add_options(parser)
    options = parser.parse_args()
    runner = peers.Peers(options.peers, options.threads, enough=0)
    errors, lists = [], []
    for name in options.names or SETS:
        try:
            train, test = load(name, options)
        except Unavailable as reason:
            errors.append([name, f"skipped: {reason}"])
            continue
        model = fsi.Recommender(n_threads=options.threads).fit(*train[:3])
        simpler = fsi.Recommender(model.lam_, rank_max=32), fsi.Recommender(1.0, rank_max=0)
        models = [model, *(each.fit(*train[:3]) for each in simpler)]
        ours = [rmse(each.predict(test.rows, test.cols), train, test) for each in models]
        theirs = [] if options.no_peers else peer_errors(runner, train, test)
        chosen = [name, f"{model.lam_:.3g}", model.rank_]
        errors.append([*chosen, *(f"{error:.4f}" for error in ours), *theirs])
        lists += [[name, *row] for row in list_rows(model, train, test)]

    columns = [] if options.no_peers else ["cmfrec, default", "cmfrec, tuned", "LIBMF, tuned"]
    header = ["Data", "λ", "Rank", "Recommender", "λ given", "Means", *columns]
    print_table("Held-out RMSE", header, errors)
    measures = ["Precision at 10", "Liked, of those rated", "Median ratings of an item"]
    print_table("Top-10 lists", ["Data", "List", *measures], lists)
    try:
        print_table("Features", ["Held out", "Without", "With"], list(feature_rows(options)))
    except Unavailable as reason:
        print(f"Features: skipped: {reason}")


if __name__ == "__main__":
    main()
