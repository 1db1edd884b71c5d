"""The paper's 100 × 100 simulations: test and training error against rank, for each method.

python -m benchmarks.paper.simulations [--peers DIR] [--figure FILE]
"""

import argparse
import warnings
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import fastsoftimpute as fsi
import numpy as np

from .. import peers
from ..timing import print_table
from ..workloads import Array, Unavailable
from .model import Truth

SHAPE = (100, 100)
N_LAMS = 60
LAM_MIN_RATIO = 1e-3
RANKS = range(1, 13)  # for the methods that are given a rank
OPTSPACE = {"max_iterations": 100, "tol": 1e-8}


class Regime(NamedTuple):
    rank: int
    snr: float
    missing: float

    def __str__(self) -> str:
        return f"rank {self.rank}, SNR {self.snr:g}, {self.missing:.0%} missing"


REGIMES = (Regime(6, 1, 0.5), Regime(10, 1, 0.5), Regime(5, 10, 0.8))


def simulate(regime: Regime, seed: int, peer: peers.Peers | None) -> dict[str, Array]:
    """Return for each method the rank, test error and training error of each of its fits."""
    truth = Truth.draw(SHAPE, regime.rank, seed)
    entries = truth.observe(round(SHAPE[0] * SHAPE[1] * (1 - regime.missing)), regime.snr, seed)
    X = fsi.Incomplete.from_triplets(*entries)

    def curve(fits: Iterable[fsi.Fit]) -> Array:
        return np.array([(f.rank, *truth.errors(entries, f.u * f.d, f.v)) for f in fits])

    path = fsi.soft_impute_path(X, n_lams=N_LAMS, lam_min_ratio=LAM_MIN_RATIO, progress=False)
    with warnings.catch_warnings():
        # Far above the true rank, least squares may have no minimum to converge to.
        warnings.simplefilter("ignore", fsi.ConvergenceWarning)
        hard = fsi.hard_impute_path(X, ranks=RANKS, max_iter=500, progress=False)
    curves = {
        "Soft-Impute": curve(path),
        "Pp-SI": curve(fsi.unshrink(X, fit) for fit in path),
        "Hard-Impute": curve(hard),
        "Exact fit": curve(path[-1:]),
    }
    if peer is not None:
        table = {"table": entries.dense()}
        answers = {r: peer.run("optspace", table, n_components=r, **OPTSPACE) for r in RANKS}
        curves["OptSpace"] = np.array(
            [(r, *truth.errors(entries, a["left"], a["right"])) for r, a in answers.items()]
        )
    return curves


def repeat(regime: Regime, seeds: int, peer: peers.Peers | None) -> dict[str, Array]:
    """Return for each method an array of seeds × fits × (rank, test error, training error)."""
    runs = [simulate(regime, seed, peer) for seed in range(seeds)]
    return {method: np.array([run[method] for run in runs]) for method in runs[0]}


def best(curves: Array) -> tuple[float, float]:
    """Return the least test error and the rank there, each averaged over the seeds."""
    rank, error, _ = curves[np.arange(len(curves)), curves[:, :, 1].argmin(axis=1)].mean(axis=0)
    return float(error), float(rank)


def draw(results: dict[Regime, dict[str, Array]], file: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(11, 6), layout="constrained")
    grid = figure.subplots(2, len(results), sharex="col", sharey="row")
    for panels, (regime, methods) in zip(grid.T, results.items(), strict=True):
        for panel, column in zip(panels, (1, 2), strict=True):
            panel.axvline(regime.rank, color="0.6", linestyle=":", label="True rank")
            for (method, curves), marker in zip(methods.items(), ".+^*x", strict=False):
                mean = curves.mean(axis=0)
                size = 13 if len(mean) == 1 else 4.5
                panel.plot(mean[:, 0], mean[:, column], marker=marker, ms=size, label=method, lw=1)
            panel.set_ylim(-0.03, 1.25 if column == 1 else 1.03)
        panels[0].set_title(str(regime))
        panels[1].set_xlabel("Rank")
    grid[0, 0].set_ylabel("Test error")
    grid[1, 0].set_ylabel("Training error")
    grid[1, -1].legend(frameon=False)
    figure.savefig(file, dpi=110)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--figure", type=Path, help="image file to write; needs matplotlib")
    peers.add_options(parser)
    options = parser.parse_args()
    try:
        peer = peers.Peers(options.peers, threads=1, enough=0)
        results = {regime: repeat(regime, options.seeds, peer) for regime in REGIMES}
    except Unavailable as reason:
        print(f"Without OptSpace: {reason}.")
        results = {regime: repeat(regime, options.seeds, None) for regime in REGIMES}
    print_table(
        f"Least test error (rank there), mean of {options.seeds} seeds",
        ["Regime", *results[REGIMES[0]]],
        (
            [regime, *("{:.3f} ({:.1f})".format(*best(curves)) for curves in methods.values())]
            for regime, methods in results.items()
        ),
    )
    if options.figure:
        draw(results, options.figure)


if __name__ == "__main__":
    main()
