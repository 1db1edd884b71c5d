import pickle

import fastsoftimpute as fsi
import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_array_equal

from .problems import heavy_tailed, noisy_low_rank, triplets

TABLE = np.array([[1, np.nan, 0], [np.nan, np.nan, np.nan], [4, 5, np.nan]])


def test_entries_are_in_csr_order():
    X = fsi.Incomplete(TABLE)
    assert (X.shape, X.nnz, X.weights) == ((3, 3), 4, None)
    assert X.indptr.tolist() == [0, 2, 2, 4]
    assert (X.rows.tolist(), X.cols.tolist()) == ([0, 0, 2, 2], [0, 2, 0, 1])
    assert X.values.tolist() == [1, 0, 4, 5]
    assert repr(X) == "Incomplete(shape=(3, 3), nnz=4)"


@pytest.mark.parametrize(
    "data",
    [
        TABLE.tolist(),
        [[1, None, 0], [None] * 3, [4, 5, None]],
        np.ma.masked_equal(np.nan_to_num(TABLE, nan=-9).astype(int), -9),
        np.ma.masked_invalid(np.nan_to_num(TABLE, nan=np.inf)),
        sp.csc_array(([1, 4, 5, 0], [0, 2, 2, 0], [0, 2, 3, 4])),
        fsi.Incomplete(TABLE),
    ],
    ids=["lists", "None", "masked integers", "masked infinities", "sparse array", "Incomplete"],
)
def test_each_form_gives_the_same_cells(data):
    assert_array_equal(fsi.Incomplete(data).to_dense(), TABLE)


def test_zeros_on_stored_diagonals_are_observed():
    matrix = sp.dia_matrix(([[9, 0, 2], [0, 3, 4]], [1, 0]), (3, 3))
    expected = [[0, 0, np.nan], [np.nan, 3, 2], [np.nan, np.nan, 4]]
    assert_array_equal(fsi.Incomplete(matrix).to_dense(), expected)


@pytest.mark.parametrize("order", ["rows", "columns", "shuffled"])
@pytest.mark.parametrize("n_threads", [1, 3])
def test_many_triplets_in_any_order(order, n_threads):
    table = heavy_tailed(1500, 900, 0.3)
    rows, cols, values = triplets(table)
    key = {"rows": rows, "columns": cols, "shuffled": values}[order].argsort(kind="stable")
    given = rows[key], cols[key], values[key], table.shape, np.abs(values[key])
    X = fsi.Incomplete.from_triplets(*given, n_threads=n_threads)
    assert_array_equal([X.rows, X.cols, X.values, X.weights], [rows, cols, values, np.abs(values)])


@pytest.mark.parametrize("n_threads", [1, 3])
def test_repeats_among_many_triplets(n_threads):
    rng = np.random.default_rng(0)
    rows, cols, values = *rng.integers(0, 300, (2, 300_000)), rng.normal(size=300_000)
    last, sums, counts = np.full((300, 300), np.nan), np.zeros((300, 300)), np.zeros((300, 300))
    for i, j, value in zip(rows.tolist(), cols.tolist(), values.tolist(), strict=True):
        last[i, j] = value
    np.add.at(sums, (rows, cols), values)
    np.add.at(counts, (rows, cols), 1)
    for rule, expected in ("last", last), ("mean", sums / np.where(counts, counts, np.nan)):
        X = fsi.Incomplete.from_triplets(rows, cols, values, duplicates=rule, n_threads=n_threads)
        np.testing.assert_allclose(X.to_dense(), expected, atol=1e-14)


def test_the_mean_of_repeats_is_weighted_and_counts_as_one_entry():
    X = fsi.Incomplete.from_triplets([0, 0], [0, 0], [4, 8], weights=[3, 1], duplicates="mean")
    assert (X.values.tolist(), X.weights.tolist()) == ([5], [2])


def test_an_entry_of_weight_zero_is_unobserved():
    X = fsi.Incomplete.from_triplets([0, 1], [0, 1], [4, 8], weights=[2, 0])
    assert_array_equal(X.to_dense(), [[4, np.nan], [np.nan, np.nan]])


@pytest.mark.parametrize("weight", [-1, np.nan, np.inf])
def test_a_bad_weight_is_named(weight):
    with pytest.raises(ValueError, match=r"(?=.*weight)(?=.*\(1, 2\))"):
        fsi.Incomplete.from_triplets([0, 1], [0, 2], [4, 8], weights=[1, weight])


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (([0, 1], [0], [1, 2]), "equally long"),
        (([0], [0], [1], None, [1, 2]), "equally long"),
        (([0.5], [0], [1]), "rows"),
        (([0], ["a"], [1]), "cols"),
        (([0], [0], ["a"]), "values"),
        (([0], [0], [1j]), "values"),
        (([0], [0], [1], (1, 1, 1)), "two dimensions"),
        (([0], [0], [1], (-1, 1)), "shape"),
        (([0], [0], [1], None, None, "sum"), "duplicates"),
    ],
)
def test_bad_triplets_name_the_cause(arguments, cause):
    with pytest.raises(ValueError, match=cause):
        fsi.Incomplete.from_triplets(*arguments)


@pytest.mark.parametrize("data", [3.0, [1, 2], np.zeros((2, 2, 2)), [["a"]], [[1j]]])
def test_only_a_matrix_of_real_numbers_is_taken(data):
    with pytest.raises(ValueError, match="X must"):
        fsi.Incomplete(data)


@pytest.mark.parametrize("shape", [(0, 0), (0, 4), (4, 0)])
def test_a_matrix_without_cells(shape):
    for X in fsi.Incomplete(np.zeros(shape)), fsi.Incomplete.from_triplets([], [], [], shape):
        assert (X.shape, X.nnz, fsi.lambda_max(X)) == (shape, 0, 0)
        assert fsi.soft_impute(X, 1).to_dense().shape == shape


def test_the_entries_are_a_copy_that_cannot_be_changed():
    rows, cols, values = triplets(TABLE)
    X = fsi.Incomplete.from_triplets(rows, cols, values)
    values[:] = 7
    assert_array_equal(X.to_dense(), TABLE)
    assert not any(array.flags.writeable for array in (X.indptr, X.cols, X.values))


def test_its_arrays_outlive_the_matrix():
    table = noisy_low_rank(300, 200)
    values = fsi.Incomplete(table).values
    fsi.Incomplete(-table)  # would reuse the memory, were it free
    assert_array_equal(values, triplets(table)[2])


def test_take_and_pickle_keep_the_shape_and_the_weights():
    X = fsi.Incomplete.from_triplets(*triplets(TABLE), (4, 5), weights=[1, 2, 3, 4])
    part = pickle.loads(pickle.dumps(X.take(X.rows == 2)))
    assert (part.shape, part.values.tolist(), part.weights.tolist()) == ((4, 5), [4, 5], [3, 4])
