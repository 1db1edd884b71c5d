"""The arguments of `soft_impute`."""

import fastsoftimpute as fsi
import numpy as np
import pytest

from .problems import block_diagonal, noisy_low_rank, with_offsets, with_spectrum
from .reference import Problem, assert_identical

TABLE = noisy_low_rank(40, 30, 0.5)
PROBLEM = Problem(TABLE, 0.15)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("tol", -1),
        ("tol", np.nan),
        ("rank_max", -1),
        ("rank_max", 2.5),
        ("max_iter", 0),
        ("solver", "als"),
        ("offsets", "all"),
        ("offset_ridge", -1),
        ("offset_ridge", np.nan),
        ("weighting", -1),
        ("weighting", np.nan),
        ("n_threads", 0),
        ("seed", -1),
    ],
)
def test_a_bad_argument_is_named(name, value):
    with pytest.raises(ValueError, match=name):
        fsi.soft_impute(TABLE, 1, **{"offsets": "both", name: value})


def test_the_kernel_level_is_read_at_each_call(kernel_level):
    assert fsi.kernel_level() == kernel_level
    assert fsi.kernel_levels()[-1] == "baseline"


def test_an_unknown_kernel_level_is_named(monkeypatch):
    monkeypatch.setenv("FASTSOFTIMPUTE_KERNELS", "avx9000")
    with pytest.raises(ValueError, match="FASTSOFTIMPUTE_KERNELS"):
        PROBLEM.solve()


def test_a_seed_fixes_the_bits_but_not_the_answer(solver):
    first, again, other = (PROBLEM.solve(solver=solver, tol=1e-8, seed=s) for s in (1, 1, 2))
    assert_identical(first, again)
    np.testing.assert_allclose(other.to_dense(), first.to_dense(), atol=1e-4)


@pytest.mark.parametrize("spare", [0, 1, 10**6])
def test_a_rank_bound_that_does_not_bind_is_silent(spare, solver):
    free = PROBLEM.solve(tol=1e-8)
    bounded = PROBLEM.solve(solver=solver, tol=1e-6, rank_max=free.rank + spare)
    assert (bounded.converged, bounded.rank) == (True, free.rank)


@pytest.mark.parametrize("rank", [0, 1, 3])
def test_a_rank_bound_keeps_the_leading_values(rank, solver):
    table = block_diagonal(with_spectrum(9, 8, [10, 6, 3]), with_spectrum(7, 12, [8, 4]))
    with pytest.warns(fsi.ConvergenceWarning, match="rank_max"):
        fit = fsi.soft_impute(table, 1, rank_max=rank, solver=solver, tol=1e-6)
    np.testing.assert_allclose(fit.d, [9, 7, 5][:rank], rtol=1e-4)
    assert fit.stationarity <= 1e-6


def test_a_tolerance_below_rounding_ends_with_a_reason(solver):
    with pytest.warns(fsi.ConvergenceWarning, match="rounding"):
        fit = PROBLEM.solve(solver=solver, tol=1e-30)
    assert fit.gap < 1e-10


@pytest.mark.parametrize(
    "earlier",
    [
        Problem(TABLE, 0.5),
        Problem(TABLE, 0.02),
        Problem(1e6 * noisy_low_rank(40, 30, seed=9), 0.1),
        Problem(with_offsets(TABLE), 0.2, offsets="both", weighting=0.5),
    ],
    ids=["lower rank", "higher rank", "other data", "other options"],
)
def test_any_warm_start_leads_to_the_same_minimum(earlier, solver):
    start = earlier.solve()
    before = start.to_dense()
    fit = PROBLEM.solve(solver=solver, tol=1e-7, warm_start=start)
    assert PROBLEM.check(fit, 1e-7)
    np.testing.assert_array_equal(start.to_dense(), before)


def test_a_warm_start_of_another_shape_or_type_is_refused():
    with pytest.raises(ValueError, match=r"warm.start"):
        PROBLEM.solve(warm_start=fsi.soft_impute(TABLE.T, 5))
    with pytest.raises(TypeError, match="warm_start"):
        PROBLEM.solve(warm_start=np.zeros(TABLE.shape))


def test_the_callback_sees_the_history_and_changes_nothing(solver):
    seen = []
    fit = PROBLEM.solve(solver=solver, callback=seen.append)
    assert_identical(fit, PROBLEM.solve(solver=solver))
    assert fit.history["iteration"].tolist() == list(range(1, fit.n_iter + 1))
    assert np.all(np.diff(fit.history["seconds"]) >= 0)
    for name in fit.history.dtype.names:
        np.testing.assert_array_equal([getattr(step, name) for step in seen], fit.history[name])


def test_the_callback_can_stop_the_solve_without_a_warning(solver):
    fit = PROBLEM.solve(solver=solver, tol=1e-9, callback=lambda step: step.iteration == 2)
    assert (fit.stop_reason, fit.converged, fit.n_iter) == ("callback", False, 2)
    assert PROBLEM.check(fit)


def test_what_the_callback_raises_reaches_the_caller(solver):
    with pytest.raises(ZeroDivisionError):
        PROBLEM.solve(solver=solver, n_threads=2, callback=lambda step: 1 / 0)
    assert PROBLEM.solve(solver=solver).converged


def test_the_solvers_print_nothing(solver, capfd):
    PROBLEM.solve_quietly(solver=solver, max_iter=2)
    assert capfd.readouterr() == ("", "")
