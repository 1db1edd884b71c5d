"""The memory that a call takes, measured in a process that has done nothing else."""

import multiprocessing
import re
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any, TypeVar

T = TypeVar("T")


def in_new_process(function: Callable[..., T], *arguments: Any) -> T:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def status(field: str) -> float:
    """Return a number from Linux's account of this process, or NaN elsewhere."""
    path = Path("/proc/self/status")
    found = path.exists() and re.search(rf"{field}:\s*(\d+)", path.read_text())
    return float(found[1]) if found else float("nan")


def resident(peak: bool = False) -> float:
    """Return bytes in use, or the most so far. getrusage would give the parent's peak too."""
    return 1024 * status("VmHWM" if peak else "VmRSS")
