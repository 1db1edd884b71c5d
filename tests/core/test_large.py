"""Problems large enough for float32 sweeps, Lanczos, several threads and tiles."""

from functools import cache

import fastsoftimpute as fsi
import numpy as np
import pytest
from fastsoftimpute.core.solve import minimise

from .problems import block_diagonal, entry_weights, heavy_tailed, noisy_low_rank, with_offsets
from .reference import Problem, assert_identical, soft_threshold


def everything(table, share, ridge=5.0):
    return Problem(with_offsets(table), share, entry_weights(table, 0.5), "both", ridge, 0.5)


def weighted(table, share, spread):
    return Problem(table, share, entry_weights(table, spread))


def staircase(m, n):
    """Dense on the whole, but some columns are seen in only a short run of rows."""
    table = with_offsets(noisy_low_rank(m, n, 0.95, rank=6, noise=1))
    lengths = np.where(np.arange(n) % 5 == 0, 3 + np.arange(n), m)
    return np.where((np.arange(m)[:, None] - 97 * np.arange(n)) % m < lengths, table, np.nan)


def band(m, window):
    table = noisy_low_rank(m, m + window, 1, rank=2, noise=0.1)
    steps = np.arange(m + window) - np.arange(m)[:, None]
    return np.where((steps >= 0) & (steps < window), table, np.nan)


MAKERS = {
    "sparse": lambda: Problem(noisy_low_rank(500, 300, 0.1, rank=5), 0.2),
    "wide": lambda: Problem(noisy_low_rank(220, 700, 0.15, rank=8), 0.2),
    "dense": lambda: Problem(noisy_low_rank(300, 250, 0.85, rank=20, noise=1), 0.1),
    "dense and long": lambda: Problem(noisy_low_rank(70, 1601, 0.9, rank=9, noise=1), 0.2),
    "dense with short runs": lambda: Problem(staircase(2500, 37), 0.1, None, "both", 5.0, 0.5),
    "high rank": lambda: Problem(noisy_low_rank(280, 240, 0.4, noise=2), 0.2),
    "uncentred": lambda: Problem(noisy_low_rank(400, 260, 0.15) + 30, 0.01),
    "heavy-tailed": lambda: Problem(heavy_tailed(600, 300, 0.12), 0.2),
    "two blocks": lambda: Problem(
        block_diagonal(noisy_low_rank(230, 210, 0.25), noisy_low_rank(60, 90, 0.7, seed=1)), 0.3
    ),
    "weights": lambda: weighted(noisy_low_rank(230, 210, 0.35), 0.1, 0.5),
    "uneven weights": lambda: weighted(heavy_tailed(230, 290, 1.0), 0.1, 1.5),
    "fixed effects": lambda: everything(noisy_low_rank(320, 230, 0.2), 0.3, ridge=0.0),
    "ratings": lambda: everything(heavy_tailed(500, 280, 0.15), 0.35),
    "many rows": lambda: Problem(noisy_low_rank(81_000, 24, 0.3), 0.5),
    "many columns": lambda: everything(noisy_low_rank(20, 81_000, 0.3), 0.5),
}


@cache
def make(name):
    return MAKERS[name]()


@pytest.mark.parametrize("name", MAKERS)
def test_the_default_call(name, kernel_level):
    problem = make(name)
    assert problem.check(problem.solve(max_iter=1000))


@pytest.mark.parametrize("name", [*MAKERS, "band"])
def test_the_default_is_ten_times_closer_than_its_gap(name):
    problem = Problem(band(300, 10), 0.15) if name == "band" else make(name)
    fit = problem.solve()
    assert fit.objective <= (1 + 1e-4) * problem.solve(tol=1e-6, warm_start=fit).objective


def test_momentum_does_not_climb_out_of_a_flat_valley():
    """Each of its steps uphill can be too small to tell from float32's rounding."""
    fit = Problem(band(1700, 10), 0.12).solve(tol=3e-5, max_iter=1500)
    objectives = fit.history["objective"]
    assert np.all(objectives[50:] <= (1 + 3e-5) * np.minimum.accumulate(objectives)[50:])


@pytest.mark.parametrize("shape", [(830, 775), (130, 50)], ids=["wide panels", "narrow panels"])
@pytest.mark.parametrize("offsets", [None, "both"])
def test_matrix_products_reach_what_single_entries_do(shape, offsets, kernel_level):
    """Weights of 1 state the same problem, and keep the solver on its sparse path."""
    table = with_offsets(noisy_low_rank(*shape, 0.6, rank=4, noise=1))
    dense, sparse = (
        Problem(table, 0.3, weights, offsets, 5.0).solve(tol=1e-7)
        for weights in (None, np.ones(shape))
    )
    np.testing.assert_allclose(dense.to_dense(), sparse.to_dense(), atol=1e-4)


@pytest.mark.parametrize("name", MAKERS)
def test_the_objective_never_blows_up(name):
    """The sweeps use momentum and sampling, so a small rise is allowed."""
    objectives = make(name).solve_quietly(max_iter=30).history["objective"]
    objectives = objectives[~np.isnan(objectives)]
    assert np.all(objectives <= 1.5 * np.minimum.accumulate(objectives))


@pytest.mark.parametrize("name", MAKERS)
def test_a_tolerance_beyond_float32(name):
    problem = make(name)
    assert problem.check(problem.solve(tol=1e-9, max_iter=2000), 1e-9)


@pytest.mark.parametrize("name", ["sparse", "dense", "two blocks", "ratings", "many rows"])
def test_the_paper_iteration(name):
    problem = make(name)
    assert problem.check(problem.solve(solver="svd", tol=1e-2), 1e-2)


@pytest.mark.parametrize("name", ["sparse", "dense", "ratings", "many rows", "many columns"])
def test_the_bits_do_not_depend_on_the_threads(name, solver, kernel_level):
    steps = {"max_iter": 3} if solver == "svd" else {}
    one, *more = (make(name).solve_quietly(solver=solver, n_threads=n, **steps) for n in (1, 2, 7))
    for fit in more:
        assert_identical(one, fit)


@pytest.mark.parametrize("factor", [1e-100, 1e100])
def test_scales_that_float32_cannot_hold(factor, kernel_level):
    plain = make("sparse")
    scaled = Problem(plain.table * factor, plain.share).solve(tol=1e-6)
    np.testing.assert_allclose(scaled.d / factor, plain.solve(tol=1e-6).d, rtol=1e-3)


def test_a_mean_that_would_swamp_float32(kernel_level):
    problem = Problem(make("sparse").table + 1e8, 0.2, offsets="both")
    assert problem.check(problem.solve())


@pytest.mark.parametrize("name", ["sparse", "ratings"])
def test_a_warm_start_saves_iterations_and_changes_nothing(name):
    problem = make(name)
    cold = problem.solve(tol=1e-6)
    warm = problem.solve(tol=1e-6, warm_start=cold)
    assert warm.n_iter < cold.n_iter / 2
    assert warm.objective == pytest.approx(cold.objective, rel=1e-6)


def test_a_cold_start_at_a_small_lambda_under_a_rank_bound_finds_the_signal():
    signal = noisy_low_rank(600, 400, 1, rank=5, noise=0)
    gaps = np.random.default_rng(1).random(signal.shape) > 0.1
    fit = Problem(np.where(gaps, np.nan, signal), 1e-3).solve_quietly(rank_max=12)
    assert np.linalg.norm(fit.to_dense() - signal) < 0.02 * np.linalg.norm(signal)


@pytest.mark.parametrize(
    "settings",
    [{}, {"offsets": "both", "weighting": 0.5}, {"background": (np.full(5300, 0.2), np.ones(310))}],
    ids=["plain", "ratings", "background"],
)
@pytest.mark.parametrize(("rank", "noise"), [(1, 0), (12, 1), (1, 1000)])
def test_lambda_max_by_block_steps(rank, noise, settings):
    problem = Problem(noisy_low_rank(5300, 310, 0.95, rank, noise), 1, **settings)
    found = fsi.lambda_max(problem.data, **problem.options)
    assert found == pytest.approx(problem.lambda_max, rel=1e-11)


@pytest.mark.parametrize("stop", [{"max_iter": 2}, {"rank_max": 2}], ids=str)
def test_a_gap_that_is_not_bounded_is_one_and_leaves_the_fit_alone(stop):
    problem = make("ratings")
    bounded, unbounded = (
        minimise(problem.data, problem.lam, bound_gap=bound, **problem.options, **stop)
        for bound in (True, False)
    )
    assert unbounded.gap == pytest.approx(1)
    assert unbounded.stop_reason == bounded.stop_reason
    assert unbounded.objective == pytest.approx(bounded.objective, rel=1e-6)
    problem.check(unbounded)


def test_warm_partial_svds_follow_the_exact_iteration():
    problem = Problem(noisy_low_rank(700, 600, 0.15, rank=6), 0.3)
    exact = np.zeros(problem.table.shape)
    for _ in range(6):
        last, filled = exact, np.where(np.isnan(problem.table), exact, problem.table)
        exact = soft_threshold(filled, problem.lam)[0]
    fit = problem.solve_quietly(solver="svd", max_iter=6)
    assert np.linalg.norm(fit.to_dense() - exact) < 0.05 * np.linalg.norm(exact - last)
    assert np.all(np.diff(fit.history["objective"]) < 0)
