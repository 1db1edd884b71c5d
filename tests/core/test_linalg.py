"""`SparsePlusLowRank` and `partial_svd` against dense NumPy."""

import fastsoftimpute as fsi
import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose
from scipy.sparse.linalg import svds

from .problems import noisy_low_rank, with_spectrum
from .reference import assert_orthonormal

SHAPES = [(40, 40), (420, 300), (260, 500)]  # a dense decomposition, and Lanczos on each side


def operator(m, n, rank, **settings):
    """Return a sparse plus low-rank matrix, and the same as an array."""
    rng = np.random.default_rng(rank)
    sparse = np.nan_to_num(noisy_low_rank(m, n, 0.2, noise=3))
    left, right = rng.normal(size=(m, rank)), rng.normal(size=(n, rank))
    matrix = fsi.SparsePlusLowRank(sp.csr_matrix(sparse), left, right, **settings)
    return matrix, sparse + left @ right.T


def assert_leading_triplets(matrix, dense, k, seed=0):
    u, d, v = fsi.partial_svd(matrix, k, seed=seed)
    expected = np.linalg.svd(dense, compute_uv=False)
    margin = 1e-7 * expected[0]
    assert (u.shape, v.shape) == ((dense.shape[0], k), (dense.shape[1], k))
    assert_allclose(d, expected[:k], rtol=0, atol=margin)
    assert_orthonormal(u, v)
    assert_allclose(dense @ v, u * d, rtol=0, atol=margin)
    assert_allclose(dense.T @ u, v * d, rtol=0, atol=margin)


@pytest.mark.parametrize("rank", [0, 1, 19])
@pytest.mark.parametrize("width", [1, 3, 16, 37])
def test_products_with_blocks(rank, width, kernel_level):
    matrix, dense = operator(90, 70, rank)
    block = np.random.default_rng(0).normal(size=(90, width))
    assert_allclose(matrix @ block[:70], dense @ block[:70], atol=1e-11)
    assert_allclose(matrix.T @ block, dense.T @ block, atol=1e-11)


def test_products_with_vectors_serve_scipy():
    matrix, dense = operator(90, 70, 2)
    assert_allclose(matrix.matvec(np.arange(70)), dense @ np.arange(70))
    assert_allclose(matrix.rmatvec(np.arange(90)), dense.T @ np.arange(90))
    top = svds(matrix, 1, v0=np.ones(70), return_singular_vectors=False)
    assert_allclose(top, np.linalg.norm(dense, 2))


def test_repeated_cells_of_a_sparse_matrix_add_up():
    matrix = fsi.SparsePlusLowRank(sp.coo_matrix(([4, 5], ([0, 0], [0, 0]))))
    assert (matrix @ np.ones(1)).tolist() == [9]


@pytest.mark.parametrize(
    "factors",
    [(np.ones((3, 2)), np.ones((4, 1))), (np.ones((4, 1)), np.ones((3, 1))), (np.ones((3, 1)),)],
)
def test_factors_of_the_wrong_shape_are_refused(factors):
    with pytest.raises(ValueError, match="shapes"):
        fsi.SparsePlusLowRank(np.ones((3, 4)), *factors)


def test_factors_that_are_not_finite_are_refused():
    with pytest.raises(ValueError, match="finite"):
        fsi.SparsePlusLowRank(np.ones((1, 1)), [[np.nan]], [[1]])


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("k", [0, 1, 12])
def test_leading_triplets(shape, k, kernel_level):
    assert_leading_triplets(*operator(*shape, 3), k)


@pytest.mark.parametrize("shape", [(1, 1), (1, 9), (9, 1), (2, 2), (30, 12), (210, 230)])
def test_all_the_triplets(shape):
    assert_leading_triplets(*operator(*shape, 1), min(shape))


SPECTRA = {
    "zero": [0],
    "rank one": [3],
    "tied leaders": [5] * 7 + [4, 3, 2, 1],
    "a tie across the cut": [9, 8] + [2] * 20 + [1] * 10,
    "two ties": [3] * 4 + [2] * 4 + [*np.linspace(1.9, 1, 30)],
    "nearly tied": 1 - 1e-6 * np.arange(30),
    "graded": 10.0 ** -np.arange(12),
}


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("spectrum", SPECTRA.values(), ids=SPECTRA)
def test_awkward_spectra(shape, spectrum):
    dense = with_spectrum(*shape, spectrum)
    for seed, k in enumerate([1, 8]):
        assert_leading_triplets(dense, dense, k, seed)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("factor", [1e-200, 1e-8, 1e130])
def test_tiny_and_huge_matrices(shape, factor):
    dense = operator(*shape, 2)[1] * factor
    assert_leading_triplets(dense, dense, 4)


@pytest.mark.parametrize("size", [40, 300])
def test_structured_matrices(size):
    ones = np.ones((size, 1))
    nothing = sp.csr_matrix((size, size))
    cancelling = fsi.SparsePlusLowRank(-ones @ ones.T + np.eye(size), ones, ones)
    assert_leading_triplets(sp.identity(size), np.eye(size), 6)
    assert_leading_triplets(nothing, nothing.toarray(), 2)
    assert_leading_triplets(fsi.SparsePlusLowRank(nothing, ones, ones), ones @ ones.T, 3)
    assert_leading_triplets(cancelling, np.eye(size), 3)


def test_the_bits_do_not_depend_on_the_threads():
    one, seven = (fsi.partial_svd(operator(900, 500, 4, n_threads=n)[0], 6) for n in (1, 7))
    for first, second in zip(one, seven, strict=True):
        np.testing.assert_array_equal(first, second)


@pytest.mark.parametrize("k", [-1, 4, 1.5])
def test_a_bad_k_is_named(k):
    with pytest.raises(ValueError, match=r"\bk\b"):
        fsi.partial_svd(np.ones((3, 5)), k)
