"""A fitted Recommender as a service uses it: one question or one update at a time.

python -m benchmarks.serving --data DATA [SECTION ...]
"""

import argparse
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import fastsoftimpute as fsi
import numpy as np

from . import sections, workloads
from .timing import duration, print_table

CALLS = 300


def choices_model(options: argparse.Namespace) -> fsi.Recommender:
    """Return the default model of the set, as a service has it: loaded from its file."""
    with tempfile.TemporaryDirectory() as folder:
        path = options.model or Path(folder, "model.fsi")
        if not path.exists():
            data = np.load(workloads.data_file(options.data, f"choices/{options.set}.npz"))
            fsi.Recommender(progress=False).fit(data["row"], data["col"]).save(path)
        model: fsi.Recommender = fsi.load(path)
    return model


def latency(options: argparse.Namespace) -> None:
    """Single calls on a default model of choices, for a sample of its own users and items."""
    model, rng = choices_model(options), np.random.default_rng(0)
    users, items = (rng.choice(ids, CALLS).tolist() for ids in (model.users_, model.items_))
    histories = [model.explain(user, items[0], 10**9).items for user in users]
    new = int(model.items_.max()) + 1
    calls: dict[str, Callable[[int], object]] = {
        "`recommend`": lambda k: model.recommend(users[k]),
        "`recommend_for`": lambda k: model.recommend_for(histories[k]),
        "`similar_items`": lambda k: model.similar_items(items[k]),
        "`explain`": lambda k: model.explain(users[k], items[k]),
        "`update_users`, one event": lambda k: model.update_users(users[k], [items[k]]),
        "`add_users`": lambda k: model.add_users(-1 - k, histories[k]),
        "`add_items`, five events": lambda k: model.add_items(
            sorted({*users[k - 5 :][:5]}), new + k
        ),
        "`remove_users`": lambda k: model.remove_users(-1 - k),
    }

    def rows() -> Iterator[list[str]]:
        for name, call in calls.items():
            seconds = []
            for k in range(CALLS):
                start = time.perf_counter()
                call(k)
                seconds.append(time.perf_counter() - start)
            yield [name, *map(duration, [*np.quantile(seconds[1:], [0.5, 0.95]), seconds[0]])]

    size = f"{len(model.users_):,} users, {len(model.items_):,} items, rank {model.rank_}"
    print_table(f"{options.set}: {size}", ["Call", "Median", "95th centile", "First"], rows())


def growth(options: argparse.Namespace) -> None:
    """Many calls of add_users with one user each, on a small model."""
    model = fsi.Recommender(5.0, rank_max=8).fit(*workloads.star_ratings(500, 200, 10_000)[:3])

    def rows() -> Iterator[list[str]]:
        start = time.perf_counter()
        for count in range(1, options.calls + 1):
            model.add_users(-count, [1, 2, 3], [3.0, 4.0, 2.0])
            if count in (options.calls // 100, options.calls // 10, options.calls):
                seconds = time.perf_counter() - start
                yield [f"{count:,}", duration(seconds), duration(seconds / count)]

    print_table("Users added one at a time", ["Calls", "Time", "For each"], rows())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--set", default="gowalla", help="the choices to fit")
    parser.add_argument("--model", type=Path, help="a file that keeps the fit between runs")
    parser.add_argument("--calls", type=int, default=100_000, help="of add_users")
    sections.run(parser, [latency, growth])


if __name__ == "__main__":
    main()
