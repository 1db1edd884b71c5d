"""Real tables with categories: reading them, hiding cells, and scoring fills and draws."""

from pathlib import Path

import numpy as np
import pandas as pd
from pandas.api.types import is_numeric_dtype
from scipy.spatial.distance import cdist
from scipy.special import expit

from .workloads import Array, data_file

SMALL = "penguins", "titanic", "pbc", "concrete", "german_credit"
LARGE = "credit", "gss2014", "bfi", "abalone", "diamonds", "adult"  # 2,000 rows or more
MOST_ROWS = 5000
ENERGY_ROWS = 3000


def read(data: Path | None, name: str) -> pd.DataFrame:
    """Return a table of `mixed/`, or a seeded sample of a long one's rows."""
    path = data_file(data, f"mixed/{name}.csv.gz")
    table = pd.read_csv(path, na_values=[""], keep_default_na=False)
    return (
        table.sample(MOST_ROWS, random_state=0, ignore_index=True)
        if len(table) > MOST_ROWS
        else table
    )


def coded(table: pd.DataFrame) -> tuple[Array, Array]:
    """Return the table as numbers, and each column's count of categories (0 for numbers)."""
    codes, levels = np.empty(table.shape), np.zeros(table.shape[1], int)
    for j, (_, column) in enumerate(table.items()):
        if is_numeric_dtype(column):
            codes[:, j] = column
        else:
            found, labels = pd.factorize(column, sort=True)
            codes[:, j], levels[j] = np.where(found < 0, np.nan, found), len(labels)
    return codes, levels


def decoded(codes: Array, like: pd.DataFrame) -> pd.DataFrame:
    """Undo `coded(like)` for a table without gaps."""
    table = pd.DataFrame(codes, like.index, like.columns)
    for name, column in like.items():
        if not is_numeric_dtype(column):
            table[name] = pd.factorize(column, sort=True)[1][table[name].astype(int)]
    return table


def random_gaps(table: pd.DataFrame, seed: int = 0) -> Array:
    """Mark a fifth of the known cells."""
    return table.notna().to_numpy() & (np.random.default_rng(seed).random(table.shape) < 0.2)


def dependent_gaps(table: pd.DataFrame, seed: int = 0) -> Array:
    """Mark 40% of each odd column, mostly where the even column that is closest to it is high."""
    ranks = pd.DataFrame(coded(table)[0]).rank(pct=True).fillna(0.5).to_numpy()
    closeness = np.abs(np.corrcoef(ranks, rowvar=False))[1::2, ::2]
    causes = ranks[:, ::2][:, closeness.argmax(axis=1)]
    chance = np.random.default_rng(seed).random(causes.T.shape).T
    hidden = np.zeros(table.shape, bool)
    hidden[:, 1::2] = chance < 0.8 * expit(10 * (causes - 0.5))
    return hidden & table.notna().to_numpy()


def relative_error(truth: pd.DataFrame, hidden: Array, filled: pd.DataFrame) -> float:
    """Average over columns the RMSE over the mean's, or the categories' errors over the modes'."""
    ratios, misses = [], []
    for (name, column), cells in zip(truth.items(), hidden.T, strict=True):
        actual, shown, guess = column[cells], column[~cells], filled[name].to_numpy()[cells]
        if cells.any() and is_numeric_dtype(column):
            errors = actual - guess.astype(float), actual - shown.mean()
            ratios.append(np.linalg.norm(errors[0]) / np.linalg.norm(errors[1]))
        elif cells.any():
            misses.append([(actual != guess).mean(), (actual != shown.mode()[0]).mean()])
    if misses:
        ratios += [np.divide(*np.sum(misses, axis=0))] * len(misses)
    return float(np.mean(ratios))


def relative_energy(truth: pd.DataFrame, hidden: Array, drawn: pd.DataFrame) -> float:
    """The energy distance of the drawn rows from the true ones, over that of blind draws.

    A blind draw is one of the column's shown values. Numbers are standardised, and a category
    counts as its indicators.
    """
    rng, blind = np.random.default_rng(0), truth.copy()
    for (name, column), cells in zip(truth.items(), hidden.T, strict=True):
        blind.loc[cells, name] = rng.choice(column[~cells].dropna().to_numpy(), cells.sum())

    def embedded(table: pd.DataFrame) -> Array:
        blocks = []
        for name, column in truth.items():
            values = table[name].to_numpy()[:, None]
            if is_numeric_dtype(column):
                block = (values.astype(float) - column.mean()) / column.std()
            else:
                block = values == column.dropna().unique().to_numpy()
            blocks.append(np.where(column.notna().to_numpy()[:, None], np.nan_to_num(block), 0.0))
        return np.hstack(blocks)[:ENERGY_ROWS]

    real = embedded(truth)
    spread = cdist(real, real).mean()
    ours, blinds = (
        2 * cdist(real, points).mean() - cdist(points, points).mean() - spread
        for points in map(embedded, (drawn, blind))
    )
    return float(ours / blinds)
