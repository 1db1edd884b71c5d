"""Both solvers against an interior-point solver that is given the problem as it is written down."""

from functools import cache

import fastsoftimpute as fsi
import numpy as np
import pytest

from .problems import entry_weights, heavy_tailed, noisy_low_rank, with_offsets
from .reference import Problem, low_rank_part

cp = pytest.importorskip("cvxpy")

TALL = noisy_low_rank(12, 8)
SHIFTED = with_offsets(noisy_low_rank(10, 9, 0.75, seed=1))
UNEVEN = with_offsets(heavy_tailed(12, 10, 1.0, seed=2))
PROBLEMS = {
    "tall": Problem(TALL, 0.3),
    "wide": Problem(TALL.T, 0.3),
    "small lambda": Problem(TALL, 0.02),
    "large lambda": Problem(TALL, 0.9),
    "sparse": Problem(noisy_low_rank(14, 12, 0.25, seed=3), 0.2),
    "uncentred": Problem(SHIFTED, 0.05),
    "entry weights": Problem(TALL, 0.2, entry_weights(TALL)),
    "zero weights": Problem(TALL, 0.2, np.round(entry_weights(TALL))),
    "weighting 0.5": Problem(UNEVEN, 0.1, weighting=0.5),
    "weighting 1": Problem(UNEVEN, 0.1, weighting=1.0),
    **{
        f"{offsets}, ridge {ridge}": Problem(SHIFTED, 0.25, None, offsets, ridge)
        for offsets in ("rows", "cols", "both")
        for ridge in (5.0, 0.0)
    },
    **{
        f"everything, ridge {ridge}": Problem(
            UNEVEN, 0.2, entry_weights(UNEVEN, 0.4), "both", ridge, 0.5
        )
        for ridge in (5.0, 0.0)
    },
}
each_problem = pytest.mark.parametrize("problem", PROBLEMS.values(), ids=PROBLEMS)


@cache
def optimum(problem):
    """Return the minimum, and the fitted values at the entries, which are unique."""
    rows, cols, values, weights = problem.entries
    z = cp.Variable(problem.table.shape)
    fitted = z[rows, cols] + (cp.Variable() if problem.offsets else 0)
    penalty = problem.lam * cp.normNuc(cp.multiply(problem.stretch, z))
    for side, index, size in ("rows", rows, z.shape[0]), ("cols", cols, z.shape[1]):
        if problem.offsets in (side, "both"):
            offsets = cp.Variable(size)
            fitted += offsets[index]
            penalty += problem.offset_ridge / 2 * cp.sum_squares(offsets)
    loss = cp.sum_squares(cp.multiply(np.sqrt(weights), values - fitted)) / 2
    return cp.Problem(cp.Minimize(loss + penalty)).solve(cp.CLARABEL), fitted.value


@each_problem
def test_solvers_reach_the_same_minimum(problem, solver, kernel_level):
    minimum, fitted = optimum(problem)
    fit = problem.solve(solver=solver, tol=1e-9, max_iter=100_000)
    assert fit.objective == pytest.approx(minimum, rel=1e-7)
    np.testing.assert_allclose(fit.predict(*problem.entries[:2]), fitted, atol=2e-3)
    assert problem.check(fit, 1e-9)


@each_problem
@pytest.mark.parametrize("tol", [1e-1, 1e-3])
def test_gap_covers_the_excess(problem, solver, tol):
    fit = problem.solve(solver=solver, tol=tol)
    assert 1 - optimum(problem)[0] / fit.objective - 1e-7 <= fit.gap <= tol


@each_problem
def test_lambda_max_is_where_the_rank_leaves_zero(problem, solver):
    top = fsi.lambda_max(problem.data, **problem.options)
    assert top == pytest.approx(problem.lambda_max, rel=1e-7)
    settings = {"solver": solver, "tol": 1e-8, **problem.options}
    assert fsi.soft_impute(problem.data, top, **settings).rank == 0
    assert fsi.soft_impute(problem.data, 0.99 * top, **settings).rank > 0


@each_problem
def test_the_dense_reference_brackets_the_minimum(problem):
    """The other tests lean on it, so it is checked too."""
    minimum = optimum(problem)[0]
    start = low_rank_part(problem.solve_quietly(max_iter=1))
    for _, z in zip(range(500), problem.descend(start), strict=False):
        lower, upper = problem.bounds(z)
        assert lower <= minimum * (1 + 1e-7)
        assert upper >= minimum * (1 - 1e-7)
        if upper - lower < 1e-6 * upper:
            return
    pytest.fail("the bounds did not meet")
