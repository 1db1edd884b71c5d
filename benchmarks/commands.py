"""Each command beside a script that makes its library call and reads and writes with pandas.

python -m benchmarks.commands [--scale 1] [--only NAME ...]
"""

import argparse
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import fastsoftimpute as fsi
import numpy as np
import pandas as pd

from .timing import duration, machine, print_table, timed

STARTS = ["info small.fsi", "recommend small.fsi --user 3"]
IMPUTE = "fsi.SoftImputer().fit_transform(pd.read_csv('{}.csv')).to_csv('out.csv', index=False)"
READ = "r = pd.read_csv('ratings.csv'); m = fsi.load('large.fsi'); "
SCRIPTS = {
    "impute tall.csv -o out.csv": IMPUTE.format("tall"),
    "impute wide.csv -o out.csv": IMPUTE.format("wide"),
    "fit ratings.csv -o out.fsi": "r = pd.read_csv('ratings.csv'); "
    "fsi.Recommender().fit(r.user, r.item, r.rating).save('out.fsi')",
    "predict large.fsi ratings.csv -o out.csv": READ
    + "r.assign(prediction=m.predict(r.user, r.item)).to_csv('out.csv', index=False)",
    "evaluate large.fsi test.csv": "r = pd.read_csv('test.csv'); "
    "print(fsi.evaluate(fsi.load('large.fsi'), r.user, r.item, r.rating))",
    "recommend large.fsi -o out.csv": "m = fsi.load('large.fsi'); i, s = m.recommend(m.users_); "
    "pd.DataFrame({'item': i.ravel(), 'score': s.ravel()}).to_csv('out.csv')",
    "effect panel.csv --unit u --time t --outcome y --treatment d": "print(fsi.panel_effect("
    "pd.read_csv('panel.csv'), unit='u', time='t', outcome='y', treatment='d'))",
}


def write_inputs(folder: Path, scale: float) -> None:
    rng = np.random.default_rng(0)

    def low_rank(rows: int, columns: int) -> np.ndarray:
        signal = rng.normal(size=(rows, 3)) @ rng.normal(size=(3, columns))
        return (signal + 0.5 * rng.normal(size=signal.shape)).round(3)

    for name, shape in {
        "tall": (int(50_000 * scale), 20),
        "wide": (60, int(30_000 * scale)),
    }.items():
        values = np.where(rng.random(shape) < 0.2, np.nan, low_rank(*shape))
        fsi.write_table(folder / f"{name}.csv", {f"x{j}": x for j, x in enumerate(values.T)})

    tastes = low_rank(int(6000 * scale), 1000)
    users, items = np.nonzero(rng.random(tastes.shape) < 0.05)
    stars = np.clip(np.round(3 + tastes[users, items]), 1, 5)
    ratings = pd.DataFrame({"user": users, "item": items, "rating": stars}).sample(
        frac=1, random_state=0
    )
    test, ratings = ratings[: len(ratings) // 10], ratings[len(ratings) // 10 :]
    fsi.write_table(folder / "test.csv", test.reset_index(drop=True))
    fsi.write_table(folder / "ratings.csv", ratings.reset_index(drop=True))
    for name, rows in {"small": ratings[ratings.user < 100], "large": ratings}.items():
        fsi.Recommender().fit(rows.user, rows.item, rows.rating).save(folder / f"{name}.fsi")

    outcomes = low_rank(int(200 * scale) + 20, 40)
    unit, time = np.indices(outcomes.shape).reshape(2, -1)
    treated = ((unit < 10) & (time >= 30)).astype(int)
    panel = {"u": unit, "t": time, "y": outcomes.ravel() + treated, "d": treated}
    fsi.write_table(folder / "panel.csv", panel)


def seconds(folder: Path, *arguments: str) -> float:
    """Return how long Python takes with these arguments, from its start to its end."""
    command = [sys.executable, *arguments]
    return timed(partial(subprocess.run, command, cwd=folder, check=True, capture_output=True))[0]


def measure(folder: Path, references: dict[str, str]) -> Iterator[list[str]]:
    for line, script in references.items():
        theirs = seconds(folder, "-c", script)
        ours = seconds(folder, "-m", "fastsoftimpute", *line.split())
        yield [f"`{line}`", duration(theirs), duration(ours), f"{ours / theirs:.2f}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scale", type=float, default=1, help="multiplies the inputs' sizes")
    parser.add_argument("--only", nargs="+", default=[""], help="words of the commands to run")
    args = parser.parse_args()
    imports = "import pandas as pd, fastsoftimpute as fsi; "
    tables = {
        "import numpy": dict.fromkeys(STARTS, "import numpy"),
        "the script": {line: imports + script for line, script in SCRIPTS.items()},
    }
    with tempfile.TemporaryDirectory() as folder:
        write_inputs(Path(folder), args.scale)
        for what, references in tables.items():
            chosen = {x: y for x, y in references.items() if any(word in x for word in args.only)}
            header = ["Command", what.capitalize(), "The command", "Ratio"]
            print_table(
                f"Commands beside {what} ({machine()})", header, measure(Path(folder), chosen)
            )


if __name__ == "__main__":
    main()
