"""Pp-SI against SciPy's NNLS on the explicit design matrix."""

from dataclasses import replace

import fastsoftimpute as fsi
import numpy as np
import pytest
from scipy.optimize import nnls


def problem(seed, shape=(40, 30), share=0.5, weighted=False):
    rng = np.random.default_rng(seed)
    table = rng.standard_normal((shape[0], 4)) @ rng.standard_normal((4, shape[1]))
    table += rng.standard_normal(shape)
    rows, cols = np.nonzero(rng.random(shape) < share)
    weights = rng.uniform(0.2, 3, len(rows)) if weighted else None
    return fsi.Incomplete.from_triplets(rows, cols, table[rows, cols], shape, weights)


def with_random_vectors(X, rank, seed):
    """A fit whose terms have nothing to do with the data, so that many are refitted to 0."""
    rng = np.random.default_rng(seed)
    u, v = (np.linalg.qr(rng.standard_normal((size, rank)))[0] for size in X.shape)
    return replace(fsi.soft_impute(X, 1e9), u=u, d=np.ones(rank), v=v)


def reference(X, fit):
    """Return the refitted values, in the fit's order, and the squared error."""
    roots = np.ones(X.nnz) if X.weights is None else np.sqrt(X.weights)
    design = fit.u[X.rows] * fit.v[X.cols]
    target = X.values - replace(fit, d=0 * fit.d).to_dense()[X.rows, X.cols]
    d, norm = nnls(design * roots[:, None], target * roots)
    return d, norm**2


def assert_matches_reference(X, fit):
    d, squared_error = reference(X, fit)
    result = fsi.unshrink(X, fit)
    np.testing.assert_allclose(result.d, np.sort(d[d > 0])[::-1], rtol=1e-8)
    np.testing.assert_allclose(result.to_dense(), replace(fit, d=d).to_dense(), atol=1e-9)
    assert result.squared_error == pytest.approx(squared_error) == 2 * result.objective
    return result


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(
    "options", [{}, {"offsets": "both", "weighting": 0.5}, {"offsets": "cols"}]
)
def test_agrees_with_nnls(options, weighted):
    X = problem(0, weighted=weighted)
    fit = fsi.soft_impute(X, 4.0, **options)
    before = fit.to_dense()
    result = assert_matches_reference(X, fit)
    assert result.squared_error < fit.squared_error
    assert (result.method, result.lam, result.mean) == ("unshrunk", 4.0, fit.mean)
    assert np.isnan(result.gap)
    np.testing.assert_array_equal(fit.to_dense(), before)


@pytest.mark.parametrize("level", fsi.kernel_levels())
@pytest.mark.parametrize("rank", [1, 7, 8, 23, 24, 55])
def test_every_width_and_kernel_level(rank, level, monkeypatch):
    monkeypatch.setenv("FASTSOFTIMPUTE_KERNELS", level)
    X = problem(rank, shape=(150, 140), weighted=True)
    result = assert_matches_reference(X, with_random_vectors(X, rank, rank + 100))
    assert rank < 20 or 0 < result.rank < rank


def test_same_bits_for_any_number_of_threads():
    X = problem(1, shape=(1200, 1000))  # more pieces than partial sums
    fit = with_random_vectors(X, 6, 2)
    first = assert_matches_reference(X, fit)
    for n_threads in (1, 2, 7):
        other = fsi.unshrink(X, fit, n_threads=n_threads)
        assert (other.d.tolist(), other.objective) == (first.d.tolist(), first.objective)


def test_without_gaps_the_singular_values_come_back():
    table = problem(2, share=1).to_dense()
    result = fsi.unshrink(table, fsi.soft_impute(table, 9.0, tol=1e-10))
    s = np.linalg.svd(table, compute_uv=False)
    np.testing.assert_allclose(result.d, s[s > 9], rtol=1e-7)


def test_more_terms_than_entries():
    X = problem(3, share=0.006)
    fit = with_random_vectors(X, 25, 4)
    assert 0 < X.nnz < fit.rank
    result = fsi.unshrink(X, fit)
    assert result.squared_error == pytest.approx(reference(X, fit)[1], abs=1e-9)


def test_term_that_meets_no_entry_is_dropped():
    fit = fsi.soft_impute(np.diag([5.0, 3.0]), 1.0, tol=1e-10)
    fit = replace(fit, u=np.eye(2), v=np.eye(2))
    assert fsi.unshrink([[np.nan, 0], [0, 3]], fit).d == pytest.approx([3])
    assert fsi.unshrink(np.full((2, 2), np.nan), fit).rank == 0


def test_rank_zero():
    X = problem(4)
    result = fsi.unshrink(X, fsi.soft_impute(X, 1e9))
    assert (result.rank, result.squared_error) == (0, pytest.approx(X.values @ X.values))


@pytest.mark.parametrize("factor", [1e-100, 1e100])
def test_scale_of_the_data_does_not_matter(factor):
    table = problem(5).to_dense()
    fit = fsi.soft_impute(table, 4.0)
    scaled = fsi.unshrink(table * factor, replace(fit, d=fit.d * factor))
    np.testing.assert_allclose(scaled.d / factor, fsi.unshrink(table, fit).d, rtol=1e-9)


def test_scaled_fit_takes_data_in_either_units():
    X = problem(6)
    table = X.to_dense() * np.arange(1, 31) + 100
    X.scaling = fsi.Scaling(np.zeros(40), np.full(30, 100.0), np.ones(40), np.arange(1.0, 31))
    fit = fsi.soft_impute(X, 4.0)
    np.testing.assert_allclose(fsi.unshrink(table, fit).to_dense(), fsi.unshrink(X, fit).to_dense())


def test_bad_arguments():
    X = problem(7)
    fit = fsi.soft_impute(X, 4.0)
    with pytest.raises(ValueError, match=r"shape \(3, 3\), but the fit has \(40, 30\)"):
        fsi.unshrink(np.eye(3), fit)
    with pytest.raises(TypeError, match="fit must be a Fit"):
        fsi.unshrink(fit, X)
    with pytest.raises(ValueError, match="do not match"):
        fsi.unshrink(X, replace(fit, d=fit.d[1:]))
