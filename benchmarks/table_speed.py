"""The time and memory of `SoftImputer()`, with its search, beside missForest and miceforest.

python -m benchmarks.table_speed --data DIR --peers DIR [SECTION ...]
"""

import argparse

import fastsoftimpute as fsi
import numpy as np

from . import memory, mixed_tables, peers, sections, workloads
from .mixed_tables import LARGE, coded, decoded, random_gaps, relative_error
from .timing import ENOUGH_SECONDS, duration, print_table, timed
from .workloads import Array, Unavailable, rows_or_skips

COLUMNS = 50


def fill(table: object, threads: int, enough: float = ENOUGH_SECONDS) -> tuple[float, object]:
    fsi.SoftImputer(n_threads=threads).fit_transform(tall_table(200))  # leaves the imports out
    return timed(lambda: fsi.SoftImputer(n_threads=threads).fit_transform(table), enough)


def forests(options: argparse.Namespace) -> None:
    """Mixed tables of 2,000 rows or more, with a fifth of the cells hidden."""
    runs = {"missforest": {}, "miceforest": {"iterations": options.iterations}}

    def measure(name: str) -> list[object]:
        truth = mixed_tables.read(options.data, name)
        hidden = random_gaps(truth, options.seed)
        table = truth.mask(hidden)
        ours, filled = fill(table, options.threads)
        row = [duration(ours), f"{relative_error(truth, hidden, filled):.3f}"]
        arrays = dict(zip(("table", "levels"), coded(table), strict=True))
        for peer, settings in runs.items():
            try:
                answer = peers.Peers(options.peers, options.threads, 0).run(
                    peer, arrays, **settings
                )
            except Unavailable as reason:
                row += [f"skipped: {reason}", "", ""]
                continue
            seconds = float(answer["seconds"])
            error = relative_error(truth, hidden, decoded(answer["filled"], table))
            row += [duration(seconds), f"{seconds / ours:.0f}", f"{error:.3f}"]
        return row

    mice = f"miceforest ({options.iterations} iterations)"
    header = ["Table", "Ours", "Error", "missForest", "Ratio", "Error", mice, "Ratio", "Error"]
    print_table("Time and relative error", header, rows_or_skips(options.tables, measure))


def wide(options: argparse.Namespace) -> None:
    """ames, with hundreds of levels, and nci60, with 6,830 columns."""

    def measure(name: str) -> list[object]:
        if name == "ames":
            truth = mixed_tables.read(options.data, name)
            table = truth.mask(random_gaps(truth, options.seed))
        else:
            table = workloads.hide(workloads.read_table(options.data, name), seed=options.seed)
        return ["{:,} × {:,}".format(*table.shape), duration(fill(table, options.threads)[0])]

    print_table(
        "Wide tables", ["Table", "Shape", "Time"], rows_or_skips(["ames", "nci60"], measure)
    )


def tall_table(rows: int) -> Array:
    """Rank 5 plus noise, with a fifth missing. It is made in blocks, to leave no peak of memory."""
    rng, table = np.random.default_rng(0), np.empty((rows, COLUMNS))
    loadings = rng.normal(size=(5, COLUMNS))
    for block in np.array_split(table, 100):
        block[:] = rng.normal(size=(len(block), 5)) @ loadings + rng.normal(size=block.shape)
        block[rng.random(block.shape) < 0.2] = np.nan
    return table


def measure_tall(rows: int, threads: int) -> tuple[float, float]:
    fill(tall_table(200), threads, 0)  # the imports' memory is no part of it
    before, table = memory.resident(), tall_table(rows)
    seconds, _ = fill(table, threads, 0)
    return seconds, (memory.resident(peak=True) - before) / table.nbytes


def tall(options: argparse.Namespace) -> None:
    """A long table of numbers, and a tenth of it."""
    sizes = options.rows // 10, options.rows
    found = [memory.in_new_process(measure_tall, rows, options.threads) for rows in sizes]
    print_table(
        f"{COLUMNS} columns, a fifth missing",
        ["Rows", "Time", "Over the first", "Peak memory in tables, with the input and the result"],
        [
            [f"{rows:,}", duration(seconds), f"{seconds / found[0][0]:.1f}", f"{peak:.1f}"]
            for rows, (seconds, peak) in zip(sizes, found, strict=True)
        ],
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    peers.add_options(parser)
    add = parser.add_argument
    add("--tables", type=lambda x: x.split(","), default=LARGE, help="for the forests")
    add("--iterations", type=int, default=2, help="of miceforest")
    add("--rows", type=int, default=1_000_000, help="of the tall table")
    sections.run(parser, [forests, wide, tall])
