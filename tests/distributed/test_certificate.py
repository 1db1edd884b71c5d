"""The certificate's hard cases with their rows spread out. The test launches this file as a job."""

import os
import subprocess
import sys
import warnings
from dataclasses import replace
from pathlib import Path

import fastsoftimpute as fsi
import numpy as np
import pytest

from tests.core.hidden_directions import draw
from tests.core.problems import noisy_low_rank, with_offsets


@pytest.mark.parametrize("ranks", [2, 3])
def test_no_false_certificate_on_several_ranks(ranks, request):
    from .test_distributed import MPIEXEC, ONE_MACHINE

    pytest.importorskip("mpi4py")
    if not MPIEXEC:
        pytest.skip("needs mpiexec")
    count = request.config.getoption("--fuzz") // 25
    seeds = [10**6 * ranks, 10**6 * ranks + count]
    command = [MPIEXEC, "-n", ranks, sys.executable, "-m", "mpi4py", "-m", __name__, *seeds]
    job = subprocess.run(
        list(map(str, command)),
        env=os.environ | ONE_MACHINE,
        cwd=Path(__file__).parents[2],
        capture_output=True,
        text=True,
    )
    assert job.returncode == 0, job.stderr
    assert job.stdout.count("checked") == ranks


def with_rows(fit, change):
    names = [name for name in ("u", "row_offsets") if getattr(fit, name) is not None]
    return replace(fit, **{name: change(getattr(fit, name)) for name in names})


def check_case(case, comm):
    problem, settings = case.problem, case.settings | case.problem.options
    mine = np.array_split(np.arange(len(problem.table)), comm.size)[comm.rank]
    weights = None if problem.weights is None else problem.weights[mine]
    X = replace(problem, table=problem.table[mine], weights=weights).data
    if settings["warm_start"] is not None:
        settings["warm_start"] = with_rows(settings["warm_start"], lambda rows: rows[mine])
    if problem.background is not None:
        settings["background"] = problem.background[0][mine], problem.background[1]
    fit = fsi.soft_impute(X, problem.lam, comm=comm, **settings)
    case.assert_sound(with_rows(fit, lambda rows: np.concatenate(comm.allgather(rows))))


def check_the_default_ridge_and_heavy_entries(comm):
    table = with_offsets(noisy_low_rank(60, 40))
    rows, cols = np.nonzero(~np.isnan(table))
    weights = np.where(np.arange(len(rows)) < 3, 1e9, 1)  # all on the first rank

    def solve(keep, comm):
        X = fsi.Incomplete.from_triplets(
            rows[keep], cols[keep], table[rows, cols][keep], table.shape, weights[keep]
        )
        return fsi.soft_impute(X, 5, offsets="both", tol=1e-5, comm=comm)

    spread, alone = solve(rows * comm.size // 60 == comm.rank, comm), solve(rows >= 0, None)
    assert spread.converged
    assert spread.offset_ridge == pytest.approx(alone.offset_ridge, rel=1e-3)
    assert spread.objective == pytest.approx(alone.objective, rel=1e-4)


if __name__ == "__main__":
    from mpi4py import MPI

    warnings.simplefilter("ignore", fsi.ConvergenceWarning)
    for seed in range(*map(int, sys.argv[1:])):
        check_case(draw(seed), MPI.COMM_WORLD)
    check_the_default_ridge_and_heavy_entries(MPI.COMM_WORLD)
    print("checked")
