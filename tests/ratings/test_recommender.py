"""Fitting a Recommender: what it chooses, what it predicts, and what it refuses."""

import datetime as dt
import pickle
import subprocess
import sys
import uuid

import fastsoftimpute as fsi
import numpy as np
import pytest
import scipy.sparse
from fastsoftimpute.selection.report import BaselineWarning
from numpy.testing import assert_allclose, assert_array_equal

from tests.ratings.star_ratings import make_stars, rms, table_of

STARS, TRUTH = make_stars()
USERS, ITEMS = range(TRUTH.shape[0]), range(TRUTH.shape[1])
UNCLIPPED = (-np.inf, np.inf)


@pytest.fixture(scope="module")
def model():
    return fsi.Recommender().fit(*STARS)


def test_a_given_lam_reaches_the_minimum_that_cvxpy_finds():
    cp = pytest.importorskip("cvxpy")
    (users, items, ratings), truth = make_stars(12, 9, share=0.6)
    m, n = truth.shape
    row, col = ((c / c.mean()) ** 0.25 for c in (np.bincount(users), np.bincount(items)))
    z, a, b, mean = cp.Variable((m, n)), cp.Variable(m), cp.Variable(n), cp.Variable()
    errors = ratings - mean - a[users] - b[items] - z[users, items]
    squares = cp.sum_squares(errors) + 5 * (cp.sum_squares(a) + cp.sum_squares(b))
    penalty = cp.normNuc(np.diag(row) @ z @ np.diag(col))
    minimum = cp.Problem(cp.Minimize(squares / 2 + 0.7 * penalty)).solve(solver="CLARABEL")

    model = fsi.Recommender(0.7, tol=1e-7, offset_ridge=5, rating_range=UNCLIPPED).fit(
        users, items, ratings
    )
    assert model.fit_.objective == pytest.approx(minimum, rel=1e-6)
    expected = mean.value + a.value[:, None] + b.value + z.value
    assert_allclose(table_of(model, range(m), range(n)), expected, atol=2e-3)
    assert (model.path_, model.report_.beats_baseline) == (None, None)


def test_automatic_lam_is_nearly_as_good_as_the_best_in_hindsight(model):
    unseen = np.ones(TRUTH.shape, bool)
    unseen[STARS.users, STARS.items] = False
    rivals = [fsi.Recommender(lam).fit(*STARS) for lam in np.geomspace(0.3, 10, 8)]
    ours, *theirs = (rms((table_of(m, USERS, ITEMS) - TRUTH)[unseen]) for m in [model, *rivals])
    assert ours < 1.05 * min(theirs)


def test_the_report_foretells_the_error_on_new_ratings(model):
    report, path = model.report_, model.path_
    unseen = np.ones(TRUTH.shape, bool)
    unseen[STARS.users, STARS.items] = False
    true_error = np.hypot(rms((table_of(model, USERS, ITEMS) - TRUTH)[unseen]), 0.2)
    assert report.heldout_rmse == pytest.approx(true_error, rel=0.1)
    assert report.beats_baseline
    assert report.baseline_rmse == pytest.approx(np.hypot(0.6, 0.2), rel=0.15)
    assert (path.lams[path.best_index], path.best.rank) == (model.lam_, model.rank_)
    assert np.all(np.diff(path.lams) < 0)
    assert rms(np.subtract(*model.heldout_)) == pytest.approx(report.heldout_rmse, rel=0.05)


def test_the_rank_bound_grows_only_while_it_helps():
    stars, _ = make_stars(500, 250, share=0.8, rank=40, noise=0.1)
    assert fsi.Recommender().fit(*stars).rank_ >= 40
    stars, _ = make_stars(500, 250, share=0.8, rank=4, noise=0.1)
    assert 4 <= fsi.Recommender().fit(*stars).rank_ <= 16


@pytest.mark.parametrize("lam", ["auto", 0.5])
def test_a_binding_rank_max_is_reported_without_a_warning(lam):
    model = fsi.Recommender(lam, rank_max=2).fit(*STARS)
    assert (model.rank_, model.report_.rank_bounded) == (2, True)


def test_ratings_without_tastes_are_said_not_to_beat_the_means():
    stars, _ = make_stars(rank=0, noise=1.0)
    with pytest.warns(BaselineWarning, match="does not beat"):
        model = fsi.Recommender().fit(*stars)
    assert model.report_.beats_baseline is False


@pytest.mark.parametrize("method", ["unshrunk", "hard"])
def test_other_methods_recover_low_rank_tastes(method):
    model = fsi.Recommender(tol=1e-3).fit(*STARS)  # the soft fit
    other = fsi.Recommender(method=method).fit(*STARS)
    assert other.fit_.method == method
    errors = [rms(table_of(m, USERS, ITEMS) - TRUTH) for m in (other, model)]
    assert errors[0] < 1.1 * errors[1]


def test_order_threads_and_container_do_not_change_the_model(model):
    expected = table_of(model, USERS, ITEMS)
    reordered = fsi.Recommender(n_threads=3).fit(*(column[::-1].tolist() for column in STARS))
    matrix = scipy.sparse.coo_array((STARS.ratings, (STARS.users, STARS.items)))
    assert_array_equal(table_of(reordered, USERS, ITEMS), expected)
    assert_array_equal(table_of(fsi.Recommender().fit(matrix.tocsc()), USERS, ITEMS), expected)


@pytest.mark.parametrize("factor", [1e-100, 1e100])
def test_the_unit_of_the_ratings_does_not_matter(factor, model):
    scaled = fsi.Recommender().fit(STARS.users, STARS.items, STARS.ratings * factor)
    assert scaled.lam_ / factor == pytest.approx(model.lam_, rel=0.02)
    assert scaled.report_.beats_baseline
    assert rms(table_of(scaled, USERS, ITEMS) / factor - table_of(model, USERS, ITEMS)) < 0.01


@pytest.mark.parametrize(
    "name",
    [
        lambda i: f"{i // 2:03}" if i % 2 else f"a{i}",
        lambda i: 2**40 * i,
        lambda i: (i % 7, str(i)),
        lambda i: uuid.UUID(int=i),
        lambda i: dt.date.fromordinal(1000 + i),
        lambda i: i // 2 if i % 2 else str(i // 2),
    ],
    ids=["text", "large", "tuple", "uuid", "date", "mixed"],
)
def test_ids_of_any_type_are_fitted_and_saved(name, tmp_path):
    def named(ids):
        return [name(int(i)) for i in ids]

    plain = fsi.Recommender(2.0, tol=1e-7).fit(*STARS)
    model = fsi.Recommender(2.0, tol=1e-7).fit(*map(named, STARS[:2]), STARS.ratings)
    model.save(tmp_path / "model")
    loaded = fsi.load(tmp_path / "model")
    assert loaded.fit_.shape == TRUTH.shape
    table = table_of(loaded, named(USERS), named(ITEMS))
    assert_allclose(table, table_of(plain, USERS, ITEMS), atol=2e-3)
    assert loaded.recommend([name(3)], 3).items[0].tolist() == named(plain.recommend(3, 3).items)


def test_007_and_7_are_different_users():
    model = fsi.Recommender(1.0).fit(["007", "7", "007", "7"], list("aabb"), [1, 5, 1, 5])
    assert model.predict("007", "a") < 3 < model.predict("7", "a")


def test_an_unknown_id_gets_the_mean_and_the_known_offset(model):
    fit = model.fit_
    expected = fit.mean + np.array([fit.col_offsets[4], fit.row_offsets[2], 0])
    predicted = model.predict([-1, 2, -1, 2], [4, 999, 999, 4])
    assert_allclose(predicted, [*expected, fit.predict(2, 4)])
    assert model.knows(users=[2, -1]).tolist() == [True, False]
    assert model.knows(items=[999, 4]).tolist() == [False, True]


def test_ids_of_another_type_are_pointed_out():
    model = fsi.Recommender(2.0).fit(STARS.users.astype(str), STARS.items, STARS.ratings)
    with pytest.warns(UserWarning, match="users have ids of type str, so ids of type int"):
        model.predict([1], [1])
    with pytest.warns(UserWarning, match="users have ids of type str, so ids of type int"):
        model.recommend(1)
    with pytest.warns(UserWarning, match="items have ids of type int, so ids of type str"):
        model.add_users("new", ["1", 2], [4.0, 3.0])


def test_predictions_stay_in_the_rating_range():
    stars = STARS._replace(ratings=STARS.ratings.clip(2.5, 3.5))
    table = table_of(fsi.Recommender(0.3).fit(*stars), USERS, ITEMS)
    assert (table.min(), table.max()) == (2.5, 3.5)
    table = table_of(fsi.Recommender(0.3, rating_range=(2.5, 9)).fit(*stars), USERS, ITEMS)
    assert table.min() == 2.5
    assert table.max() > 3.5


def test_predict_pairs_one_id_with_many_and_refuses_other_lengths(model):
    assert_array_equal(model.predict(3, [0, 1]), model.predict([3, 3], [0, 1]))
    assert model.predict([], []).shape == (0,)
    with pytest.raises(ValueError, match="1 users but 2 items"):
        model.predict([3], [0, 1])


@pytest.mark.parametrize("method", ["soft", "unshrunk", "hard"])
@pytest.mark.parametrize(
    "columns",
    [
        (["a"], ["x"], [4]),
        ([1, 1, 1], [1, 2, 3], [1, 2, 3]),
        ([1, 2, 3], [1, 1, 1], [1, 2, 3]),
        ([1, 1, 2, 2, 3], [1, 2, 1, 2, 1], [5, 1, 1, 5, 3]),
        (STARS.users, STARS.items, np.full(len(STARS.users), 7.0)),
    ],
    ids=["one rating", "one user", "one item", "3 x 2", "constant"],
)
def test_degenerate_ratings_give_predictions_in_their_range(columns, method):
    model = fsi.Recommender(feedback="explicit", method=method).fit(*columns)
    table = table_of(model, model.users_, model.items_)
    assert min(columns[2]) <= table.min() <= table.max() <= max(columns[2])


def test_a_sparse_matrix_keeps_its_zeros_and_its_numbering():
    matrix = scipy.sparse.csr_array(([0.0, 4.0, 2.0], ([0, 3, 3], [1, 1, 2])), shape=(5, 4))
    model = fsi.Recommender(1.0).fit(matrix)
    assert (model.n_ratings_, model.rating_range_, model.fit_.shape) == (3, (0, 4), (5, 4))
    huge = scipy.sparse.coo_array(([1.0, 2.0], ([0, 2**40], [5, 2**41])))
    assert fsi.Recommender(1.0).fit(huge).users_.tolist() == [0, 2**40]


def test_a_rating_of_weight_zero_is_not_there():
    weights = (np.arange(len(STARS.users)) >= 100).astype(float)
    spoilt = STARS._replace(ratings=np.where(weights, STARS.ratings, 1e6))
    weighted = fsi.Recommender(2.0, tol=1e-7).fit(*spoilt, weights)
    without = fsi.Recommender(2.0, tol=1e-7).fit(*STARS.take(weights > 0))
    assert weighted.rating_range_ == without.rating_range_
    assert_allclose(table_of(weighted, USERS, ITEMS), table_of(without, USERS, ITEMS), atol=2e-3)


def test_repeated_ratings_are_refused_by_id_or_merged():
    columns = ["ann", "bob", "ann"], ["x", "y", "x"], [1.0, 2.0, 5.0]
    with pytest.raises(ValueError, match=r"user 'ann' rates item 'x' more than once.*duplicates"):
        fsi.Recommender().fit(*columns)
    assert fsi.Recommender(duplicates="mean").fit(*columns).rating_range_ == (2, 3)
    assert fsi.Recommender(duplicates="last").fit(*columns).rating_range_ == (2, 5)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((["a", "b"], ["x", "y"], [1, np.nan]), "rating of item 'y' by user 'b' is nan"),
        ((["a", "b"], ["x", "y"], [np.inf, 1]), "rating of item 'x' by user 'a' is inf"),
        ((["a", "b"], ["x", "y"], [1, 2], [1, -1]), "weight of item 'y' by user 'b'"),
        ((["a", "b"], ["x", "y"], ["good", "bad"]), "ratings must hold real numbers"),
        ((["a", "b"], ["x"], [1, 2]), "equally long"),
        (([], [], []), "no ratings"),
        ((np.ones((3, 3)),), "three columns"),
    ],
)
def test_bad_ratings_are_refused_and_leave_the_model_whole(arguments, message):
    model = fsi.Recommender(2.0).fit(*STARS)
    before = model.predict(*STARS[:2])
    with pytest.raises(ValueError, match=message):
        model.fit(*arguments)
    assert_array_equal(model.predict(*STARS[:2]), before)


@pytest.mark.parametrize(
    "setting",
    [{"lam": 0}, {"method": "x"}, {"rank_max": -1}, {"tol": 0}, {"rating_range": (5, 1)}],
    ids=str,
)
def test_bad_settings_are_named(setting):
    with pytest.raises(ValueError, match=next(iter(setting))):
        fsi.Recommender(**setting).fit(*STARS)


def test_an_unfitted_model_says_so():
    with pytest.raises(ValueError, match="not fitted"):
        fsi.Recommender().predict([1], [1])


@pytest.mark.parametrize("method", ["soft", "unshrunk", "hard"])
def test_a_new_user_with_an_old_users_ratings_gets_the_same_predictions(method):
    model = fsi.Recommender(3.0, method=method, tol=1e-8).fit(*STARS)
    before = table_of(model, USERS, ITEMS)
    copied = STARS.take(STARS.users < 5)
    model.add_users(copied.users + 1000, copied.items, copied.ratings)
    assert_allclose(table_of(model, range(1000, 1005), ITEMS), before[:5], atol=2e-3)
    assert_array_equal(table_of(model, USERS, ITEMS), before)
    assert_array_equal(model.recommend(1003, 5).items, model.recommend(3, 5).items)


def test_a_new_users_unknown_items_are_ignored():
    model = fsi.Recommender(2.0).fit(*STARS)
    model.add_users("ann", [1, 2], [5, 1]).add_users("bob", [1, 999, 2], [5, 3, 1])
    with pytest.warns(UserWarning, match="knows none of the items given for user 'cy'"):
        model.add_users("cy", [999], [5])
    ann, bob, cy, stranger = table_of(model, ["ann", "bob", "cy", "stranger"], ITEMS)
    assert_array_equal(ann, bob)
    assert_allclose(cy, stranger)
    assert ann[1] > stranger[1]
    assert model.users_.tolist() == [*USERS, "ann", "bob", "cy"]


def test_add_users_does_not_overwrite_a_user():
    model = fsi.Recommender(2.0).fit(*STARS).add_users(500, [1], [4])
    for user in (3, 500):
        with pytest.raises(ValueError, match=f"user {user} is already in the model"):
            model.add_users([600, user], [1, 1], [5, 5])
    assert not model.knows(users=600)[0]


def test_refit_reaches_the_fresh_minimum_sooner():
    early = STARS.take((STARS.users != 7) & (STARS.items != 9) & (np.arange(3600) > 50))
    model = fsi.Recommender(2.0, tol=1e-5).fit(*early).add_users(-5, [1], [2]).refit(*STARS)
    fresh = fsi.Recommender(2.0, tol=1e-5).fit(*STARS)
    assert model.fit_.objective == pytest.approx(fresh.fit_.objective, rel=1e-5)
    assert model.fit_.n_iter < fresh.fit_.n_iter
    assert model.users_.tolist() == list(USERS)


def test_refit_rescales_an_automatic_lam_until_the_ratings_double():
    model = fsi.Recommender().fit(*STARS.take(slice(1600)))
    lam = model.lam_
    model.refit(*STARS.take(slice(2500)))
    assert model.path_ is None
    assert model.lam_ == pytest.approx(lam * (2500 / 1600) ** 0.5)
    assert model.refit(*STARS).path_ is not None


@pytest.mark.parametrize("way", ["save", "pickle"])
def test_a_stored_model_can_do_all_that_the_original_can(way, tmp_path):
    original = fsi.Recommender(rank_max=8).fit(*STARS).add_users("ann", [1, 2], [5, 1])
    original.save(tmp_path / "model")
    copy = fsi.load(tmp_path / "model") if way == "save" else pickle.loads(pickle.dumps(original))
    assert (repr(copy), copy.report_) == ("Recommender(rank_max=8)", original.report_)
    assert repr(copy.path_) == repr(original.path_)
    for step in (lambda m: m.add_users("bob", [3], [2]), lambda m: m.refit(*STARS)):
        for got, expected in zip(step(copy).recommend(), step(original).recommend(), strict=True):
            assert_array_equal(got, expected)


def test_a_checkpoint_resumes_to_the_same_model_and_refuses_other_ratings(model, tmp_path):
    fsi.Recommender().fit(*STARS, checkpoint=tmp_path)
    fits = sorted(tmp_path.glob("*.fsi"))
    for file in fits[len(fits) // 2 :]:
        file.unlink()
    resumed = fsi.Recommender().fit(*STARS, checkpoint=tmp_path, resume=True)
    assert_array_equal(table_of(resumed, USERS, ITEMS), table_of(model, USERS, ITEMS))
    with pytest.raises(ValueError, match="another problem"):
        fsi.Recommender().fit(*STARS.take(slice(1, None)), checkpoint=tmp_path, resume=True)


def test_it_does_not_import_scikit_learn():
    program = (
        "import sys, fastsoftimpute as fsi; fsi.Recommender().fit([1, 2], [1, 1], [3, 4]);"
        "print({'sklearn', 'mpi4py'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == "set()"
