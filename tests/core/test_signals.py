"""A process that is told to end while it writes leaves the old file, and nothing beside it."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import fastsoftimpute as fsi
import pytest

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="Windows cannot catch SIGTERM")

# The signal comes when the new contents are in the temporary file.
PRELUDE = """
import os, signal, fastsoftimpute as fsi
os.fsync = lambda _: os.kill(os.getpid(), signal.SIGTERM)
"""
WRITERS = {
    "table": "fsi.write_table('out', {'a': [1, 2]})",
    "model": "fsi.soft_impute([[1.0, 2], [3, 4]], 1.0).save('out')",
    "command": "from fastsoftimpute.cli import main; main(['impute', 'in', '-o', 'out'])",
}


@pytest.mark.parametrize("writer", WRITERS)
def test_sigterm_leaves_no_partial_file(tmp_path, writer):
    (tmp_path / "in").write_text("a\n1\nNA\n")
    (tmp_path / "out").write_text("old")
    environment = {**os.environ, "PYTHONPATH": str(Path(fsi.__file__).parents[1])}
    command = [sys.executable, "-c", PRELUDE + WRITERS[writer]]
    done = subprocess.run(command, cwd=tmp_path, env=environment, check=False)
    assert done.returncode == -signal.SIGTERM
    assert sorted(path.name for path in tmp_path.iterdir()) == ["in", "out"]
    assert (tmp_path / "out").read_text() == "old"


@pytest.mark.parametrize("handler", [signal.SIG_DFL, lambda *_: None])
def test_the_programs_handler_is_left_as_it_was(tmp_path, handler):
    before = signal.signal(signal.SIGTERM, handler)
    fsi.write_table(tmp_path / "out", {"a": [1]})
    assert signal.signal(signal.SIGTERM, before) == handler
