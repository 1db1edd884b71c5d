import itertools

import fastsoftimpute as fsi
import numpy as np
import pytest
import scipy.sparse

PARTS = "row_center", "row_scale", "col_center", "col_scale"


def table(shape=(30, 20), seed=0):
    rng = np.random.default_rng(seed)
    m, n = shape
    values = rng.normal(size=shape) * rng.uniform(1, 3, (m, 1)) * rng.uniform(1, 3, n)
    values += rng.normal(0, 2, (m, 1)) + rng.normal(0, 2, n)
    return np.where(rng.random(shape) < 0.3, np.nan, values)


def assert_invertible(scaled, original):
    assert np.isfinite(scaled.values).all()
    assert all(np.isfinite(getattr(scaled.scaling, part)).all() for part in PARTS)
    restored = scaled.scaling.restore(scaled.rows, scaled.cols, scaled.values)
    np.testing.assert_allclose(restored, original[~np.isnan(original)], rtol=1e-9, atol=1e-9)


@pytest.mark.parametrize("flags", list(itertools.product([False, True], repeat=4)))
def test_the_moments_asked_for_are_met(flags):
    X = table()
    scaled = fsi.biscale(X, **dict(zip(PARTS, flags, strict=True)), tol=1e-10)
    z = scaled.to_dense()
    moments = np.nanmean(z, 1), np.nanmean(z**2, 1), np.nanmean(z, 0), np.nanmean(z**2, 0)
    for part, flag, moment, target in zip(PARTS, flags, moments, (0, 1, 0, 1), strict=True):
        found = moment if flag else getattr(scaled.scaling, part)
        np.testing.assert_allclose(found, target, atol=1e-8)
    assert_invertible(scaled, X)


def test_columns_alone_are_z_scores_in_any_unit():
    X = table()
    expected = (X - np.nanmean(X, 0)) / np.nanstd(X, 0)
    X[:, :3] = X[:, :3] * [1e130, 1e-200, 1] + [0, 0, 1e9]
    scaled = fsi.biscale(X, row_center=False, row_scale=False)
    np.testing.assert_allclose(scaled.to_dense(), expected, atol=1e-6)


def test_given_vectors_are_used():
    X = table()
    center, scale = np.arange(30.0), np.arange(1, 31)
    scaled = fsi.biscale(X, row_center=center, row_scale=scale, col_center=False, col_scale=False)
    np.testing.assert_allclose(scaled.to_dense(), (X - center[:, None]) / scale[:, None])
    scaled = fsi.biscale(X, row_center=center, tol=1e-10)
    np.testing.assert_array_equal(scaled.scaling.row_center, center)
    np.testing.assert_allclose(np.nanmean(scaled.to_dense(), 0), 0, atol=1e-8)


def test_weights_weight_the_moments():
    X = fsi.Incomplete(table())
    weights = np.random.default_rng(0).uniform(0.5, 2, X.nnz)
    weighted = fsi.Incomplete.from_triplets(X.rows, X.cols, X.values, X.shape, weights)
    z = fsi.biscale(weighted, tol=1e-10)
    np.testing.assert_array_equal(z.weights, weights)
    for lines in (z.rows, z.cols):
        np.testing.assert_allclose(np.bincount(lines, weights * z.values), 0, atol=1e-7)
        np.testing.assert_allclose(np.bincount(lines, weights * (z.values**2 - 1)), 0, atol=1e-7)


@pytest.mark.parametrize("seed", range(5))
def test_empty_constant_and_single_entry_lines(seed):
    X = table(seed=seed)
    X[2], X[:, 2] = 4.0, 0.1
    X[1], X[:, 1] = np.nan, np.nan
    X[1, 5], X[5, 1] = 1.0, 2.0
    X[0], X[:, 0] = np.nan, np.nan
    scaled = fsi.biscale(X)
    assert_invertible(scaled, X)
    np.testing.assert_allclose(np.nanmean(scaled.to_dense()[1:], 1), 0, atol=1e-4)
    np.testing.assert_allclose(np.nanmean(scaled.to_dense()[:, 1:], 0), 0, atol=1e-4)


@pytest.mark.parametrize(
    "X",
    [
        np.full((3, 3), np.nan),
        np.zeros((3, 4)),
        np.full((5, 4), 0.1),
        np.array([[2.0]]),
        np.array([[1.0, 2.0, 4.0]]),
        np.array([[1.0], [2.0], [4.0]]),
        np.add.outer(np.arange(5) / 7, np.arange(4) / 3),
        np.where(np.eye(4), 3.0, np.nan),
    ],
)
def test_tables_with_nothing_left_become_zeros(X):
    scaled = fsi.biscale(X)
    assert_invertible(scaled, X)
    np.testing.assert_allclose(scaled.values, 0, atol=1e-9)


@pytest.mark.filterwarnings("ignore::fastsoftimpute.ConvergenceWarning")
def test_scales_do_not_collapse_where_the_moments_have_no_solution():
    rng = np.random.default_rng(1)
    X = np.where(rng.random((300, 200)) < 0.98, np.nan, np.round(rng.normal(size=(300, 200))))
    scaling = fsi.biscale(X).scaling
    scales = np.outer(scaling.row_scale, scaling.col_scale)
    assert 1e-6 < scales.min() < scales.max() < 1e3


def test_fits_predict_in_the_original_units():
    X = table()
    scaled = fsi.biscale(X)
    plain, s = fsi.soft_impute(scaled.to_dense(), 4.0).to_dense(), scaled.scaling
    expected = s.row_center[:, None] + s.col_center + np.outer(s.row_scale, s.col_scale) * plain
    fit = fsi.soft_impute(scaled, 4.0)
    np.testing.assert_allclose(fit.predict(*np.indices(X.shape)), expected, atol=1e-9)
    np.testing.assert_allclose(fit.complete(X), np.where(np.isnan(X), expected, X), atol=1e-9)


def test_sparse_input_and_threads_change_no_bit():
    X = table((500, 300))
    rows, cols = np.nonzero(~np.isnan(X))
    sparse = scipy.sparse.coo_array((X[rows, cols], (rows, cols)), X.shape)
    found = fsi.biscale(sparse, n_threads=3)
    np.testing.assert_array_equal(found.values, fsi.biscale(X, n_threads=1).values)
    np.testing.assert_allclose(np.nanstd(found.to_dense(), 0), 1, atol=1e-5)


@pytest.mark.parametrize("flags", list(itertools.product([False, True], repeat=4)))
def test_a_sparse_matrix_of_zeros_is_scaled_as_its_dense_form_is(flags):
    X = np.nan_to_num(table())
    X[:, 0] = 0
    options = {**dict(zip(PARTS, flags, strict=True)), "tol": 1e-10}
    matrix, scaling = fsi.biscale_sparse(scipy.sparse.coo_matrix(X[:, 1:]), **options)
    z = matrix @ np.eye(19)
    np.testing.assert_allclose(z, fsi.biscale(X[:, 1:], **options).to_dense(), atol=1e-7)
    np.testing.assert_allclose(scaling.restore(*np.indices(z.shape), z), X[:, 1:], atol=1e-9)
    matrix, _ = fsi.biscale_sparse(scipy.sparse.csr_array(X), row_center=False, row_scale=False)
    np.testing.assert_array_equal(matrix @ np.eye(20)[0], 0)


def test_running_out_of_iterations_warns():
    with pytest.warns(fsi.ConvergenceWarning, match="max_iter=2"):
        assert_invertible(fsi.biscale(table(), max_iter=2), table())


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"row_scale": np.zeros(30)}, "row_scale must be above 0"),
        ({"col_center": np.ones(3)}, "col_center must be True, False or 20"),
        ({"col_scale": np.full(20, np.nan)}, "col_scale"),
        ({"tol": -1}, "tol"),
    ],
)
def test_bad_arguments_are_named(options, cause):
    with pytest.raises(ValueError, match=cause):
        fsi.biscale(table(), **options)
