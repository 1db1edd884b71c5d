"""How time and memory change with threads, kernels and size. It needs only NumPy and SciPy.

python -m benchmarks.scaling [--cache DIR] [SECTION ...]
"""

import argparse
import contextlib
import os
import signal
import threading
import time
import warnings
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest import mock

import fastsoftimpute as fsi
import numpy as np

from . import sections, workloads
from .memory import in_new_process, resident, status
from .timing import duration, print_table, processors, timed
from .workloads import Entries

SWEEP_RANK = 32
SWEEPS = 12


def solve(entries: Entries, lam: float, n_threads: int | None = None) -> fsi.Fit:
    """The default call, from triplets."""
    X = fsi.Incomplete.from_triplets(*entries, n_threads=n_threads)
    return fsi.soft_impute(X, lam, n_threads=n_threads)


def sweep_seconds(entries: Entries, n_threads: int | None = None) -> float:
    """Return the time of a plain iteration at the rank `SWEEP_RANK`, which a small λ fills."""
    X = fsi.Incomplete.from_triplets(*entries, n_threads=n_threads)
    lam = 0.1 * np.std(entries.values) * (X.nnz / min(X.shape)) ** 0.5
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", fsi.ConvergenceWarning)
        solve = partial(fsi.soft_impute, X, lam, rank_max=SWEEP_RANK, n_threads=n_threads)
        # A slow solve takes several steps in a sweep, but not in the first few after a start.
        fit = solve(max_iter=4, warm_start=solve(max_iter=SWEEPS))
    return float(np.diff(fit.history["seconds"])[:2].mean())


def _load(name: str, options: argparse.Namespace) -> tuple[Entries, float]:
    return workloads.load(name, options.data, options.cache, options.seed)


def threads(options: argparse.Namespace) -> None:
    """The default call on 1, 2, 4, … threads."""
    entries, lam = _load(options.workload, options)
    counts = sorted({processors(), *(2**power for power in range(processors().bit_length()))})

    def rows() -> Iterator[list[object]]:
        alone = None
        for count in counts:
            whole, fit = timed(lambda count=count: solve(entries, lam, count), enough=3)
            sweep = sweep_seconds(entries, count)
            alone = alone or (whole, sweep, fit.d)
            cells = duration(whole), f"{alone[0] / whole:.2f}", duration(sweep)
            yield [count, *cells, f"{alone[1] / sweep:.2f}", np.array_equal(fit.d, alone[2])]

    header = ["Threads", "Default call", "Speed-up", "One sweep", "Speed-up", "Same bits"]
    print_table(f"Threads, on {options.workload}", header, rows())


def kernels(options: argparse.Namespace) -> None:
    """Each kernel level, and a sweep's share of the machine's arithmetic."""
    entries, lam = _load(options.workload, options)
    square = np.random.default_rng(0).random((3000, 3000), np.float32)
    peak = 2 * len(square) ** 3 / timed(lambda: square @ square)[0]
    # For rows and then for columns, each entry takes a dot product and a scaled addition. The pass
    # for the step's length, which skips most of a long row, is not counted.
    operations = 2 * 2 * 2 * SWEEP_RANK * entries.values.size

    def rows() -> Iterator[list[object]]:
        for level in fsi.kernel_levels():
            with mock.patch.dict(os.environ, FASTSOFTIMPUTE_KERNELS=level):
                whole, sweep = timed(lambda: solve(entries, lam))[0], sweep_seconds(entries)
            rate = operations / sweep
            yield [
                level,
                duration(whole),
                duration(sweep),
                f"{rate / 1e9:.0f}",
                f"{rate / peak:.0%}",
            ]

    header = ["Kernels", "Default call", f"A sweep at rank {SWEEP_RANK}", "Gflop/s", "Of the peak"]
    print_table(f"Kernel levels, on {options.workload}", header, rows())
    print(f"The peak is NumPy's float32 matrix product: {peak / 1e9:.0f} Gflop/s.\n")


def _cost(path: Path, lam: float | None) -> tuple[float, float, fsi.Fit | None]:
    """Return the peak bytes beyond the triplets', and the seconds of a solve or else of a sweep."""
    entries = Entries.load(path)
    before = resident()
    seconds, fit = timed(lambda: solve(entries, lam)) if lam else (sweep_seconds(entries), None)
    return resident(peak=True) - before, seconds, fit


def _isolated_cost(entries: Entries, lam: float | None) -> tuple[float, float, fsi.Fit | None]:
    with TemporaryDirectory() as folder:
        entries.save(path := Path(folder, "entries.npz"))
        return in_new_process(_cost, path, lam)


def netflix(options: argparse.Namespace) -> None:
    """The default call on netflix-shape against ratings-10m."""

    def rows() -> Iterator[list[object]]:
        first = None
        for name in "ratings-10m", "netflix-shape":
            memory, seconds, fit = _isolated_cost(*_load(name, options))
            first = first or seconds
            result = fit.n_iter, fit.rank, f"{fit.objective:.7g}", f"{fit.gap:.1e}"
            yield [
                name,
                duration(seconds),
                f"{seconds / first:.1f}",
                f"{memory / 1e6:.0f}",
                *result,
            ]

    header = ["Workload", "Time", "Ratio", "MB", "Iterations", "Rank", "Objective", "Gap"]
    print_table("Ten times the ratings", header, rows())


def growth(options: argparse.Namespace) -> None:
    """Memory and the time of a sweep, with ten times the entries or the rows."""
    count = options.entries
    m, n = count // 50, count // 200 + 1000
    sizes = {
        "Base": (m, n, count),
        "Ten times the entries": (m, n, 10 * count),
        "Ten times the rows": (10 * m, n, count),
        "Ten times both": (10 * m, n, 10 * count),
    }

    def rows() -> Iterator[list[object]]:
        base = None
        for name, size in sizes.items():
            entries = workloads.low_rank(*size, rank=5, snr=1, seed=options.seed)
            memory, sweep, _ = _isolated_cost(entries, None)
            base = base or (memory, sweep)
            cells = f"{memory / 1e6:.0f}", f"{memory / base[0]:.1f}", duration(sweep)
            yield [name, "{:,} × {:,}, {:,}".format(*size), *cells, f"{sweep / base[1]:.1f}"]

    header = ["Problem", "Shape, entries", "MB", "Ratio", "One sweep", "Ratio"]
    print_table(f"Growth, at rank {SWEEP_RANK}", header, rows())


def _mixed_fit(entries: Entries, turn: int) -> None:
    """Fit in one of several ways, of which two end in an exception."""
    ways = [
        {},
        {"solver": "svd", "tol": 0.3},
        {"offsets": "both", "weighting": 0.5},
        {"callback": lambda _: 1 / 0},
        {"offsets": "neither"},
    ]
    with contextlib.suppress(ZeroDivisionError, ValueError):
        X = fsi.Incomplete.from_triplets(*entries)
        fsi.soft_impute(X, 40, n_threads=2, seed=turn, **ways[turn % len(ways)]).predict(0, 0)


def leaks(options: argparse.Namespace) -> None:
    """Memory and threads over 1,000 fits in a row."""
    entries = workloads.low_rank(400, 250, 30_000, rank=4, snr=3, seed=options.seed)

    def rows() -> Iterator[list[object]]:
        for turn in range(1, 1101):  # the first hundred let the allocator settle
            _mixed_fit(entries, turn)
            if turn % 250 == 100:
                yield [turn - 100, f"{resident() / 1e6:.2f}", f"{status('Threads'):.0f}"]

    print_table("Fits in a row", ["Fits", "Resident MB", "Threads"], rows())


def _interrupt_delay(X: fsi.Incomplete, lam: float, solver: str, after: float) -> float:
    start = time.perf_counter()
    threading.Timer(after, signal.raise_signal, [signal.SIGINT]).start()
    with contextlib.suppress(KeyboardInterrupt):
        while True:
            fsi.soft_impute(X, lam, solver=solver, tol=1e-9)
    return time.perf_counter() - start - after


def interrupt(options: argparse.Namespace) -> None:
    """The delay between Ctrl-C and KeyboardInterrupt."""
    entries, lam = _load(options.workload, options)
    X = fsi.Incomplete.from_triplets(*entries)
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job starts without it
    rows = (
        [solver, duration(max(_interrupt_delay(X, lam / 3, solver, t) for t in (0.05, 0.5, 2)))]
        for solver in ("auto", "svd")
    )
    print_table(f"Ctrl-C, on {options.workload}", ["Solver", "Longest of three delays"], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workload", default="ratings-10m", choices=workloads.WORKLOADS)
    parser.add_argument("--entries", type=int, default=1_000_000, help="of growth's base problem")
    sections.run(parser, [threads, kernels, netflix, growth, leaks, interrupt])


if __name__ == "__main__":
    main()
