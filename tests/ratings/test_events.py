"""What a Recommender takes its input to mean."""

import datetime as dt

import fastsoftimpute as fsi
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from numpy.testing import assert_allclose

from tests.ratings.clubs import ITEMS, SETTINGS, USERS, assert_same_lists, fit_clubs
from tests.ratings.star_ratings import make_stars

STARS, _ = make_stars(60, 30)


def test_no_values_or_equal_ones_are_choices_with_personal_lists():
    model = fsi.Recommender().fit(USERS, ITEMS)
    assert model.feedback_ == "implicit"
    assert np.mean(model.recommend(n=3).items % 3 == model.users_[:, None] % 3) > 0.9
    expected = fit_clubs().recommend()
    assert_same_lists(fit_clubs(np.full(len(USERS), 5)).recommend(), expected)
    matrix = scipy.sparse.csr_array((np.ones(len(USERS), bool), (USERS, ITEMS)))
    assert_same_lists(fsi.Recommender(choice_settings=SETTINGS).fit(matrix).recommend(), expected)


def test_counts_of_zero_or_less_are_no_choices_and_repeats_add_up():
    counts = np.random.default_rng(0).integers(1, 4, len(USERS))
    expected = fit_clubs(counts, feedback="implicit").recommend()
    model = fsi.Recommender(feedback="implicit", choice_settings=SETTINGS)
    assert_same_lists(model.fit(USERS.repeat(counts), ITEMS.repeat(counts)).recommend(), expected)
    best = expected.items[:2, 0]
    model.fit([*USERS, 0, 1], [*ITEMS, *best], [*counts, 0, -2])
    assert_same_lists(model.recommend(), expected)
    model.update_users([0, 1], best, [0, -1])
    assert model.recommend([0, 1]).items[:, 0].tolist() == best.tolist()
    with pytest.raises(ValueError, match="no ratings or choices"):
        model.fit([1, 2], [1, 2], [0, 0])


NOON = dt.datetime(2024, 5, 1, 12)


@pytest.mark.parametrize(
    "times",
    [
        [1700000000, 1600000000, 1],
        [NOON, NOON - dt.timedelta(seconds=1), NOON],
        ["2024-05-01T12:00Z", "2024-05-01T13:00+02:00", "2020-01-01"],
        [dt.date(2024, 1, 2), dt.date(2023, 5, 5), dt.date(2020, 1, 1)],
        pd.Series(pd.to_datetime(["2024-01-02", "2024-01-01", "2020-01-01"], utc=True)),
        np.array([9, 8, 1], "M8[D]"),
    ],
)
def test_the_last_rating_is_the_latest(times):
    model = fsi.Recommender(1.0, duplicates="last")
    assert model.fit([1, 1, 2], list("aab"), [5, 1, 3], times=times).rating_range_ == (3, 5)


@pytest.mark.parametrize(
    ("times", "message"),
    [
        ([NOON, None], "time of item 'b' by user 2"),
        ([pd.Timestamp(NOON), pd.NaT], "time of item 'b' by user 2"),
        (["1/2/24", "2/1/24"], "ISO 8601"),
        ([1], "equally long"),
    ],
)
def test_bad_times_are_named(times, message):
    with pytest.raises(ValueError, match=message):
        fsi.Recommender().fit([1, 2], ["a", "b"], [5, 1], times=times)


def test_a_rating_outside_the_stated_range_is_named():
    model = fsi.Recommender(1.0, rating_range=(1, 5)).fit([1, 2], ["a", "b"], [5, 1])
    for call in model.fit, model.add_users, model.update_users:
        with pytest.raises(ValueError, match=r"item 'b' by user 8 is 44.0; .* from 1 to 5"):
            call([7, 8], ["a", "b"], [4, 44])
    assert model.users_.tolist() == [1, 2]


def test_a_model_of_ratings_needs_them():
    with pytest.raises(ValueError, match="needs its rating"):
        fsi.Recommender(feedback="explicit").fit(USERS, ITEMS)
    with pytest.raises(ValueError, match="needs its rating"):
        fsi.Recommender(1.0).fit(*STARS).update_users(0, [1])


@pytest.mark.parametrize("lam", ["auto", 2.0])
def test_the_unit_of_the_weights_does_not_matter(lam):
    weights, found = np.random.default_rng(0).uniform(0.5, 2, len(STARS.users)), []
    for unit in 1, 1000:
        model = fsi.Recommender(lam, choice_settings=SETTINGS).fit(*STARS, weights * unit)
        model.add_users("ann", [1, 2], [5, 1], [unit, 2 * unit]).update_users("ann", [3], [4])
        found.append(model.predict(np.repeat(model.users_, 30), [*range(30)] * 61))
    assert_allclose(*found, atol=2e-3)


def test_features_that_match_no_id_are_refused():
    with pytest.raises(ValueError, match=r"item_features, such as \['0'\], .* such as \[0\]"):
        fit_clubs(item_features={"item": ["0", "1"], "club": ["a", "b"]})


def test_settings_are_handled_as_in_scikit_learn():
    from sklearn.base import clone

    model = fit_clubs().set_params(rank_max=4)
    for copy in model.clone(), clone(model), fsi.Recommender(**model.get_params()):
        assert repr(copy) == "Recommender(rank_max=4, choice_settings={'rank': 6})"
        assert not hasattr(copy, "fit_")
    with pytest.raises(ValueError, match="'ranks' is no setting"):
        model.set_params(ranks=3)
    with pytest.raises(ValueError, match="feedback must be one of"):
        model.set_params(feedback="clicks").fit(USERS, ITEMS)
