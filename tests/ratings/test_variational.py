"""Ratings whose factors have a prior mean: from who rated what, and from features."""

import datetime
from functools import cache

import fastsoftimpute as fsi
import numpy as np
import pandas as pd
import polars as pl
import pytest
from fastsoftimpute.ratings import folds, variational
from fastsoftimpute.ratings.features import Encoder, FeatureTable
from numpy.testing import assert_allclose, assert_array_equal

from tests.ratings.star_ratings import rms, table_of

M, N = 500, 160
_rng = np.random.default_rng(0)
AGES, YEARS = _rng.uniform(18, 70, M), _rng.integers(1950, 2020, N)
GENRES = _rng.random((N, 3)) < 0.4
_tastes = _rng.normal(size=(M, 3)) * 0.5 + np.outer(AGES - 44, [0.05, 0, -0.03])
TRUTH = 3 + _tastes @ (GENRES - 0.4).T + (1985 - YEARS) / 50 + _rng.normal(0, 0.2, (M, 1))
# People rate what they expect to like.
RATED = _rng.random((M, N)) < 0.3 / (1 + np.exp(-2 * (TRUTH - 3)))
RATED[-40:], RATED[:, -20:] = False, False
USERS, ITEMS = np.nonzero(RATED)
STARS = TRUTH[RATED] + _rng.normal(0, 0.7, len(USERS))
_lists = ["|".join(np.array(["Comedy", "Drama", "War"])[row]) for row in GENRES]
FEATURES = {
    "user_features": pd.DataFrame({"user": range(M), "age": AGES}),
    "item_features": pd.DataFrame({"item": range(N), "year": YEARS, "genres": _lists}),
}
OLD, NEW_USERS, NEW_ITEMS = np.s_[:-40, :-20], np.s_[-40:, :-20], np.s_[:-40, -20:]


@pytest.fixture(autouse=True)
def _few_folds(monkeypatch):
    monkeypatch.setattr(folds, "LEAST_HELD_OUT", 1)


@cache
def fitted(features=False, lam="auto"):
    return fsi.Recommender(lam).fit(USERS, ITEMS, STARS, **(FEATURES if features else {}))


def error(model, cells=OLD):
    return rms((table_of(model, range(M), range(N)) - TRUTH)[cells])


def test_who_rated_what_lowers_the_error_below_the_nuclear_norms():
    model = fitted()
    assert model.fit_.method == "variational"
    assert error(model) < 0.9 * error(fitted(lam=model.lam_))
    assert model.report_.heldout_rmse == pytest.approx(np.hypot(0.7, error(model)), rel=0.05)


def test_clean_ratings_get_sweeps_for_as_long_as_they_gain(monkeypatch):
    rng = np.random.default_rng(3)
    truth = rng.normal(size=(600, 4)) @ rng.normal(size=(4, 600))
    users, items = np.nonzero(rng.random(truth.shape) < 0.05)
    values = truth[users, items] + rng.normal(0, 0.01, len(users))
    cells, expected = np.indices(truth.shape).reshape(2, -1), truth.clip(values.min(), values.max())

    def error():
        return rms(fsi.Recommender().fit(users, items, values).predict(*cells) - expected.ravel())

    settled = error()
    monkeypatch.setattr(variational, "MOST_ROUNDS", 2)
    assert settled < 0.9 * error()


def test_the_fit_holds_the_same_predictions_in_orthonormal_form():
    model = fitted()
    fit = model.fit_
    table = table_of(model, model.users_, model.items_)
    assert_allclose(fit.to_dense().clip(*model.rating_range_), table, atol=1e-6)
    assert_allclose(fit.u.T @ fit.u, np.eye(fit.rank), atol=1e-6)
    assert_allclose(fit.v.T @ fit.v, np.eye(fit.rank), atol=1e-6)
    assert_allclose(model.predict(-1, model.items_), fit.mean + fit.col_offsets)
    assert_allclose(model.predict(model.users_, -1), fit.mean + fit.row_offsets)


def test_the_same_ratings_give_a_new_user_the_same_predictions():
    model = fitted().clone().fit(USERS, ITEMS, STARS)
    model.add_users(-1, ITEMS[USERS == 3], STARS[USERS == 3])
    assert_array_equal(model.predict(-1, model.items_), model.predict(3, model.items_))


def test_ratings_in_other_units_give_the_same_model():
    model = fsi.Recommender(n_threads=3).fit(USERS, ITEMS, 1e6 + 100 * STARS)
    # Rounding can change where the rough solves on the way stop.
    assert rms((model.predict(USERS, ITEMS) - 1e6) / 100 - fitted().predict(USERS, ITEMS)) < 0.005


@pytest.mark.parametrize("lam", ["auto", 6.0])
def test_an_explanation_says_how_a_rating_moves_the_prediction(lam):
    model = fitted(lam=lam).clone().fit(USERS, ITEMS, STARS)
    items, stars = ITEMS[USERS == 3], STARS[USERS == 3]

    def state():
        why = model.explain(3, 5, n=N, by="rating")
        return np.array([model.predict(3, 5)[0], why.scores[why.items == items[0]][0]])

    model.update_users(3, items, stars, replace=True)  # a fit solves a user only to its tolerance
    before = state()
    model.update_users(3, items, stars + (items == items[0]), replace=True)
    moved, explained = state() - before
    assert abs(moved) > 1e-3
    assert explained == pytest.approx(moved, abs=1e-5)


def test_a_stranger_is_taken_for_one_of_the_items_raters():
    rng = np.random.default_rng(0)
    fans = rng.random((600, 1)) < 0.5
    likes = np.where(np.arange(60) < 30, fans, True)  # only fans like the first thirty
    users, items = np.nonzero(rng.random(likes.shape) < np.where(likes, 0.4, 0.08))
    stars = 2 + 2 * likes[users, items] + rng.normal(0, 0.5, len(users))
    model = fsi.Recommender().fit(users, items, stars)
    # The average user would give them 3.
    assert model.predict(-1, range(30)).mean() == pytest.approx(stars[items < 30].mean(), abs=0.1)
    assert rms(table_of(model, range(600), range(60)) - (2 + 2 * likes)) < 0.3


def test_lists_hold_items_that_are_both_chosen_and_liked():
    model = fitted()
    worth = 1 / (1 + np.exp(-2 * (TRUTH - 3))) * (STARS.mean() < TRUTH)
    popular = np.argsort(-np.where(RATED, -1, RATED.sum(0)), axis=1)[model.users_, :10]
    ours, theirs = (
        worth[model.users_[:, None], x].mean() for x in (model.recommend().items, popular)
    )
    assert ours > 1.25 * theirs


@pytest.mark.parametrize("lam", ["auto", 6.0])
def test_features_predict_for_those_who_have_no_ratings(lam):
    with_features, without = fitted(True, lam), fitted(False, lam)
    assert error(with_features, NEW_ITEMS) < 0.8 * error(without, NEW_ITEMS)
    # Age leaves most of a user's taste open: the true model would have an error of 0.47.
    assert error(with_features, NEW_USERS) < (0.85 if lam == "auto" else 0.95) * error(
        without, NEW_USERS
    )
    assert error(with_features) < (0.9 if lam == "auto" else 1.001) * error(without)


@pytest.mark.parametrize("lam", ["auto", 6.0])
def test_an_item_added_later_gets_what_its_features_gave_in_the_fit(lam):
    model = fsi.Recommender(lam).fit(USERS, ITEMS, STARS, **FEATURES)
    model.add_items(item_features=FEATURES["item_features"][-1:].assign(item=-1))
    assert_allclose(model.predict(range(M), -1), model.predict(range(M), N - 1), atol=1e-4)


@pytest.mark.parametrize("lam", ["auto", 6.0])
def test_an_item_added_later_learns_from_its_ratings(lam):
    model, users = fsi.Recommender(lam).fit(USERS, ITEMS, STARS), np.arange(M - 40)
    model.add_items(users[:150], N - 1, TRUTH[:150, -1])
    errors = [rms(model.predict(users[150:], item) - TRUTH[150:-40, -1]) for item in (N - 1, -1)]
    assert errors[0] < 0.75 * errors[1]


def test_features_that_are_noise_change_little():
    def noise(size):
        rng = np.random.default_rng(size)
        labels = [f"k{k}" for k in rng.integers(size // 3, size=size)]
        return {"id": range(size), "x": rng.normal(size=size), "label": labels}

    model = fsi.Recommender().fit(
        USERS, ITEMS, STARS, user_features=noise(M), item_features=noise(N)
    )
    assert error(model) < 1.02 * error(fitted())
    ours, plain = (each.recommend(fitted().users_).items for each in (model, fitted()))
    assert np.mean([len(set(a) & set(b)) for a, b in zip(ours, plain, strict=True)]) > 8
    assert len(np.unique(ours)) >= 0.9 * len(np.unique(plain))


def encoded(frame):
    table = FeatureTable.of(frame)
    return Encoder.of(table).encode(table, np.arange(5), "features")


def test_every_container_and_spelling_encodes_alike():
    days = [datetime.date(2000 + k, 1, 1) for k in range(3)]
    columns = {
        "id": [2, 1, 0, 3],
        "x": [1.0, 5.0, None, 2.0],
        "tags": [["a", "b"], ["a"], [], ["b"]],
        "day": [*days, None],
        "flag": [True, False, True, False],
    }
    expected = encoded(columns)
    assert np.linalg.matrix_rank(expected) == 4
    assert not expected[4].any()
    as_text = columns | {"x": ["1", " 5.0", "", "2"], "tags": ["b| a", "a", None, "b|b"]}
    typed = pd.DataFrame(columns).astype({"x": "Float64", "day": "datetime64[ns]"})
    for frame in pl.DataFrame(columns), pd.DataFrame(columns), typed, as_text:
        assert_allclose(encoded(frame), expected)


def test_a_wild_value_and_a_word_among_numbers_spoil_nothing():
    x = np.random.default_rng(0).normal(size=300)
    table = FeatureTable.of({"id": range(302), "x": [*x, 1e12, "unknown"]})
    rows = Encoder.of(table).encode(table, np.arange(302), "features")
    assert np.corrcoef(rows[:300, 0], x)[0, 1] > 0.99
    assert np.abs(rows).max() <= 1.5
    assert not rows[-1].any()


@pytest.mark.parametrize(
    ("frame", "message"),
    [
        ({"id": [1, 1], "x": [1, 2]}, "1 is repeated"),
        ({"id": [1, 2]}, "at least one more"),
        ({"id": [1, 2], "x": [1]}, "equal lengths"),
        (np.ones((3, 2)), "data frame"),
    ],
)
def test_bad_features_are_named(frame, message):
    with pytest.raises(ValueError, match=message):
        fsi.Recommender().fit(USERS, ITEMS, STARS, item_features=frame)
