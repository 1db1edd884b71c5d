"""The default ridge on the offsets."""

import fastsoftimpute as fsi
import numpy as np
import pytest
from numpy.testing import assert_allclose

from .problems import noisy_low_rank, with_offsets
from .reference import Problem, assert_identical


@pytest.mark.parametrize("shape", [(40, 30), (1500, 20), (20, 400)])
@pytest.mark.parametrize("level", [100, -1e4])
def test_a_level_added_to_one_row_is_added_to_its_fills(shape, level, solver):
    table = with_offsets(noisy_low_rank(*shape, 1))
    gaps = np.s_[3, shape[1] * 2 // 3 :]
    table[gaps] = np.nan
    raised = table.copy()
    raised[3] += level
    lam = 0.2 * fsi.lambda_max(table, offsets="both")
    before, after = (
        fsi.soft_impute(X, lam, offsets="both", solver=solver) for X in (table, raised)
    )
    assert_allclose((after.to_dense() - before.to_dense())[gaps], level, atol=1)


@pytest.mark.parametrize(("offsets", "expected"), [("rows", 16), ("cols", 4), ("both", 4)])
@pytest.mark.parametrize("share", [0.03, 0.5])
def test_it_is_the_ratio_of_the_variances(offsets, expected, share):
    rng = np.random.default_rng(0)
    table = 7 + rng.normal(0, 2, (900, 700))
    table += rng.normal(0, 0.5, (900, 1)) * (offsets != "cols")
    table += rng.normal(0, 1, 700) * (offsets != "rows")
    table[rng.random(table.shape) > share] = np.nan
    assert fsi.soft_impute(table, 1e4, offsets=offsets).offset_ridge == pytest.approx(expected, 0.2)


def test_the_recorded_ridge_is_the_problem_that_was_solved(solver):
    table = with_offsets(noisy_low_rank(30, 20))
    top = fsi.lambda_max(table, offsets="both")
    fit = fsi.soft_impute(table, 0.3 * top, offsets="both", solver=solver)
    problem = Problem(table, 0.3, offsets="both", offset_ridge=fit.offset_ridge)
    assert problem.lambda_max == pytest.approx(top)
    assert problem.check(fit)


@pytest.mark.parametrize(
    "table", [np.ones((4, 3)), np.where(np.eye(3), [1, 2, 3], np.nan), [[5.0]]]
)
def test_tables_with_no_noise_to_measure(table):
    fit = fsi.soft_impute(table, 1, offsets="both")
    assert fit.converged
    assert 0 <= fit.offset_ridge < np.inf


def test_without_offsets_it_changes_nothing():
    table = noisy_low_rank(20, 15)
    assert_identical(fsi.soft_impute(table, 2), fsi.soft_impute(table, 2, offset_ridge=5))
