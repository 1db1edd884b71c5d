"""Keeping NumPy's and SciPy's own threads out of a call that has an `n_threads`."""

import os
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from typing import Any

_lock = threading.Lock()
_limits: list[Any] = []  # one for each block that has begun since none was running
_running = 0


@contextmanager
def serial_blas() -> Iterator[None]:
    """Run the block, or the function that this decorates, with one thread of BLAS.

    Parallel work is the engine's. BLAS would ignore `n_threads`, and its rounding varies with its
    own count. That count is the whole process's, so it is restored when the last block ends.
    """
    global _running
    with _lock:
        libraries = _libraries(len(sys.modules))
        if any(library.num_threads != 1 for library in libraries.lib_controllers):
            _limits.append(libraries.limit(limits=1))
        _running += 1
    try:
        yield
    finally:
        with _lock:
            _running -= 1
            while _limits and not _running:
                _limits.pop().restore_original_limits()


@lru_cache(maxsize=1)
def _libraries(modules_loaded: int) -> Any:
    """Find the BLAS libraries. That takes milliseconds, and only an import can add one."""
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


if hasattr(os, "register_at_fork"):  # a child must not inherit a lock that another thread holds
    os.register_at_fork(
        before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release
    )
