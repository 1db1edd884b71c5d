"""The program that test_distributed.py starts under mpiexec: `mpi_cases.py CASE FOLDER`.

Each case asserts on every rank, against the same call in one process.
"""

import os
import signal
import sys
from pathlib import Path

import fastsoftimpute as fsi
import numpy as np
import pytest
from fastsoftimpute.distributed import collective
from fastsoftimpute.ratings import folds
from fastsoftimpute.ratings.evaluation import evaluate
from fastsoftimpute.selection import checkpoint
from mpi4py import MPI
from numpy.testing import assert_allclose, assert_array_equal

from tests.ratings import clubs
from tests.ratings.star_ratings import make_stars, rms, table_of

comm = MPI.COMM_WORLD
RANK, SIZE = comm.Get_rank(), comm.Get_size()
STARS, TRUTH = make_stars(80, 30, share=0.6, rank=2)
USERS, ITEMS = range(80), range(30)
folds.LEAST_HELD_OUT = 1  # one fold: ranks that share a core take turns at every sum
collective.MESSAGE_LIMIT = 500  # so that ratings travel in parts, as past 2³¹ elements


def my_part(count):
    """Return uneven parts of `count` things; with four ranks, the first and the third are empty."""
    cuts = {1: [0, 1], 2: [0, 0.8, 1], 4: [0, 0, 0.65, 0.65, 1]}[SIZE]
    return slice(round(cuts[RANK] * count), round(cuts[RANK + 1] * count))


def three_components():
    """Return a table with blocks that share no row or column, with their rows interleaved."""
    rng = np.random.default_rng(0)
    table = np.full((41, 26), np.nan)
    for rows, cols in (slice(0, 40, 2), slice(0, 14)), (slice(1, 40, 2), slice(14, 25)):
        m, n = table[rows, cols].shape
        block = rng.normal(size=(m, 2)) @ rng.normal(size=(2, n)) + rng.normal(0, 0.1, (m, n))
        table[rows, cols] = np.where(rng.random((m, n)) < 0.7, block, np.nan)
    table[40, 25] = 3.0
    return table


def solvers(folder):
    table, lam = three_components(), 1.0
    mine = table[my_part(len(table))]
    assert fsi.lambda_max(mine, comm=comm) == pytest.approx(fsi.lambda_max(table), rel=1e-6)

    fit = fsi.soft_impute(mine, lam, comm=comm)
    z = np.vstack(comm.allgather(fit.to_dense()))
    residual = np.nan_to_num(table - z)
    objective = (residual**2).sum() / 2 + lam * np.linalg.norm(z, "nuc")
    dual = residual * min(1, lam / np.linalg.norm(residual, 2))
    bound = (dual * np.nan_to_num(table)).sum() - (dual**2).sum() / 2
    assert fit.objective == pytest.approx(objective, rel=1e-6)
    assert (objective - bound) / objective <= 1e-3
    assert 1 - fsi.soft_impute(table, lam, tol=1e-9).objective / objective <= fit.gap <= 1e-3
    assert np.abs(z[0:40:2, 14:]).max() < 1e-9

    rng = np.random.default_rng(2)  # dense enough for matrix products
    dense = rng.normal(size=(150, 3)) @ rng.normal(size=(3, 40)) + rng.normal(size=(150, 40))
    dense[rng.random(dense.shape) < 0.2] = np.nan
    shared = fsi.soft_impute(dense[my_part(150)], 15, offsets="both", tol=1e-6, comm=comm)
    alone = fsi.soft_impute(dense, 15, offsets="both", tol=1e-6)
    assert_allclose(shared.to_dense(), alone.to_dense()[my_part(150)], atol=1e-3)

    held = np.random.default_rng(1).random(table.shape) < 0.15
    train, test = np.where(held, np.nan, table), np.where(held, table, np.nan)
    options = {"lams": [4.0, 1.0], "offsets": "both", "weighting": 0.5}
    part = my_part(len(table))
    shared = fsi.soft_impute_path(train[part], validation=test[part], comm=comm, **options)
    alone = fsi.soft_impute_path(train, validation=test, **options)
    assert_allclose([f.objective for f in shared], [f.objective for f in alone], rtol=1e-3)
    assert_allclose(shared.validation_error, alone.validation_error, rtol=0.02)


def recommender(folder):
    stars = STARS._replace(users=np.char.add("u", STARS.users.astype(str)))
    names = [f"u{user}" for user in USERS]
    mine = stars.take(my_part(len(stars.users)))  # most users' ratings are on several ranks
    model = fsi.Recommender(tol=1e-3, comm=comm).fit(*mine)  # tol asks for the nuclear norm
    alone = fsi.Recommender(tol=1e-3).fit(*stars)
    assert sorted(np.concatenate(comm.allgather(model.users_))) == sorted(names)
    assert model.n_ratings_ == len(stars.users)
    assert model.lam_ == pytest.approx(alone.lam_, rel=0.1)
    assert model.report_.baseline_rmse == pytest.approx(alone.report_.baseline_rmse, rel=1e-3)

    for each in model, alone:
        each.add_users(*([["new"], [3], [5.0]] if each is alone or RANK == 0 else [[], [], []]))
    asked = ["new", "stranger", *names]
    table = table_of(model, asked, ITEMS)
    assert rms(table - table_of(alone, asked, ITEMS)) < 0.02

    model.save(folder / "model")
    whole, part = fsi.load(folder / "model"), my_part(len(asked))
    assert_array_equal(table_of(whole, asked, ITEMS), table)
    assert_array_equal(model.recommend(asked[part], 3).items, whole.recommend(asked[part], 3).items)
    assert_allclose(whole.fit_.u.T @ whole.fit_.u, np.eye(whole.rank_), atol=1e-6)

    lam = model.refit(*mine).lam_
    fresh = fsi.Recommender(lam, rank_max=model.rank_).fit(*stars)
    assert model.fit_.objective == pytest.approx(fresh.fit_.objective, rel=2e-3)

    # Fewer users than ranks, a repeat across ranks, and an error that one rank alone can see.
    tiny = ([1, 1], [1, 2], [2.0, 4.0]) if RANK == SIZE - 1 else ([], [], [])
    small = fsi.Recommender(0.1, method="unshrunk", comm=comm).fit(*tiny)
    assert small.predict(1, 1) < 3 < small.predict(1, 2)
    with pytest.raises(ValueError, match="user 1 rates item 2 more than once"):
        small.fit(
            [1, 1] if SIZE == 1 else [1], [2, 2] if SIZE == 1 else [2], [3.0] * (1 + (SIZE == 1))
        )
    with pytest.raises(ValueError, match="missing id"):
        small.fit([None if RANK == SIZE - 1 else RANK], [1], [3.0])


def serving(folder):
    """Choices with features, through every update. Only the last rank has the later events."""
    part, last = my_part(len(clubs.USERS)), RANK == SIZE - 1
    features = {"user_features": clubs.USER_FEATURES, "item_features": clubs.ITEM_FEATURES}
    model = fsi.Recommender(choice_settings=clubs.SETTINGS, comm=comm)
    events = clubs.USERS[part], clubs.ITEMS[part]
    split = evaluate(model, *events, times=np.arange(len(clubs.USERS))[part] % 10)
    assert split.ndcg > 2 * split.baseline_ndcg
    model.fit(*events, **features).save(folder / "choices")
    assert np.mean(model.recommend(range(90), 2).items % 3 == np.arange(90)[:, None] % 3) > 0.9

    alone = fsi.load(folder / "choices")
    for each, gives in (model, last), (alone, True):
        each.update_users(*([[0, 1, 500], [1, 2, 3]] if gives else [[], []]))
        each.add_items(*([[0, 3, 500], [99, 99, 99]] if gives else [[], []]))
        each.add_users(user_features={"user": [501, 502], "club": ["a", "b"]})
        each.remove_users([2, 502] if gives else [])
    model.save(folder / "choices")
    asked, test = [0, 1, 2, 3, 500, 501, 502], ([4, 5, 6], [40, 41, 99])
    for each in model, fsi.load(folder / "choices"):
        clubs.assert_same_lists(each.recommend(asked), alone.recommend(asked))
        clubs.assert_same_lists(each.explain(0, 9), alone.explain(0, 9))
        clubs.assert_same_lists(each.similar_items(99), alone.similar_items(99))
    assert sorted(each.users_) == sorted(alone.users_)
    found = evaluate(model, *(test if last else [[], []])).to_dict()
    assert found == pytest.approx(evaluate(alone, *test).to_dict())


def everything(folder):
    solvers(folder)
    recommender(folder)
    serving(folder)


def failing(folder):
    """The last rank fails in the middle of a fit, while the others wait for its sums."""
    collective.GRACE = 0.5
    if RANK == SIZE - 1:
        _on_solve(2, lambda: 1 / 0)
    fsi.Recommender(comm=comm).fit(*STARS.take(my_part(len(STARS.users))))


def killed(folder):
    """Run the command line given after the folder, and die as its fourth solve starts."""
    from fastsoftimpute.cli import main

    if RANK == SIZE - 1:
        _on_solve(4, lambda: os.kill(os.getpid(), signal.SIGKILL))
    main(sys.argv[3:])


def command(folder):
    from fastsoftimpute.cli import main

    sys.exit(main(sys.argv[3:]))


def _on_solve(number, action):
    solve, calls = checkpoint.minimise, []

    def counted(*arguments, **options):
        calls.append(None)
        if len(calls) == number:
            action()
        return solve(*arguments, **options)

    checkpoint.minimise = counted


if __name__ == "__main__":
    with collective.never_hanging(comm):
        globals()[sys.argv[1]](Path(sys.argv[2]))
