"""Default lists, visitors, similar items and explanations."""

import fastsoftimpute as fsi
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from tests.ratings.clubs import (
    CHOSEN,
    ITEM_FEATURES,
    ITEMS,
    N_ITEMS,
    N_USERS,
    SETTINGS,
    USER_FEATURES,
    USERS,
    assert_same_lists,
    fit_clubs,
)
from tests.ratings.star_ratings import table_of

# Everyone likes the even items.
STARS = np.where(ITEMS % 2, 2.0, 4.0) + np.random.default_rng(0).normal(0, 0.3, len(ITEMS))
pytestmark = pytest.mark.filterwarnings("ignore::fastsoftimpute.BaselineWarning")


@pytest.fixture(scope="module")
def choices():
    return fit_clubs()


@pytest.fixture(scope="module")
def ratings():
    return fit_clubs(STARS)


def test_lists_of_choices_are_the_best_unseen_scores_alone_or_in_a_batch(choices):
    table = np.where(CHOSEN, -np.inf, table_of(choices, range(N_USERS), range(N_ITEMS)))
    items, scores = choices.recommend(n=5)
    assert_array_equal(items, np.argsort(-table)[:, :5])
    assert_allclose(scores, -np.sort(-table)[:, :5], rtol=1e-5)
    assert_array_equal(choices.recommend(7, 5), (items[7], scores[7]))


def test_default_lists_hold_what_is_both_chosen_and_liked(ratings):
    items = ratings.recommend(n=2).items
    in_club = items % 3 == ratings.users_[:, None] % 3
    assert np.mean(in_club & (items % 2 == 0)) > 0.8
    by_rating = ratings.recommend(4, 5, by="rating")
    assert_allclose(by_rating.scores, ratings.predict(4, by_rating.items))


def test_an_unknown_user_or_an_empty_visit_gets_the_most_popular_items(choices):
    items = choices.recommend(-1, 5).items
    assert_array_equal(np.bincount(ITEMS)[items], -np.sort(-np.bincount(ITEMS))[:5])
    assert_array_equal(choices.recommend_for([], n=5).items, items)
    with pytest.warns(UserWarning, match="knows none of the items") as caught:
        assert_array_equal(choices.recommend_for([999], n=5).items, items)
    assert caught[0].filename == __file__


def test_items_are_excluded_for_all_or_for_each(choices):
    (a, b, c, _), (d, e, f, _) = choices.recommend([0, 1], 4).items.tolist()
    for exclude in [[a, 999], [e, None]], {0: [a], 1: e, 5: [b]}, [a, e], ({a}, np.array([e])):
        assert choices.recommend([0, 1], 2, exclude=exclude).items.tolist() == [[b, c], [d, f]]
    assert choices.recommend(0, 2, exclude=a).items.tolist() == [b, c]
    assert choices.recommend(0, 2, exclude=[]).items.tolist() == [a, b]
    with pytest.raises(ValueError, match="1 lists, but 2"):
        choices.recommend([0, 1], exclude=[[a]])


def test_among_ranks_a_rarely_rated_item_like_any_other():
    model = fsi.Recommender(2.0).fit([*USERS, 1, 2], [*ITEMS, 99, 99], [*STARS, 5, 5])
    odd = [j for j in range(1, N_ITEMS, 2) if not CHOSEN[0, j]]
    assert 99 not in model.recommend(0, 30, by="rating").items
    assert model.recommend(0, 1, by="rating", among=[*odd, 99]).items.tolist() == [99]


@pytest.mark.parametrize("values", [(), (STARS,)], ids=["choices", "ratings"])
def test_a_visitor_gets_the_list_of_an_added_user_and_changes_nothing(values):
    model, visit = fit_clubs(*values), ([0, 3, 6], [5, 2, 4] if values else None)
    found = model.recommend_for(*visit, n=5, exclude=[12])
    assert len(model.users_) == N_USERS
    assert_same_lists(found, model.add_users("ann", *visit).recommend("ann", 5, exclude=[12]))
    assert (found.items[:3] % 3 == 0).all()


def test_a_visitor_needs_no_ratings(ratings):
    assert (ratings.recommend_for([1, 4, 7, 7], n=3).items % 3 == 1).all()


def test_a_visitors_features_shape_the_list():
    model = fit_clubs(user_features=USER_FEATURES, item_features=ITEM_FEATURES)
    assert (model.recommend_for([], features={"club": "c"}).items % 3 == 2).all()


@pytest.mark.parametrize("name", ["choices", "ratings"])
def test_similar_items_are_of_the_same_club_and_never_the_item(name, request):
    items, scores = request.getfixturevalue(name).similar_items(n=5)
    own = np.arange(N_ITEMS)[:, None]
    assert np.mean(items % 3 == own % 3) > 0.95
    assert not (items == own).any()
    assert (np.diff(scores) <= 0).all()


def test_similarity_is_the_cosine_of_the_factors(choices):
    factors = choices.item_factors_
    cosines = factors @ factors[4] / np.linalg.norm(factors, axis=1) / np.linalg.norm(factors[4])
    order = np.argsort(-cosines)[1:]
    items, scores = choices.similar_items(4, 999)
    assert_array_equal(items, order)
    assert_allclose(scores, cosines[order], atol=1e-6)
    assert choices.similar_items(4, 1, exclude=order[:2]).items.tolist() == [order[2]]
    with pytest.warns(UserWarning, match="does not know item 999"):
        assert choices.similar_items([999, 4], 1).items.tolist() == [[None], [order[0]]]


def test_the_factors_give_the_low_rank_term():
    model = fsi.Recommender(0.5).fit(USERS, ITEMS, STARS)
    fit = model.fit_
    assert fit.rank > 0
    assert_allclose(model.user_factors_ @ model.item_factors_.T, fit.u * fit.d @ fit.v.T, atol=1e-9)


def test_an_explanation_shares_the_score_among_the_users_own_items():
    model = fsi.Recommender(choice_settings=SETTINGS | {"popularity": 0}).fit(USERS, ITEMS)
    model.add_users("ann", [0, 3, 1, 4])
    items, parts = model.explain("ann", 6)
    assert (sorted(items[:2]), sorted(items[2:])) == ([0, 3], [1, 4])
    assert parts.sum() == pytest.approx(model.predict("ann", 6)[0], abs=2e-3)
    assert model.explain("ann", 7, n=1).items[0] in (1, 4)
    with pytest.raises(ValueError, match="item 999 is not in the model"):
        model.explain("ann", 999)


@pytest.mark.parametrize("options", [{"by": "rating"}, {"popularity": 1}, {"by": "fame"}], ids=str)
def test_an_order_that_choices_lack_is_refused(choices, options):
    with pytest.raises(ValueError, match=next(iter(options))):
        choices.recommend(0, **options)
