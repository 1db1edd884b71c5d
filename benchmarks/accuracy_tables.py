"""How well imputers at their defaults fill hidden cells of tables.

    python -m benchmarks.accuracy_tables [--data DIR] [--peers DIR | --no-peers] [NAME ...]

Empty rows and columns are dropped, and a fifth of the cells are hidden at random. The error is the
RMSE over those cells, each column divided by its standard deviation. Small tables are averaged
over ten draws. "Tuned" is our own fit at the λ that is best on the hidden cells themselves.
"""

import argparse
from collections.abc import Callable
from functools import partial
from pathlib import Path

import fastsoftimpute as fsi
import numpy as np
from sklearn import datasets

from . import peers
from .timing import print_table
from .workloads import Array, Unavailable, hide, read_table

REAL = ["airquality", "bfi", "nci60", "worldbank_fertility", "nhanes", "prop99"]
BUNDLED = ["iris", "wine", "diabetes", "breast_cancer", "digits"]  # with scikit-learn
SMALL_CELLS = 5000
# Column heading: peer, settings, and the most columns that it can take.
PEERS = {
    "fancyimpute": ("fancyimpute", {}, np.inf),
    "KNNImputer": ("sklearn", {"imputer": "KNNImputer"}, np.inf),
    "IterativeImputer": ("sklearn", {"imputer": "IterativeImputer"}, 1000),
}


def error(table: Array, shown: Array, filled: Array) -> float:
    spread = np.nanstd(table, axis=0)
    scored = np.isnan(shown) & ~np.isnan(table) & (spread > 0)
    errors = (filled - table) / np.where(spread > 0, spread, 1)
    return float(np.sqrt(np.mean(errors[scored] ** 2)))


def tuned_error(table: Array, shown: Array, near: float) -> float:
    """Walk from `near` each way, in steps of √2, for as long as the error falls."""

    def at(lam: float) -> float:
        return error(table, shown, fsi.SoftImputer(lam).fit_transform(shown))

    best = at(near)
    for step in (2**0.5, 2**-0.5):
        lam = near * step
        while (found := at(lam)) < best * (1 - 1e-4):
            best, lam = found, lam * step
    return best


def our_errors(table: Array, shown: Array) -> list[float]:
    imputer = fsi.SoftImputer(progress=False)
    automatic = error(table, shown, imputer.fit_transform(shown))
    means = error(table, shown, np.broadcast_to(np.nanmean(shown, axis=0), shown.shape))
    return [automatic, tuned_error(table, shown, imputer.lam_), means]


def peer_error(runner: peers.Peers, heading: str, table: Array, shown: Array) -> list[float]:
    peer, settings, most_columns = PEERS[heading]
    if table.shape[1] > most_columns:
        raise Unavailable("too wide")
    return [error(table, shown, runner.run(peer, {"table": shown}, **settings)["filled"])]


def mean_cells(table: Array, measure: Callable[[Array, Array], list[float]]) -> list[str]:
    seeds = range(10 if table.size < SMALL_CELLS else 1)
    try:
        errors = np.mean([measure(table, hide(table, seed=seed)) for seed in seeds], axis=0)
    except Unavailable as cause:
        return [f"skipped: {cause}"]
    return [f"{value:.3f}" if value > 0.1 else f"{value:.4f}" for value in errors]


def row(name: str, data: Path | None, runner: peers.Peers, rivals: list[str]) -> list[str]:
    try:
        table = (
            getattr(datasets, f"load_{name}")().data if name in BUNDLED else read_table(data, name)
        )
    except Unavailable as cause:
        return [name, f"skipped: {cause}"]
    cells = [name, "{} × {}".format(*table.shape), *mean_cells(table, our_errors)]
    for heading in rivals:
        cells += mean_cells(table, partial(peer_error, runner, heading))
    return cells


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(REAL + BUNDLED))
    parser.add_argument("--data", type=Path, help="folder that holds tables/NAME.csv.gz")
    parser.add_argument("--no-peers", action="store_true", help="measure SoftImputer alone")
    peers.add_options(parser)
    options = parser.parse_args()
    runner = peers.Peers(options.peers, options.threads, enough=0)
    rivals = [] if options.no_peers else list(PEERS)

    headings = ["Table", "Shape", "SoftImputer()", "Tuned", "Column means", *rivals]
    rows = (row(name, options.data, runner, rivals) for name in options.names or REAL + BUNDLED)
    print_table("Error on hidden cells", headings, rows)


if __name__ == "__main__":
    main()
