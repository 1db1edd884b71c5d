"""Processes whose processors have different vector units. The test launches this file as a job."""

import os
import subprocess
import sys

import fastsoftimpute as fsi
import numpy as np
import pytest
from numpy.testing import assert_array_equal


def test_unlike_processors_give_the_fit_of_the_plainest():
    from tests.distributed.test_distributed import MPIEXEC, ONE_MACHINE

    pytest.importorskip("mpi4py")
    if not MPIEXEC or len(fsi.kernel_levels()) == 1:
        pytest.skip("needs mpiexec, and a processor with two levels of kernels")
    command = [MPIEXEC, "-n", "2", sys.executable, "-m", "mpi4py", __file__]
    environment = os.environ | ONE_MACHINE
    job = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=300)
    assert job.returncode == 0, job.stderr
    assert job.stdout.count("checked") == 2


def check_my_part(comm):
    rng = np.random.default_rng(0)
    table = rng.normal(size=(120, 6)) @ rng.normal(size=(6, 70)) + rng.normal(size=(120, 70))
    table[rng.random(table.shape) < 0.6] = np.nan
    mine = np.split(table, [50])[comm.rank]

    def fit_on(levels, solver):
        os.environ["FASTSOFTIMPUTE_KERNELS"] = levels[comm.rank]
        lam = 0.3 * fsi.lambda_max(mine, offsets="both", comm=comm)
        return fsi.soft_impute(mine, lam, offsets="both", solver=solver, comm=comm)

    best, *others = fsi.kernel_levels()
    for plainest in others:
        for solver, levels in (("auto", (best, plainest)), ("svd", (plainest, best))):
            mixed, alike = fit_on(levels, solver), fit_on((plainest, plainest), solver)
            assert mixed.converged
            assert_array_equal(mixed.to_dense(), alike.to_dense())
            assert_array_equal(*comm.allgather(mixed.v))
    print("checked")


if __name__ == "__main__":
    from mpi4py import MPI

    check_my_part(MPI.COMM_WORLD)
