"""Recommender over MPI on one machine: memory per rank, bytes per sweep, speed, and Spark's ALS.

    python -m benchmarks.distributed --cache CACHE --peers PEERS

The ratings are those of ratings-10m, less a tenth that is held out. Each rank starts with a
consecutive share of them, and "Fit" includes sending each rating to its user's rank. "Solver" is
the engine's part of that. Speeds are against one process with two threads.
"""

import argparse
import json
import math
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import fastsoftimpute as fsi
import numpy as np

from . import peers, workloads
from .accuracy_ratings import rmse
from .memory import resident
from .timing import duration, machine, print_table, timed
from .workloads import Entries, Unavailable

LAM, RANK = 30.0, 32
# Spark's best penalty at this rank, and the iteration counts that it may try.
SPARK_RIDGE, SPARK_ITERATIONS = 0.06, (5, 10)
SAME_RMSE = 1.002
LAYOUTS = ((1, 2), (1, 1), (2, 1), (4, 1))  # processes, and threads in each


def work(folder: Path, threads: int, lam: float) -> None:
    """Be one rank: fit, and have the first write what was measured."""
    from mpi4py import MPI

    class Counting(MPI.Intracomm):
        summed = 0

        def Allreduce(self, given: Any, total: Any, *rest: Any) -> None:
            self.summed += memoryview(total).nbytes
            super().Allreduce(given, total, *rest)

    comm = Counting(MPI.COMM_WORLD)
    rank, size = comm.Get_rank(), comm.Get_size()
    model = fsi.Recommender(lam, rank_max=RANK, n_threads=threads, comm=comm if size > 1 else None)
    idle = resident()
    ratings = Entries.load(folder / f"{rank}-of-{size}.npz")[:3]

    def fit() -> tuple[float, float]:
        comm.Barrier()
        comm.summed = 0
        return timed(lambda: model.fit(*ratings), enough=0)[0], model.fit_.history["seconds"][-1]

    first = fit()
    summed, sweeps = comm.summed, model.fit_.n_iter
    model.save(folder / "model")
    peak = max(comm.allgather(resident(peak=True) - idle))
    seconds, solver = np.median([first, fit(), fit()], axis=0) if size <= 2 else (math.nan,) * 2
    if rank == 0:
        facts = {
            "seconds": seconds,
            "solver": solver,
            "peak": peak,
            "summed": summed,
            "sweeps": sweeps,
        }
        (folder / "measured.json").write_text(json.dumps(facts))


def run_layout(
    train: Entries, test: Entries, size: int, threads: int, lam: float
) -> dict[str, Any]:
    mpiexec = shutil.which("mpiexec", path=Path(sys.executable).parent) or "mpiexec"
    lots = np.arange(len(train.values)) * size // len(train.values)
    with tempfile.TemporaryDirectory() as folder:
        for rank in range(size):
            train.take(lots == rank).save(Path(folder, f"{rank}-of-{size}.npz"))
        program = [sys.executable, "-m", __spec__.name, "--work", folder, str(threads), str(lam)]
        environment = os.environ | {
            "OPENBLAS_NUM_THREADS": "1",
            "HYDRA_IFACE": "lo",
            "UCX_TLS": "self,sm",
        }
        subprocess.run([mpiexec, "-n", str(size), *program], env=environment, check=True)
        model = fsi.load(Path(folder, "model"))
        measured: dict[str, Any] = json.loads(Path(folder, "measured.json").read_text())
    error = rmse(model.predict(test.rows, test.cols), train, test)
    return measured | {"rmse": error, "objective": model.fit_.objective}


def spark_rows(
    runner: peers.Peers, train: Entries, test: Entries, ours: dict[str, Any]
) -> Iterator[list[object]]:
    """Spark's ALS fits no offsets, so it is given the ratings without them, off the clock."""
    means = fsi.soft_impute(fsi.Incomplete.from_triplets(*train), 1e12, offsets="both")
    centred = train._replace(values=train.values - means.predict(train.rows, train.cols))
    yield [
        "Recommender, 2 ranks",
        ours["sweeps"],
        f"{ours['rmse']:.4f}",
        duration(ours["seconds"]),
        1,
    ]
    for iterations in SPARK_ITERATIONS:
        settings = {"rank": RANK, "regParam": SPARK_RIDGE, "maxIter": iterations}
        try:
            answer = runner.run("spark", centred._asdict(), **settings)
        except Unavailable as reason:
            yield ["Spark ALS", f"skipped: {reason}"]
            return
        tastes = workloads.products(answer["left"], answer["right"], test.rows, test.cols)
        error = rmse(tastes + means.predict(test.rows, test.cols), train, test)
        seconds, reached = float(answer["seconds"]), error <= ours["rmse"] * SAME_RMSE
        ratio = f"{'' if reached else 'over '}{seconds / ours['seconds']:.0f}"
        yield ["Spark ALS, local[2]", iterations, f"{error:.4f}", duration(seconds), ratio]
        if reached:
            return


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--cache", type=Path, help="folder in which to keep the generated ratings")
    parser.add_argument("--peers", type=Path, help="the folder given to peers/install.sh")
    parser.add_argument("--small", action="store_true", help="a fiftieth of the ratings")
    parser.add_argument("--no-spark", action="store_true")
    parser.add_argument("--work", nargs=3, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.work:
        return work(Path(options.work[0]), int(options.work[1]), float(options.work[2]))

    if options.small:
        entries, lam = workloads.star_ratings(2000, 1000, 200_000), LAM / 2
    else:
        entries = workloads.cached(options.cache, "ratings-10m-stars", workloads.ten_million_stars)
        lam = LAM
    train, test = workloads.split(entries)
    results = {layout: run_layout(train, test, *layout, lam) for layout in LAYOUTS}

    def speed(x: dict[str, Any], part: str) -> str:
        if math.isnan(x[part]):  # more ranks than the two cores that are compared
            return ""
        return f"{duration(x[part])} ({results[1, 2][part] / x[part]:.0%})"

    header = ["Ranks × threads", "Objective", "RMSE", "Fit", "Solver", "Peak MB of a rank"]
    rows = [
        [
            "{} × {}".format(*layout),
            f"{x['objective']:.7g}",
            f"{x['rmse']:.4f}",
            speed(x, "seconds"),
            speed(x, "solver"),
            f"{x['peak'] / 1e6:.0f}",
            x["sweeps"],
            f"{x['summed'] / x['sweeps'] / 1e6:.2f}",
        ]
        for layout, x in results.items()
    ]
    title = f"{len(train.values):,} ratings, λ = {lam:g}, rank {RANK} ({machine()})"
    print_table(title, [*header, "Sweeps", "MB summed in a sweep"], rows)
    if not options.no_spark:
        runner = peers.Peers(options.peers, threads=2, enough=0)
        print_table(
            f"To within {SAME_RMSE - 1:.1%} of the same held-out RMSE",
            ["Program", "Iterations", "RMSE", "Time", "Times ours"],
            spark_rows(runner, train, test, results[2, 1]),
        )


if __name__ == "__main__":
    main()
