"""A folder that holds each finished fit of a path, so that a killed job can go on.

Each process writes files of its own, so the folder may be shared or local to its machine.
"""

import hashlib
import inspect
import json
import pathlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import astuple, replace
from typing import Any

import numpy as np

from . import storage
from .arrays import Floats
from .atomic import FilePath, replacing
from .fit import Fit
from .incomplete import Incomplete
from .solve import minimise

_NO_EFFECT = ("n_threads", "callback", "comm", "warm_start")  # the last is digested with the data


class Checkpoint:
    """The fits of one problem. Every process calls each method, and an error on one reaches all.

    Attributes:
        lams: The grid. On resuming it is the stored one, since another processor may round
            `lambda_max` differently.
    """

    def __init__(
        self,
        folder: FilePath,
        resume: bool,
        X: Incomplete,
        lams: Floats,
        warm_start: Fit | None,
        options: dict[str, Any],
    ) -> None:
        self._folder, self._X, self._comm = pathlib.Path(folder), X, options.get("comm")
        self._name = f"process-{0 if self._comm is None else self._comm.Get_rank()}"
        digests = self._gather((_digest_data(X), _digest_start(warm_start)))
        problem = {
            "number of processes": len(digests),
            "data": _digest(np.array([data for data, _ in digests])),
            "warm_start": _digest(np.array([start for _, start in digests])),
            **_settings(options),
        }
        self.lams, done = lams, 0
        with self._together():
            self._open(problem, resume)
            while done < len(lams) and self._file(done).exists():
                done += 1
        self.lams, self._done = min(self._gather((self.lams, done)), key=lambda pair: pair[1])

    def restored(self) -> Iterator[Fit]:
        """Yield the fits that every process had finished."""
        for index in range(self._done):
            with self._together():
                fit = storage.load(self._file(index))
            yield replace(fit, scaling=self._X.scaling)

    def save(self, index: int, fit: Fit) -> None:
        if fit.stop_reason != "callback":  # which a resumed job would not repeat
            with self._together():
                storage.save(fit, self._file(index))

    def _file(self, index: int) -> pathlib.Path:
        return self._folder / f"{self._name}-fit-{index:03}.fsi"

    def _open(self, problem: dict[str, Any], resume: bool) -> None:
        record = self._folder / f"{self._name}.json"
        if not self._file(0).exists():  # nothing to resume, and nothing to lose
            self._folder.mkdir(parents=True, exist_ok=True)
            with replacing(record) as temporary:
                temporary.write_text(json.dumps({**problem, "lams": self.lams.tolist()}))
            return
        if not resume:
            raise FileExistsError(
                f"{self._folder} already holds a checkpoint; resume it, or name another folder"
            )
        try:
            stored = json.loads(record.read_text())
            lams = np.array(stored["lams"], dtype=np.float64)
        except (FileNotFoundError, KeyError, TypeError, ValueError) as error:
            raise ValueError(f"the checkpoint's record {record} is missing or damaged") from error
        changed = [name for name, value in problem.items() if stored.get(name) != value]
        if lams.shape != self.lams.shape or not np.allclose(lams, self.lams, rtol=1e-5, atol=0):
            changed.append("lams")
        if changed:
            raise ValueError(
                f"the checkpoint in {self._folder} is of another problem (what differs: "
                f"{', '.join(changed)}); name another folder"
            )
        self.lams = lams

    def _gather(self, value: Any) -> list[Any]:
        return [value] if self._comm is None else list(self._comm.allgather(value))

    @contextmanager
    def _together(self) -> Iterator[None]:
        """Raise on every process if the block raises on one, which would leave the rest waiting."""
        try:
            yield
        except Exception as error:
            self._gather(error)
            raise
        for failure in self._gather(None):
            if failure is not None:
                raise failure


def _settings(options: dict[str, Any]) -> dict[str, Any]:
    """Return the options that shape the fits, defaults included, as JSON holds them."""
    bound = inspect.signature(minimise).bind_partial(**options)
    bound.apply_defaults()
    settings = bound.arguments.items()
    return {name: np.asarray(value).tolist() for name, value in settings if name not in _NO_EFFECT}


def _digest_data(X: Incomplete) -> str:
    scaling = () if X.scaling is None else astuple(X.scaling)
    return _digest(X.shape, X.indptr, X.cols, X.values, X.weights, *scaling)


def _digest_start(fit: Fit | None) -> str:
    if fit is None:
        return ""
    return _digest(fit.u, fit.d, fit.v, fit.mean, fit.row_offsets, fit.col_offsets)


def _digest(*parts: Any) -> str:
    digest = hashlib.sha256()
    for part in parts:
        array = np.ascontiguousarray(() if part is None else part)
        digest.update(repr(array.shape).encode())
        digest.update(array.ravel().view(np.uint8).data)
    return digest.hexdigest()
