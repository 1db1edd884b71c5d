"""The reported gap is never below the true excess, wherever a solve is stopped."""

from dataclasses import replace

import fastsoftimpute as fsi
import numpy as np
import pytest

from .hidden_directions import draw
from .problems import block_diagonal, noisy_low_rank, with_spectrum
from .reference import Problem

STOPS = [{"max_iter": 1}, {"max_iter": 3}, {"rank_max": 1}, {"tol": 0.1}, {}, {"tol": 1e-6}]


@pytest.mark.parametrize("seed", range(24))
def test_over_shapes_densities_scales_and_lambdas(seed, solver):
    rng = np.random.default_rng(seed)
    m, n = rng.integers(2, 40, 2)
    table = noisy_low_rank(m, n, rng.uniform(0.1, 1), rng.integers(1, 6), rng.uniform(0, 1), seed)
    problem = Problem(table * 10 ** rng.uniform(-8, 8), 10 ** rng.uniform(-2, 0))
    for stop in STOPS:
        fit = problem.solve_quietly(solver=solver, seed=seed, **stop)
        assert problem.check(fit, stop.get("tol", 1e-3))


@pytest.mark.parametrize("shape", [(40, 30), (330, 260)])
@pytest.mark.parametrize("seed", range(3))
def test_a_direction_just_above_a_cluster_is_not_missed(shape, seed, solver):
    """Lanczos sees σ₁ from below: here one value that matters hides beside twenty that do not."""
    values = np.r_[10, 9, 8, 1.02, np.linspace(0.999, 0.99, 20)]
    problem = Problem(with_spectrum(*shape, values, seed), 0.1)
    minimum = np.sum(np.where(values > 1, values - 0.5, values**2 / 2))
    for stop in {"rank_max": 3, "tol": 1e-8}, {"tol": 1e-2}, {"tol": 1e-7}:
        fit = problem.solve_quietly(solver=solver, seed=seed, **stop)
        assert 1 - minimum / fit.objective <= fit.gap + 1e-12
    assert fit.rank == 4


@pytest.mark.parametrize("seed", range(6))
def test_a_warm_start_finds_a_value_that_has_risen_past_lambda(seed, solver):
    values = np.r_[[1.2] * 5, 0.95 * np.random.default_rng(seed).random(175) ** 4]
    start = fsi.soft_impute(with_spectrum(220, 180, values, seed), 1, tol=1e-7, solver=solver)
    values[5] = 1.04
    table = with_spectrum(220, 180, values, seed)
    fit = fsi.soft_impute(table, 1, tol=1e-5, solver=solver, warm_start=start)
    assert (start.rank, fit.rank) == (5, 6)
    assert 1 - np.where(values > 1, values - 0.5, values**2 / 2).sum() / fit.objective <= fit.gap


def test_hidden_directions(fuzz_seed):
    """The full run is `pytest tests/core/test_certificate.py -k hidden --fuzz 10000`."""
    case = draw(fuzz_seed)
    fit = case.problem.solve_quietly(**case.settings)
    case.assert_sound(fit)
    assert fit.converged or fit.stop_reason in case.settings


@pytest.mark.parametrize("seed", [6997, 9711])
def test_a_close_call_at_the_minimum_is_settled(seed):
    case = draw(seed)
    assert case.problem.solve_quietly(**case.settings).converged


@pytest.mark.parametrize("stop", STOPS, ids=str)
def test_the_gap_covers_every_component(stop, solver):
    blocks = [noisy_low_rank(size, size + 2, 0.7, seed=size) for size in (12, 7, 4, 1)]
    problem = Problem(block_diagonal(*blocks), 0.1)
    assert problem.check(problem.solve_quietly(solver=solver, **stop), stop.get("tol", 1e-3))


def test_each_gap_in_the_history_is_a_bound_too(solver):
    problem = Problem(noisy_low_rank(50, 40, 0.4), 0.1)
    fit = problem.solve(solver=solver, tol=1e-8)
    assert problem.check(fit, 1e-8)
    measured = fit.history[~np.isnan(fit.history["gap"])]
    assert len(measured) > 0
    assert np.all(1 - fit.objective / measured["objective"] <= measured["gap"] + 1e-7)


def test_the_check_rejects_a_false_certificate():
    problem = Problem(noisy_low_rank(20, 15), 0.1)
    fit = problem.solve_quietly(rank_max=1)
    with pytest.raises(AssertionError, match="but excess"):
        problem.check_certificate(replace(fit, gap=1e-3))
