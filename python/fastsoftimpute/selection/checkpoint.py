"""A folder that holds each finished fit of a job, so that the job can go on if it is killed.

A job is a deterministic sequence of solves. Resuming runs it again from the top, with the finished
solves read from the folder. Each process has files of its own, so the folder need not be shared.
"""

import hashlib
import inspect
import json
import pathlib
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from ..core.atomic import FilePath, replacing
from ..core.fit import Fit
from ..core.incomplete import Incomplete
from ..core.solve import minimise
from ..distributed.collective import gather, together
from ..persistence import storage


class Checkpoint:
    """Runs the solves of one job. With a `folder` of None it only runs them.

    `identity` names all that the job's fits depend on: numbers, strings, None, lists of these,
    arrays, an `Incomplete` or a `Fit`. A folder that holds fits of another identity is refused.
    Every process of `comm` makes the same calls, and an error on one is raised on all.
    """

    def __init__(
        self, folder: FilePath | None, resume: bool, comm: Any, identity: Mapping[str, Any]
    ) -> None:
        self._folder = None if folder is None else pathlib.Path(folder)
        self._comm, self._next, self._done = comm, 0, 0
        if folder is None:
            if resume:
                raise ValueError("resume needs the checkpoint folder to resume from")
            return
        everyone = gather(comm, {name: _summary(value) for name, value in identity.items()})
        record = {name: [each[name] for each in everyone] for name in identity}
        with together(comm):
            self._open({"number of processes": len(everyone), **record}, resume)
            while self._fit_file(self._done).exists():
                self._done += 1
        self._done = min(gather(comm, self._done))

    def minimise(self, X: Incomplete, lam: float, **options: Any) -> Fit:
        """Return the job's next fit: from the folder if it is there, else from `solve.minimise`."""
        index, self._next = self._next, self._next + 1
        if index < self._done:
            with together(self._comm):
                fit: Fit = storage.load(self._fit_file(index))
            return replace(fit, scaling=X.scaling)
        fit = minimise(X, lam, **options)
        if fit.stop_reason == "callback":  # a resumed job would not repeat this, nor what follows
            self._folder = None
        if self._folder is not None:
            with together(self._comm):
                storage.save(fit, self._fit_file(index))
        return fit

    def _file(self, ending: str) -> pathlib.Path:
        rank = 0 if self._comm is None else self._comm.Get_rank()
        return pathlib.Path(self._folder or "", f"process-{rank}{ending}")

    def _fit_file(self, index: int) -> pathlib.Path:
        return self._file(f"-fit-{index:03}.fsi")

    def _open(self, record: dict[str, Any], resume: bool) -> None:
        file = self._file(".json")
        if not any(file.parent.glob(f"{file.stem}-fit-*.fsi")):  # nothing to resume, or to lose
            file.parent.mkdir(parents=True, exist_ok=True)
            with replacing(file) as temporary:
                temporary.write_text(json.dumps(record))
            return
        if not resume:
            raise FileExistsError(
                f"{self._folder} already holds a checkpoint; resume it, or name another folder"
            )
        try:
            stored = dict(json.loads(file.read_text()))
        except (FileNotFoundError, TypeError, ValueError) as error:
            raise ValueError(f"the checkpoint's record {file} is missing or damaged") from error
        if changed := [name for name, value in record.items() if stored.get(name) != value]:
            differs = changed[0] if changed[0] == "number of processes" else ", ".join(changed)
            raise ValueError(
                f"the checkpoint in {self._folder} is of another problem (what differs: "
                f"{differs}); name another folder"
            )


def solver_settings(options: Mapping[str, Any]) -> dict[str, Any]:
    """Return those keywords of `solve.minimise` that shape a fit, with their defaults."""
    bound = inspect.signature(minimise).bind_partial(**options)
    bound.apply_defaults()
    no_effect = ("n_threads", "callback", "comm")
    return {name: value for name, value in bound.arguments.items() if name not in no_effect}


def _summary(value: Any) -> Any:
    """Return a small value as JSON holds it, and a digest of a large one."""
    if isinstance(value, Incomplete):
        scaling = () if value.scaling is None else vars(value.scaling).values()
        return _digest(value.shape, value.indptr, value.cols, value.values, value.weights, *scaling)
    if isinstance(value, Fit):
        return _digest(value.u, value.d, value.v, value.mean, value.row_offsets, value.col_offsets)
    return _digest(value) if isinstance(value, np.ndarray) else np.asarray(value).tolist()


def _digest(*parts: Any) -> str:
    digest = hashlib.sha256()
    for part in parts:
        array = np.ascontiguousarray(() if part is None else part)
        digest.update(repr(array.shape).encode())
        digest.update(array.ravel().view(np.uint8).data)
    return digest.hexdigest()
