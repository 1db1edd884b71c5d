"""Weights of extreme size, and weights so uneven that some entries act as constraints."""

import cvxpy as cp
import fastsoftimpute as fsi
import numpy as np
import pytest
from numpy.testing import assert_allclose

from .problems import entry_weights, noisy_low_rank, triplets
from .reference import Problem, low_rank_part


def with_heavy_entries(table, share, factor, seed=0):
    rows, cols, _ = triplets(table)
    heavy = np.random.default_rng(seed).choice(len(rows), round(share * len(rows)), replace=False)
    weights = np.ones(table.shape)
    weights[rows[heavy], cols[heavy]] = factor
    return weights


@pytest.mark.parametrize("factor", [1e-40, 1e40, 1e100])
@pytest.mark.parametrize("offsets", [None, "both"])
def test_weights_and_lambda_in_other_units_give_the_same_fit(factor, offsets, solver):
    table = noisy_low_rank(30, 25)
    rows, cols, values = triplets(table)
    weights = entry_weights(table, 0.3)[rows, cols]

    def fit(unit):
        X = fsi.Incomplete.from_triplets(rows, cols, values, weights=unit * weights)
        return fsi.soft_impute(X, 3 * unit, offsets=offsets, solver=solver, tol=1e-6)

    assert_allclose(fit(factor).to_dense(), fit(1).to_dense(), atol=1e-4)


@pytest.mark.parametrize("factor", [1e5, 1e9, 1e12])
@pytest.mark.parametrize("offsets", [None, "both"])
def test_a_few_entries_far_heavier_than_the_rest(factor, offsets):
    table = noisy_low_rank(160, 140, 0.5)
    weights = with_heavy_entries(table, 1e-3, factor)
    X = Problem(table, 1, weights).data
    fit = fsi.soft_impute(X, 12, offsets=offsets, offset_ridge=5)
    assert fit.converged
    assert fit.n_iter == len(fit.history) < 500

    errors = np.nan_to_num(table - fit.to_dense())
    squares = sum(x @ x for x in (fit.row_offsets, fit.col_offsets) if x is not None)
    objective = (np.sum(weights * errors**2) + 5 * squares) / 2 + 12 * fit.d.sum()
    assert fit.objective == pytest.approx(objective, rel=1e-6)
    # Lighter weights can only lower the minimum, and by very little once they pin their entries.
    milder = Problem(table, 1, np.minimum(weights, 3000), offsets).data
    below = fsi.soft_impute(milder, 12, offsets=offsets, offset_ridge=5, tol=1e-5).objective
    assert below * (1 - 1e-5) <= fit.objective <= below * (1 + 1e-3)


@pytest.mark.parametrize("tol", [1e-2, 1e-3, 1e-5])
def test_the_gap_covers_the_excess_under_heavy_entries(tol):
    table = noisy_low_rank(14, 11, 0.7)
    weights = with_heavy_entries(table, 0.05, 1e9)
    fit = fsi.soft_impute(Problem(table, 1, weights).data, 2, tol=tol)
    z, light = cp.Variable(table.shape), ~np.isnan(table) & (weights == 1)
    loss = cp.sum_squares(z[light] - table[light]) / 2
    pinned = [z[weights > 1] == table[weights > 1]]
    minimum = cp.Problem(cp.Minimize(loss + 2 * cp.normNuc(z)), pinned).solve(cp.CLARABEL)
    assert fit.converged
    assert -1e-7 <= 1 - minimum / fit.objective <= fit.gap + 1e-7


def test_weights_that_dwarf_lambda_give_the_exact_fit_of_least_norm():
    """Rounding errors times 10⁴⁰ are all of the objective, so no gap can be claimed."""
    table = noisy_low_rank(14, 11, 0.7)
    with pytest.warns(fsi.ConvergenceWarning, match="rounding"):
        fit = fsi.soft_impute(Problem(table, 1, np.full(table.shape, 1e40)).data, 2)
    z, seen = cp.Variable(table.shape), ~np.isnan(table)
    least = cp.Problem(cp.Minimize(cp.normNuc(z)), [z[seen] == table[seen]]).solve(cp.CLARABEL)
    assert fit.d.sum() == pytest.approx(least, rel=1e-3)
    assert_allclose(low_rank_part(fit)[seen], table[seen], atol=1e-2)
    assert fit.gap == pytest.approx(1)
