"""The imputer's settings, checked, and the threads that it may use."""

import math
import numbers
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal, TypeVar, get_args

from .. import _core
from ..core.arrays import as_threads
from ..core.solve import MAX_ITER
from ..selection.settings import Method, as_seed, check_settings

Item = TypeVar("Item")
Result = TypeVar("Result")

TOL = 1e-3


@dataclass(frozen=True, eq=False)
class Settings:
    """See `SoftImputer`."""

    lam: float | Literal["auto"] = "auto"
    method: Method | Literal["auto"] = "auto"
    rank_max: int | None = None
    bounds: Any = "auto"
    below: Any = None
    fill_empty: float | None = None
    scale: bool = True
    tol: float = TOL
    max_iter: int = MAX_ITER
    n_threads: int | None = None
    random_state: Any = 0
    progress: bool | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.method, str) or self.method not in ("auto", *get_args(Method)):
            raise ValueError(
                f"method must be 'auto', 'soft', 'unshrunk' or 'hard', not {self.method!r}"
            )
        check_settings(self.lam, self.low_rank_method, self.rank_max, self.n_threads)
        empty = self.fill_empty
        if empty is not None and not (isinstance(empty, numbers.Real) and math.isfinite(empty)):
            raise ValueError(f"fill_empty must be None or a finite number, not {empty!r}")
        if self.below is not None and not self.automatic:
            raise ValueError(
                "gaps below a detection limit need the default model; leave out method, lam and "
                "rank_max"
            )

    @property
    def automatic(self) -> bool:
        """Whether the model is ours to choose. A λ or a rank asks for the nuclear-norm fit."""
        return self.method == "auto" and self.lam == "auto" and self.rank_max is None

    @property
    def low_rank_method(self) -> Method:
        return "soft" if self.method == "auto" else self.method

    @cached_property
    def seed(self) -> int:
        return as_seed(self.random_state)

    def with_one_thread(self) -> "Settings":
        return replace(self, n_threads=1, random_state=self.seed, progress=self.progress or False)


def side_by_side(
    task: Callable[[Item], Result], items: Iterable[Item], n_threads: int | None
) -> list[Result]:
    """Map `task` over `items` on up to `n_threads` threads, which end with the call."""
    items = list(items)
    workers = min(len(items), as_threads(n_threads) or _core.available_threads())
    if workers < 2:
        return list(map(task, items))
    pool = ThreadPoolExecutor(workers)
    try:
        return list(pool.map(task, items))
    finally:
        pool.shutdown(cancel_futures=True)
