"""The time of every public call on six kinds of input, to find slow corners.

    python -m benchmarks.breadth [--cpp build/benchmarks/time_solve] [INPUT ...]

The shapes and seeds are not those of the workloads. λ is 0.4 λ_max. Each cell is one run, or the
median of a few that are quick; a dash marks a call that makes no sense for the input.
"""

import argparse
import signal
import subprocess
import sys
import warnings
from collections.abc import Callable
from functools import cached_property, partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import fastsoftimpute as fsi
import numpy as np
import pyarrow
import pyarrow.csv

from .timing import duration, machine, print_table, timed
from .workloads import Array, Entries, Unavailable, cached, low_rank, split, star_ratings

SHARE = 0.4
MOST_CELLS = 30_000_000  # of a table that is made dense
MOST_LINES = 5_000_000  # of a text file

# Shape, entries, and the rank of the signal; None for star ratings.
INPUTS = {
    "tiny": (100, 100, 5000, 4),
    "tall": (90_000, 45, 1_500_000, 6),
    "wide": (70, 30_000, 900_000, 8),
    "dense": (1300, 1100, 1_200_000, 20),
    "heavy-tailed": (25_000, 6000, 1_500_000, None),
    "very large": (400_000, 50_000, 20_000_000, 7),
}


def generate(name: str, scale: float, seed: int) -> Entries:
    m, n, count, rank = INPUTS[name]
    if scale != 1:
        size = [max(min(side, 100), round(side * scale)) for side in (m, n)]
        (m, n), count = size, max(round(count * size[0] * size[1] / (m * n)), 20 * max(size))
    if rank is not None:
        return low_rank(m, n, count, rank, snr=2, seed=seed)
    stars = star_ratings(m, n, count, seed)
    return stars._replace(values=stars.values - stars.values.mean())


class Inputs:
    """One input in each form that a call takes, made when it is first asked for."""

    def __init__(self, entries: Entries, folder: Path, cpp: Path | None) -> None:
        self.train, self.test = split(entries)
        self.folder, self.cpp = folder, cpp
        self.X = self.fresh()
        self.validation = fsi.Incomplete.from_triplets(*self.test)
        self.lam = SHARE * fsi.lambda_max(self.X)
        self.ratings_lam = SHARE * fsi.lambda_max(self.X, offsets="both", weighting=0.5)

    def fresh(self) -> fsi.Incomplete:
        return fsi.Incomplete.from_triplets(*self.train)

    @cached_property
    def table(self) -> Array:
        if np.prod(self.train.shape) > MOST_CELLS:
            raise Unavailable
        return self.train.dense()

    @cached_property
    def fit(self) -> fsi.Fit:
        return fsi.soft_impute(self.X, self.lam)

    @cached_property
    def imputer(self) -> fsi.SoftImputer:
        return fsi.SoftImputer(progress=False).fit(self.table)

    @cached_property
    def recommender(self) -> fsi.Recommender:
        return fsi.Recommender(self.ratings_lam, rank_max=32).fit(*self.train[:3])

    @cached_property
    def chooser(self) -> fsi.Recommender:
        return fsi.Recommender(choice_settings={}).fit(*self.train[:2])

    @cached_property
    def visit(self) -> tuple[int, Array]:
        """A user, and their items."""
        user = self.train.rows[0]
        return user, self.train.cols[self.train.rows == user]

    @cached_property
    def panel(self) -> dict[str, Array]:
        """The table's longer side as units, of which a tenth are treated in the last periods."""
        outcomes = self.table if len(self.table) >= self.table.shape[1] else self.table.T
        unit, time = np.nonzero(~np.isnan(outcomes))
        treated = (unit % 10 == 0) & (time >= 0.8 * outcomes.shape[1])
        return {"u": unit, "t": time, "y": outcomes[unit, time], "d": treated.astype(int)}

    @cached_property
    def panel_file(self) -> Path:
        return self._csv("panel", self.panel)

    @cached_property
    def test_file(self) -> Path:
        return self._ratings_csv("test", self.test)

    @cached_property
    def model_file(self) -> Path:
        self.recommender.save(path := self.folder / "model")
        return path

    @cached_property
    def ratings_file(self) -> Path:
        return self._ratings_csv("ratings", self.train)

    @cached_property
    def pairs_file(self) -> Path:
        return self._csv("pairs", {"user": self.test.rows, "item": self.test.cols})

    @cached_property
    def table_file(self) -> Path:
        header = ",".join(f"x{j}" for j in range(self.table.shape[1]))
        np.savetxt(
            path := self.folder / "table.csv", self.table, "%.4g", ",", header=header, comments=""
        )
        return path

    def _ratings_csv(self, name: str, entries: Entries) -> Path:
        return self._csv(name, dict(zip(("user", "item", "rating"), entries, strict=False)))

    def _csv(self, name: str, columns: dict[str, Array]) -> Path:
        if self.train.values.size > MOST_LINES:
            raise Unavailable
        path = self.folder / f"{name}.csv"
        pyarrow.csv.write_csv(pyarrow.table(columns), path)
        return path


def call(function: Callable[..., Any], *arguments: Any, **settings: Any) -> float:
    """Time the call alone: its arguments are ready by now."""
    return timed(lambda: function(*arguments, **settings), enough=0.2)[0]


def command(*words: object) -> float:
    program = "import sys; from fastsoftimpute.cli import main; sys.exit(main())"
    line = [sys.executable, "-c", program, *map(str, words)]
    return call(subprocess.run, line, check=True, capture_output=True)


def cpp_solve(given: Inputs) -> float:
    if given.cpp is None:
        raise Unavailable
    with open(path := given.folder / "triplets", "wb") as file:
        for array in given.train[:3]:
            array.tofile(file)
    line = [given.cpp, path, *given.train.shape, given.lam]
    return float(subprocess.check_output(list(map(str, line))))


def change(given: Inputs, method: str, *arguments: Any) -> float:
    """Time one change to a fresh copy of the model."""
    return timed(partial(getattr(fsi.load(given.model_file), method), *arguments), enough=0)[0]


def operator(given: Inputs) -> fsi.SparsePlusLowRank:
    return fsi.SparsePlusLowRank(given.X, given.fit.u * given.fit.d, given.fit.v)


CALLS: dict[str, Callable[[Inputs], float]] = {
    "`Incomplete.from_triplets`": lambda x: call(x.fresh),
    "`Incomplete(table)`": lambda x: call(fsi.Incomplete, x.table),
    "`lambda_max`": lambda x: call(fsi.lambda_max, x.X),
    "`soft_impute` from triplets": lambda x: call(lambda: fsi.soft_impute(x.fresh(), x.lam)),
    "C++ `solve` from triplets": cpp_solve,
    "`soft_impute`, `tol=1e-8`": lambda x: call(fsi.soft_impute, x.X, x.lam, tol=1e-8),
    "`soft_impute`, offsets and weighting": lambda x: call(
        fsi.soft_impute, x.X, x.ratings_lam, offsets="both", weighting=0.5
    ),
    '`solver="svd"`, five steps': lambda x: call(
        fsi.soft_impute, x.X, x.lam, solver="svd", max_iter=5
    ),
    "`soft_impute_path`, validated, to rank 32": lambda x: call(
        fsi.soft_impute_path, x.X, validation=x.validation, rank_max=32, progress=False
    ),
    "`unshrink`": lambda x: call(fsi.unshrink, x.X, x.fit),
    "`hard_impute`, rank 4": lambda x: call(fsi.hard_impute, x.X, rank=4),
    "`concave_impute`, γ = 5": lambda x: call(fsi.concave_impute, x.X, x.lam, 5),
    "`partial_svd`, k = 10": lambda x: call(fsi.partial_svd, operator(x), 10),
    "`biscale`": lambda x: call(fsi.biscale, x.X),
    "`Fit.predict`, a tenth of the entries": lambda x: call(x.fit.predict, *x.test[:2]),
    "`Fit.complete`": lambda x: call(x.fit.complete, x.table),
    "`SoftImputer.fit_transform`": lambda x: call(
        fsi.SoftImputer(progress=False).fit_transform, x.table
    ),
    "`SoftImputer.transform`": lambda x: call(x.imputer.transform, x.table),
    "`sample`, five draws": lambda x: call(x.imputer.sample, x.table, 5),
    "`intervals`": lambda x: call(x.imputer.intervals, x.table),
    "`panel_effect`": lambda x: call(
        fsi.panel_effect, x.panel, unit="u", time="t", outcome="y", treatment="d"
    ),
    "`Recommender.fit`": lambda x: call(fsi.Recommender(progress=False).fit, *x.train[:3]),
    "`Recommender.fit`, choices": lambda x: call(fsi.Recommender(progress=False).fit, *x.train[:2]),
    "`Recommender.predict`": lambda x: call(x.recommender.predict, *x.test[:2]),
    "`recommend`, up to 10,000 users": lambda x: call(
        x.recommender.recommend, x.recommender.users_[:10_000]
    ),
    "`recommend_for`": lambda x: call(x.chooser.recommend_for, x.visit[1]),
    "`similar_items`": lambda x: call(x.chooser.similar_items, x.visit[1][0]),
    "`explain`": lambda x: call(x.chooser.explain, x.visit[0], x.train.cols[-1]),
    "`evaluate`": lambda x: call(fsi.evaluate, x.recommender, *x.test[:3]),
    "`add_users`": lambda x: change(x, "add_users", -1 - x.test.rows, *x.test[1:3]),
    "`update_users`, a tenth of the entries": lambda x: change(x, "update_users", *x.test[:3]),
    "`remove_users`, ten": lambda x: change(x, "remove_users", x.recommender.users_[:10]),
    "`Recommender.save`": lambda x: call(x.recommender.save, x.folder / "saved"),
    "`load`": lambda x: call(fsi.load, x.model_file),
    "`fastsoftimpute impute`": lambda x: command(
        "impute", x.table_file, "-o", x.folder / "out.csv"
    ),
    "`fastsoftimpute impute --draws 2`": lambda x: command(
        "impute", x.table_file, "--draws", 2, "-o", x.folder / "out.csv"
    ),
    "`fastsoftimpute effect`": lambda x: command(
        "effect", x.panel_file, "--unit=u", "--time=t", "--outcome=y", "--treatment=d"
    ),
    "`fastsoftimpute fit`": lambda x: command("fit", x.ratings_file, "-o", x.folder / "fitted"),
    "`fastsoftimpute predict`": lambda x: command("predict", x.model_file, x.pairs_file),
    "`fastsoftimpute recommend`": lambda x: command(
        "recommend", x.model_file, "--user", x.train.rows[0]
    ),
    "`fastsoftimpute similar`": lambda x: command("similar", x.model_file, "--item", x.visit[1][0]),
    "`fastsoftimpute explain`": lambda x: command(
        "explain", x.model_file, "--user", x.visit[0], "--item", x.train.cols[-1]
    ),
    "`fastsoftimpute evaluate`": lambda x: command("evaluate", x.model_file, x.test_file),
    "`fastsoftimpute update`": lambda x: command(
        "update", x.model_file, x.test_file, "-o", x.folder / "updated"
    ),
    "`fastsoftimpute info`": lambda x: command("info", x.model_file),
}


def _give_up(*_: object) -> None:
    raise TimeoutError


def measure(name: str, given: Inputs, limit: int) -> str:
    signal.signal(signal.SIGALRM, _give_up)
    signal.alarm(limit)
    try:
        return duration(CALLS[name](given))
    except Unavailable:
        return "–"
    except TimeoutError:
        return f"over {limit} s"
    except subprocess.CalledProcessError as error:
        print(error.stderr, file=sys.stderr)
        return "failed"
    finally:
        signal.alarm(0)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("names", nargs="*", default=list(INPUTS), help=", ".join(INPUTS))
    parser.add_argument("--only", default="", help="just the calls whose names contain this")
    parser.add_argument("--cpp", type=Path, help="the program that benchmarks/cpp builds")
    parser.add_argument("--cache", type=Path, help="folder in which to keep generated problems")
    parser.add_argument("--seed", type=int, default=17)
    parser.add_argument("--scale", type=float, default=1.0, help="multiplies each side")
    parser.add_argument("--limit", type=int, default=20, help="seconds for one cell")
    options = parser.parse_args()
    warnings.simplefilter("ignore", UserWarning)  # of step limits and empty columns

    calls = [name for name in CALLS if options.only in name]
    columns = [["Shape", "Entries", "Rank at λ", *calls]]
    for name in options.names:
        label = f"{name.replace(' ', '-')}-x{options.scale:g}-seed{options.seed}"
        entries = cached(options.cache, label, partial(generate, name, options.scale, options.seed))
        with TemporaryDirectory() as folder:
            given = Inputs(entries, Path(folder), options.cpp)
            column = ["{:,} × {:,}".format(*entries.shape), f"{given.X.nnz:,}", str(given.fit.rank)]
            for function in calls:
                column.append(measure(function, given, options.limit))
                print(f"{name}: {function}: {column[-1]}", file=sys.stderr)
        columns.append(column)
    print_table(
        "Every call on every kind of input", ["", *options.names], zip(*columns, strict=True)
    )
    line = [sys.executable, "-c", "from fastsoftimpute import soft_impute"]
    print(f"Starting Python and importing `soft_impute`: {duration(call(subprocess.run, line))}.")
    print(f"{machine()}; {fsi.kernel_level()} kernels.")


if __name__ == "__main__":
    main()
