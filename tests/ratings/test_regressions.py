"""The loops under the recommender's models, against dense algebra."""

import fastsoftimpute as fsi
import numpy as np
import pytest
from fastsoftimpute.ratings import neighbours
from fastsoftimpute.ratings.folds import Keys
from fastsoftimpute.ratings.growing import appended
from fastsoftimpute.ratings.matrices import some_rows
from fastsoftimpute.ratings.regressions import Regressions
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array


def random_problem(seed, kind=np.float64, m=30):
    rng = np.random.default_rng(seed)
    n, rank = rng.integers(5, 80), rng.integers(1, 40)
    rows, cols = np.nonzero(rng.random((m, n)) < rng.random((m, 1)) ** 2)
    weights = rng.uniform(0.2, 3, len(rows)) if seed % 2 else None
    X = fsi.Incomplete.from_triplets(rows, cols, rng.normal(size=len(rows)), (m, n), weights)
    basis, variances = rng.normal(size=(n, rank)), rng.random((n, rank)) * (seed % 3 > 0)
    prior, precision = rng.normal(size=(m, rank)), rng.uniform(0.5, 4, (m, rank))
    return X, Regressions(basis.astype(kind), variances.astype(kind), prior, precision)


def normal_equations(X, problem, i):
    at = slice(*X.indptr[i : i + 2])
    w = np.ones(X.nnz)[at] if X.weights is None else X.weights[at]
    B = problem.basis[X.cols[at]].astype(float)
    A = (B.T * w) @ B + np.diag(w @ problem.variances[X.cols[at]] + problem.precision[i])
    return A, (B.T * w) @ X.values[at] + problem.precision[i] * problem.prior[i]


@pytest.mark.parametrize(("kind", "error"), [(np.float64, 1e-5), (np.float32, 1e-2)])
@pytest.mark.parametrize("seed", range(6))
def test_each_row_solves_its_normal_equations(seed, kind, error):
    X, problem = random_problem(seed, kind)
    solved = problem.solve(X, 1)
    for i in range(X.shape[0]):
        A, b = normal_equations(X, problem, i)
        assert_allclose(solved.rows[i], np.linalg.solve(A, b), atol=error)
        assert_allclose(solved.variances[i], 1 / A.diagonal(), rtol=error)


def test_an_infinite_precision_holds_a_coordinate_and_the_rest_adapt():
    X, problem = random_problem(1)
    systems = [normal_equations(X, problem, i) for i in range(X.shape[0])]
    problem.precision[:, 0] = np.inf
    rows = problem.solve(X, 1, start=np.zeros_like(problem.prior)).rows
    assert_array_equal(rows[:, 0], problem.prior[:, 0])
    for row, (A, b) in zip(rows, systems, strict=True):
        assert_allclose(row[1:], np.linalg.solve(A[1:, 1:], b[1:] - A[1:, 0] * row[0]), atol=1e-5)


def test_the_loss_is_the_expected_squared_error_at_the_start():
    X, problem = random_problem(5)
    solved = problem.solve(X, 1, noise=0.3)
    a, v = problem.prior[X.rows], 0.3 * solved.variances[X.rows]
    b, s = problem.basis[X.cols], problem.variances[X.cols]
    errors = (X.values - (a * b).sum(1)) ** 2 + (v * (b**2 + s) + a**2 * s).sum(1)
    assert solved.loss == pytest.approx(X.weights @ errors)


def test_a_row_has_the_same_bits_alone_and_on_any_number_of_threads():
    X, problem = random_problem(4, np.float32, m=2000)
    problem = Regressions(problem.basis, problem.variances, 0.0, problem.precision[0])
    together = problem.solve(X, 1).rows
    assert_array_equal(problem.solve(X, 3).rows, together)
    for i in range(20):
        assert_array_equal(problem.solve(some_rows(X, np.array([i]), 1), 1).rows[0], together[i])


def random_choices(m=120, n=50):
    rng = np.random.default_rng(0)
    chosen = rng.random((m, n)) < rng.random(n) * 0.3
    chosen[0], chosen[:, 1] = False, False
    keys = Keys(*(rng.integers(2**32, size=size, dtype=np.uint32) for size in (m, n)))
    return chosen, fsi.Incomplete(np.where(chosen, 1.0, np.nan)), keys


def dense(found, n=50):
    return csr_array((found.values, found.columns, found.starts), (n, n)).toarray()


@pytest.mark.parametrize("most", [3, 200])
def test_neighbours_are_the_largest_normalised_cooccurrences(most, monkeypatch):
    monkeypatch.setattr(neighbours, "MOST_NEIGHBOURS", most)
    chosen, X, keys = random_choices()
    scaled = chosen / chosen.sum(1).clip(1)[:, None] ** 0.25 / chosen.sum(0).clip(1) ** 0.5
    expected = scaled.T @ scaled * (1 - np.eye(50))
    expected /= np.average(expected.max(1), weights=chosen.sum(0))
    S = dense(neighbours.find_neighbours(X, keys, 1))
    assert_allclose(S[S > 0], expected[S > 0], rtol=1e-5)
    assert_allclose(np.sort(S)[:, -most:], np.sort(expected)[:, -most:], rtol=1e-5)
    assert np.count_nonzero(S, axis=1).max() <= most


def test_sums_over_a_history_are_a_matrix_product():
    chosen, X, keys = random_choices()
    found = neighbours.find_neighbours(X, keys, 1)
    rows, cols = np.random.default_rng(1).integers([[120], [50]], size=(2, 900), dtype=np.int32)
    assert_allclose(found.sums(X, rows, cols, 2), (chosen @ dense(found))[rows, cols], atol=1e-5)


def test_long_histories_and_many_users_are_sampled(monkeypatch):
    chosen, X, keys = random_choices(m=3000)
    whole = dense(neighbours.find_neighbours(X, keys, 1))
    monkeypatch.setattr(neighbours, "LONGEST_HISTORY", 7)
    monkeypatch.setattr(neighbours, "MOST_CHOICES", chosen.sum() // 2)
    sampled = dense(neighbours.find_neighbours(X, keys, 1))
    assert 0.8 < np.corrcoef(whole.ravel(), sampled.ravel())[0, 1] < 0.999


def test_appending_leaves_every_earlier_array_as_it_was():
    first = appended(np.zeros((4, 2)), np.ones((1, 2)))
    second, rival = appended(first, np.full((1, 2), 2)), appended(first, np.full((1, 2), 3))
    assert np.shares_memory(first, second)
    assert [array[-1, 0] for array in (first, second, rival)] == [1, 2, 3]
    assert_array_equal(rival[:5], first)


@pytest.mark.parametrize("rank", [9, 32, 45])
@pytest.mark.parametrize("weighted", [False, True])
def test_rough_steps_on_many_entries_lead_to_the_same_solution(rank, weighted, kernel_level):
    """From 200,000 entries on, a limited number of steps may take its curvatures in bfloat16."""
    rng = np.random.default_rng(rank)
    rows, cols = np.nonzero(rng.random((700, 600)) < 0.5)
    weights = rng.uniform(0.2, 3, len(rows)) if weighted else None
    X = fsi.Incomplete.from_triplets(rows, cols, rng.normal(size=len(rows)), (700, 600), weights)
    basis, variances = rng.normal(size=(600, rank)), rng.random((600, rank)) / 10
    prior, precision = np.zeros((700, rank)), np.ones((700, rank))
    problem = Regressions(basis.astype("f4"), variances.astype("f4"), prior, precision)
    solved = problem.solve(X, 2, problem.solve(X, 2, steps=9).rows, steps=9)
    for i in 0, 333, 699:
        A, b = normal_equations(X, problem, i)
        assert_allclose(solved.rows[i], np.linalg.solve(A, b), atol=2e-4)
        assert_allclose(solved.variances[i], 1 / A.diagonal(), rtol=2e-3)
