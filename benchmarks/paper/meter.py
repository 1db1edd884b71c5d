"""Time and peak memory of one fit, and a limit on its time."""

import argparse
import time

from fastsoftimpute import Fit

from ..memory import resident
from ..timing import duration


class Meter:
    """Measures a `with` block in a new process. `memory` is the peak beyond what it held before."""

    def __init__(self, limit: float) -> None:
        self._limit = limit

    def __enter__(self) -> "Meter":
        self._before, self._start = resident(), time.perf_counter()
        return self

    def __exit__(self, *_: object) -> None:
        self.time = duration(time.perf_counter() - self._start)
        self.memory = f"{(resident(peak=True) - self._before) / 1e6:,.0f} MB"

    def out_of_time(self, _: object) -> bool:
        """A solver's callback, which stops it once the limit has passed."""
        return time.perf_counter() - self._start > self._limit


def ending(fit: Fit) -> str:
    return {"callback": "time limit", "rank_max": "at rank cap"}.get(
        fit.stop_reason, fit.stop_reason
    )


def add_limit(parser: argparse.ArgumentParser, seconds: float) -> None:
    parser.add_argument(
        "--limit", type=float, default=seconds, help=f"seconds for one fit (default {seconds:g})"
    )
