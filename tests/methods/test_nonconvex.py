"""Hard-Impute and MC+ against dense SVDs, and the order of methods in the paper's simulations."""

import fastsoftimpute as fsi
import numpy as np
import pytest

SOLVERS = ["auto", "svd"]


def planted(seed=0, shape=(50, 40), rank=3, snr=5.0, missing=0.4):
    """Return the signal, the noisy training table, and a validation table of other cells."""
    rng = np.random.default_rng(seed)
    signal = rng.standard_normal((shape[0], rank)) @ rng.standard_normal((rank, shape[1]))
    noisy = signal + rng.normal(0, rank**0.5 / snr, shape)
    draw = rng.random(shape)
    return signal, np.where(draw >= missing, noisy, np.nan), np.where(draw < 0.2, noisy, np.nan)


def gap_error(signal, table, fit):
    gaps = np.isnan(table)
    return np.sum((signal - fit.to_dense())[gaps] ** 2) / np.sum(signal[gaps] ** 2)


def step(table, fit, threshold):
    """One iteration of the paper, with a dense SVD."""
    u, s, vt = np.linalg.svd(fit.complete(table), full_matrices=False)
    return u * threshold(s) @ vt


def hard(rank=None, lam=0):
    return lambda s: s * (s > lam) * (np.arange(len(s)) < (len(s) if rank is None else rank))


def concave(lam, gamma):
    return lambda s: np.where(s > gamma * lam, s, np.maximum(s - lam, 0) / (1 - 1 / gamma))


SIGNAL, X, HELD_OUT = planted()
TARGETS = [{"rank": 2}, {"rank": 3}, {"lam": 8.0}, {"lam": 3.0, "rank": 2}]


@pytest.mark.parametrize("target", [*TARGETS, {"rank": 5}, {"lam": 3.0}])
def test_hard_step_agrees_with_a_dense_svd(target):
    start = fsi.soft_impute(X, 15.0)
    with pytest.warns(fsi.ConvergenceWarning, match="max_iter"):
        fit = fsi.hard_impute(X, **target, warm_start=start, solver="svd", max_iter=1)
    np.testing.assert_allclose(fit.to_dense(), step(X, start, hard(**target)), atol=1e-6)


@pytest.mark.parametrize(("lam", "gamma"), [(3.0, 1.5), (3.0, 10.0), (10.0, 3.0)])
def test_concave_step_agrees_with_a_dense_svd(lam, gamma):
    start = fsi.soft_impute(X, 15.0)
    with pytest.warns(fsi.ConvergenceWarning, match="max_iter"):
        fit = fsi.concave_impute(X, lam, gamma, warm_start=start, solver="svd", max_iter=1)
    np.testing.assert_allclose(fit.to_dense(), step(X, start, concave(lam, gamma)), atol=1e-6)


def test_default_start_is_the_unshrunk_soft_fit():
    start = fsi.unshrink(X, fsi.soft_impute(X, 2.0))
    with pytest.warns(fsi.ConvergenceWarning):
        fit = fsi.hard_impute(X, lam=2.0, solver="svd", max_iter=1)
    np.testing.assert_allclose(fit.to_dense(), step(X, start, hard(lam=2.0)), atol=1e-6)


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("target", TARGETS)
def test_hard_fit_is_a_fixed_point(target, solver):
    fit = fsi.hard_impute(X, **target, solver=solver, tol=1e-6)
    np.testing.assert_allclose(fit.to_dense(), step(X, fit, hard(**target)), atol=1e-4)
    penalty = fit.rank * target.get("lam", 0) ** 2
    assert 2 * fit.objective == pytest.approx(np.nansum((X - fit.to_dense()) ** 2) + penalty)
    assert (fit.method, fit.converged, fit.rank) == ("hard", True, target.get("rank", 3))
    assert np.isnan(fit.gap)


@pytest.mark.parametrize("start_lam", [1e3, 25.0, 1.0])
def test_threshold_settles_the_rank_from_above_and_below(start_lam):
    fit = fsi.hard_impute(X, lam=15.0, warm_start=fsi.soft_impute(X, start_lam))
    assert (fit.rank, fit.converged) == (3, True)
    assert len(fit.history) == fit.n_iter
    assert (np.diff(fit.history["iteration"]) == 1).all()


@pytest.mark.parametrize("max_iter", [1, 2, 3])
def test_max_iter_covers_steps_and_sweeps_together(max_iter):
    with pytest.warns(fsi.ConvergenceWarning, match=f"max_iter={max_iter} ") as caught:
        fit = fsi.hard_impute(X, lam=8.0, max_iter=max_iter, tol=1e-9)
    assert (fit.n_iter, fit.stop_reason) == (max_iter, "max_iter")
    assert [warning.filename for warning in caught] == [__file__]


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize(("lam", "gamma"), [(8.0, 1.5), (8.0, 6.0), (2.0, 20.0)])
def test_concave_fit_is_a_fixed_point(lam, gamma, solver):
    fit = fsi.concave_impute(X, lam, gamma, solver=solver, tol=1e-6)
    np.testing.assert_allclose(fit.to_dense(), step(X, fit, concave(lam, gamma)), atol=1e-4)
    capped = np.minimum(fit.d, gamma * lam)
    penalty = np.sum(lam * capped - capped**2 / (2 * gamma))
    assert fit.objective == pytest.approx(np.nansum((X - fit.to_dense()) ** 2) / 2 + penalty)
    assert (fit.method, fit.gamma, fit.converged) == ("concave", gamma, True)


def test_concave_lies_between_soft_and_hard():
    for gamma, limit in (
        (1e8, fsi.soft_impute(X, 8.0, tol=1e-9)),
        (1.01, fsi.hard_impute(X, lam=8.0, tol=1e-6)),
    ):
        fit = fsi.concave_impute(X, 8.0, gamma, tol=1e-6)
        np.testing.assert_allclose(fit.to_dense(), limit.to_dense(), atol=1e-3)


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("rank", [0, 1, 4, 40, 99])
def test_without_gaps_it_is_the_truncated_svd(rank, solver):
    table = planted(missing=0)[1]
    u, s, vt = np.linalg.svd(table, full_matrices=False)
    fit = fsi.hard_impute(table, rank=rank, solver=solver, tol=1e-7)
    np.testing.assert_allclose(fit.to_dense(), u * hard(rank)(s) @ vt, atol=1e-4)


@pytest.mark.parametrize("solver", SOLVERS)
def test_noiseless_data_are_recovered(solver):
    signal, table, _ = planted(snr=np.inf)
    fit = fsi.hard_impute(table, rank=3, solver=solver)
    assert fit.converged
    assert gap_error(signal, table, fit) < 1e-9


def test_small_steps_on_sparse_data_are_not_taken_for_convergence():
    signal, table, _ = planted(shape=(1500, 1500), snr=10, missing=0.98)
    # Least squares leaves about (noise / signal) × parameters / (entries − parameters).
    assert gap_error(signal, table, fsi.hard_impute(table, rank=3)) < 1.5 * 0.01 * 9 / (45 - 9)


@pytest.mark.parametrize("fill", [0.0, np.nan])
def test_nothing_to_fit(fill):
    table = np.full((4, 5), fill)
    fits = fsi.hard_impute(table, rank=2), fsi.hard_impute(table, lam=1.0)
    assert [fit.rank for fit in (*fits, fsi.concave_impute(table, 1.0, 2.0))] == [0, 0, 0]


@pytest.mark.parametrize("target", [{"rank": 6}, {"lam": 8.0}])
def test_blocks_that_share_nothing_stay_apart(target):
    gaps = np.full(X.shape, np.nan)
    fit = fsi.hard_impute(np.block([[X, gaps], [gaps, planted(1)[1]]]), **target)
    assert fit.rank == 6
    np.testing.assert_allclose(fit.to_dense()[:50, 40:], 0, atol=1e-9)


@pytest.mark.parametrize("factor", [1e-100, 1e100])
def test_scale_of_the_data_does_not_matter(factor):
    for solve in (
        lambda c: fsi.hard_impute(X * c, rank=3, tol=1e-6),
        lambda c: fsi.hard_impute(X * c, lam=8 * c, tol=1e-6),
        lambda c: fsi.concave_impute(X * c, 8 * c, 6.0, tol=1e-6),
    ):
        np.testing.assert_allclose(
            solve(factor).to_dense() / factor, solve(1).to_dense(), atol=1e-4
        )


@pytest.mark.parametrize("target", [{"rank": 3}, {"lam": 8.0}])
def test_offsets_are_fitted_jointly(target):
    shift = 50 + 3 * np.random.default_rng(5).standard_normal(40)
    fit = fsi.hard_impute(X + shift, **target, offsets="cols", offset_ridge=0)
    assert (fit.rank, fit.offsets) == (3, "cols")
    assert np.mean((fit.to_dense() - shift - SIGNAL) ** 2) < 0.02 * SIGNAL.var()


@pytest.mark.parametrize("grid", [{}, {"rank": [6, 1, 3, 2]}, {"lam": [60, 30, 8, 2]}])
def test_validation_finds_the_rank(grid):
    assert fsi.hard_impute(X, **grid, validation=HELD_OUT).rank == 3


def test_validation_looks_past_low_ranks_that_predict_worse_than_zero():
    _, table, held_out = planted(shape=(600, 600), rank=6, snr=10, missing=0.96)
    path = fsi.hard_impute_path(table, ranks=range(7), validation=held_out, patience=2)
    assert path.validation_error[1:3].min() > path.validation_error[0]
    assert path.best.rank == 6


def test_validation_chooses_the_concave_threshold():
    assert fsi.concave_impute(X, [60, 30, 8], 2.0, validation=HELD_OUT).lam == 8


def test_path_of_ranks():
    path = fsi.hard_impute_path(X, ranks=[3, 1, 2, 4], validation=HELD_OUT)
    assert (path.ranks.tolist(), path.best_index) == ([1, 2, 3, 4], 2)
    assert (np.diff(path.training_error) < 0).all()
    assert path.best.objective == pytest.approx(fsi.hard_impute(X, rank=3).objective, rel=1e-4)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "needs a rank, a lam, or validation"),
        ({"rank": [2, 3]}, "needs validation"),
        ({"rank": []}, "empty"),
        ({"rank": -1}, "rank must be at least 0"),
        ({"rank": 2.5}, "rank must be a whole number"),
        ({"lam": -1.0}, "lam must be positive"),
        ({"lam": np.nan, "rank": 2}, "lam must be positive"),
        ({"lam": 0}, "rank="),
        ({"rank": [1, 2], "lam": [3, 4], "validation": HELD_OUT}, "not both"),
        ({"rank": 2, "solver": "als"}, "solver"),
        ({"lam": 8.0, "solver": "als"}, "solver"),
    ],
)
def test_bad_arguments(options, message):
    with pytest.raises(ValueError, match=message):
        fsi.hard_impute(X, **options)


@pytest.mark.parametrize("gamma", [1.0, 0.5, np.nan, np.inf, "3", None])
def test_bad_gamma(gamma):
    with pytest.raises(ValueError, match="gamma"):
        fsi.concave_impute(X, 8.0, gamma)


def simulate(rank, snr, missing):
    """Return each method's least test error and the rank there, as means over three seeds."""
    runs = []
    for seed in range(3):
        signal, table, _ = planted(seed, (100, 100), rank, snr, missing)
        path = fsi.soft_impute_path(table, n_lams=40, lam_min_ratio=0.005)
        unshrunk = [fsi.unshrink(table, fit) for fit in path]
        hard_fits = fsi.hard_impute_path(table, ranks=[rank - 1, rank])
        methods = path, unshrunk, hard_fits, path[-1:]
        runs.append([min((gap_error(signal, table, f), f.rank) for f in fits) for fits in methods])
    return np.mean(runs, axis=0).T


def test_with_much_noise_unshrinking_wins_and_finds_the_rank():
    (soft, unshrunk, hard_error, exact), ranks = simulate(6, 1, 0.5)
    assert unshrunk < min(soft, hard_error) <= max(soft, hard_error) < exact
    assert ranks[1] == pytest.approx(6, abs=0.5)
    assert ranks[0] > 15


def test_with_little_noise_hard_impute_wins():
    (soft, unshrunk, hard_error, exact), ranks = simulate(5, 10, 0.8)
    assert 4 * hard_error < min(soft, unshrunk, exact)
    assert ranks[2] == 5


def test_the_unit_of_the_weights_does_not_change_a_hard_fit():
    rng = np.random.default_rng(0)
    table = rng.normal(size=(20, 2)) @ rng.normal(size=(2, 15)) + rng.normal(0, 0.1, (20, 15))
    rows, cols = np.nonzero(rng.random(table.shape) < 0.8)
    weights, fits = rng.uniform(0.5, 2, len(rows)), []
    for unit in 1, 1e40:
        X = fsi.Incomplete.from_triplets(rows, cols, table[rows, cols], weights=weights * unit)
        fits.append(fsi.hard_impute(X, lam=3 * unit**0.5, tol=1e-6))
    assert fits[0].rank == fits[1].rank == 2
    np.testing.assert_allclose(fits[0].to_dense(), fits[1].to_dense(), atol=1e-3)
