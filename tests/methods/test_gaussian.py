"""The Gaussian engine, against the textbook formulas in NumPy and SciPy."""

import fastsoftimpute as fsi
import numpy as np
import pytest
from fastsoftimpute.methods.gaussian import Gaussian, fit_gaussian
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats


def problem(m, n, seed=0):
    """Return a Gaussian, and rows from it that run from complete to empty."""
    rng = np.random.default_rng(seed)
    root = rng.normal(size=(n, n + 2))
    truth = Gaussian(rng.normal(size=n), root @ root.T / n)
    X = rng.multivariate_normal(truth.mean, truth.covariance, m)
    X[rng.random((m, n)) < np.linspace(-0.2, 1.1, m)[:, None]] = np.nan
    return truth, X


def textbook(gaussian, row):
    seen, S = ~np.isnan(row), gaussian.covariance
    gain = np.linalg.solve(S[np.ix_(seen, seen)], S[seen]).T
    return gaussian.mean + gain @ (row - gaussian.mean)[seen], S - gain @ S[seen]


@pytest.mark.parametrize("level", fsi.kernel_levels())
@pytest.mark.parametrize("n", [1, 3, 8, 29])
def test_conditional_moments_and_density(monkeypatch, level, n):
    monkeypatch.setenv("FASTSOFTIMPUTE_KERNELS", level)
    truth, X = problem(90, n)
    found = truth.condition(X, variances=True)
    for i, row in enumerate(X):
        (mean, covariance), seen = textbook(truth, row), ~np.isnan(row)
        assert_allclose(found.means[i], mean, atol=1e-9)
        assert_allclose(found.variances[i], np.diag(covariance), atol=1e-9)
        assert_array_equal(truth.condition(row[None]).means[0], found.means[i])
        if seen.any():
            marginal = truth.mean[seen], truth.covariance[np.ix_(seen, seen)]
            density = stats.multivariate_normal.logpdf(row[seen], *marginal)
            assert found.log_density[i] == pytest.approx(density)


@pytest.mark.parametrize("fit_mean", [True, False])
@pytest.mark.parametrize("n", [4, 27])
def test_the_fit_is_a_fixed_point_of_weighted_em(n, fit_mean):
    truth, X = problem(200, n)
    weights = np.random.default_rng(1).poisson(1.0, len(X))
    options = {"weights": weights, "fit_mean": fit_mean, "tol": 1e-8, "max_iter": 2000}
    fit = fit_gaussian(X, truth.covariance, 5, **options)
    means, covariances = map(np.array, zip(*(textbook(fit, row) for row in X), strict=True))
    assert_allclose(fit.mean, np.average(means, 0, weights) * fit_mean, atol=1e-6)
    means -= fit.mean
    scatter = (means.T * weights) @ means + np.tensordot(weights, covariances, 1)
    expected = (scatter + 5 * truth.covariance) / (weights.sum() + 5)
    assert_allclose(fit.covariance, expected, atol=1e-6)


def test_a_gap_under_a_limit_is_a_cut_off_normal():
    gaussian = Gaussian(np.zeros(2), np.array([[4.0, 1.0], [1.0, 1.0]]))
    limits = np.array([3.0, 0.0, -5.0, -100.0])
    upper = np.column_stack([limits, np.full(4, np.nan)])
    found = gaussian.condition(np.full((4, 2), np.nan), upper=upper, variances=True)
    mean, variance = stats.truncnorm.stats(-np.inf, limits / 2, scale=2)
    assert_allclose(found.means, np.column_stack([mean, mean / 4]), rtol=1e-6)
    assert_allclose(found.variances.T, [variance, 0.75 + variance / 16], rtol=1e-2)
    assert_allclose(found.log_density, stats.norm.logcdf(limits / 2), rtol=1e-6)


def test_limits_undo_the_bias_of_censoring():
    covariance = np.array([[1, 0.6], [0.6, 1]])
    X = np.random.default_rng(0).multivariate_normal([0, 0], covariance, 20_000)
    X[X < -0.3] = np.nan
    fit = fit_gaussian(X, np.eye(2), 1, upper=np.full(X.shape, -0.3), tol=1e-3)
    assert_allclose(fit.mean, 0, atol=0.03)
    assert_allclose(fit.covariance, covariance, atol=0.04)


def test_threads_change_no_bit():
    _, X = problem(6000, 20)
    one, three = (fit_gaussian(X, np.eye(20), 1, max_iter=5, n_threads=n) for n in (1, 3))
    assert_array_equal(one.covariance, three.covariance)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"X": [[1.0, np.inf]]}, "inf"),
        ({"X": [[1.0, 2.0, 3.0]]}, "3 columns"),
        ({"prior": [[1.0, 2.0], [2.0, 1.0]]}, "positive definite"),
        ({"prior_weight": -1}, "weight"),
        ({"weights": [-1.0]}, "weights"),
        ({"upper": [[1.0]]}, "upper"),
    ],
)
def test_bad_input_is_named(change, cause):
    with pytest.raises(ValueError, match=cause):
        fit_gaussian(**{"X": [[1.0, 2.0]], "prior": np.eye(2), "prior_weight": 1, **change})
