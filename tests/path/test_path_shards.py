"""The path, unshrinking and Hard-Impute with the rows spread over processes.

The test launches this file as an MPI job, in which each process checks its part.
"""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import fastsoftimpute as fsi
import numpy as np
import pytest


def test_three_processes_agree_with_one(tmp_path):
    pytest.importorskip("mpi4py")
    folders = os.pathsep.join([str(Path(sys.executable).parent), os.environ.get("PATH", "")])
    if not (mpiexec := shutil.which("mpiexec", path=folders)):
        pytest.skip("mpiexec is not installed")
    command = [mpiexec, "-n", "3", sys.executable, "-m", "mpi4py", __file__]
    job = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=300)
    assert job.returncode == 0, job.stderr
    assert job.stdout.count("checked") == 3


def check_my_part(comm):
    rng = np.random.default_rng(0)
    table = rng.standard_normal((40, 2)) @ rng.standard_normal((2, 30))
    table += rng.normal(0, 0.3, table.shape)
    draw = rng.random(table.shape)
    X, held_out = np.where(draw < 0.7, table, np.nan), np.where(draw > 0.8, table, np.nan)
    mine = (np.s_[:29], np.s_[29:29], np.s_[29:])[comm.rank]  # uneven, and one empty

    def assert_agree(part, whole):
        assert part.rank == whole.rank
        np.testing.assert_allclose(part.to_dense(), whole.to_dense()[mine], atol=0.02)
        assert part.objective == pytest.approx(whole.objective, rel=2e-3)

    options = {"n_lams": 4, "lam_min_ratio": 0.2, "offsets": "both", "tol": 1e-5}
    whole = fsi.soft_impute_path(X, validation=held_out, **options)
    options |= {"validation": held_out[mine], "comm": comm, "checkpoint": "saved", "resume": True}
    path = fsi.soft_impute_path(X[mine], **options)
    for name in ("lams", "ranks", "training_error", "validation_error"):
        np.testing.assert_allclose(getattr(path, name), getattr(whole, name), rtol=2e-3)
    assert_agree(fsi.unshrink(X[mine], path[-1], comm=comm), fsi.unshrink(X, whole[-1]))
    for target in ({"rank": 2}, {"lam": 8.0}):
        assert_agree(fsi.hard_impute(X[mine], **target, comm=comm), fsi.hard_impute(X, **target))

    if comm.rank == 2:  # as if killed before it had saved what the others had
        next(Path("saved").glob("process-2-fit-003-*.fsi")).unlink()
    resumed = fsi.soft_impute_path(X[mine], **options)
    np.testing.assert_array_equal(resumed[-1].to_dense(), path[-1].to_dense())
    with pytest.raises(ValueError, match="what differs: data"):
        fsi.soft_impute_path(X[mine] + (comm.rank == 2), **options)
    with pytest.raises(ValueError, match="shape of X on every process"):
        fsi.soft_impute_path(X[mine], validation=held_out[:29], comm=comm)
    print("checked")


if __name__ == "__main__":
    from mpi4py import MPI

    check_my_part(MPI.COMM_WORLD)
