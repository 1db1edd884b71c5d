"""A folder that holds each finished fit of a job, so that the job can go on if it is killed.

Resuming runs the job again from the top, with the finished solves read from the folder. A file's
name holds a digest of its solve's data, settings and start, so it can answer that solve alone. Each
process has files of its own, so the folder need not be shared.
"""

import hashlib
import inspect
import json
import pathlib
from collections.abc import Mapping
from dataclasses import fields, is_dataclass, replace
from typing import Any

import numpy as np

from .. import __version__
from ..core.atomic import FilePath, replacing
from ..core.fit import Fit
from ..core.incomplete import Incomplete
from ..core.saving import storage
from ..core.solve import minimise
from ..distributed.collective import gather, together

_SOLVER = inspect.signature(minimise)


class Checkpoint:
    """Runs the solves of one job. With a `folder` of None it only runs them.

    `identity` names all that the job's fits depend on: numbers, strings, None, arrays, an
    `Incomplete`, or dataclasses of these. A folder of another identity or version is refused.
    Every process of `comm` makes the same calls, and an error on one is raised on all.
    """

    def __init__(
        self, folder: FilePath | None, resume: bool, comm: Any, identity: Mapping[str, Any]
    ) -> None:
        self._folder = None if folder is None else pathlib.Path(folder)
        self._comm, self._count = comm, 0
        if folder is None:
            if resume:
                raise ValueError("resume needs the checkpoint folder to resume from")
            return
        identity = {"library version": __version__, **identity}
        everyone = gather(comm, {name: _summary(value) for name, value in identity.items()})
        record = {name: [each[name] for each in everyone] for name in identity}
        with together(comm):
            self._open({"number of processes": len(everyone), **record}, resume)

    def minimise(self, X: Incomplete, lam: float, **options: Any) -> Fit:
        """Return the job's next fit: from the folder if it is there, else from `solve.minimise`."""
        if self._folder is None:
            return minimise(X, lam, **options)
        # Another processor may round lambda_max, and so the grid, differently.
        problem = json.dumps(_summary([X, f"{lam:.6g}", solver_settings(options)]))
        digest = hashlib.sha256(problem.encode()).hexdigest()[:16]
        file, self._count = self._file(f"-fit-{self._count:03}-{digest}.fsi"), self._count + 1
        if all(gather(self._comm, file.exists())):
            with together(self._comm):
                fit: Fit = storage().load(file)
            return replace(fit, scaling=X.scaling)
        fit = minimise(X, lam, **options)
        if fit.stop_reason != "callback":  # a resumed job would not repeat this
            with together(self._comm):
                fit.save(file)
        return fit

    def _file(self, ending: str) -> pathlib.Path:
        rank = 0 if self._comm is None else self._comm.Get_rank()
        return pathlib.Path(self._folder or "", f"process-{rank}{ending}")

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
    bound = _SOLVER.bind_partial(**options)
    bound.apply_defaults()
    no_effect = ("n_threads", "callback", "comm")
    return {name: value for name, value in bound.arguments.items() if name not in no_effect}


def _summary(value: Any) -> Any:
    """Return a small value as JSON holds it, and a digest of a large one."""
    if isinstance(value, Incomplete):
        parts = [value.shape, value.indptr, value.cols, value.values, value.weights, value.scaling]
        return _summary(parts)
    if isinstance(value, Fit):  # not its history, which holds times
        return _summary(
            [value.u, value.d, value.v, value.mean, value.row_offsets, value.col_offsets]
        )
    if is_dataclass(value):
        return _summary([getattr(value, field.name) for field in fields(value)])
    if isinstance(value, Mapping):
        return _summary(list(value.items()))
    if isinstance(value, list | tuple):
        return [_summary(part) for part in value]
    if isinstance(value, np.ndarray):
        digest = hashlib.sha256(np.ascontiguousarray(value).ravel().view(np.uint8).data)
        return f"{value.shape} {digest.hexdigest()}"
    return np.asarray(value).tolist()
