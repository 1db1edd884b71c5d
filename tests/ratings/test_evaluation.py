"""`evaluate`, against counts by hand and scikit-learn's nDCG."""

import fastsoftimpute as fsi
import numpy as np
import pytest
from fastsoftimpute.ratings import evaluation
from fastsoftimpute.ratings.evaluation import evaluate
from sklearn.metrics import ndcg_score

from tests.ratings.clubs import CHOSEN, ITEMS, N_ITEMS, N_USERS, SETTINGS, USERS, fit_clubs
from tests.ratings.star_ratings import make_stars, rms, table_of


@pytest.fixture(scope="module")
def model():
    return fit_clubs()


@pytest.mark.parametrize(("n", "precision"), [(1, 1), (5, 0.2), (10, 0.1), (1000, 0.001)])
def test_one_held_out_item_that_is_ranked_first(model, n, precision):
    found = evaluate(model, [0], model.recommend(0, 1).items, n=n)
    assert (found.precision, found.recall, found.ndcg) == (precision, 1, 1)
    assert found.coverage == min(n, (~CHOSEN[0]).sum()) / N_ITEMS
    assert found.to_dict()["rmse"] is None


@pytest.mark.parametrize("item", [1, 100])
def test_scores_that_all_tie_do_as_well_as_chance(item):
    model = fsi.Recommender(feedback="explicit").fit(range(101), range(101), np.full(101, 3.0))
    found = evaluate(model, [0], [item], n=5)
    assert (found.precision, found.recall) == pytest.approx((1 / 100, 5 / 100))
    assert found.baseline_recall == pytest.approx(5 / 100)


def test_ndcg_agrees_with_scikit_learn(model, monkeypatch):
    monkeypatch.setattr(evaluation, "MOST_PLACES", 100)
    test = (np.random.default_rng(1).random(CHOSEN.shape) < 0.1) & ~CHOSEN
    found, judged = evaluate(model, *np.nonzero(test), n=7), test.any(axis=1)
    ours = table_of(model, range(N_USERS), range(N_ITEMS))
    for scores, ndcg in (ours, found.ndcg), (CHOSEN.sum(axis=0), found.baseline_ndcg):
        scores = np.where(CHOSEN, -1e9, scores)
        assert ndcg == pytest.approx(ndcg_score(test[judged], scores[judged], k=7))
    assert found.n_users == judged.sum()


def test_ratings_are_scored_beside_means_and_only_liked_items_count():
    stars, _ = make_stars(60, 30)
    train, test = stars.take(slice(600)), stars.take(slice(600, None))
    model, means = (fsi.Recommender(1.0, rank_max=rank).fit(*train) for rank in (None, 0))
    found = evaluate(model, *test)
    assert found.rmse == pytest.approx(rms(model.predict(*test[:2]) - test.ratings))
    assert found.baseline_rmse == pytest.approx(rms(means.predict(*test[:2]) - test.ratings), 1e-3)
    assert found.liked == pytest.approx(np.median(train.ratings), abs=0.01)
    liked = test.take(test.ratings >= found.liked)
    assert found.ndcg == evaluate(model, liked.users, liked.items).ndcg
    assert all(word in str(found) for word in ("RMSE", "nDCG at 10", "most popular"))


def test_unknown_items_are_misses_and_seen_ones_are_left_out(model):
    best, seen = model.recommend(0, 1).items[0], ITEMS[0]
    found = evaluate(model, [0, 0, 0], [best, seen, 999])
    assert (found.recall, found.n_seen, found.n_unknown_items) == (0.5, 1, 1)
    with pytest.warns(UserWarning, match="already holds 100%"):
        assert np.isnan(evaluate(model, USERS, ITEMS).recall)


def test_an_unfitted_model_is_fitted_to_the_past_and_tested_on_the_future():
    model = fsi.Recommender(choice_settings=SETTINGS)
    times = np.random.default_rng(0).permutation(len(USERS)) // 10
    past = times <= np.quantile(times, 0.8, method="lower")
    expected = evaluate(model.clone().fit(USERS[past], ITEMS[past]), USERS[~past], ITEMS[~past])
    found = evaluate(model, USERS, ITEMS, times=times)
    assert found.to_dict() == expected.to_dict() | {"split": "the latest 20%"}
    assert not hasattr(model, "fit_")
    with pytest.raises(ValueError, match="too few distinct times"):
        evaluate(model, USERS, ITEMS, times=0 * times)


def test_a_random_split_keeps_a_repeated_pair_on_one_side():
    found = evaluate(fsi.Recommender(choice_settings=SETTINGS), USERS.repeat(3), ITEMS.repeat(3))
    assert found.n_seen == 0
    assert found.n_events == pytest.approx(len(USERS) / 5, rel=0.25)
    assert found.ndcg > 2 * found.baseline_ndcg
