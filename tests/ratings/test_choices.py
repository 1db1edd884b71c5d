"""The model of choices, and the search for its settings."""

import fastsoftimpute as fsi
import numpy as np
import pytest
from fastsoftimpute.ratings import folds
from numpy.testing import assert_allclose, assert_array_equal

from tests.ratings.clubs import CHOSEN, ITEMS, N_ITEMS, N_USERS, USERS, assert_same_lists
from tests.ratings.star_ratings import table_of

LOW_RANK = {"neighbours": 0, "popularity": 0}
COUNTS = np.random.default_rng(0).integers(1, 50, len(USERS))


@pytest.fixture(autouse=True)
def _few_folds(monkeypatch):
    monkeypatch.setattr(folds, "LEAST_HELD_OUT", 1)


def tastes(seed, personal, m=400, n=150):
    """Return which cells are chosen, and the chance of each."""
    rng = np.random.default_rng(seed)
    odds = rng.normal(-3.5, 1, n) + personal * rng.normal(size=(m, 4)) @ rng.normal(size=(4, n))
    chances = 1 / (1 + np.exp(-odds))
    return rng.random((m, n)) < chances, chances


def worth(model, chances):
    """The mean chance of the listed items."""
    return chances[model.users_[:, None], model.recommend(n=5).items].mean()


def worth_of_popularity(chosen, chances):
    lists = np.argsort(-np.where(chosen, -1, chosen.sum(0)), axis=1)[:, :5]
    return np.take_along_axis(chances, lists, 1)[chosen.any(1)].mean()


@pytest.mark.parametrize("counts", [None, COUNTS], ids=["plain", "counted"])
def test_a_given_lambda_gives_the_minimum_of_the_documented_objective(counts):
    settings = LOW_RANK | {"background": 3.0, "exposure": 0.5, "confidence": 2.0}
    model = fsi.Recommender(2.0, feedback="implicit", choice_settings=settings, tol=1e-8)
    model.fit(USERS, ITEMS, counts)
    assert model.fit_.converged
    assert model.report_.gap <= 1e-8

    W = CHOSEN.astype(float)
    if counts is not None:
        W[USERS, ITEMS] = (1 + 2 * np.log1p(counts / np.exp(np.log(counts).mean()))) / (
            1 + 2 * np.log(2)
        )
    background = np.outer(CHOSEN.sum(1) ** 0.5, CHOSEN.sum(0) ** 0.5)
    background *= 3 * CHOSEN.sum() / background.sum()
    D_r, D_c = ((CHOSEN + background).sum(axis) for axis in (1, 0))
    roots = np.sqrt(np.outer(D_r / D_r.mean(), D_c / D_c.mean()))
    step, Y = 1 / ((W + background) / roots**2).max(), np.zeros(CHOSEN.shape)
    for _ in range(400):  # proximal gradient on Y = roots * Z
        u, d, vt = np.linalg.svd(Y - step * ((W + background) * Y / roots - W) / roots, False)
        Y = u * (d - step * 2.0).clip(0) @ vt
    assert_allclose(model.fit_.to_dense(), Y / roots, atol=1e-3)
    assert_allclose(model.user_factors_ @ model.item_factors_.T, Y / roots, atol=1e-3)


def test_the_default_learns_tastes_and_says_so():
    chosen, chances = tastes(0, personal=1)
    model = fsi.Recommender().fit(*np.nonzero(chosen))
    assert model.report_.beats_baseline
    assert worth(model, chances) > 2 * worth_of_popularity(chosen, chances)

    again = fsi.Recommender(choice_settings=model.choice_settings_).fit(*np.nonzero(chosen))
    assert again.report_.beats_baseline is None
    assert worth(again, chances) == pytest.approx(worth(model, chances), rel=0.02)


def test_without_tastes_the_default_is_as_good_as_popularity_and_warns():
    chosen, chances = tastes(1, personal=0)
    with pytest.warns(fsi.BaselineWarning):
        model = fsi.Recommender().fit(*np.nonzero(chosen))
    assert worth(model, chances) > 0.97 * worth_of_popularity(chosen, chances)


def test_neighbours_find_pairs_that_low_rank_cannot_hold():
    rng = np.random.default_rng(0)
    pairs = rng.integers(200, size=(1500, 2))
    users, items = np.arange(1500).repeat(4), np.hstack([2 * pairs, 2 * pairs + 1]).ravel()
    model = fsi.Recommender(rank_max=4).fit(users, items)
    assert model.rank_ <= 4
    assert all(model.recommend_for([2 * k], n=1).items[0] == 2 * k + 1 for k in range(30))


def test_a_higher_count_pulls_harder_whatever_the_counts_unit():
    def scores(unit):
        model = fsi.Recommender(feedback="implicit", choice_settings={"rank": 6})
        model.fit(USERS, ITEMS, COUNTS * unit)
        return model.recommend_for([0, 1], [200 * unit, unit], n=5)

    assert all(scores(1).items % 3 == 0)
    assert_allclose(scores(1000).scores, scores(1).scores, rtol=1e-3)


def test_the_result_depends_on_neither_the_threads_nor_the_order():
    users, items = np.nonzero(tastes(2, personal=1, m=150, n=60)[0])
    model = fsi.Recommender(n_threads=1).fit(users, items)
    other = fsi.Recommender(n_threads=3).fit(users[::-1], items[::-1])
    assert model.choice_settings_ == other.choice_settings_
    assert_array_equal(model.recommend().scores, other.recommend().scores)


def test_a_score_is_popularity_plus_what_each_choice_contributes():
    settings = {"rank": 6, "popularity": 0.5}
    model = fsi.Recommender(feedback="implicit", choice_settings=settings).fit(USERS, ITEMS, COUNTS)
    scores = table_of(model, range(N_USERS), range(N_ITEMS))
    for user, item in (0, 3), (7, 20), (11, 44):
        explained = model.explain(user, item, n=N_ITEMS).scores.sum()
        assert explained + 0.5 * CHOSEN[:, item].mean() == pytest.approx(
            scores[user, item], abs=1e-3
        )


def test_a_refit_keeps_the_settings_without_a_search():
    model = fsi.Recommender().fit(USERS, ITEMS)
    settings = model.choice_settings_
    model.refit([*USERS, 1000], [*ITEMS, 0])
    assert (model.choice_settings_, model.report_.beats_baseline) == (settings, None)
    assert all(model.recommend(1000, n=5).items % 3 == 0)


def test_a_resumed_search_gives_the_same_model(tmp_path):
    model = fsi.Recommender(rank_max=6).fit(USERS[::2], ITEMS[::2], checkpoint=tmp_path)
    for path in sorted(tmp_path.glob("*.fsi"))[3:]:
        path.unlink()
    resumed = model.clone().fit(USERS[::2], ITEMS[::2], checkpoint=tmp_path, resume=True)
    assert_same_lists(resumed.recommend(), model.recommend())


@pytest.mark.parametrize(
    "cells",
    [
        [(0, 0)],
        [(0, 0), (0, 1)],
        [(0, 0), (1, 0)],
        [(k, k) for k in range(30)],
        list(np.ndindex(6, 5)),
    ],
    ids=["one", "one user", "one item", "nothing shared", "everything chosen"],
)
def test_tiny_sets_give_finite_scores(cells):
    model = fsi.Recommender().fit(*np.transpose(cells))
    assert np.isfinite(model.recommend(n=1, exclude_seen=False).scores).all()
    assert np.isfinite(model.recommend_for([0], n=1, exclude_seen=False).scores).all()


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"choice_settings": {"ranks": 3}}, "some of rank, sweeps"),
        ({"choice_settings": 3}, "must be a dict"),
        ({"choice_settings": {"rank": 2.5}}, "'rank'.*whole number"),
        ({"choice_settings": {"penalty": 0}}, "'penalty'.*above 0"),
        ({"choice_settings": {"neighbours": np.nan}}, "'neighbours'.*finite"),
        ({"choice_settings": {"exposure": 500}}, "'exposure'.*at most 1"),
        ({"method": "hard"}, "needs ratings"),
    ],
)
def test_bad_settings_are_named(settings, message):
    with pytest.raises(ValueError, match=message):
        fsi.Recommender(**settings).fit(USERS, ITEMS)
