"""`panel_effect` beside synthetic difference in differences (SDID) and R's fect.

python -m benchmarks.panels --data DIR --peers DIR [SECTION ...]
"""

import argparse
from collections.abc import Iterator
from pathlib import Path

import fastsoftimpute as fsi
import numpy as np
import pandas as pd
from scipy.optimize import nnls

from . import peers, sections
from .timing import duration, print_table, timed
from .workloads import Array, data_file, rows_or_skips

ROLES = ["unit", "time", "outcome", "treatment"]
PLACEBO_UNITS = {"prop99": 3, "germany": 2, "basque": 2, "cps": 10, "penn": 10}
PLACEBO_PERIODS = 10
UNTREATED = "cps", "penn"  # their flag is no treatment of the outcome, so every unit is a control
SIMULATED = "gsynth_simdata", "fect_simdata"
FECT_COVARIATES = {"prop99": [], "hh2019": [], "gs2020": ["cand_H_all", "cand_B_all"]}


def read(data: Path | None, name: str) -> pd.DataFrame:
    return pd.read_csv(data_file(data, f"panels/{name}.csv.gz"))


def long(outcomes: Array, treated: Array) -> dict[str, Array]:
    columns = *np.indices(outcomes.shape), outcomes, treated
    return {name: column.ravel() for name, column in zip(ROLES, columns, strict=True)}


def synthetic_did(outcomes: Array, treated: Array) -> float:
    """Algorithm 1 of Arkhangelsky, Athey, Hirshberg, Imbens and Wager (2021), for one block."""

    def convex_weights(sources: Array, target: Array, penalty: float) -> Array:
        # On the simplex, sources·w − target = G·w for the gaps G. Minimising |G u|² + (Σu − 1)²
        # over u ≥ 0 gives a multiple of the w that minimises |G w|².
        gaps = sources - target[:, None]
        gaps = np.vstack([gaps - gaps.mean(axis=0), penalty**0.5 * np.eye(gaps.shape[1])])
        system = np.vstack([gaps / np.abs(gaps).max(), np.ones(gaps.shape[1])])
        u, _ = nnls(system, np.eye(len(system))[-1], maxiter=10_000)
        return u / u.sum()

    units, after = treated.any(axis=1), treated.any(axis=0)
    controls, path = outcomes[~units], outcomes[units].mean(axis=0)
    variance = np.diff(controls[:, ~after]).var()
    zeta_squared = treated.sum() ** 0.5 * variance
    omega = convex_weights(controls[:, ~after].T, path[~after], zeta_squared * (~after).sum())
    lam = convex_weights(controls[:, ~after], controls[:, after].mean(axis=1), 1e-12 * variance)
    gap = path - omega @ controls
    return float(gap[after].mean() - lam @ gap[~after])


def placebo_panels(outcomes: Array, units: int, count: int, seed: int) -> Iterator[tuple]:
    """Call some units treated in the last periods, at random. The true effect is 0."""
    rng, treated = np.random.default_rng(seed), np.zeros(outcomes.shape, bool)
    treated[:units, -PLACEBO_PERIODS:] = True
    for _ in range(count):
        yield outcomes[rng.permutation(len(outcomes))], treated


def following_loadings(seed: int, units: int = 50, treated: int = 10, periods: int = 30) -> tuple:
    """Two factors, one a trend. Those that load most on it tend to be treated, and gain 2."""
    rng = np.random.default_rng(seed)
    factors = np.array([np.linspace(0, 4.5, periods), rng.normal(size=periods)])
    loadings = rng.normal(size=(units, 2))
    cells = np.zeros((units, periods), bool)
    cells[np.argsort(loadings[:, 0] + 0.5 * rng.normal(size=units))[-treated:], -10:] = True
    levels = rng.normal(size=(units, 1)) + rng.normal(size=periods)
    return levels + loadings @ factors + rng.normal(size=cells.shape) + 2 * cells, cells


def placebos(options: argparse.Namespace) -> None:
    """The error and the coverage where there is no effect, on real panels."""
    found = []

    def measure(name: str) -> list[object]:
        wide = read(options.data, name).pivot(index="unit", columns="time")
        controls = (name in UNTREATED) | (wide["treatment"].sum(axis=1) == 0)
        outcomes = wide["outcome"][controls].dropna().to_numpy()
        runs = []
        for panel in placebo_panels(outcomes, PLACEBO_UNITS[name], options.repeats, options.seed):
            x = fsi.panel_effect(long(*panel), n_threads=options.threads)
            alarm = not x.placebo.passed
            runs.append([x.estimate**2, synthetic_did(*panel) ** 2, x.low < 0 < x.high, alarm])
        ours, sdid, covered, alarms = np.mean(runs, axis=0)
        found.append([np.log(ours / sdid) / 2, covered, alarms])
        return [f"{ours**0.5:.4g}", f"{sdid**0.5:.4g}", *shown(*found[-1])]

    def shown(log_ratio: float, covered: float, alarms: float) -> list[str]:
        return [f"{np.exp(log_ratio):.3f}", f"{covered:.1%}", f"{alarms:.1%}"]

    def rows() -> Iterator[list[object]]:
        yield from rows_or_skips(PLACEBO_UNITS, measure)
        if found:
            yield ["together", "", "", *shown(*np.mean(found, axis=0))]

    header = ["Panel", "Our RMSE", "SDID's", "Ratio", "95% coverage", "False alarms"]
    print_table(f"{options.repeats} placebos on each panel", header, rows())


def selection(options: argparse.Namespace) -> None:
    """Known effects, where the treatment follows the loadings."""

    def measure(name: str) -> list[object]:
        panel = read(options.data, name)
        x = fsi.panel_effect(panel, covariates=["X1", "X2"], n_threads=options.threads)
        truth = panel["eff"][panel["treatment"] == 1].mean()
        return [f"{truth:.2f}", f"{x.estimate:.2f}", f"{x.low:.2f} to {x.high:.2f}"]

    def rows() -> Iterator[list[object]]:
        runs = []
        for seed in range(options.repeats):
            y, cells = following_loadings(options.seed * options.repeats + seed)
            x = fsi.panel_effect(long(y, cells), n_threads=options.threads)
            change = y[:, cells.any(axis=0)].mean(axis=1) - y[:, ~cells.any(axis=0)].mean(axis=1)
            did = change[cells.any(axis=1)].mean() - change[~cells.any(axis=1)].mean()
            runs.append([x.estimate, x.low < 2 < x.high, synthetic_did(y, cells), did])
        ours, covered, sdid, did = np.mean(runs, axis=0)
        name = f"mean of {options.repeats} simulations"
        yield [name, "2.00", f"{ours:.2f}", f"covers {covered:.0%}", f"{sdid:.2f}", f"{did:.2f}"]
        yield from rows_or_skips(SIMULATED, measure)

    header = ["Panel", "Truth", "Ours", "95% interval", "SDID", "Difference in differences"]
    print_table("Treatment that follows the loadings", header, rows())


def beside_fect(options: argparse.Namespace, name: str) -> tuple[pd.DataFrame, dict, dict]:
    """Return a panel that both use whole, and our and fect's settings at our cross-validated λ."""
    covariates = FECT_COVARIATES[name]
    panel = read(options.data, name)[ROLES + covariates].dropna()
    panel = panel[panel.groupby("unit")["treatment"].transform("min") == 0]
    panel["unit"] = pd.factorize(panel["unit"])[0]
    ours = {"covariates": covariates, "method": "nuclear", "n_threads": options.threads}
    ours["lam"] = fsi.panel_effect(panel, **ours).lam
    # fect thresholds the singular values of the table divided by its number of cells.
    lam = ours["lam"] / (panel["unit"].nunique() * panel["time"].nunique())
    return panel, ours, {"method": "mc", "lambda": lam, "CV": False, "min.T0": 1}


def agreement(options: argparse.Namespace) -> None:
    """`method="nuclear"` and fect's `method="mc"` at the same penalty."""

    def measure(name: str) -> list[object]:
        panel, ours, theirs = beside_fect(options, name)
        x = fsi.panel_effect(panel, **ours).estimate
        y = float(
            peers.Peers(options.peers, 1, 0).run("fect", {"panel": panel}, **theirs)["estimate"]
        )
        return [f"{ours['lam']:.4g}", f"{x:.5g}", f"{y:.5g}", f"{abs(x / y - 1):.2%}"]

    header = ["Panel", "λ", "Ours", "fect", "Difference"]
    print_table("The nuclear-norm estimate", header, rows_or_skips(FECT_COVARIATES, measure))


def fect(options: argparse.Namespace) -> None:
    """The time of `method="nuclear"` with its intervals, and fect's, at the same penalty."""

    def measure(name: str) -> list[object]:
        panel, ours, theirs = beside_fect(options, name)
        seconds, x = timed(lambda: fsi.panel_effect(panel, **ours))
        peer = peers.Peers(options.peers, options.threads, 0)
        y = peer.run("fect", {"panel": panel}, se=True, nboots=options.boots, **theirs)
        times = duration(seconds), duration(float(y["seconds"]))
        return [f"{x.se:.3g}", f"{y['se']:.3g}", *times, f"{y['seconds'] / seconds:.0f}"]

    header = ["Panel", "Our standard error", "fect's", "Our time", "fect's", "Ratio"]
    title = f"With intervals; fect with {options.boots} bootstrap samples"
    print_table(title, header, rows_or_skips(FECT_COVARIATES, measure))


def large_panel(units: int, periods: int, gaps: float, wander: float) -> dict[str, Array]:
    """Five wandering factors. Half the units adopt, at any time in the second half, and gain 2."""
    rng = np.random.default_rng(0)
    factors = rng.normal(size=(5, periods)).cumsum(axis=1) / 5
    starts = np.where(rng.random(units) < 0.5, rng.integers(periods // 2, periods, units), periods)
    treated = np.arange(periods) >= starts[:, None]
    outcomes = rng.normal(size=(units, 5)) @ factors + rng.normal(size=treated.shape) + 2 * treated
    outcomes += wander * rng.normal(size=treated.shape).cumsum(axis=1)
    return long(np.where(rng.random(treated.shape) < gaps, np.nan, outcomes), treated)


def speed(options: argparse.Namespace) -> None:
    """The default call, with intervals and the placebo check."""
    size = f"{options.units:,} × 200"
    panels = {
        "prop99": lambda: read(options.data, "prop99"),
        f"{size}, staggered, random walks": lambda: large_panel(options.units, 200, 0, 0.3),
        f"{size}, staggered, 5% gaps": lambda: large_panel(options.units, 200, 0.05, 0),
    }

    def measure(name: str) -> list[object]:
        panel = panels[name]()
        seconds, x = timed(lambda: fsi.panel_effect(panel, n_threads=options.threads))
        return [f"{x.estimate:.4g}", f"{x.low:.4g} to {x.high:.4g}", duration(seconds)]

    header = ["Panel", "Estimate", "95% interval", "Time"]
    print_table("panel_effect", header, rows_or_skips(panels, measure))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    peers.add_options(parser)
    parser.add_argument("--repeats", type=int, default=100, help="placebos and simulations")
    parser.add_argument("--boots", type=int, default=200, help="fect's; 200 is its default")
    parser.add_argument("--units", type=int, default=10_000, help="of the large panel")
    sections.run(parser, [placebos, selection, agreement, fect, speed])
