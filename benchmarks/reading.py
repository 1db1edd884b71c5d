"""Reading ratings from CSV and indexing their ids, and writing tables, beside pandas.

python -m benchmarks.reading [--ratings N] [--cells N]
"""

import argparse
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import fastsoftimpute as fsi
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from .memory import in_new_process, resident
from .timing import duration, machine, print_table, timed


def write_ratings(path: Path, size: int, text_ids: bool) -> None:
    """Write a file shaped as MovieLens 10M is, in random order, which is the hardest to index."""
    rng = np.random.default_rng(0)
    columns = {
        "userId": rng.integers(size // 140 + 1, size=size),
        "movieId": rng.integers(size // 1000 + 1, size=size),
        "rating": rng.integers(1, 11, size) / 2,
        "timestamp": rng.integers(8e8, 12e8, size),
    }
    if text_ids:
        for name in ("userId", "movieId"):
            columns[name] = pc.binary_join_element_wise(
                name[0], pc.cast(columns[name], pa.string()), ""
            )
    fsi.write_table(path, columns)


def peak_memory(path: Path) -> float:
    read = fsi.read_ratings  # the imports are no part of the cost
    before = resident()
    read(path)
    return resident(peak=True) - before


def measure(size: int) -> Iterator[list[str]]:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "ratings.csv")
        for count, text_ids in ((size // 10, False), (size, False), (size, True)):
            write_ratings(path, count, text_ids)
            theirs, total = timed(lambda: pd.read_csv(path))
            total = total.rating.sum()
            ours, ratings = timed(lambda: fsi.read_ratings(path))
            assert ratings.values.sum() == total
            del ratings
            size_on_disk = path.stat().st_size
            yield [
                f"{count:,}",
                "text" if text_ids else "integers",
                f"{size_on_disk / 1e6:.0f}",
                duration(theirs),
                duration(ours),
                f"{ours / theirs:.2f}",
                f"{in_new_process(peak_memory, path) / size_on_disk:.1f}",
            ]


def measure_writing(cells: int) -> Iterator[list[str]]:
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(cells // 10, 9)).round(3), columns=list("abcdefghi"))
    frame["name"] = [f"Smith, {k}" for k in range(len(frame))]
    writers = {
        "xlsx": lambda path: frame.to_excel(path, index=False, engine="xlsxwriter"),
        "csv": lambda path: frame.to_csv(path, index=False),
    }
    with tempfile.TemporaryDirectory() as folder:
        for ending, writer in writers.items():
            path = Path(folder, f"table.{ending}")
            theirs, _ = timed(partial(writer, path))
            ours, _ = timed(partial(fsi.write_table, path, frame))
            yield [
                ending,
                f"{frame.size:,}",
                duration(theirs),
                duration(ours),
                f"{ours / theirs:.2f}",
            ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--ratings", type=int, default=10**7)
    parser.add_argument("--cells", type=int, default=200_000)
    args = parser.parse_args()
    header = [
        "Ratings",
        "Ids",
        "MB",
        "pandas.read_csv",
        "read_ratings",
        "Ratio",
        "Peak memory / file",
    ]
    print_table(f"Reading ratings ({machine()})", header, measure(args.ratings))
    header = ["Format", "Cells", "pandas", "write_table", "Ratio"]
    print_table(f"Writing a table ({machine()})", header, measure_writing(args.cells))


if __name__ == "__main__":
    main()
