"""The time to come within 1e-4 of the minimum, beside cmfrec and R's softImpute.

    python -m benchmarks.speed --data DIR --peers DIR [--plot FILE] [WORKLOAD ...]

We get the default call, from triplets to factors, with the rank search and the certificate inside.
A peer gets its data ready made, the solution's rank (padded to a multiple of 8 if that is faster)
and the fewest iterations that suffice. iterations.json remembers both. A count that no longer
suffices is raised; --search, or another --seed, also tries lower counts and the other rank.
"""

import argparse
import json
import statistics
import warnings
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import fastsoftimpute as fsi

from . import judge, peers, workloads
from .peers import Peers
from .search import fewest_iterations
from .timing import duration, machine, print_table, timed
from .workloads import WORKLOADS, Array, Entries, Unavailable

TARGET = 1e-4
COUNTS = Path(__file__).with_name("iterations.json")
PEER_NAMES = {"cmfrec": "cmfrec", "r": "R softImpute ALS"}


class Run(NamedTuple):
    iterations: int
    seconds: float
    excess: float

    @property
    def reached(self) -> bool:
        return self.excess <= TARGET

    def __str__(self) -> str:
        if self.reached:
            return f"{duration(self.seconds)} ({self.iterations})"
        return f"{self.excess:.1e} above after {duration(self.seconds)} ({self.iterations})"


@dataclass(frozen=True)
class Race:
    """One problem with a known solution, and each contestant's way to it."""

    entries: Entries
    lam: float
    minimum: float
    rank: int
    peers: Peers
    padded: bool = False

    @classmethod
    def prepare(cls, name: str, options: argparse.Namespace) -> "Race":
        entries, lam = workloads.load(name, options.data, options.cache, options.seed)
        known = workloads.variant(name, options.seed)
        minimum, rank = known.minimum, known.rank
        if minimum is None or rank is None:
            fit = fsi.soft_impute(fsi.Incomplete.from_triplets(*entries), lam, tol=1e-6)
            factors = fit.u * fit.d, fit.v
            if (gap := judge.relative_gap(entries, lam, *factors)) > TARGET / 10:
                raise RuntimeError(f"{name}: the reference solution has a gap of {gap:.1e}")
            minimum, rank = judge.objective(entries, lam, *factors), fit.rank
        return cls(entries, lam, minimum, rank, Peers(options.peers, options.threads))

    @property
    def width(self) -> int:
        width = -(-self.rank // 8) * 8 if self.padded else self.rank
        return min(width, min(self.entries.shape) - 1)

    def excess(self, left: Array, right: Array) -> float:
        return judge.objective(self.entries, self.lam, left, right) / self.minimum - 1

    def ours(self, **settings: Any) -> Run:
        def solve() -> fsi.Fit:
            X = fsi.Incomplete.from_triplets(*self.entries, n_threads=self.peers.threads)
            return fsi.soft_impute(X, self.lam, n_threads=self.peers.threads, **settings)

        seconds, fit = timed(solve)
        return Run(fit.n_iter, seconds, self.excess(fit.u * fit.d, fit.v))

    def softimpute(self, iterations: int, **settings: Any) -> Run:
        m, n = self.entries.shape
        settings.setdefault("dense", 2 * self.entries.values.size > m * n)  # R's faster form there
        settings |= {"lambda": self.lam, "rank.max": self.width, "maxit": iterations}
        return self._peer("r", iterations, settings)

    def peer(self, peer: str, iterations: int) -> Run:
        if peer == "r":
            return self.softimpute(iterations, type="als", thresh=0)
        # With these switched off, cmfrec minimises the same function as we do.
        extras = "user_bias", "item_bias", "center", "finalize_chol", "precompute_for_predictions"
        settings = {"k": self.width, "lambda_": self.lam, "niter": iterations, "use_float": True}
        return self._peer(peer, iterations, settings | dict.fromkeys(extras, False))

    def _peer(self, peer: str, iterations: int, settings: dict[str, Any]) -> Run:
        answer = self.peers.run(peer, self.entries._asdict(), **settings)
        excess = self.excess(answer["left"], answer["right"])
        return Run(iterations, float(answer["seconds"]), excess)


def race_peer(race: Race, peer: str, name: str, options: argparse.Namespace) -> tuple[Race, Run]:
    """Return the race as it suits the peer best, and the peer's shortest run in it."""
    counts = json.loads(COUNTS.read_text())
    known = counts[peer].get(name, {"padded": False, "iterations": 16})
    search = options.search or options.seed != 0 or name not in counts[peer]
    paddings = [False, True] if search and race.rank % 8 else [known["padded"]]
    trials = [
        (trial, fewest_iterations(partial(trial.peer, peer), known["iterations"], search))
        for trial in (replace(race, padded=padded) for padded in paddings)
    ]
    race, run = min(trials, key=lambda trial: (max(trial[1].excess, TARGET), trial[1].seconds))
    found = {"padded": race.padded, "iterations": run.iterations}
    if options.seed == 0 and found != counts[peer].get(name):
        counts[peer][name] = found
        COUNTS.write_text(json.dumps(counts, indent=2) + "\n")
    return race, run


def error_curve(race: Race, peer: str | None, last: Run) -> list[Run]:
    """Stop a peer, or ourselves, after 1, 2, 4, … iterations, and judge what comes back."""
    counts = [2**power for power in range((max(last.iterations, 1) - 1).bit_length())]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", fsi.ConvergenceWarning)
        return [*(race.peer(peer, n) if peer else race.ours(max_iter=n) for n in counts), last]


def plot(curves: dict[str, dict[str, list[Run]]], path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(4.8 * len(curves), 3.6), layout="constrained")
    panels = figure.subplots(1, len(curves), sharey=True, squeeze=False)[0]
    for panel, (name, contestants) in zip(panels, curves.items(), strict=True):
        for who, runs in contestants.items():
            excesses = [max(run.excess, 1e-8) for run in runs]  # the minima have eight digits
            panel.loglog([run.seconds for run in runs], excesses, marker="o", label=who)
        panel.axhline(TARGET, color="grey", linestyle=":")
        panel.set(title=name, xlabel="seconds")
    panels[0].set_ylabel("objective above the minimum, relative")
    panels[0].legend(frameon=False)
    figure.savefig(path, dpi=120)


def compare(options: argparse.Namespace) -> None:
    ratios: list[float] = []
    curves = {}

    def rows() -> Iterator[list[object]]:
        for name in options.names:
            try:
                race = Race.prepare(name, options)
            except Unavailable as reason:
                yield [name, f"skipped: {reason}"]
                continue
            ours, rivals = race.ours(), []
            if options.plot and name in options.plotted:
                curves[name] = {"fastsoftimpute": error_curve(race, None, ours)}
            cells: list[object] = [name, ours, f"{ours.excess:.1e}"]
            for peer in PEER_NAMES:
                try:
                    if peer not in options.against:
                        raise Unavailable("not asked for")
                    suited, run = race_peer(race, peer, name, options)
                except Unavailable as reason:
                    cells.append(f"skipped: {reason}")
                    continue
                rivals.append(run)
                cells.append(run)
                if name in curves:
                    curves[name][PEER_NAMES[peer]] = error_curve(suited, peer, run)
            # A peer that has not arrived would need longer still, so its time bounds the ratio.
            if rivals and ours.reached:
                fastest = min(rivals, key=lambda run: run.seconds)
                ratios.append(fastest.seconds / ours.seconds)
                cells.append(f"{'' if fastest.reached else 'over '}{ratios[-1]:.1f}")
            yield cells

    header = ["Workload", "fastsoftimpute", "Its excess", *PEER_NAMES.values(), "Times as fast"]
    print_table("Time (iterations) to within 1e-4 of the minimum", header, rows())
    if ratios:
        mean = statistics.geometric_mean(ratios)
        print(
            f"Over {len(ratios)} workloads: geometric mean {mean:.1f}, least {min(ratios):.1f}.\n"
        )
    if curves:
        plot(curves, options.plot)


def race_parser(description: str | None, names: list[str]) -> argparse.ArgumentParser:
    """Return a parser of the options that `Race.prepare` reads."""
    parser = argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("names", nargs="*", default=names, help=", ".join(WORKLOADS))
    workloads.add_options(parser)
    peers.add_options(parser)
    return parser


def main() -> None:
    parser = race_parser(__doc__, workloads.SOLVED)
    parser.add_argument("--against", nargs="*", choices=PEER_NAMES, default=list(PEER_NAMES))
    parser.add_argument("--search", action="store_true", help="try lower iteration counts too")
    parser.add_argument("--plot", type=Path, help="draw error against time into this file")
    parser.add_argument("--plotted", nargs="+", default=["ml-1m", "dense"], metavar="WORKLOAD")
    options = parser.parse_args()
    compare(options)
    print(f"{machine()}; {options.threads} threads; {fsi.kernel_level()} kernels.")
    print(Peers(options.peers).builds(*options.against))


if __name__ == "__main__":
    main()
