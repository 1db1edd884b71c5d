"""Our answer to each workload, as the independent judge sees it. Nothing here is timed.

python -m benchmarks.minima --data DIR [WORKLOAD ...]
"""

import argparse

import fastsoftimpute as fsi

from . import judge, workloads
from .timing import print_table


def measure(name: str, options: argparse.Namespace) -> list[object]:
    entries, lam = workloads.load(name, options.data, options.cache, options.seed)
    X = fsi.Incomplete.from_triplets(*entries)
    default, tight = fsi.soft_impute(X, lam), fsi.soft_impute(X, lam, tol=1e-6)
    value, least = (judge.objective(entries, lam, f.u * f.d, f.v) for f in (default, tight))
    minimum = workloads.variant(name, options.seed).minimum or least
    judged = judge.relative_gap(entries, lam, tight.u * tight.d, tight.v)
    return [
        *(default.n_iter, default.rank, f"{default.gap:.1e}", f"{value / minimum - 1:.1e}"),
        *(tight.n_iter, tight.rank, f"{tight.gap:.1e}", f"{judged:.1e}"),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=workloads.SOLVED, metavar="WORKLOAD")
    workloads.add_options(parser)
    options = parser.parse_args()
    header = ["Workload", "Default: iterations", "Rank", "Gap", "True excess"]
    header += ["`tol=1e-6`: iterations", "Rank", "Gap", "The judge's gap"]
    rows = workloads.rows_or_skips(options.names, lambda name: measure(name, options))
    print_table("Distance from the minimum", header, rows)


if __name__ == "__main__":
    main()
