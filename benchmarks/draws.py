"""Multiple imputation, intervals and detection limits, beside R's mice.

python -m benchmarks.draws --data DIR --peers DIR [--cache DIR] [SECTION ...]
"""

import argparse
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

import fastsoftimpute as fsi
import numpy as np
import pandas as pd
from scipy.special import expit

from . import mixed_tables, peers, sections
from .mixed_tables import LARGE, SMALL, coded, decoded, dependent_gaps, random_gaps
from .timing import duration, print_table, timed
from .workloads import Array, Unavailable, rows_or_skips

REGRESSIONS = "linear", "logistic", "skewed", "categorical"
ROWS, DRAWS, TIMED_DRAWS = 500, 10, 20
ENERGY_DRAWS = 5
LEAST_DISTINCT = 20  # the values that make a column continuous


def simulated(kind: str, seed: int) -> pd.DataFrame:
    """Return y, x and z. The coefficient of x (or of its level b) is 1, and 30% of x is missing."""
    rng = np.random.default_rng([REGRESSIONS.index(kind), seed])
    z = rng.normal(size=ROWS)
    latent = 0.5 * z + 0.75**0.5 * rng.normal(size=ROWS)
    x = signal = np.exp(0.75 * latent) if kind == "skewed" else latent
    if kind == "categorical":
        level = np.digitize(latent, [-0.4, 0.5])
        x, signal = np.array(["a", "b", "c"])[level], np.array([0, 1, -0.5])[level]
    mean = signal + 0.5 * z
    y = rng.random(ROWS) < expit(mean) if kind == "logistic" else mean + rng.normal(size=ROWS)
    chance = 0.6 * expit(2 * (y - np.mean(y)) / np.std(y))
    missing = rng.random(ROWS) < chance * 0.3 / chance.mean()
    return pd.DataFrame({"y": y.astype(float), "x": pd.Series(x).mask(missing), "z": z})


def pooled_slope(kind: str, draws: Array) -> fsi.Pooled:
    """Regress y on x and z in each coded table, and pool the coefficients of x."""
    y, x, z = np.moveaxis(draws, 2, 0)
    terms = [x == 1, x == 2] if kind == "categorical" else [x]
    X = np.stack([*terms, z, np.ones_like(z)], axis=2)
    beta = np.zeros((len(X), X.shape[2], 1))
    for _ in range(8 if kind == "logistic" else 2):  # Newton's method
        mean = (X @ beta)[..., 0]
        mean = expit(mean) if kind == "logistic" else mean
        weights = mean * (1 - mean) if kind == "logistic" else np.ones_like(mean)
        inverse = np.linalg.inv(X.transpose(0, 2, 1) @ (X * weights[..., None]))
        beta += inverse @ X.transpose(0, 2, 1) @ (y - mean)[..., None]
    df = ROWS - X.shape[2]
    dispersion = 1 if kind == "logistic" else np.sum((y - mean) ** 2, axis=1) / df
    return fsi.pool(beta[:, 0, 0], inverse[:, 0, 0] * dispersion, df)


def our_draws(table: pd.DataFrame, m: int, options: argparse.Namespace, seed: int = 0) -> list:
    imputer = fsi.SoftImputer(random_state=seed, n_threads=options.threads)
    return imputer.fit(table).sample(table, m)


def mice_draws(tables: list, options: argparse.Namespace, **settings: object) -> dict[str, Array]:
    arrays = {"tables": [coded(table)[0] for table in tables], "levels": coded(tables[0])[1]}
    return peers.Peers(options.peers, options.threads, 0).run("mice", arrays, **settings)


def kept(options: argparse.Namespace, name: str, compute: Callable[[], Array]) -> Array:
    """Return a slow peer's result, from --cache if it is there."""
    path = options.cache and Path(options.cache, f"{name}-{options.seed}.npy")
    if path and path.exists():
        return np.load(path)
    result = compute()
    if path:
        path.parent.mkdir(parents=True, exist_ok=True)
        np.save(path, result)
    return result


def regressions(options: argparse.Namespace) -> None:
    """Bias and coverage of pooled regressions, in simulations."""
    seeds = range(options.seed * options.repeats, (options.seed + 1) * options.repeats)

    def figures(kind: str, draws: Iterator[Array]) -> Array:
        pooled = [pooled_slope(kind, tables) for tables in draws]
        return np.mean([[x.estimate - 1, x.low < 1 < x.high, x.high - x.low] for x in pooled], 0)

    def ours(kind: str) -> Iterator[Array]:
        for seed in seeds:
            tables = our_draws(simulated(kind, seed), DRAWS, options, seed)
            yield np.array([coded(table)[0] for table in tables])

    def by_mice(kind: str) -> Iterator[Array]:
        tables = [simulated(kind, seed) for seed in seeds]
        # Only x has gaps, so further sweeps would draw from the same distribution.
        yield from mice_draws(tables, options, m=DRAWS, maxit=1)["draws"]

    def measure(name: str) -> list[object]:
        kind, who = name.split(", ")
        if who == "mice":
            found = kept(options, f"mice-{kind}-{len(seeds)}", lambda: figures(kind, by_mice(kind)))
        else:
            found = figures(kind, ours(kind))
        return [f"{found[0]:+.1%}", f"{found[1]:.1%}", f"{found[2]:.3f}"]

    names = [f"{kind}, {who}" for kind in REGRESSIONS for who in ("ours", "mice")]
    print_table(
        f"Pooled 95% intervals: {len(seeds):,} repeats of {ROWS} rows and {DRAWS} draws",
        ["Regression", "Bias", "Coverage", "Width"],
        rows_or_skips(names, measure),
    )


def energy(options: argparse.Namespace) -> None:
    """How far drawn rows are from the true ones, under dependent gaps."""
    found = []

    def measure(name: str) -> list[object]:
        truth = mixed_tables.read(options.data, name)
        hidden = dependent_gaps(truth, options.seed)
        table = truth.mask(hidden)

        def by_mice(**settings: object) -> Array:
            codes = mice_draws([table], options, m=1, **settings)["draws"][0, 0]
            return np.array(mixed_tables.relative_energy(truth, hidden, decoded(codes, table)))

        ours = our_draws(table, ENERGY_DRAWS, options)  # one draw's figure varies by a third
        row = [np.mean([mixed_tables.relative_energy(truth, hidden, x) for x in ours])]
        if options.peers:
            row.append(kept(options, f"mice-energy-{name}", by_mice))
            row.append(kept(options, f"cart-energy-{name}", lambda: by_mice(method="cart")))
        found.append(row)
        return [f"{x:.3f}" for x in row]

    def rows() -> Iterator[list[object]]:
        yield from rows_or_skips([x for x in SMALL + LARGE if x != "adult"], measure)
        if found:
            yield ["geometric mean", *(f"{x:.3f}" for x in np.exp(np.log(found).mean(axis=0)))]

    print_table("Relative energy of one draw", ["Table", "Ours", "mice", "mice, trees"], rows())


def intervals(options: argparse.Namespace) -> None:
    """The share of hidden cells inside their 90% intervals, over the continuous columns."""

    def coverage(truth: pd.DataFrame, hidden: Array) -> str:
        table = truth.mask(hidden)
        low, high = fsi.SoftImputer(n_threads=options.threads).fit(table).intervals(table, 0.9)
        shares = [
            column[cells].between(low[name][cells], high[name][cells]).mean()
            for (name, column), cells in zip(truth.items(), hidden.T, strict=True)
            if cells.any() and column.dtype.kind in "if" and column.nunique() > LEAST_DISTINCT
        ]
        return f"{np.mean(shares):.1%}" if shares else "no such column"

    def measure(name: str) -> list[object]:
        truth = mixed_tables.read(options.data, name)
        return [
            coverage(truth, hide(truth, options.seed)) for hide in (random_gaps, dependent_gaps)
        ]

    header = ["Table", "Random gaps", "Dependent gaps"]
    print_table("Coverage of 90% intervals", header, rows_or_skips(SMALL + LARGE, measure))


def limits(options: argparse.Namespace) -> None:
    """Fills under a detection limit: the lowest fifth of every second column is hidden."""
    truth = mixed_tables.read(options.data, "metab_complete").select_dtypes("number")

    def rows(half: str, censored: pd.Index) -> Iterator[list[object]]:
        hidden = (truth < truth.quantile(0.2)) & truth.columns.isin(censored)
        table = truth.mask(hidden)
        imputer = fsi.SoftImputer(below=dict.fromkeys(censored, "min"), n_threads=options.threads)
        fills = imputer.fit_transform(table), table.fillna(table.min() / 2)
        errors = [np.log(filled / truth).where(hidden) for filled in fills]
        for name, size in {
            "RMSE over all cells": lambda x: np.sqrt(np.nanmean(x**2)),
            "mean of the columns' RMSE": lambda x: np.sqrt((x**2).mean()).mean(),
            "mean absolute error": lambda x: np.nanmean(x.abs()),
        }.items():
            ours, theirs = map(size, errors)
            yield [half, name, f"{ours:.3f}", f"{theirs:.3f}", f"{ours / theirs:.2f}"]

    print_table(
        "Error of the logarithm under a detection limit, on metab_complete",
        ["Columns", "Measure", "Ours", "Half the minimum", "Ratio"],
        [*rows("1, 3, 5, ...", truth.columns[::2]), *rows("2, 4, 6, ...", truth.columns[1::2])],
    )


def mids(options: argparse.Namespace) -> None:
    """Whether mice::as.mids finds our draws in the file that `impute --draws` writes."""
    table = simulated("categorical", options.seed)
    table.loc[::7, "z"] = np.nan
    with tempfile.TemporaryDirectory() as folder:
        source, output = Path(folder, "table.csv"), Path(folder, "draws.csv")
        table.to_csv(source, index=False)
        command = [sys.executable, "-m", "fastsoftimpute", "impute", source, "--draws", "3"]
        subprocess.run([*command, "-q", "-o", output], check=True)
        written = pd.read_csv(output).query("`.imp` > 0")[table.columns]
        read = peers.Peers(options.peers, enough=0).run("mids", {}, file=str(output))["draws"]
    codes, levels = coded(written)
    same = np.allclose(read.reshape(codes.shape) - (levels > 0), codes)  # R counts levels from 1
    print_table("mice::as.mids", ["Draws", "The same cells"], [[len(read), same]])


def speed(options: argparse.Namespace) -> None:
    """Twenty draws, with the fit, beside mice at its defaults."""
    scale = TIMED_DRAWS / options.mice_draws
    our_draws(simulated("linear", 0), 1, options)  # the imports are no part of it

    def measure(name: str) -> list[object]:
        truth = mixed_tables.read(options.data, name)
        table = truth.mask(dependent_gaps(truth, options.seed))
        ours, _ = timed(lambda: our_draws(table, TIMED_DRAWS, options))
        try:
            theirs = scale * float(mice_draws([table], options, m=options.mice_draws)["seconds"])
        except Unavailable as reason:
            return [duration(ours), f"skipped: {reason}"]
        except RuntimeError as failure:  # at its defaults it refuses categories of many levels
            return [duration(ours), f"failed: {' '.join(str(failure).splitlines()[2:3]).strip()}"]
        return [duration(ours), duration(theirs), f"{theirs / ours:.0f}"]

    mice = "mice" if scale == 1 else f"mice ({options.mice_draws} timed, times {scale:g})"
    header = ["Table", "Ours", mice, "Ratio"]
    print_table(f"{TIMED_DRAWS} draws", header, rows_or_skips(options.tables, measure))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    peers.add_options(parser)
    parser.add_argument("--repeats", type=int, default=1000, help="of each simulation")
    parser.add_argument("--tables", type=lambda x: x.split(","), default=LARGE, help="for speed")
    parser.add_argument(
        "--mice-draws",
        type=int,
        default=TIMED_DRAWS,
        help="time only so many of mice's draws, which it makes one after another, and scale",
    )
    sections.run(parser, [regressions, energy, intervals, limits, mids, speed])
