"""How arrays pass to and from an adapter, in a form that base R reads too.

An array is one file of float64: the number of dimensions, the dimensions, then the elements in
column-major order. An adapter is started as `ADAPTER FOLDER name=JSON ...`, reads FOLDER/in and
writes FOLDER/out. It runs as a script in the peer's environment, so this needs only NumPy.
"""

import importlib.util
import json
import os
import runpy
import sys
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

MISSING_PEER = 77  # the exit status


def write_arrays(folder: Path, arrays: Mapping[str, Any]) -> None:
    folder.mkdir()
    for name, value in arrays.items():
        array = np.asarray(value, np.float64)
        np.concatenate([[array.ndim], array.shape, array.ravel("F")]).tofile(folder / name)


def read_arrays(folder: Path) -> dict[str, Any]:
    arrays = {}
    for path in folder.iterdir():
        numbers = np.fromfile(path)
        start = 1 + int(numbers[0])
        arrays[path.name] = numbers[start:].reshape(numbers[1:start].astype(int), order="F")
    return arrays


class Job:
    """The adapter's end: `arrays` and `settings` in, `time` the fit, `finish` with the answer."""

    def __init__(self, package: str) -> None:
        if importlib.util.find_spec(package) is None:
            sys.exit(MISSING_PEER)
        self._folder = Path(sys.argv[1])
        self.arrays = read_arrays(self._folder / "in")
        pairs = (word.split("=", 1) for word in sys.argv[2:])
        self.settings = {name: json.loads(value) for name, value in pairs}
        self.threads = int(os.environ["OMP_NUM_THREADS"])

    def indices(self, *names: str) -> list[Any]:
        return [self.arrays[name].astype(np.int32) for name in names]

    def time(self, fit: Callable[[], Any]) -> Any:
        timed = runpy.run_path(str(Path(__file__).parents[1] / "timing.py"))["timed"]
        self._seconds, result = timed(fit, float(os.environ["BENCHMARK_SECONDS"]))
        return result

    def finish(self, **answer: Any) -> None:
        write_arrays(self._folder / "out", {"seconds": self._seconds, **answer})
