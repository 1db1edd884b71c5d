"""The problems on which speed is compared. A name and a seed give the same problem anywhere.

The real sets may not be redistributed, so they are read from a data folder that holds
`ratings/NAME.npz` (arrays row, col, value and shape) and `tables/NAME.csv.gz`.

    python -m benchmarks.workloads --cache DIR [NAME ...]     generates problems ahead of time
"""

import argparse
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .judge import products

Array = NDArray[Any]


class Unavailable(Exception):
    """A data set or a peer is not on this machine; the message says which."""


class Entries(NamedTuple):
    """Observed cells, in the order of the arguments of `Incomplete.from_triplets`."""

    rows: Array
    cols: Array
    values: Array
    shape: tuple[int, int]

    def take(self, keep: Array) -> "Entries":
        return Entries(self.rows[keep], self.cols[keep], self.values[keep], self.shape)

    def dense(self) -> Array:
        """Return the table with NaN in its gaps."""
        cells = np.full(self.shape, np.nan)
        cells[self.rows, self.cols] = self.values
        return cells

    def save(self, path: Path) -> None:
        unfinished = path.with_suffix(".part.npz")
        np.savez(unfinished, **self._asdict())
        unfinished.replace(path)

    @classmethod
    def load(cls, path: Path) -> "Entries":
        with np.load(path) as stored:
            m, n = stored["shape"].tolist()
            return cls(stored["rows"], stored["cols"], stored["values"], (m, n))


def rows_or_skips(
    names: Iterable[str], measure: Callable[[str], list[object]]
) -> Iterator[list[object]]:
    """Yield a table's row for each name: what was measured, or why it could not be."""
    for name in names:
        try:
            yield [name, *measure(name)]
        except Unavailable as reason:
            yield [name, f"skipped: {reason}"]


def data_file(data: Path | None, relative: str) -> Path:
    """Return the path of a file in the data folder, or raise `Unavailable`."""
    if data is None or not Path(data, relative).is_file():
        raise Unavailable(f"needs {relative} in the --data folder")
    return Path(data, relative)


def read_ratings(data: Path | None, name: str) -> Entries:
    with np.load(data_file(data, f"ratings/{name}.npz")) as stored:
        m, n = stored["shape"].tolist()
        return Entries(stored["row"], stored["col"], stored["value"].astype(np.float64), (m, n))


def read_table(data: Path | None, name: str) -> Array:
    """Return a real table without its labels and its empty rows and columns; NaN in the gaps."""
    import pandas as pd

    table = pd.read_csv(data_file(data, f"tables/{name}.csv.gz"), index_col=0)
    return table.dropna(how="all").dropna(axis=1, how="all").to_numpy(np.float64)


def hide(table: Array, share: float = 0.2, seed: int = 0) -> Array:
    """Return a copy with a share of the cells made gaps."""
    return np.where(np.random.default_rng(seed).random(table.shape) < share, np.nan, table)


def split(entries: Entries, test_share: float = 0.1, seed: int = 0) -> tuple[Entries, Entries]:
    """Return training and test entries."""
    held_out = np.random.default_rng(seed).random(entries.values.size) < test_share
    return entries.take(~held_out), entries.take(held_out)


def centred(entries: Entries, ridge: float = 5.0) -> Entries:
    """Remove the mean, then row and column offsets from ten rounds of ridge regression."""

    def shrunk_means(groups: Array, size: int, values: Array) -> Array:
        return np.bincount(groups, values, size) / (np.bincount(groups, minlength=size) + ridge)

    rows, cols, (m, n) = entries.rows, entries.cols, entries.shape
    deviations = entries.values - entries.values.mean()
    row_offsets = np.zeros(m)
    for _ in range(10):
        col_offsets = shrunk_means(cols, n, deviations - row_offsets[rows])
        row_offsets = shrunk_means(rows, m, deviations - col_offsets[cols])
    return entries._replace(values=deviations - row_offsets[rows] - col_offsets[cols])


def _distinct_cells(
    rng: np.random.Generator, row_odds: Array, col_odds: Array, count: int
) -> tuple[Array, Array]:
    """Draw `count` cells, sorted, with chances in proportion to row_odds[i] * col_odds[j]."""

    def draw(odds: Array, size: int) -> Array:
        return np.arange(odds.size).repeat(rng.multinomial(size, odds / odds.sum()))

    n = col_odds.size
    flat = np.zeros(0, np.int64)
    while (short := count - flat.size) > 0:
        size = 1000 + int(1.4 * short)  # more than are needed, since some repeat
        fresh = draw(row_odds, size) * n
        fresh += rng.permutation(draw(col_odds, size))
        flat = np.append(flat, fresh)
        flat.sort()
        flat = flat[np.diff(flat, prepend=-1) > 0]
    surplus = rng.choice(flat.size, flat.size - count, replace=False)
    rows, cols = np.divmod(np.delete(flat, surplus), n)
    return rows.astype(np.int32), cols.astype(np.int32)


def planted(
    m: int, n: int, count: int, rank: int, snr: float, seed: int = 0
) -> tuple[Entries, Array, Array]:
    """A product of Gaussian factors plus noise, seen at uniformly random cells; and the factors."""
    rng = np.random.default_rng(seed)
    rows, cols = _distinct_cells(rng, np.ones(m), np.ones(n), count)
    left, right = (rng.standard_normal((size, rank)) for size in (m, n))
    noise = rng.normal(0, rank**0.5 / snr, count)
    return Entries(rows, cols, products(left, right, rows, cols) + noise, (m, n)), left, right


def low_rank(m: int, n: int, count: int, rank: int, snr: float, seed: int = 0) -> Entries:
    return planted(m, n, count, rank, snr, seed)[0]


def star_ratings(m: int, n: int, count: int, seed: int = 0) -> Entries:
    """One to five stars: log-normal activity, offsets, and 100 tastes of slowly falling weight."""
    rng = np.random.default_rng(seed)
    user_odds = rng.lognormal(0, 1.1, m)
    item_odds = rng.lognormal(0, 1.9, n).clip(max=150)
    rows, cols = _distinct_cells(rng, user_odds, item_odds, count)
    strength = np.arange(1, 101) ** -0.6
    users = rng.standard_normal((m, strength.size)) * 0.55 * strength / np.linalg.norm(strength)
    items = rng.standard_normal((n, strength.size))
    user_offsets, item_offsets = rng.normal(0, 0.4, m), rng.normal(0, 0.45, n)
    scores = 3.6 + (user_offsets[rows] + item_offsets[cols])
    scores += products(users.astype(np.float32), items.astype(np.float32), rows, cols)
    scores += rng.normal(0, 0.7, count)
    return Entries(rows, cols, scores.round().clip(1, 5), (m, n))


def picture(side: int, seed: int = 0) -> Entries:
    """Half the pixels of standardised noise whose spectrum falls off as that of photographs."""
    rng = np.random.default_rng(seed)
    down, across = np.meshgrid(np.fft.fftfreq(side), np.fft.rfftfreq(side), indexing="ij")
    amplitudes = (np.hypot(down, across) + 1 / side) ** -1.3
    pixels = np.fft.irfft2(amplitudes * np.fft.rfft2(rng.standard_normal((side, side))))
    pixels = (pixels - pixels.mean()) / pixels.std()
    shown = rng.random(pixels.shape) < 0.5
    return Entries(*np.argwhere(shown).T.astype(np.int32, order="C"), pixels[shown], pixels.shape)


def banded(m: int, window: int, seed: int = 0) -> Entries:
    """Rank 2 plus a little noise, where row i is seen in the `window` columns from i on."""
    rng = np.random.default_rng(seed)
    rows, steps = np.divmod(np.arange(m * window, dtype=np.int32), window)
    left, right = (rng.standard_normal((size, 2)) for size in (m, m + window))
    values = products(left, right, rows, rows + steps) + rng.normal(0, 0.1, rows.size)
    return Entries(rows, rows + steps, values, (m, m + window - 1))


def ten_million_stars(seed: int = 0) -> Entries:
    return star_ratings(69_878, 10_677, 10_000_000, seed)


@dataclass(frozen=True)
class Workload:
    """`source` is the name of a real set, or makes the entries from a seed.

    `minimum` and `rank` are those of the solution at `lam`, where they are known.
    """

    source: str | Callable[[int], Entries]
    lam: float
    minimum: float | None
    rank: int | None
    centre: bool = True


WORKLOADS = {
    "ml-100k": Workload("ml-100k", 15.0, 37624.797, 71),
    "ml-1m": Workload("ml-1m", 36.0, 381613.785, 80),
    "ml-1m-uncentred": Workload("ml-1m", 38.0, 893803.328, 67, centre=False),
    "jester": Workload("jester1", 550.0, 15272775.929, 34),
    "low-noise": Workload(
        lambda seed: low_rank(20_000, 20_000, 2_000_000, 10, 10, seed), 10.0, 1956894.013, 10, False
    ),
    "dense": Workload(
        lambda seed: low_rank(4000, 2000, 5_600_000, 30, 2, seed), 300.0, 43990171.638, 30, False
    ),
    "ratings-10m": Workload(ten_million_stars, 105.0, 3575370.783, 37),
    "netflix-shape": Workload(
        lambda seed: star_ratings(480_189, 17_770, 100_480_507, seed), 260.0, None, None
    ),
}
SOLVED = [name for name, workload in WORKLOADS.items() if workload.minimum]
# Hard cases, which are measured apart: a high rank, a tiny λ, a long chain of rows, sparse ratings.
CORNERS = {
    "landscape": Workload(lambda seed: picture(1000, seed), 4.0, 32483.35, 377, False),
    "faint-noise": Workload(
        lambda seed: low_rank(2000, 2000, 80_000, 5, 200, seed), 0.05, 509.346, 110, False
    ),
    "band": Workload(lambda seed: banded(2000, 10, seed), 2.0, 6759.516, None, False),
    "douban": Workload("douban-movie", 30.0, 250200.32, 51),
}
WORKLOADS |= CORNERS


def variant(name: str, seed: int = 0) -> Workload:
    """Return a workload's description; at seeds other than 0 its solution is not known."""
    return WORKLOADS[name] if seed == 0 else replace(WORKLOADS[name], minimum=None, rank=None)


def cached(cache: Path | None, name: str, make: Callable[[], Entries]) -> Entries:
    """Return `make()`, kept in `cache` as NAME.npz if there is such a folder."""
    if cache is None:
        return make()
    path = Path(cache, f"{name}.npz")
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        make().save(path)
    return Entries.load(path)


def load(
    name: str, data: Path | None = None, cache: Path | None = None, seed: int = 0
) -> tuple[Entries, float]:
    """Return a workload's entries and λ. Raises `Unavailable` for a real set that `data` lacks.

    Another seed draws a synthetic problem afresh, and keeps a random 90% of a real one.
    """
    workload = WORKLOADS[name]
    source = workload.source

    def finish(entries: Entries) -> Entries:
        return centred(entries) if workload.centre else entries

    if isinstance(source, str):
        real = read_ratings(data, source)
        return finish(split(real, seed=seed)[0] if seed else real), workload.lam
    label = f"{name}-seed{seed}" if seed else name
    return cached(cache, label, lambda: finish(source(seed))), workload.lam


def add_options(parser: argparse.ArgumentParser) -> None:
    """Add --data, --cache and --seed, the arguments of `load`."""
    parser.add_argument(
        "--data", type=Path, help="folder of real sets; without it they are skipped"
    )
    parser.add_argument("--cache", type=Path, help="folder in which to keep generated problems")
    parser.add_argument("--seed", type=int, default=0, help="other than 0: untuned variants")


def main() -> None:
    parser = argparse.ArgumentParser(description="Generate the synthetic problems into --cache.")
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(WORKLOADS))
    add_options(parser)
    options = parser.parse_args()
    for name in options.names or [name for name, w in WORKLOADS.items() if callable(w.source)]:
        entries, _ = load(name, options.data, options.cache, options.seed)
        print(f"{name}: {entries.shape[0]} x {entries.shape[1]}, {entries.values.size} entries")


if __name__ == "__main__":
    main()
