"""Changing a fitted Recommender."""

import copy
import pickle
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import fastsoftimpute as fsi
import numpy as np
import pytest
from fastsoftimpute.ratings.profiles import Profiles
from fastsoftimpute.ratings.users import Layer, Users
from numpy.testing import assert_allclose, assert_array_equal

from tests.ratings.clubs import (
    ITEM_FEATURES,
    ITEMS,
    N_ITEMS,
    N_USERS,
    USER_FEATURES,
    USERS,
    assert_same_lists,
    fit_clubs,
)
from tests.ratings.star_ratings import make_stars, table_of

STARS, _ = make_stars(60, 30)


@pytest.fixture
def model():
    return fsi.Recommender(2.0).fit(*STARS)


def profiles_of(histories):
    """Return users whose vector is the sum of their history."""
    counts = [len(items) for items in histories.values()]
    return Profiles(
        np.array(list(histories), np.int64),
        np.array([float(sum(items)) for items in histories.values()]).reshape(-1, 1),
        np.cumsum([0, *counts]),
        np.array([item for items in histories.values() for item in items], np.int32),
    )


@pytest.mark.parametrize("seed", range(5))
def test_layers_of_changes_act_as_a_dictionary_and_old_ones_stay_as_they_were(seed):
    rng = np.random.default_rng(seed)
    expected = {user: [user] for user in range(20)}
    users, past = Users(profiles_of(expected)), []
    for _ in range(60):
        ids = rng.choice(300, rng.choice([1, 2, 150]), replace=False).tolist()
        change = {user: rng.integers(99, size=rng.integers(4)).tolist() for user in ids}
        users = users.updated(profiles_of(change), remove := rng.random() < 0.3)
        expected = {u: x for u, x in (expected | change).items() if not (remove and u in change)}
        past.append((users, expected))
    for users, expected in past:
        assert sorted(users.ids) == sorted(expected)
        reference = profiles_of({user: expected[user] for user in users.ids.tolist()})
        for found in users.get(np.append(users.ids, 999)), Profiles.concatenate(users.settled()):
            for name in "ids", "vectors", "starts", "seen":
                assert_array_equal(getattr(found, name), getattr(reference, name))


def test_adding_users_one_by_one_copies_each_only_a_few_times(monkeypatch):
    copied, under = [], Layer.under
    monkeypatch.setattr(Layer, "under", lambda a, b: copied.append(a.size + b.size) or under(a, b))
    users = Users(profiles_of({-1: []}))
    for user in range(3000):
        users = users.updated(profiles_of({user: []}))
    assert len(users.changes) <= 4
    assert sum(copied) / 2 < 3000 * 40  # one list that grows would copy each 1,500 times


def test_an_update_gives_what_the_whole_history_gives(model):
    others = table_of(model, range(1, 60), range(30))
    own = STARS.take(STARS.users == 0)
    new = min(set(range(30)) - set(own.items))
    model.update_users(0, [own.items[0], new], [1.0, 5.0])
    model.add_users("twin", [*own.items, new], [1.0, *own.ratings[1:], 5.0])
    assert_same_lists(model.recommend(0), model.recommend("twin"))
    assert_array_equal(table_of(model, range(1, 60), range(30)), others)

    model.update_users([0, "new"], [3, 3], [2.0, 2.0], replace=True)
    assert_same_lists(model.recommend(0, 30), model.recommend("new", 30))
    assert model.users_.tolist() == [*range(60), "twin", "new"]
    assert model.user_factors_.shape == (62, model.rank_)


def test_counts_of_an_update_add_up():
    model = fit_clubs(1 + ITEMS % 4, feedback="implicit").update_users("ann", [0, 1], [2, 1])
    model.update_users("ann", [0, 0, 4])
    assert_same_lists(model.recommend("ann"), model.recommend_for([0, 1, 4], [4, 1, 1]))


def test_the_value_that_marked_every_choice_counts_as_one_later():
    marked, plain = fit_clubs(np.full(len(USERS), 5)), fit_clubs()
    assert_same_lists(marked.recommend_for([0, 1], [5, 15]), plain.recommend_for([0, 1, 1, 1]))


def test_new_items_are_served_from_their_events_or_their_features(tmp_path):
    model = fit_clubs(item_features=ITEM_FEATURES)
    before = model.recommend(0)  # which also makes the sketch that the new items lack
    model.add_items([*range(0, 45, 3), 999], "heard of")
    model.add_items(item_features={"item": [0, "described"], "club": ["a", "b"]})
    model.save(tmp_path / "model")
    for each in model, fsi.load(tmp_path / "model"):
        assert each.items_.tolist() == [*range(N_ITEMS), "heard of", "described"]
        assert_same_lists(
            each.recommend(0, exclude=["described"]), before
        )  # user 0 has heard of it
        assert "heard of" in each.recommend(60, 12).items
        assert "described" in each.recommend(1, 12).items
        for item, club in ("heard of", 0), ("described", 1):
            assert (each.similar_items(item, 3).items % 3 == club).all()
    with pytest.raises(ValueError, match="item 'described' is already in the model"):
        model.add_items([1], ["described"])
    with pytest.warns(UserWarning, match="none of the users given for item 'lost'"):
        model.add_items([999], ["lost"])


def test_a_new_items_ratings_are_learnt(model):
    original = STARS.take(STARS.items == 4)
    model.add_items(original.users, 99, original.ratings)
    assert_allclose(model.predict(range(60), 99), model.predict(range(60), 4), atol=0.05)


def test_copies_that_gain_different_items_stay_apart(model):
    other = copy.copy(model)
    model.add_items([0], [100], [5])
    other.add_items([1], [200], [1])
    assert (model.items_[30:].tolist(), other.items_[30:].tolist()) == ([100], [200])
    assert not other.knows(items=100)[0]


def test_users_with_features_and_no_events_are_served():
    more = {"user": [*USER_FEATURES["user"], 500], "club": [*USER_FEATURES["club"], "b"]}
    model = fit_clubs(user_features=more).add_users(
        user_features={"id": [0, 501], "club": list("cc")}
    )
    assert (model.recommend([0, 500, 501], 4).items % 3 == [[0], [1], [2]]).all()
    model.update_users(user_features={"id": [501], "club": ["a"]})
    assert (model.recommend(501, 4).items % 3 == 0).all()
    with pytest.raises(ValueError, match="fitted with user_features, so refit needs them"):
        model.refit(USERS, ITEMS)
    with pytest.raises(ValueError, match="fitted without item_features"):
        model.add_items(item_features=ITEM_FEATURES)


def test_a_removed_user_leaves_no_trace(tmp_path):
    names = np.array([f"person{user:02}" for user in STARS.users])
    model = fsi.Recommender(tol=1e-3).fit(names, STARS.items, STARS.ratings)
    model.update_users(["person07", "person99"], [1, 1], [4.0, 4.0])
    traces = [b"person07", b"person99", model.fit_.u[7].tobytes(), model.user_factors_[7].tobytes()]
    rest, before = np.delete(model.users_, [7, 60]), model.recommend("person08")
    model.remove_users(["person07", "person99"]).save(tmp_path / "model")
    for contents in (tmp_path / "model").read_bytes(), pickle.dumps(model):
        assert b"person08" in contents
        assert not any(trace in contents for trace in traces)
    for each in model, fsi.load(tmp_path / "model"):
        assert_array_equal(each.users_, rest)
        assert each.fit_.shape == each.path_.best.shape == (59, 30)
        assert_same_lists(each.recommend("person08"), before)
        assert_same_lists(each.recommend("person07"), each.recommend("stranger"))
    with pytest.warns(UserWarning, match="no user 'person07' to remove"):
        model.remove_users("person07")


def test_refit_with_only_the_latest_events_is_refused(model):
    for today in STARS.take(STARS.users == 3), STARS._replace(items=STARS.items + 30):
        with pytest.raises(ValueError, match="update_users"):
            model.refit(*today)
    assert len(model.users_) == 60


def test_readers_see_whole_models_and_writers_lose_nothing():
    model, done = fit_clubs(), threading.Event()

    def read():
        while not done.wait(1e-3):
            items, scores = model.recommend([0, 1000], 5)
            assert len(set(items[0])) == 5
            assert (np.diff(scores) <= 0).all()
            assert model.similar_items(0, 2).items.shape == (2,)

    def write(k):
        model.add_users(1000 + k, [0, 3]).update_users("shared", [k % N_ITEMS])
        model.add_items([1000 + k], [100 + k])

    with ThreadPoolExecutor(8) as pool:
        readers = [pool.submit(read) for _ in range(2)]
        try:
            list(pool.map(write, range(60)))
        finally:
            done.set()
        for reader in readers:
            reader.result()
    assert (len(model.users_), len(model.items_)) == (N_USERS + 61, N_ITEMS + 60)
    assert sorted(model.explain("shared", 0, 999).items) == list(range(N_ITEMS))


def test_a_user_added_during_a_refit_is_kept(model, monkeypatch):
    from fastsoftimpute.ratings.trainer import Trainer

    adding = threading.Thread(target=model.add_users, args=("ann", [1], [4.0]))
    train = Trainer.fit

    def train_while_adding(*arguments):
        adding.start()
        assert model.recommend(0).items.shape == (10,)
        return train(*arguments)

    monkeypatch.setattr(Trainer, "fit", train_while_adding)
    model.refit(*STARS)
    adding.join()
    assert model.knows(users="ann")[0]


def test_a_model_of_format_1_says_what_it_did_not_keep(tmp_path):
    model = fsi.load(Path(__file__).parents[1] / "saved_models/format-1/recommender.fsi")
    model.save(tmp_path / "model")
    for each in model, fsi.load(tmp_path / "model"):
        for call in (
            lambda m: m.update_users("u1", [100], [3.0]),
            lambda m: m.explain("u1", 100),
            lambda m: m.recommend_for([100]),
        ):
            with pytest.raises(ValueError, match="format 1"):
                call(each)
        each.update_users("u1", [100], [3.0], replace=True).update_users("u1", [101], [4.0])
        assert_same_lists(each.recommend("u1", 4), each.recommend_for([100, 101], [3, 4], 4))
        assert sorted(each.explain("u1", 102).items) == [100, 101]
        assert each.similar_items(100, 2).items.shape == (2,)
        assert each.add_items(["u2"], [200], [1.0]).remove_users("007").knows(items=200)[0]
