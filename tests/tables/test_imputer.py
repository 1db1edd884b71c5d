"""SoftImputer's answers, and its place in scikit-learn."""

import gc
import pickle
import tracemalloc

import fastsoftimpute as fsi
import numpy as np
import pandas as pd
import pytest
from fastsoftimpute.tables.folds import hidden_cells
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import check_estimator

METHODS = ["soft", "unshrunk", "hard", "auto"]


def problem(m=150, n=12, noise=0.3, seed=0):
    """Return a table of rank 2 plus noise, and a copy with gaps."""
    rng = np.random.default_rng(seed)
    truth = rng.normal(size=(m, 2)) @ rng.normal(size=(2, n)) + noise * rng.normal(size=(m, n))
    return truth, np.where(rng.random((m, n)) < 0.2, np.nan, truth)


def error(filled, truth, X):
    return np.sqrt(np.mean((((filled - truth) / truth.std(0))[np.isnan(X)]) ** 2))


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
@pytest.mark.filterwarnings("ignore::fastsoftimpute.BaselineWarning")
def test_scikit_learns_checks():
    check_estimator(fsi.SoftImputer())


def test_a_given_lam_matches_the_papers_iteration_on_z_scores():
    _, X = problem(40, 8)
    center, scale = np.nanmean(X, 0), np.nanstd(X, 0)
    Z = np.zeros(X.shape)
    for _ in range(500):
        u, d, vt = np.linalg.svd(np.where(np.isnan(X), Z, (X - center) / scale), False)
        Z = (u * np.maximum(d - 2, 0)) @ vt
    imputer = fsi.SoftImputer(2.0, bounds=None, tol=1e-8)
    expected = Z * scale + center
    assert_allclose(imputer.fit_transform(X), np.where(np.isnan(X), expected, X), atol=1e-3)
    assert_allclose(imputer.fit_.to_dense(), expected, atol=1e-3)
    assert imputer.path_ is None
    assert imputer.report_.beats_baseline is None


@pytest.mark.parametrize("noise", [0.02, 0.3, 1.0])
def test_the_chosen_lam_is_about_as_good_as_the_best(noise):
    truth, X = problem(noise=noise)
    imputer = fsi.SoftImputer(method="soft")
    found = error(imputer.fit_transform(X), truth, X)
    tuned = min(
        error(fsi.SoftImputer(lam).fit_transform(X), truth, X) for lam in np.geomspace(0.02, 20, 16)
    )
    assert found < 1.04 * tuned
    assert imputer.report_.heldout_rmse == pytest.approx(found, rel=0.35)
    assert imputer.report_.baseline_rmse == pytest.approx(1, abs=0.05)
    assert imputer.report_.beats_baseline
    assert imputer.path_.best is imputer.fit_
    assert imputer.lam_ == imputer.path_.lams[imputer.path_.best_index] == imputer.fit_.lam
    assert imputer.rank_ == imputer.fit_.rank


@pytest.mark.parametrize("method", METHODS)
def test_new_rows_are_filled_from_their_own_cells(method):
    truth, X = problem(250)
    imputer = fsi.SoftImputer(method=method)
    assert_array_equal(imputer.fit_transform(X[:150]), imputer.transform(X[:150]))
    assert imputer.fit_.method == method.replace("auto", "soft")
    batch = imputer.transform(X[150:])
    assert error(batch, truth[150:], X[150:]) < 0.5
    for i in range(10):
        assert_array_equal(imputer.transform(X[150 + i][None])[0], batch[i])


@pytest.mark.parametrize("rank", [2, 7])
def test_hard_impute_finds_the_rank(rank):
    rng = np.random.default_rng(rank)
    X = rng.normal(size=(80, rank)) @ rng.normal(size=(rank, 80)) + rng.normal(size=(80, 80))
    X[rng.random(X.shape) < 0.2] = np.nan
    assert fsi.SoftImputer(method="hard").fit(X).rank_ == rank


def test_noise_is_said_not_to_beat_the_means():
    _, X = problem(noise=1000)
    with pytest.warns(fsi.BaselineWarning, match="does not beat column means"):
        imputer = fsi.SoftImputer().fit(X)
    assert imputer.report_.to_dict()["beats_baseline"] is False


def test_a_rank_bound_is_reported_without_a_warning():
    imputer = fsi.SoftImputer(rank_max=1).fit(problem()[1])
    assert imputer.rank_ == 1
    assert "rank 1 (bounded)" in str(imputer.report_)


def test_too_few_iterations_warn():
    with pytest.warns(fsi.ConvergenceWarning, match="max_iter"):
        fsi.SoftImputer(0.5, max_iter=1, tol=1e-9).fit(problem()[1])


def test_observed_cells_come_back_bit_for_bit():
    X = problem()[1] * 1e3 + 0.1
    X[0, :2] = -0.0, 5e-324
    X.flags.writeable = False
    filled, seen = fsi.SoftImputer().fit_transform(X), ~np.isnan(X)
    assert filled[seen].tobytes() == X[seen].tobytes()
    assert np.isfinite(filled).all()


@pytest.mark.parametrize("method", METHODS)
def test_empty_rows_and_empty_or_constant_columns(method):
    X = pd.DataFrame(problem()[1]).add_prefix("c")
    X["seven"] = np.where(X["c0"].isna(), np.nan, 7)
    X["tenth"] = np.where(X["c1"].isna(), np.nan, 0.1)
    X["void"] = X.iloc[3] = np.nan
    with pytest.warns(UserWarning, match="column 'void'"):
        filled = fsi.SoftImputer(method=method, bounds=None).fit_transform(X)
    # The default's means allow for the gaps, and so differ a little from the observed cells'.
    slack = 0.25 if method == "auto" else 0
    assert_allclose(filled.iloc[3, :-1], X.mean()[:-1], rtol=1e-12, atol=slack)
    assert (filled[["seven", "tenth"]] == [7, 0.1]).all(axis=None)
    assert filled["void"].isna().all()
    assert (fsi.SoftImputer(1.0, fill_empty=0).fit_transform(X)["void"] == 0).all()


def test_an_empty_year_of_a_panel_copies_the_nearest():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.uniform(1, 7, (40, 1)) + rng.normal(0, 0.05, (40, 10)).cumsum(1))
    X[[0, 8, 9]] = X.iloc[0, 7] = np.nan
    with pytest.warns(UserWarning, match="columns 0, 8, 9.*copies"):
        imputer = fsi.SoftImputer().fit(X)
    filled = imputer.transform(X)
    assert_array_equal(filled[[0, 8, 9]], filled[[1, 7, 7]])
    X.iloc[0, 9] = 3.0
    assert imputer.transform(X).iloc[0, 9] == 3


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("lam", ["auto", 0.5])
@pytest.mark.parametrize(
    "X",
    [
        [[1.0, 2.0], [2.0, 5.0], [4.0, 3.0]],
        [[1.0, 2.0, 3.0]],
        [[5.0]],
        [[1.0], [np.nan], [3.0]],
        [[1.0, 2.0], [2.0, np.nan], [3.0, 6.0]],
        [[1.0, np.nan], [np.nan, 2.0]],
    ],
)
def test_tiny_tables(X, lam, method):
    filled = fsi.SoftImputer(lam, method=method, fill_empty=0).fit_transform(X)
    assert np.isfinite(filled).all()
    assert_array_equal(filled[~np.isnan(X)], np.array(X)[~np.isnan(X)])


@pytest.mark.filterwarnings("ignore:.* value is observed")
@pytest.mark.filterwarnings("ignore::fastsoftimpute.BaselineWarning")
@pytest.mark.parametrize("seed", range(30))
def test_random_small_tables_are_filled_within_their_bounds(seed):
    rng = np.random.default_rng(seed)
    X = np.round(rng.normal(size=rng.integers(1, 25, 2)).cumsum(1), rng.integers(0, 3))
    X[rng.random(X.shape) < rng.random()] = np.nan
    imputer = fsi.SoftImputer(method=METHODS[seed % 3 - 1], fill_empty=0)
    filled = imputer.fit_transform(X)
    assert ((imputer.bounds_[0] <= filled) & (filled <= imputer.bounds_[1])).all()
    assert_array_equal(filled[~np.isnan(X)], X[~np.isnan(X)])
    assert_array_equal(imputer.transform(X[:1]), filled[:1])


def test_a_table_without_gaps_prepares_for_new_rows():
    truth, X = problem(250)
    assert error(fsi.SoftImputer().fit(truth[:150]).transform(X[150:]), truth[150:], X[150:]) < 0.5


def test_units_do_not_matter():
    _, X = problem()
    scale = np.r_[1e6, 1e-6, 1, 1e130, 1e-200, np.ones(7)]
    shift = np.r_[0, 0, 1e9, np.zeros(9)]
    filled = fsi.SoftImputer().fit_transform(X * scale + shift)
    assert_allclose((filled - shift) / scale, fsi.SoftImputer().fit_transform(X), atol=5e-3)


def test_without_scaling_columns_are_only_centred():
    X = problem()[1] * np.arange(1, 13)
    center = np.nanmean(X, 0)
    expected = fsi.soft_impute(X - center, 9.0, tol=1e-8).complete(X - center) + center
    filled = fsi.SoftImputer(9.0, scale=False, bounds=None, tol=1e-8).fit_transform(X)
    assert_allclose(filled, expected, atol=1e-2)


def test_default_fills_keep_to_natural_limits():
    rng = np.random.default_rng(0)
    t = rng.normal(size=(400, 1)) + 0.05 * rng.normal(size=(400, 8))
    X = pd.DataFrame(t[:, :3], columns=["a", "b", "c"]).assign(
        count=np.round(20 * np.exp(t[:, 3])),
        stars=np.clip(np.round(3 + t[:, 4]), 1, 5),
        percent=100 / (1 + np.exp(-4 * t[:, 5])),
        capped=np.minimum(500 + t[:, 6], 501),
        loss=-np.exp(t[:, 7]),
    )
    new = pd.DataFrame({"a": [-4.0, 4.0], "b": [-4.0, 4.0]}).reindex(columns=X.columns)
    low, high = (row for _, row in fsi.SoftImputer(1.0).fit(X).transform(new).iterrows())
    assert (low["count"], low["stars"], low["percent"], low["loss"]) == (0, 1, 0, 0)
    assert (high["stars"], high["percent"], high["capped"]) == (5, 100, 501)
    assert high["c"] > X["c"].max()
    assert fsi.SoftImputer(1.0, bounds=None).fit(X).transform(new)["count"][0] < 0


def test_given_bounds():
    X = pd.DataFrame(problem()[1]).add_prefix("c")
    free = fsi.SoftImputer(1.0, bounds=None).fit_transform(X)

    def check(bounds, low, high):
        expected = np.where(X.isna(), np.clip(free.to_numpy(), low, high), X)
        assert_array_equal(fsi.SoftImputer(1.0, bounds=bounds).fit_transform(X), expected)

    check((0, None), 0, np.inf)
    check((-1, np.arange(12) / 10), -1, np.arange(12) / 10)
    check({"c0": (0, 0.1), 1: (None, 0)}, np.r_[0, [-np.inf] * 11], np.r_[0.1, 0, [np.inf] * 10])


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"lam": 0}, "lam"),
        ({"lam": "best"}, "lam"),
        ({"lam": np.nan}, "lam"),
        ({"method": "firm"}, "method"),
        ({"fill_empty": "0"}, "fill_empty"),
        ({"rank_max": 1.5}, "rank_max"),
        ({"n_threads": 0}, "n_threads"),
        ({"random_state": -1}, "random_state"),
        ({"bounds": (1, 0)}, "low <= high"),
        ({"bounds": 3}, "bounds must be"),
        ({"bounds": {"absent": (0, 1)}}, "'absent'"),
    ],
)
def test_bad_settings_are_named(settings, cause):
    with pytest.raises(ValueError, match=cause):
        fsi.SoftImputer(**settings).fit(problem()[1])


def test_the_same_seed_gives_the_same_bits():
    _, X = problem()
    one, three = (fsi.SoftImputer(n_threads=n).fit_transform(X) for n in (1, 3))
    assert_array_equal(one, three)
    other = fsi.SoftImputer(random_state=np.random.RandomState(1)).fit_transform(X)
    assert 0 < np.abs(other - one).max() < 0.5


def folds_of(observed):
    table = np.where(observed, np.random.default_rng(1).normal(size=observed.shape), np.nan)
    return hidden_cells(table, observed, ~observed, np.random.default_rng(0))


def test_hidden_cells_copy_gaps_that_come_in_blocks():
    observed = np.ones((300, 20), bool)
    observed[:90, 14:] = False
    for rows, cols, weights in folds_of(observed):
        assert observed[rows, cols].all()
        rows, cols = rows[weights > 0.2], cols[weights > 0.2]
        assert set(cols) == set(range(14, 20))
        assert len(rows) == 6 * len(set(rows))


def test_hidden_cells_are_about_a_tenth_where_no_row_is_full():
    observed = np.random.default_rng(0).random((50, 60)) < 0.4
    for rows, cols, _ in folds_of(observed):
        assert observed[rows, cols].all()
        assert 0.05 < len(rows) / observed.sum() < 0.16


def test_pipelines_clones_and_pickles():
    truth, X = problem()
    pipeline = make_pipeline(fsi.SoftImputer(), Ridge())
    search = GridSearchCV(pipeline, {"softimputer__lam": [1.0, 100.0]}, cv=2).fit(X, truth.sum(1))
    assert search.best_params_ == {"softimputer__lam": 1.0}
    imputer = search.best_estimator_[0]
    assert_array_equal(pickle.loads(pickle.dumps(imputer)).transform(X), imputer.transform(X))
    with pytest.raises(NotFittedError):
        clone(imputer).transform(X)


@pytest.mark.parametrize("method", METHODS)
def test_save_and_load(tmp_path, method):
    X = pd.DataFrame(problem()[1], columns=range(1990, 2002))
    imputer = fsi.SoftImputer(method=method, bounds={1991: (0, None)})
    with pytest.raises(NotFittedError):
        imputer.save(tmp_path / "model")
    imputer.fit(X).save(tmp_path / "model")
    loaded = fsi.load(tmp_path / "model")
    pd.testing.assert_frame_equal(
        loaded.transform(X.iloc[:, ::-1]), imputer.transform(X), check_exact=True
    )
    assert loaded.get_params() == imputer.get_params()
    assert vars(loaded).keys() == vars(imputer).keys()
    assert loaded.report_.to_dict() == imputer.report_.to_dict()
    assert repr(loaded.path_) == repr(imputer.path_)


@pytest.mark.parametrize("dtype", ["string", "string[pyarrow]", "boolean", "bool[pyarrow]"])
def test_a_batch_in_which_labels_are_all_missing_keeps_their_type(dtype):
    x = np.random.default_rng(0).normal(size=100)
    labels = x > 0 if "bool" in dtype else np.where(x > 0, "high", "low")
    table = pd.DataFrame({"x": x, "label": pd.Series(labels, dtype=dtype)})
    table.loc[:2, "label"] = None
    imputer = fsi.SoftImputer().fit(table)
    pd.testing.assert_frame_equal(imputer.transform(table[:3]), imputer.transform(table)[:3])


def test_a_transform_leaves_no_arrays_for_the_collector():
    table = np.random.default_rng(0).normal(size=(2000, 3)) @ np.ones((3, 20))
    table[::2, 0] = np.nan
    imputer = fsi.SoftImputer().fit(table)
    gc.disable()
    tracemalloc.start()
    try:
        imputer.transform(table)
        assert tracemalloc.get_traced_memory()[0] < table.nbytes / 4
    finally:
        tracemalloc.stop()
        gc.enable()
