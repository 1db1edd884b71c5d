"""Jobs of several processes on this machine. What each process does is in mpi_cases.py."""

import os
import shutil
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import fastsoftimpute as fsi
import numpy as np
import pytest
from fastsoftimpute.cli import main
from fastsoftimpute.cli.job import share
from numpy.testing import assert_array_equal

from tests.ratings.star_ratings import make_stars, rms, table_of

MPIEXEC = shutil.which("mpiexec", path=Path(sys.executable).parent) or shutil.which("mpiexec")
needs_mpi = pytest.mark.skipif(not (MPIEXEC and find_spec("mpi4py")), reason="MPI is not installed")
STARS, TRUTH = make_stars(80, 30, share=0.6, rank=2)
ONE_MACHINE = {
    "OMP_NUM_THREADS": "1",
    "HYDRA_IFACE": "lo" if sys.platform == "linux" else "lo0",
    "FI_PROVIDER": "tcp",
    "FI_TCP_IFACE": "lo" if sys.platform == "linux" else "lo0",
    "UCX_TLS": "self,sm",
    "MPIEXEC_TIMEOUT": "280",
}


def launch(ranks, case, folder, *arguments):
    program = ["-m", "tests.distributed.mpi_cases"]
    words = [MPIEXEC, "-n", ranks, sys.executable, *program, case, folder, *arguments]
    options = {
        "capture_output": True,
        "text": True,
        "timeout": 300,
        "cwd": Path(__file__).parents[2],
    }
    return subprocess.run(list(map(str, words)), env=os.environ | ONE_MACHINE, **options)


def predictions(path, name=int):
    return table_of(fsi.load(path), list(map(name, range(80))), range(30))


@pytest.fixture
def parts(tmp_path):
    """Three files of unequal size, over which each user's ratings are spread."""
    paths = [tmp_path / f"part-{k}.csv" for k in range(3)]
    for path, rows in zip(paths, (slice(700), slice(700, 1300), slice(1300, None)), strict=True):
        lines = (f"{u},{i},{r}\n" for u, i, r in zip(*STARS.take(rows), strict=True))
        path.write_text("user,item,rating\n" + "".join(lines))
    return paths


@needs_mpi
@pytest.mark.parametrize("ranks", [1, 2, 4])
def test_ranks_agree_with_one_process(ranks, tmp_path):
    done = launch(ranks, "everything", tmp_path)
    assert done.returncode == 0, done.stderr


@needs_mpi
def test_an_error_on_one_rank_ends_the_job_with_its_message(tmp_path):
    done = launch(2, "failing", tmp_path)
    assert done.returncode == 1
    assert "ZeroDivisionError" in done.stderr


@needs_mpi
def test_the_command_writes_an_ordinary_model_from_fewer_files_than_ranks(parts, tmp_path):
    with parts[2].open("a") as file:
        file.write("ann,3,4\n")  # only one rank sees that the users' ids are text
    fit = ["fit", *map(str, parts), "--lam", "1.5", "-o"]
    done = launch(4, "command", tmp_path, *fit, tmp_path / "shared", "--mpi")
    assert done.returncode == 0, done.stderr
    assert done.stderr.count("1,441 ratings, 81 users, 30 items") == 1
    assert main([*fit, str(tmp_path / "alone")]) == 0
    assert rms(predictions(tmp_path / "shared", str) - predictions(tmp_path / "alone", str)) < 5e-3


@needs_mpi
def test_a_bad_file_on_one_rank_is_reported_once(parts, tmp_path):
    with parts[2].open("a") as file:
        file.write("1,2,12x\n")
    done = launch(2, "command", tmp_path, "fit", "--mpi", *parts, "-o", tmp_path / "model")
    assert done.returncode == 1
    (line,) = done.stderr.splitlines()
    assert "part-2.csv" in line
    assert "12x" in line
    assert not (tmp_path / "model").exists()


@needs_mpi
@pytest.mark.parametrize("ranks", [1, 2])
def test_a_killed_job_resumes_to_the_same_model(ranks, parts, tmp_path):
    fit = ["fit", *parts, *(["--mpi"] if ranks > 1 else []), "-o"]
    resumable = [*fit, tmp_path / "resumed", "--checkpoint", tmp_path / "saved", "--resume"]
    assert launch(ranks, "killed", tmp_path, *resumable).returncode != 0
    finished = {file: file.stat().st_mtime_ns for file in (tmp_path / "saved").glob("*.fsi")}
    assert len(finished) == 3 * ranks
    assert launch(ranks, "command", tmp_path, *resumable).returncode == 0
    assert finished == {file: file.stat().st_mtime_ns for file in finished}
    assert launch(ranks, "command", tmp_path, *fit, tmp_path / "unbroken").returncode == 0
    assert_array_equal(predictions(tmp_path / "resumed"), predictions(tmp_path / "unbroken"))


def test_resume_needs_a_checkpoint(parts, capsys):
    assert main(["fit", str(parts[0]), "--resume"]) == 1
    assert "--resume needs --checkpoint" in capsys.readouterr().err


@pytest.mark.parametrize("seed", range(5))
def test_files_are_shared_out_in_order_and_evenly(seed):
    rng = np.random.default_rng(seed)
    sizes, count = rng.integers(100, size=rng.integers(1, 30)).tolist(), int(rng.integers(1, 9))
    shares = [share(sizes, rank, count) for rank in range(count)]
    assert [k for part in shares for k in part] == list(range(len(sizes)))
    assert max(sum(sizes[k] for k in part) for part in shares) <= sum(sizes) / count + max(sizes)
