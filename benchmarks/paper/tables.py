"""The timing tables of the preprint and of the journal paper.

python -m benchmarks.paper.tables [--cache DIR] [--peers DIR] [ROW ...]
"""

import argparse
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import fastsoftimpute as fsi
import numpy as np
from fastsoftimpute.core.solve import Solver, minimise

from .. import peers
from ..memory import in_new_process
from ..timing import duration, machine, print_table
from ..workloads import Entries, Unavailable, cached
from .meter import Meter, add_limit, ending
from .model import Truth

PREPRINT_TOL = 1e-6

CAVEATS = """\
The paper's times are for one 3 GHz processor of 2009, stopped by the size of a step; ours are for
this machine, from triplets and a cold start to a certified gap. The preprint's rows test little:
with at most one entry a row they fall apart into tiny independent blocks, of which few have a norm
above λ, and no method can predict from them. They say little about speed on real data. The journal
counts only its SVDs, and stops its last four rows after at most 15 iterations."""


@dataclass(frozen=True)
class Row:
    shape: tuple[int, int]
    count: int
    rank: int
    snr: float

    def __str__(self) -> str:
        return f"{self.shape[0]:,} × {self.shape[1]:,}"

    def truth(self, seed: int) -> Truth:
        return Truth.draw(self.shape, self.rank, seed)

    def entries(self, cache: Path, seed: int) -> Entries:
        name = "-".join(map(str, ("paper", *self.shape, self.count, self.rank, self.snr, seed)))
        return cached(cache, name, lambda: self.truth(seed).observe(self.count, self.snr, seed))


# The paper's seconds for each rank that it reached.
PREPRINT = {
    "p1": (Row((30_000, 10_000), 10**4, 15, 1), {13: 41.9, 47: 124.7, 80: 305.8}),
    "p2": (Row((10**5, 10**5), 10**4, 15, 10), {5: 37, 14: 74.5, 32: 199.8, 62: 653}),
    "p3": (Row((10**5, 10**5), 10**5, 15, 10), {18: 202, 80: 1840}),
    "p4": (Row((500_000, 500_000), 10**4, 15, 10), {11: 628.14}),
    "p5": (Row((500_000, 500_000), 10**5, 15, 1), {3: 341.9, 11: 823.4, 52: 4810.75}),
    "p6": (Row((10**6, 10**6), 10**5, 15, 1), {80: 8906}),
}
# λ_max / λ and the rank cap; then the paper's rank, minutes, test error and training error.
JOURNAL = {
    "j1": (Row((10**4, 10**4), 10**6, 5, 10), 1.5, None, ("5", 1.67, 0.693, 0.660)),
    "j2": (Row((10**5, 10**5), 5 * 10**6, 5, 10), 1.5, 40, ("40 (cap)", 17.25, 0.989, 0.816)),
    "j3": (Row((10**5, 10**5), 10**7, 5, 10), 1.5, None, ("5", 20.31, 0.980, 0.976)),
    "j4": (Row((10**6, 10**5), 10**8, 5, 10), 1.5, None, ("5", 259.96, 0.991, 0.990)),
    "j5": (Row((10**6, 10**6), 10**7, 5, 10), 2.0, 20, ("20 (cap)", 99.68, 0.9998, 0.583)),
}
MEASURED = ["Time", "Peak memory", "Rank", "Gap", "Ending", "Test error", "Training error"]


def lam_for_rank(entries: Entries, rank: int) -> float:
    """Return a λ at which the solution has this rank, by bisection."""
    rows, cols = (np.unique(index, return_inverse=True)[1] for index in entries[:2])
    X = fsi.Incomplete.from_triplets(rows, cols, entries.values)  # empty lines change nothing
    low, high = 0.0, fsi.lambda_max(X)
    for _ in range(60):
        lam = (low + high) / 2 if low else 0.95 * high
        found = minimise(X, lam, tol=PREPRINT_TOL / 100).rank
        if found == rank:
            break
        low, high = (lam, high) if found > rank else (low, lam)
    return lam


def measure(
    row: Row,
    lam: float,
    rank_max: int | None,
    tol: float,
    solver: Solver,
    options: argparse.Namespace,
) -> list[str]:
    entries = row.entries(options.cache, options.seed)
    with Meter(options.limit) as meter:
        fit = minimise(
            fsi.Incomplete.from_triplets(*entries, n_threads=options.threads),
            lam,
            rank_max=rank_max,
            tol=tol,
            solver=solver,
            n_threads=options.threads,
            callback=meter.out_of_time,
        )
    test, training = row.truth(options.seed).errors(entries, fit.u, fit.v * fit.d)
    figures = [str(fit.rank), f"{fit.gap:.1e}", ending(fit), f"{test:.4f}", f"{training:.4f}"]
    return [meter.time, meter.memory, *figures]


def preprint_rows(names: list[str], options: argparse.Namespace) -> Iterator[list[object]]:
    for name in names:
        row, seconds = PREPRINT[name]
        for rank, theirs in seconds.items():
            lam = lam_for_rank(row.entries(options.cache, options.seed), rank)
            for solver in options.solvers or ("auto", "svd"):
                ours = in_new_process(measure, row, lam, None, PREPRINT_TOL, solver, options)
                yield [row, f"{row.count:,}", row.snr, rank, f"{theirs:g} s", solver, *ours]


def journal_rows(names: list[str], options: argparse.Namespace) -> Iterator[list[object]]:
    for name in names:
        row, ratio, cap, (rank, minutes, test, training) = JOURNAL[name]
        top = fsi.lambda_max(
            fsi.Incomplete.from_triplets(*row.entries(options.cache, options.seed))
        )
        theirs = [rank, f"{minutes * 60:,.0f} s", f"{test}, {training:.3f}"]
        for solver in options.solvers or ("auto",):
            ours = in_new_process(measure, row, top / ratio, cap, 1e-3, solver, options)
            yield [row, f"{row.count:,}", *theirs, solver, *ours]


def three_iterations_in_r(options: argparse.Namespace) -> str:
    row = PREPRINT["p1"][0]
    entries = row.entries(options.cache, options.seed)
    settings = {"rank.max": 80, "lambda": lam_for_rank(entries, 80), "maxit": 3, "thresh": 0}
    try:
        answer = peers.Peers(options.peers, options.threads).run("r", entries._asdict(), **settings)
    except Unavailable as reason:
        return f"R's softImpute was not timed: {reason}."
    took = duration(float(answer["seconds"]))
    return f"R's softImpute takes {took} for three iterations of the {row} row at rank 80."


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument(
        "rows", nargs="*", metavar="ROW", help="p1 to p6, j1 to j5, preprint or journal"
    )
    parser.add_argument("--solvers", nargs="+", choices=["auto", "svd"])
    parser.add_argument("--cache", type=Path, help="folder in which to keep generated problems")
    parser.add_argument("--seed", type=int, default=0)
    add_limit(parser, 60)
    peers.add_options(parser)
    options = parser.parse_args()
    wanted = set(options.rows or ["preprint", "journal"])
    if unknown := wanted - {"preprint", "journal", *PREPRINT, *JOURNAL}:
        parser.error(f"no such row: {', '.join(sorted(unknown))}")

    print(machine())
    with tempfile.TemporaryDirectory() as scratch:
        options.cache = options.cache or Path(scratch)  # a child that only loads peaks no higher
        if names := [name for name in PREPRINT if wanted & {name, "preprint"}]:
            header = ["Size", "Entries", "SNR", "Paper's rank", "Paper's time", "Solver", *MEASURED]
            print_table(f"Preprint, tol={PREPRINT_TOL:g}", header, preprint_rows(names, options))
        if "p6" in names:
            print(three_iterations_in_r(options))
        if names := [name for name in JOURNAL if wanted & {name, "journal"}]:
            theirs = ["Paper's rank", "Paper's time", "Paper's test and training errors"]
            header = ["Size", "Entries", *theirs, "Solver", *MEASURED]
            print_table("Journal, default tolerance", header, journal_rows(names, options))
    print(CAVEATS)


if __name__ == "__main__":
    main()
