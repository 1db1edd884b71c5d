"""Input that other completion tools get wrong. Each case runs on every kernel level."""

import fastsoftimpute as fsi
import numpy as np
import pytest
import scipy.sparse as sp

from .problems import block_diagonal, noisy_low_rank, triplets, with_spectrum
from .reference import Problem, assert_identical, assert_orthonormal, soft_threshold

pytestmark = pytest.mark.usefixtures("kernel_level")

WHOLE = np.round(noisy_low_rank(20, 12))  # whole numbers, which every number type holds exactly
CELL = r"\(3, 1\)"


@pytest.mark.parametrize("form", ["coo", "csr", "csc", "lil", "dok"])
def test_a_stored_zero_is_observed(form, solver):
    rows, cols, values = triplets(WHOLE)
    matrix = sp.coo_matrix((values, (rows, cols)), WHOLE.shape).asformat(form)
    assert matrix.nnz > np.count_nonzero(values)
    fits = [fsi.soft_impute(X, 2, solver=solver) for X in (matrix, WHOLE)]
    assert_identical(*fits)


def test_a_cell_given_twice_is_never_summed():
    message = r"(?s)(?=.*\(0, 0\))(?=.*duplicates)"
    with pytest.raises(ValueError, match=message):
        fsi.Incomplete.from_triplets([0, 0], [0, 0], [4, 5])
    with pytest.raises(ValueError, match=message):
        fsi.soft_impute(sp.coo_matrix(([4, 5], ([0, 0], [0, 0]))), 1)
    with pytest.raises(ValueError, match=message):
        fsi.soft_impute(sp.csr_matrix(([4, 5], [0, 0], [0, 2])), 1)


@pytest.mark.parametrize("value", [np.inf, -np.inf])
def test_an_infinite_cell_is_named(value):
    table = WHOLE.copy()
    table[3, 1] = value
    with pytest.raises(ValueError, match=CELL):
        fsi.soft_impute(table, 1)


@pytest.mark.parametrize("value", [np.inf, -np.inf, np.nan])
def test_a_triplet_that_is_not_finite_is_named(value):
    with pytest.raises(ValueError, match=CELL):
        fsi.Incomplete.from_triplets([0, 3], [0, 1], [1, value])


@pytest.mark.parametrize("cell", [(4, 0), (0, 2), (-1, 0), (0, -1), (2**32, 0), (0, 2**32 + 1)])
def test_an_index_outside_the_shape_is_named(cell):
    with pytest.raises(ValueError, match=rf"\({cell[0]}, {cell[1]}\)"):
        fsi.Incomplete.from_triplets([1, cell[0]], [1, cell[1]], [1, 2], (4, 2))


@pytest.mark.parametrize("lam", [-1, 0, np.nan, "much", [1, 2]])
def test_a_bad_lambda_is_named(lam, solver):
    with pytest.raises(ValueError, match="hard_impute" if lam == 0 else "lam"):
        fsi.soft_impute(WHOLE, lam, solver=solver)


def strided(array):
    return np.repeat(array, 2, axis=-1)[..., ::2]


def read_only(array):
    array = array.copy()
    array.flags.writeable = False
    return array


def swapped_bytes(array):
    return array.astype(array.dtype.newbyteorder())


@pytest.mark.parametrize(
    "change", [np.float32, np.asfortranarray, strided, read_only, swapped_bytes]
)
def test_a_table_in_any_layout(change, solver):
    table = change(WHOLE)
    assert_identical(*(fsi.soft_impute(X, 2, solver=solver) for X in (table, WHOLE)))
    np.testing.assert_array_equal(table, WHOLE)


@pytest.mark.parametrize("change", [np.int64, np.int32, np.int8, np.float32, strided, read_only])
def test_shuffled_triplets_in_any_layout(change, solver):
    order = np.random.default_rng(0).permutation(np.count_nonzero(~np.isnan(WHOLE)))
    given = [change(array[order]) for array in triplets(WHOLE)]
    X = fsi.Incomplete.from_triplets(*given, WHOLE.shape)
    assert_identical(*(fsi.soft_impute(X, 2, solver=solver) for X in (X, WHOLE)))
    for array, original in zip(given, triplets(WHOLE), strict=True):
        np.testing.assert_array_equal(array, original[order])


def test_an_unsorted_sparse_matrix_stays_unsorted():
    matrix = sp.csr_matrix(([1.0, 2.0, 3.0], [2, 0, 1], [0, 2, 3]))
    table = [[2, np.nan, 1], [np.nan, 3, np.nan]]
    assert_identical(fsi.soft_impute(matrix, 0.5), fsi.soft_impute(table, 0.5))
    assert (matrix.indices.tolist(), matrix.data.tolist()) == ([2, 0, 1], [1, 2, 3])


@pytest.mark.parametrize("factor", [1e-100, 1e100])
@pytest.mark.parametrize("offsets", [None, "both"])
def test_extreme_scales(factor, offsets, solver):
    settings = {"solver": solver, "offsets": offsets, "tol": 1e-8}
    plain, scaled = (fsi.soft_impute(WHOLE * c, 2 * c, **settings) for c in (1, factor))
    assert scaled.rank == plain.rank
    assert scaled.objective / factor**2 == pytest.approx(plain.objective, rel=1e-8)
    np.testing.assert_allclose(scaled.to_dense() / factor, plain.to_dense(), atol=1e-4)
    assert fsi.lambda_max(WHOLE * factor) / factor == pytest.approx(fsi.lambda_max(WHOLE))


@pytest.mark.parametrize("table", [[[3, np.nan, -4]], [[3], [np.nan], [-4]], [[-5]]])
def test_a_vector_of_length_five_is_shrunk_to_four(table, solver):
    fit = fsi.soft_impute(table, 1, solver=solver, tol=1e-10)
    np.testing.assert_allclose(fit.to_dense(), 0.8 * np.nan_to_num(table), atol=1e-5)


@pytest.mark.parametrize(("shape", "share"), [((7, 7), 1), ((40, 5), 0.9), ((17, 60), 0.9)])
def test_a_fit_of_full_rank(shape, share, solver):
    problem = Problem(noisy_low_rank(*shape, share, rank=30), 0.005)
    fit = problem.solve(solver=solver, tol=1e-6)
    assert fit.rank == min(shape)
    assert problem.check(fit, 1e-6)


@pytest.mark.parametrize("shape", [(30, 20), (9, 70), (260, 230)])
def test_without_gaps_the_svd_is_thresholded(shape, solver):
    table = with_spectrum(*shape, [9, 7, 7, 4, 2.5, 1.5, 1, 0.5])
    fit = fsi.soft_impute(table, 2, solver=solver, tol=1e-10)
    np.testing.assert_allclose(fit.d, [7, 5, 5, 2, 0.5], atol=1e-5)
    np.testing.assert_allclose(fit.to_dense(), soft_threshold(table, 2)[0], atol=1e-5)


@pytest.mark.parametrize(
    ("table", "share"),
    [(0 * WHOLE, 1), (np.nan * WHOLE, 1), (WHOLE, 1), (WHOLE, 1e6)],
    ids=["zeros", "no entries", "lambda_max", "above lambda_max"],
)
def test_rank_zero_is_an_ordinary_fit(table, share, solver, tmp_path):
    fit = fsi.soft_impute(table, share * (fsi.lambda_max(table) or 1), solver=solver)
    assert (fit.rank, fit.u.shape, fit.v.shape, fit.converged) == (0, (20, 0), (12, 0), True)
    assert fit.objective == pytest.approx(np.nansum(table**2) / 2)
    assert fit.predict([0, 19], [0, 11]).tolist() == [0, 0]
    np.testing.assert_array_equal(fit.to_dense(), np.zeros(table.shape))
    np.testing.assert_array_equal(fit.complete(table), np.nan_to_num(table))
    assert "rank=0" in repr(fit)
    fit.save(tmp_path / "fit")
    assert_identical(fsi.load(tmp_path / "fit"), fit)
    assert fsi.soft_impute(WHOLE, 2, warm_start=fit, solver=solver).converged


def test_all_ones(solver):
    fit = fsi.soft_impute(np.ones((500, 500)), 0.5, solver=solver)
    np.testing.assert_allclose(fit.d, [499.5], rtol=1e-5)


def test_the_diagonal_of_an_identity(solver):
    fit = fsi.soft_impute(sp.identity(40), 0.5, solver=solver)
    np.testing.assert_allclose(fit.d, np.full(40, 0.5))
    np.testing.assert_allclose(fit.to_dense(), np.eye(40) / 2, atol=1e-12)
    assert_orthonormal(fit.u, fit.v)


@pytest.mark.parametrize("twins", [False, True], ids=["different", "tied"])
def test_nothing_is_invented_between_blocks(twins, solver):
    first = noisy_low_rank(15, 10, 0.8)
    second = first if twins else noisy_low_rank(8, 14, 0.8, seed=1)
    z = fsi.soft_impute(block_diagonal(first, second), 1, solver=solver, tol=1e-8).to_dense()
    assert not z[:15, 10:].any()
    assert not z[15:, :10].any()
    for block, part in (first, z[:15, :10]), (second, z[15:, 10:]):
        np.testing.assert_allclose(part, fsi.soft_impute(block, 1, tol=1e-8).to_dense(), atol=1e-3)


@pytest.mark.parametrize("setting", ["rank_max", "max_iter"])
def test_a_bound_that_binds_gives_one_warning(setting, solver):
    with pytest.warns(fsi.ConvergenceWarning) as caught:
        fit = fsi.soft_impute(WHOLE, 0.5, solver=solver, tol=1e-6, **{setting: 1})
    (warning,) = caught
    assert (fit.converged, fit.stop_reason) == (False, setting)
    assert f"gap is {fit.gap:.2g}" in str(warning.message)
    assert f"raise {setting}" in str(warning.message)
    assert warning.filename == __file__


def test_a_huge_fit_refuses_to_be_dense():
    X = fsi.Incomplete.from_triplets([0, 999_999], [5, 999_999], [2, 3])
    fit = fsi.soft_impute(X, 1)
    assert fit.predict(999_999, 999_999) == pytest.approx(2)
    for call in fit.to_dense, X.to_dense, lambda: fit.complete(X):
        with pytest.raises(MemoryError, match="1000000 x 1000000"):
            call()


@pytest.mark.parametrize("shape", [(2**40, 3), (3, 10**9 + 1), (10**30, 10**30)])
def test_a_shape_past_the_limit_is_refused(shape):
    with pytest.raises(ValueError, match=f"{shape[0]} x {shape[1]}.*limit"):
        fsi.Incomplete.from_triplets([0], [0], [1], shape)
