"""How well imputers at their defaults fill hidden cells of tables.

python -m benchmarks.accuracy_tables [--data DIR] [--peers DIR | --no-peers] [--mixed] [NAME ...]

Tables of numbers: empty rows and columns are dropped, and a fifth of the cells are hidden at
random. The error is the RMSE over those cells, each column divided by its standard deviation. Small
tables are averaged over ten draws.

Mixed tables: the error is relative to that of means and modes, with gaps at random and with gaps
that depend on another column. Beside it stands the error that the imputer reported.
"""

import argparse
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import fastsoftimpute as fsi
import numpy as np
from sklearn import datasets

from . import mixed_tables, peers
from .mixed_tables import LARGE, SMALL, coded, decoded, dependent_gaps, random_gaps
from .timing import print_table
from .workloads import Array, Unavailable, hide, read_table, rows_or_skips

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


def our_errors(threads: int | None, table: Array, shown: Array) -> list[float]:
    imputers = (fsi.SoftImputer(method=x, n_threads=threads) for x in ("auto", "soft"))
    means = np.broadcast_to(np.nanmean(shown, axis=0), shown.shape)
    return [error(table, shown, x) for x in (*(x.fit_transform(shown) for x in imputers), means)]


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


def numbers(options: argparse.Namespace, runner: peers.Peers) -> None:
    rivals = [] if options.no_peers else list(PEERS)

    def measure(name: str) -> list[object]:
        if name in BUNDLED:
            table = getattr(datasets, f"load_{name}")().data
        else:
            table = read_table(options.data, name)
        measures = [partial(our_errors, options.threads)]
        measures += [partial(peer_error, runner, heading) for heading in rivals]
        cells = [cell for each in measures for cell in mean_cells(table, each)]
        return ["{} × {}".format(*table.shape), *cells]

    headings = ["Table", "Shape", "SoftImputer()", 'method="soft"', "Column means", *rivals]
    rows = rows_or_skips(options.names or REAL + BUNDLED, measure)
    print_table("Error on hidden cells", headings, rows)


def mixed(options: argparse.Namespace, runner: peers.Peers) -> None:
    found = []

    def errors(name: str, gaps: Callable[..., Array]) -> list[float]:
        truth = mixed_tables.read(options.data, name)
        hidden = gaps(truth)
        table, imputer = truth.mask(hidden), fsi.SoftImputer(n_threads=options.threads)
        score = partial(mixed_tables.relative_error, truth, hidden)
        ours = [score(imputer.fit_transform(table)), imputer.report_.relative_error]
        if options.no_peers:
            return ours
        arrays = dict(zip(("table", "levels"), coded(table), strict=True))
        return [*ours, score(decoded(runner.run("missforest", arrays)["filled"], table))]

    def cells(pairs: Array) -> list[object]:
        return ["{:.3f} / {:.3f}".format(*pair) for pair in pairs]

    def measure(name: str) -> list[object]:
        found.append(np.transpose([errors(name, x) for x in (random_gaps, dependent_gaps)]))
        return cells(found[-1])

    def rows() -> Iterator[list[object]]:
        yield from rows_or_skips(options.names or SMALL + LARGE, measure)
        if found:
            yield ["mean", *cells(np.mean(found, axis=0))]

    headings = ["Table", "SoftImputer()", "Its report", *["missForest"] * (not options.no_peers)]
    print_table("Relative error, with random / dependent gaps", headings, rows())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(REAL + BUNDLED))
    parser.add_argument("--data", type=Path, help="folder that holds tables/ and mixed/")
    parser.add_argument("--mixed", action="store_true", help=", ".join(SMALL + LARGE))
    parser.add_argument("--no-peers", action="store_true", help="measure SoftImputer alone")
    peers.add_options(parser)
    options = parser.parse_args()
    runner = peers.Peers(options.peers, options.threads, enough=0)
    (mixed if options.mixed else numbers)(options, runner)


if __name__ == "__main__":
    main()
