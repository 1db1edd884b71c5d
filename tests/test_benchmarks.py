"""The parts of benchmarks/ on which a published figure's truth depends."""

from pathlib import Path
from types import SimpleNamespace

import fastsoftimpute as fsi
import numpy as np
import pytest


@pytest.fixture(autouse=True)
def _importable(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[1])


@pytest.mark.parametrize("size", [(60, 40, 900), (1700, 1600, 60_000)], ids=["dense", "Lanczos"])
def test_the_judge_confirms_a_solution_and_rejects_a_worse_one(size):
    from benchmarks import judge, workloads

    entries = workloads.low_rank(*size, rank=3, snr=2)
    X = fsi.Incomplete.from_triplets(*entries)
    lam = fsi.lambda_max(X) * 0.6
    fit = fsi.soft_impute(X, lam, tol=1e-7)
    left = fit.u * fit.d
    assert judge.objective(entries, lam, left, fit.v) == pytest.approx(fit.objective, rel=1e-10)
    assert judge.relative_gap(entries, lam, left, fit.v) < 1e-6
    excess = 1 - fit.objective / judge.objective(entries, lam, left / 2, fit.v)
    assert 1e-4 < excess <= judge.relative_gap(entries, lam, left / 2, fit.v)


@pytest.mark.parametrize("guess", [1, 7, 30, 100])
@pytest.mark.parametrize("needed", [1, 2, 7, 8, 55, 100, 101])
def test_a_peer_gets_the_fewest_iterations_that_suffice(guess, needed):
    from benchmarks.search import fewest_iterations

    found = fewest_iterations(lambda n: SimpleNamespace(n=n, reached=n >= needed), guess, True)
    assert (found.n, found.reached) == (min(needed, 100), needed <= 100)


def test_arrays_come_back_from_an_adapter_in_place():
    from benchmarks.peers import Peers

    table = np.array([[1, np.nan, 3], [5, 2, np.nan]])
    answer = Peers(enough=0).run("sklearn", {"table": table}, imputer="SimpleImputer")
    assert answer["filled"].tolist() == [[1, 2, 3], [5, 2, 3]]


def test_what_is_missing_is_reported_as_skipped():
    from benchmarks import workloads

    (row,) = workloads.rows_or_skips(["ml-1m"], workloads.load)
    assert row == ["ml-1m", "skipped: needs ratings/ml-1m.npz in the --data folder"]
