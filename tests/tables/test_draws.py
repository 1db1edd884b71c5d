"""Draws, intervals and detection limits."""

import fastsoftimpute as fsi
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from scipy import stats


def line(m=600, seed=0):
    """Return x, and y = x + noise, with x missing mostly where y is high."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=m)
    truth = np.column_stack([x, x + rng.normal(size=m)])
    X = truth.copy()
    X[rng.random(m) < 0.6 / (1 + np.exp(-truth[:, 1])), 0] = np.nan
    return truth, X


def test_pooled_slopes_are_unbiased_and_their_intervals_cover():
    found = []
    for seed in range(60):
        _, X = line(200, seed)
        draws = fsi.SoftImputer(100.0, random_state=seed).fit(X).sample(X, 5)
        fits = [stats.linregress(*table.T) for table in draws]
        found.append(fsi.pool([x.slope for x in fits], [x.stderr**2 for x in fits], 198))
    assert np.mean([x.estimate for x in found]) == pytest.approx(1, abs=0.03)
    assert np.mean([x.low < 1 < x.high for x in found]) > 0.87


def test_draws_keep_types_and_values_and_do_not_depend_on_threads():
    truth, _ = line()
    X = pd.DataFrame(
        {
            "x": truth[:, 0],
            "spend": np.maximum(truth[:, 1], 0),
            "stars": pd.array(np.clip(np.round(3 + truth[:, 1]), 1, 5), "Int8"),
            "side": pd.Categorical(np.where(truth[:, 1] > 0, "r", "l")),
        }
    ).mask(np.random.default_rng(1).random((600, 4)) < 0.2)
    imputer = fsi.SoftImputer(1.0, n_threads=1).fit(X)
    draws = imputer.sample(X, 3)
    for table, again in zip(draws, imputer.set_params(n_threads=3).sample(X, 3), strict=True):
        assert table.equals(again)
        assert table.dtypes.equals(X.dtypes)
        assert table.notna().all(axis=None)
        assert table.mask(X.isna()).equals(X)
        assert table["stars"].between(1, 5).all()
        assert (table["spend"][X["spend"].isna()] == 0).mean() == pytest.approx(0.5, abs=0.15)
    assert not draws[0].equals(draws[1])
    assert not draws[0].equals(imputer.sample(X, 1, random_state=1)[0])


def test_draws_go_beyond_the_donors_where_the_gaps_do():
    x = np.linspace(0, 20, 200)
    X = np.column_stack([x, x + np.random.default_rng(0).normal(0, 0.3, 200)])
    X[120:, 1] = np.nan
    draws = np.array(fsi.SoftImputer(1.0).fit(X).sample(X, 20))[:, 120:, 1]
    assert np.abs(draws.mean(axis=0) - x[120:]).max() < 1.5
    assert draws.std(axis=0).min() > 0.15


@pytest.fixture(scope="module")
def fitted():
    return fsi.SoftImputer(bounds={0: (-0.5, None)}).fit(line()[1])


@pytest.mark.parametrize("rows", [600, 12])
def test_draws_near_a_bound_do_not_pile_on_it(fitted, rows):
    X = line()[1][:rows]
    drawn = np.array(fitted.sample(X, 10))[:, np.isnan(X)]
    assert drawn.min() > -0.5
    assert drawn.std(axis=0).min() > 0.05


def test_intervals_cover_and_widen_where_the_row_says_less():
    rng = np.random.default_rng(0)
    truth = rng.normal(size=(1500, 1)) + 0.4 * rng.standard_t(5, (1500, 4))
    X = np.where(rng.random(truth.shape) < 0.25, np.nan, truth)
    imputer, gaps = fsi.SoftImputer().fit(X), np.isnan(X)
    for level in 0.5, 0.9:
        low, high = imputer.intervals(X, level)
        assert ((low <= truth) & (truth <= high))[gaps].mean() == pytest.approx(level, abs=0.04)
    assert_array_equal(low[~gaps], X[~gaps])
    assert_array_equal(high[~gaps], X[~gaps])
    low, high = imputer.intervals([[np.nan, 0, 0, 0], [np.nan, 0, np.nan, np.nan], [np.nan] * 4])
    assert (np.diff((high - low)[:, 0]) > 0).all()


@pytest.mark.parametrize("shape", [(200, 6), (20, 150)])
def test_fills_and_draws_lie_under_a_detection_limit(shape):
    rng = np.random.default_rng(0)
    truth = np.exp(rng.normal(size=(shape[0], 1)) + 0.3 * rng.normal(size=shape))
    gaps = (truth < 0.5) & (np.arange(shape[1]) % 2 == 0)
    X = np.where(gaps, np.nan, truth)
    imputer = fsi.SoftImputer(below=dict.fromkeys(range(0, shape[1], 2), 0.5))
    filled = imputer.fit_transform(X)
    for table in filled, *imputer.sample(X, 2), *imputer.intervals(X):
        assert ((table[gaps] > 0) & (table[gaps] < 0.5)).all()
    assert np.log(filled / truth)[gaps].std() < 0.8 * np.log(0.25 / truth[gaps]).std()
    assert abs(np.log(filled / truth)[gaps].mean()) < (0.12 if shape[0] > shape[1] else 0.25)


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"below": {"lead": 0.2}}, "'lead'"),
        ({"below": {0: 5.0}}, "above an observed value"),
        ({"below": {0: "least"}}, "'min'"),
        ({"below": {0: [1.0, 2.0]}}, "one for each"),
        ({"below": {0: "min"}, "method": "soft"}, "default model"),
    ],
)
def test_bad_limits_are_named(settings, cause):
    with pytest.raises(ValueError, match=cause):
        fsi.SoftImputer(**settings).fit(line()[1])


def test_bad_requests_are_named(fitted):
    X = line()[1]
    with pytest.raises(ValueError, match="m must be at least 1"):
        fitted.sample(X, 0)
    with pytest.raises(ValueError, match="level"):
        fitted.intervals(X, 90)
    with pytest.raises(ValueError, match="lam='auto'"):
        fsi.SoftImputer(1.0).fit(X).intervals(X)


def test_draws_of_a_long_table_keep_its_slope_and_its_noise():
    rng = np.random.default_rng(0)
    x, noise = rng.normal(size=(2, 12_000))
    X = np.column_stack([x, np.where(rng.random(len(x)) < 0.4, np.nan, 2 * x + noise)])
    (draw,) = fsi.SoftImputer().fit(X).sample(X, 1)
    errors = (draw[:, 1] - 2 * x)[np.isnan(X[:, 1])]
    assert errors.std() == pytest.approx(1, abs=0.06)
    assert abs(np.corrcoef(errors, x[np.isnan(X[:, 1])])[0, 1]) < 0.06
