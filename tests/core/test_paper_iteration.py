"""`solver="svd"` is the iteration Z ← S_λ(P(X − Z) + Z), with the paper's three properties."""

from functools import cache

import numpy as np
import pytest

from .problems import heavy_tailed, noisy_low_rank
from .reference import Problem, low_rank_part, soft_threshold

STEPS = 12
PROBLEMS = {
    "tall": Problem(noisy_low_rank(40, 15, 0.5), 0.1),
    "wide": Problem(noisy_low_rank(12, 50, 0.4, seed=1), 0.2),
    "uncentred": Problem(noisy_low_rank(30, 30, 0.3, seed=2) + 4, 0.05),
    "heavy-tailed": Problem(heavy_tailed(60, 40, 0.6, seed=3), 0.15),
    "lanczos": Problem(noisy_low_rank(300, 240, 0.2, seed=4), 0.35),
}
pytestmark = pytest.mark.parametrize("problem", PROBLEMS.values(), ids=PROBLEMS)


@cache
def iterates(problem):
    """Z₀ = 0, Z₁, …, each from a run stopped there, and the history of the last."""
    fits = [problem.solve_quietly(solver="svd", tol=1e-12, max_iter=k + 1) for k in range(STEPS)]
    return [np.zeros(problem.table.shape), *map(low_rank_part, fits)], fits[-1].history


def assert_never_rises(sequence):
    assert np.all(np.diff(sequence) <= 1e-9 * sequence[0])
    assert sequence[-1] < sequence[0]


def test_each_step_thresholds_the_filled_table(problem):
    z, _ = iterates(problem)
    for k in range(STEPS):
        filled = np.where(np.isnan(problem.table), z[k], problem.table)
        expected = soft_threshold(filled, problem.lam)[0]
        assert np.linalg.norm(z[k + 1] - expected) <= 1e-5 * np.linalg.norm(expected)


def test_the_objective_never_rises(problem):
    z, history = iterates(problem)
    objectives = [problem.bounds(point)[1] for point in z]
    assert_never_rises(objectives)
    np.testing.assert_allclose(history["objective"], objectives[1:], rtol=1e-8)


def test_the_step_never_grows(problem):
    z, history = iterates(problem)
    steps = np.linalg.norm(np.diff(z, axis=0), axis=(1, 2))
    assert_never_rises(steps)
    np.testing.assert_allclose(history["step"], steps, rtol=1e-5)


def test_the_distance_to_the_minimiser_never_rises(problem):
    minimiser = low_rank_part(problem.solve(tol=1e-10))
    assert_never_rises([np.linalg.norm(z - minimiser) for z in iterates(problem)[0]])


def test_the_properties_hold_all_the_way_to_convergence(problem):
    history = problem.solve(solver="svd", tol=1e-4).history
    assert_never_rises(history["objective"])
    assert_never_rises(history["step"])
