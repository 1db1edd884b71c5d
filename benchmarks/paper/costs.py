"""What warm starts save along a path, and Hard-Impute on a large problem with little noise.

python -m benchmarks.paper.costs [--data DIR]
"""

import argparse
from collections.abc import Iterator

import fastsoftimpute as fsi
import numpy as np

from .. import workloads
from ..timing import duration, machine, print_table, timed
from .model import Truth

N_LAMS = 20


def path_cost(name: str, options: argparse.Namespace) -> list[object]:
    """Time a geometric grid from λ_max to the workload's λ, and that λ alone."""
    try:
        entries, lam = workloads.load(name, options.data, options.cache, options.seed)
    except workloads.Unavailable as reason:
        return [name, reason]
    X = fsi.Incomplete.from_triplets(*entries)
    lams = np.geomspace(fsi.lambda_max(X), lam, N_LAMS)
    cold, fit = timed(lambda: fsi.soft_impute(X, lam))
    warm, path = timed(lambda: fsi.soft_impute_path(X, lams, progress=False))
    iterations = f"{sum(step.n_iter for step in path)}, {fit.n_iter}"
    return [name, duration(warm), duration(cold), f"{warm / cold:.1f}", iterations]


def low_noise(seed: int) -> Iterator[list[object]]:
    entries, *factors = workloads.planted(20_000, 20_000, 2_000_000, 10, 10, seed)
    X = fsi.Incomplete.from_triplets(*entries)
    lam = workloads.WORKLOADS["low-noise"].lam
    for label, solve in {
        f"soft_impute(X, {lam:g})": lambda: fsi.soft_impute(X, lam),
        "the same, then unshrink": lambda: fsi.unshrink(X, fsi.soft_impute(X, lam)),
        "hard_impute(X, rank=10)": lambda: fsi.hard_impute(X, rank=10),
    }.items():
        seconds, fit = timed(solve)
        errors = Truth(*factors).errors(entries, fit.u * fit.d, fit.v)
        yield [label, duration(seconds), fit.rank, *(f"{error:.4f}" for error in errors)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("names", nargs="*", metavar="NAME", help="workloads; by default ml-1m")
    workloads.add_options(parser)
    options = parser.parse_args()
    print(machine())
    print_table(
        f"A path of {N_LAMS} values against one cold solve at the last",
        ["Workload", "Path", "Cold solve", "Ratio", "Iterations (path, cold)"],
        (path_cost(name, options) for name in options.names or ["ml-1m"]),
    )
    header = ["Call", "Time", "Rank", "Test error", "Training error"]
    print_table("The low-noise workload", header, low_noise(options.seed))


if __name__ == "__main__":
    main()
