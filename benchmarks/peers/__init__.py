"""Runs other libraries, each in a process and an environment of its own (see install.sh).

    answer = Peers(folder).run("cmfrec", arrays, k=40)

An adapter times the peer's own call, with the data already in the form that the peer takes, and
leaves the seconds in `answer["seconds"]`. Settings go to the peer under its own names.

    Peer          Takes                        Gives
    cmfrec        rows, cols, values, shape    left, right; with test_rows, test_cols, predictions
    libmf         the same                     the same
    r             the same, without tests      left, right
    spark         the same, without tests      left, right
    implicit      rows, cols, shape            left, right
    fancyimpute   table                        filled
    optspace      table                        left, right
    sklearn       table; imputer=CLASS_NAME    filled
    missforest    table, levels                filled
    miceforest    table, levels                filled
    mice          tables, levels; m=DRAWS      draws (tables by draws by rows by columns)
    mids          nothing; file=PATH           draws, as mice::as.mids reads them from the file
    fect          panel                        estimate; with se=True, se

`levels` has each column's number of categories, coded from 0, or 0 for a column of numbers. `panel`
has the columns unit, time, outcome and treatment, and then the covariates.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..timing import ENOUGH_SECONDS, processors
from ..workloads import Array, Unavailable
from .exchange import MISSING_PEER, read_arrays, write_arrays

_HERE = Path(__file__).parent
_R_PEERS = {  # each one's environment and adapter
    "r": ("r", "run_softimpute.R"),
    "fect": ("fect", "run_fect.R"),
    "mice": ("mice", "run_mice.R"),
    "mids": ("mice", "run_mids.R"),
    "missforest": ("missforest", "run_missforest.R"),
}


@dataclass(frozen=True)
class Peers:
    """`folder` is where install.sh put them; any other is sought in this Python, or on PATH.

    A fit is repeated until it has had `enough` seconds, so 0 means once.
    """

    folder: Path | None = None
    threads: int = processors()
    enough: float = ENOUGH_SECONDS

    def run(self, peer: str, arrays: Mapping[str, Any], **settings: Any) -> dict[str, Array]:
        """Fit once and return the peer's arrays. Raises `Unavailable` if it is not installed."""
        # cmfrec and LIBMF thread their own loops, and a threaded BLAS beneath only slows them.
        blas_threads = 1 if peer in ("cmfrec", "libmf") else self.threads
        environment = os.environ | {
            "OMP_NUM_THREADS": str(self.threads),
            "OPENBLAS_NUM_THREADS": str(blas_threads),
            "BENCHMARK_SECONDS": str(self.enough),
            "BENCHMARK_EXCHANGE": str(_HERE / "exchange.R"),
        }
        words = [f"{name}={json.dumps(value)}" for name, value in settings.items()]
        with tempfile.TemporaryDirectory() as job:
            command = [*self._command(peer), job, *words]
            write_arrays(Path(job, "in"), arrays)
            done = subprocess.run(command, env=environment, capture_output=True, text=True)
            if done.returncode == MISSING_PEER:
                raise Unavailable(f"{peer} is not installed")
            if done.returncode:
                raise RuntimeError(f"{peer} ended with status {done.returncode}:\n{done.stderr}")
            return read_arrays(Path(job, "out"))

    def builds(self, *peers: str) -> str:
        """Say how the peers were built, as install.sh recorded it."""
        notes = ((peer, self._file(peer, "BUILD.txt")) for peer in peers)
        return "\n".join(
            f"- {note.read_text().strip()}" if note else f"- {peer}: not from install.sh"
            for peer, note in notes
        )

    def _file(self, peer: str, relative: str) -> Path | None:
        path = self.folder and Path(self.folder, peer, relative)
        return path if path and path.exists() else None

    def _command(self, peer: str) -> list[str | Path]:
        if peer not in _R_PEERS:
            return [self._file(peer, "bin/python") or sys.executable, _HERE / f"run_{peer}.py"]
        environment, adapter = _R_PEERS[peer]
        rscript = self._file(environment, "bin/Rscript") or shutil.which("Rscript")
        if rscript is None:
            raise Unavailable("R is not installed")
        return [rscript, _HERE / adapter]


def add_options(parser: argparse.ArgumentParser) -> None:
    """Add --peers and --threads, the arguments of `Peers`."""
    parser.add_argument("--peers", type=Path, help="the folder given to peers/install.sh")
    parser.add_argument("--threads", type=int, default=processors(), help="for us and the peers")
