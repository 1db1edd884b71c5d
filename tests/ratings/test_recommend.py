"""Top-n lists, against a full sort of every prediction."""

import tracemalloc

import fastsoftimpute as fsi
import numpy as np
import pytest
from fastsoftimpute.ratings import lists
from numpy.testing import assert_allclose, assert_array_equal

from tests.ratings.star_ratings import make_stars, table_of

STARS, TRUTH = make_stars()


@pytest.fixture(scope="module")
def model():
    return fsi.Recommender(2.0, rating_range=(-99, 99)).fit(*STARS)


@pytest.mark.parametrize("block_users", [1, 7, 2**13])
def test_lists_are_the_best_unseen_predictions(model, block_users, monkeypatch):
    monkeypatch.setattr(lists, "BLOCK_USERS", block_users)
    users = [*range(149, -1, -1), 3, -1]  # with a repeat and a stranger
    table = table_of(model, users, range(60))
    for row, user in zip(table, users, strict=True):
        row[STARS.items[STARS.users == user]] = -np.inf
    items, scores = model.recommend(users, 10, by="rating")
    assert_array_equal(items, np.argsort(-table)[:, :10])
    assert_allclose(scores, -np.sort(-table)[:, :10])


def test_clipped_scores_keep_the_order_of_the_unclipped():
    stars = STARS._replace(ratings=STARS.ratings.clip(2.5, 3))
    free = fsi.Recommender(0.3, rating_range=(-99, 99)).fit(*stars).recommend(by="rating")
    items, scores = fsi.Recommender(0.3).fit(*stars).recommend(by="rating")
    assert free.scores.max() > 3
    assert_array_equal(items, free.items)
    assert_array_equal(scores, free.scores.clip(2.5, 3))


def test_shapes(model):
    assert model.recommend(3).items.shape == (10,)
    assert model.recommend([3]).scores.shape == (1, 10)
    assert model.recommend([], 4).items.shape == (0, 4)
    assert model.recommend(n=0).items.shape == (150, 0)
    with pytest.raises(ValueError, match="n must be at least 0"):
        model.recommend(n=-1)


def test_a_list_that_runs_out_ends_in_none(model):
    unseen = set(range(60)) - set(STARS.items[STARS.users == 3])
    items, scores = model.recommend(3, 10**12)
    assert set(items[: len(unseen)]) == unseen
    assert items[len(unseen) :].tolist() == [None] * (60 - len(unseen))
    assert np.isnan(scores).sum() == 60 - len(unseen)


def test_candidates_can_be_narrowed(model):
    items = model.recommend(3, 3, "rating", among=[5, 9, 999, 20], exclude_seen=False).items
    assert items.tolist() == sorted([5, 9, 20], key=lambda item: -model.predict(3, item)[0])
    counts = np.bincount(STARS.items)
    assert set(model.recommend(-1, 60, min_ratings=62).items) == {None, *np.where(counts >= 62)[0]}


def test_popularity_changes_the_order_and_not_the_scores(model):
    predicted = model.predict(3, range(60))
    order = np.argsort(-(predicted + 4 * np.log2(np.bincount(STARS.items))))[:10]
    items, scores = model.recommend(3, popularity=4, exclude_seen=False)
    assert_array_equal(items, order)
    assert_allclose(scores, predicted[order])


def test_items_with_a_few_perfect_ratings_do_not_swamp_the_lists():
    rng = np.random.default_rng(0)
    stars = STARS._replace(ratings=STARS.ratings.clip(1, 5))
    rare = np.repeat(np.arange(100, 400), 2)
    raters = np.concatenate([rng.choice(150, 2, replace=False) for _ in range(300)])
    extra = raters, rare, rng.choice([1.0, 3.0, 5.0], len(rare))
    model = fsi.Recommender().fit(*map(np.concatenate, zip(stars, extra, strict=True)))
    assert (model.recommend(n=5, by="rating").items < 100).all()
    assert (model.recommend(n=5, by="rating", min_ratings=1).items >= 100).any()

    items, scores = model.recommend([3, -1], 70, "rating")  # more than the 60 others can fill
    assert (items < 100).sum(axis=1).tolist() == [60 - np.sum(STARS.users == 3), 60]
    assert_allclose(scores[0], model.predict(3, items[0]))
    assert (np.diff(scores) <= 0).all()


def test_memory_is_bounded_for_many_users_and_items():
    size, rng = 100_000, np.random.default_rng(0)
    users = np.tile(np.arange(size), 2)
    items = np.concatenate([np.arange(5, size + 5), np.arange(size) % 5])
    ratings = np.where(items < 5, 5.0, rng.integers(1, 5, len(users)))
    model = fsi.Recommender(1.0, rank_max=0).fit(users, items, ratings)
    asked = np.arange(0, size, 50)  # all their scores would take 1.6 GB
    tracemalloc.start()
    found = model.recommend(asked + asked // 50 % 5, 10, "rating").items
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 100e6
    assert not (found == (asked // 50 % 5)[:, None]).any()
    assert (found[:, :4] < 5).all()
