"""One rule for timing, for us and for the peers, and the Markdown in which results are printed."""

import os
import platform
import re
import statistics
import time
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import TypeVar

T = TypeVar("T")

MOST_RUNS = 7
ENOUGH_SECONDS = 1.5


def timed(call: Callable[[], T], enough: float = ENOUGH_SECONDS) -> tuple[float, T]:
    """Return the median seconds of `call`, repeated until it has had `enough`, and its result."""
    seconds: list[float] = []
    while True:
        start = time.perf_counter()
        result = call()
        seconds.append(time.perf_counter() - start)
        if len(seconds) == MOST_RUNS or sum(seconds) >= enough:
            return statistics.median(seconds), result
        del result  # two large results need not be alive at once


def processors() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def machine() -> str:
    """Describe the processor, and any variable that overrides a library's choice of code."""
    info = Path("/proc/cpuinfo")
    named = info.exists() and re.search(r"model name\s*: (.*)", info.read_text())
    overrides = ("OMP_NUM_THREADS", "OPENBLAS_CORETYPE", "FASTSOFTIMPUTE_KERNELS")
    settings = [f"{name}={os.environ[name]}" for name in overrides if name in os.environ]
    return ", ".join(
        [named[1] if named else platform.machine(), f"{processors()} cores", *settings]
    )


def duration(seconds: float) -> str:
    return f"{seconds * 1e3:.3g} ms" if seconds < 0.1 else f"{seconds:.3g} s"


def print_table(title: str, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print each row as soon as it is measured. Short rows are padded."""
    print(f"\n### {title}\n\n| {' | '.join(header)} |\n|{'---|' * len(header)}", flush=True)
    for row in rows:
        cells = [*map(str, row), *[""] * (len(header) - len(row))]
        print(f"| {' | '.join(cells)} |", flush=True)
    print()
