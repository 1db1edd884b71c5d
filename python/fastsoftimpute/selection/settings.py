"""The settings that both estimators take."""

import math
import numbers
from typing import Any, Literal, get_args

import numpy as np

from ..core.arrays import as_count, as_threads

Method = Literal["soft", "unshrunk", "hard"]


def check_settings(lam: Any, method: Any, rank_max: Any, n_threads: Any) -> None:
    """Raise a ValueError that names the first setting that is not valid."""
    automatic = isinstance(lam, str) and lam == "auto"
    if not automatic and not (isinstance(lam, numbers.Real) and 0 < float(lam) < math.inf):
        raise ValueError(f"lam must be 'auto' or a finite number above 0, not {lam!r}")
    if not isinstance(method, str) or method not in get_args(Method):
        raise ValueError(f"method must be 'soft', 'unshrunk' or 'hard', not {method!r}")
    if rank_max is not None:
        as_count(rank_max, "rank_max", 0)
    as_threads(n_threads)


def as_seed(random_state: Any) -> int:
    """Return a seed from a whole number, a NumPy generator, or None for a fresh one."""
    if isinstance(random_state, np.random.RandomState):
        return int(random_state.randint(2**31 - 1))
    if random_state is None or isinstance(random_state, np.random.Generator):
        return int(np.random.default_rng(random_state).integers(2**31 - 1))
    return as_count(random_state, "random_state", 0)


def storable_random_state(random_state: Any) -> int | None:
    """Return `random_state` as a model file keeps it: a generator becomes None."""
    return int(random_state) if isinstance(random_state, numbers.Integral) else None
