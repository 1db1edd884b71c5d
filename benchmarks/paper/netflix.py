"""Hard-Impute and the Soft-Impute path at the size of the Netflix Prize data.

    python -m benchmarks.paper.netflix [--netflix DIR] [--cache DIR] [ROW ...]

DIR holds probe.txt and the ratings, as training_set/mv_*.txt or combined_data_*.txt. Without it the
ratings are synthetic, and their errors cannot be compared with the paper's.
"""

import argparse
import functools
import re
import tempfile
import warnings
from collections.abc import Iterator
from pathlib import Path

import fastsoftimpute as fsi
import numpy as np
from fastsoftimpute.selection.scores import Validation

from .. import workloads
from ..memory import in_new_process
from ..timing import machine, print_table
from ..workloads import Array, Entries
from .meter import Meter, add_limit, ending

PAPER = {20: (3.3, 0.986), 30: (5.8, 0.977), 40: (6.6, 0.965), 60: (9.7, 0.966)}  # hours, RMSE
ROWS = ["soft", "path", *(f"hard{rank}" for rank in PAPER)]
PROBE_SHARE = 0.014

CAVEATS = """\
The paper's times are for one 3 GHz processor of 2009. Hard-Impute is cut short by --sweeps: on
ratings, further sweeps lower the training error only by overfitting the users who have few."""


def _movies(file: Path, columns: tuple[int, ...]) -> Iterator[tuple[int, Array]]:
    """Yield each line "MOVIE:" as a number, with the columns of the lines below it."""
    parts = re.split(r"^(\d+):\s*\n", file.read_text(), flags=re.MULTILINE)
    for movie, block in zip(parts[1::2], parts[2::2], strict=True):
        table = np.loadtxt(block.splitlines(), np.int32, delimiter=",", usecols=columns, ndmin=2)
        yield int(movie), table


def read_netflix(folder: Path) -> tuple[Entries, Entries]:
    """Return the ratings outside the probe set, and those in it."""
    files = sorted(folder.glob("combined_data_*.txt")) or sorted(folder.rglob("mv_*.txt"))
    if not files or not (folder / "probe.txt").is_file():
        raise SystemExit(f"{folder} must hold probe.txt, and mv_*.txt or combined_data_*.txt")
    probe = dict(_movies(folder / "probe.txt", (0,)))
    movies = dict(movie for file in files for movie in _movies(file, (0, 1)))
    held_out = np.concatenate([np.isin(t[:, 0], probe.get(j, ())) for j, t in movies.items()])
    cols = np.arange(len(movies), dtype=np.int32).repeat([len(t) for t in movies.values()])
    users, stars = np.concatenate(list(movies.values())).T
    number = np.cumsum(np.bincount(users) > 0, dtype=np.int32) - 1  # the ids have gaps
    shape = int(number[-1]) + 1, len(movies)
    ratings = Entries(number[users], cols, stars.astype(np.float64), shape)
    return ratings.take(~held_out), ratings.take(held_out)


def load(options: argparse.Namespace) -> tuple[Entries, Entries]:
    """Return training and probe entries, less the row and column offsets of the former."""

    @functools.cache
    def make() -> tuple[Entries, Entries]:
        if options.netflix:
            parts = read_netflix(options.netflix)
        else:
            whole, _ = workloads.load(options.workload, options.data, options.cache, options.seed)
            parts = workloads.split(whole, PROBE_SHARE)
            del whole
        X = fsi.Incomplete.from_triplets(*parts[0])
        offsets = fsi.soft_impute(X, 2 * fsi.lambda_max(X, offsets="both"), offsets="both")
        for rows, cols, values, _ in parts:
            values -= offsets.predict(rows, cols)
        return parts

    name = "netflix" if options.netflix else f"{options.workload}-{options.seed}"
    return (
        workloads.cached(options.cache, f"{name}-training", lambda: make()[0]),
        workloads.cached(options.cache, f"{name}-probe", lambda: make()[1]),
    )


def measure(row: str, options: argparse.Namespace) -> tuple[list[str], str]:
    """Return a row of the table, and any text to follow the table."""
    warnings.simplefilter("ignore", fsi.ConvergenceWarning)  # the table says how each fit ended
    training, held_out = load(options)
    probe, theirs, text = fsi.Incomplete.from_triplets(*held_out), [], ""
    lam = workloads.WORKLOADS[options.workload].lam
    with Meter(options.limit) as meter:
        X = fsi.Incomplete.from_triplets(*training)
        if row == "soft":
            label = f"Soft-Impute, λ = {lam:g}, rank at most 40"
            fit = fsi.soft_impute(X, lam, rank_max=40, callback=meter.out_of_time)
        elif row == "path":
            path = fsi.soft_impute_path(
                X, validation=probe, rank_max=60, keep="best", callback=meter.out_of_time
            )
            label = f"Soft-Impute path to rank 60, best of {len(path)} fits"
            fit, text = path.best or path[-1], f"```\n{path}\n```\n"
        else:
            rank = int(row.removeprefix("hard"))
            label, theirs = "Hard-Impute", [f"{PAPER[rank][0]} h", str(PAPER[rank][1])]
            fit = fsi.hard_impute(X, rank=rank, max_iter=options.sweeps, callback=meter.out_of_time)
    errors = (fit.squared_error / X.nnz) ** 0.5, Validation(probe, X).error(fit)
    figures = [str(fit.rank), meter.time, meter.memory, str(fit.n_iter), ending(fit)]
    return [label, *figures, *(f"{error:.4f}" for error in errors), *theirs], text


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("rows", nargs="*", metavar="ROW", help=", ".join(ROWS))
    parser.add_argument("--netflix", type=Path, help="folder of the Netflix Prize files")
    parser.add_argument("--workload", default="netflix-shape", choices=workloads.WORKLOADS)
    parser.add_argument("--sweeps", type=int, default=20, help="the most for Hard-Impute")
    workloads.add_options(parser)
    add_limit(parser, 120)
    options = parser.parse_args()
    if unknown := set(options.rows) - set(ROWS):
        parser.error(f"no such row: {', '.join(sorted(unknown))}")
    texts = []

    def rows() -> Iterator[list[str]]:
        for row in options.rows or ROWS:
            cells, text = in_new_process(measure, row, options)
            texts.append(text)
            yield cells

    print(machine())
    with tempfile.TemporaryDirectory() as scratch:
        options.cache = options.cache or Path(scratch)  # a child that only loads peaks no higher
        load(options)
        real = isinstance(workloads.WORKLOADS[options.workload].source, str)
        stand_in = f"{options.workload}{'' if real else ' (synthetic)'}, not the Netflix data"
        header = ["Method", "Rank", "Time", "Peak memory", "Iterations", "Ending", "Training RMSE"]
        header += ["Probe RMSE", "Paper's time", "Paper's probe RMSE (real data)"]
        print_table("Netflix Prize data" if options.netflix else stand_in, header, rows())
    print(*filter(None, texts))
    print(CAVEATS)


if __name__ == "__main__":
    main()
