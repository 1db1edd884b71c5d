"""`solver="svd"` beside R's `type="svd"`, to the same objective.

    python -m benchmarks.svd_speed --data DIR --peers DIR [WORKLOAD ...]

R gets the solution's rank and stops by its own default rule. We start from triplets with no rank,
and are stopped at the first iteration whose objective is as low as R's.
"""

import argparse

from .search import MOST_ITERATIONS
from .speed import Race, race_parser
from .timing import duration, machine, print_table
from .workloads import rows_or_skips


def compare(name: str, options: argparse.Namespace) -> list[object]:
    race = Race.prepare(name, options)
    theirs = race.softimpute(MOST_ITERATIONS, type="svd")
    goal = race.minimum * (1 + theirs.excess)
    tol = max(theirs.excess / 2, 1e-9)  # so that the gap cannot stop us short of the goal
    ours = race.ours(solver="svd", tol=tol, callback=lambda step: step.objective <= goal)
    ratio = f"{theirs.seconds / ours.seconds:.1f}" if ours.excess <= theirs.excess else "missed"
    return [
        *(duration(theirs.seconds), f"{theirs.excess:.1e}"),
        *(f"{duration(ours.seconds)} ({ours.iterations})", f"{ours.excess:.1e}", ratio),
    ]


def main() -> None:
    options = race_parser(__doc__, ["ml-100k", "ml-1m", "jester"]).parse_args()
    header = ["Workload", "R", "Its excess", "Ours (iterations)", "Its excess", "Times as fast"]
    rows = rows_or_skips(options.names, lambda name: compare(name, options))
    print_table("The paper's iteration, to the objective that R reaches", header, rows)
    print(f"{machine()}; {options.threads} threads.")


if __name__ == "__main__":
    main()
