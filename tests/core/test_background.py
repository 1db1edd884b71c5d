"""Implicit feedback: the observed cells, and a small weight on every cell."""

import cvxpy as cp
import fastsoftimpute as fsi
import numpy as np
import pytest
from numpy.testing import assert_allclose

from .problems import block_diagonal, entry_weights, heavy_tailed
from .reference import Problem


def choices(m, n, share, seed=0):
    """Ones at heavy-tailed places, which leaves some rows and columns empty."""
    return 1 + 0 * heavy_tailed(m, n, share, seed)


def problem_of(table, share=0.3, **settings):
    rng = np.random.default_rng(1)
    p, q = (rng.lognormal(0, 0.5, size) for size in table.shape)
    p[0] = 0
    return Problem(table, share, background=(0.3 * p, q), **settings)


PROBLEMS = {
    "plain": problem_of(choices(14, 10, 0.4)),
    "wide, weighted": problem_of(choices(6, 17, 0.4), weighting=1.0),
    "confidence": problem_of(
        choices(12, 9, 0.5), weights=entry_weights(np.ones((12, 9))), weighting=0.5
    ),
    "components": problem_of(block_diagonal(choices(7, 6, 0.7), choices(5, 4, 0.7, 1))),
}


@pytest.mark.parametrize("name", PROBLEMS)
def test_the_minimum_is_that_of_an_interior_point_solver(name, solver, kernel_level):
    problem = PROBLEMS[name]
    rows, cols, values, weights = problem.entries
    z = cp.Variable(problem.table.shape)
    loss = weights @ cp.square(values - z[rows, cols])
    loss += cp.sum(cp.multiply(np.outer(*problem.background), cp.square(z)))
    penalty = problem.lam * cp.normNuc(cp.multiply(problem.stretch, z))
    minimum = cp.Problem(cp.Minimize(loss / 2 + penalty)).solve(cp.CLARABEL)
    fit = problem.solve(solver=solver, tol=1e-6)
    assert problem.check(fit, 1e-6)
    assert fit.objective == pytest.approx(minimum, rel=2e-6)
    assert fsi.lambda_max(problem.data, **problem.options) == pytest.approx(problem.lambda_max)


@pytest.mark.parametrize("stop", [{}, {"tol": 1e-6}, {"rank_max": 8}, {"max_iter": 3}], ids=str)
def test_sizes_that_take_float32_and_lanczos(stop):
    problem = problem_of(choices(500, 300, 0.2), 0.15, weighting=1.0)
    assert problem.data.nnz > 2**14
    fit = problem.solve_quietly(**stop)
    assert problem.check(fit, stop.get("tol", 1e-3))
    assert fit.converged or fit.stop_reason in stop


def test_it_is_the_complete_matrix_with_two_kinds_of_weight():
    problem = problem_of(choices(40, 30, 0.3))
    seen = ~np.isnan(problem.table)
    weights = np.outer(*problem.background) + seen
    whole = Problem(seen / np.where(seen, weights, 1), 1, weights).data
    expected = fsi.soft_impute(whole, problem.lam, tol=1e-8)
    assert_allclose(problem.solve(tol=1e-8).to_dense(), expected.to_dense(), atol=1e-5)


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"background": 0.1}, "pair"),
        ({"background": ([1, 1], [1, 1])}, "2 rows and 3 columns"),
        ({"background": ([1, -1], [1, 1, 1])}, "between 0"),
        ({"background": ([1, 1], [1, np.nan, 1])}, "between 0"),
        ({"background": ([1, 1], [1, 1, 1]), "offsets": "rows"}, "offsets"),
    ],
)
def test_a_bad_background_is_named(settings, cause):
    with pytest.raises(ValueError, match=cause):
        fsi.soft_impute(np.ones((2, 3)), 1, **settings)
