"""The estimates and their intervals, against known effects and independent solutions."""

import cvxpy as cp
import numpy as np
import pytest
from fastsoftimpute.panel import folds
from fastsoftimpute.panel.effect import panel_effect

from .panels import EFFECT, long, panel


def wide(frame, name):
    return frame.pivot(index="unit", columns="time")[name].to_numpy()


def test_the_nuclear_norm_estimate_minimises_the_objective_of_athey_et_al():
    frame = panel(starts=(6, 8, 10), controls=7).drop([3, 40, 77])
    lam = 0.8
    result = panel_effect(
        frame, outcome="with_price", covariates="price", method="nuclear", lam=lam
    )
    y, x, on = (wide(frame, name) for name in ("with_price", "price", "treatment"))
    L, a, b, beta = cp.Variable(y.shape), cp.Variable((10, 1)), cp.Variable((1, 12)), cp.Variable()
    fitted = L + a @ np.ones((1, 12)) + np.ones((10, 1)) @ b + beta * np.nan_to_num(x)
    loss = cp.sum_squares(cp.multiply(on == 0, np.nan_to_num(y) - fitted)) / 2
    cp.Problem(cp.Minimize(loss + lam * cp.normNuc(L))).solve(solver="SCS", eps=1e-8)
    assert result.estimate == pytest.approx((y - fitted.value)[on == 1].mean(), abs=2e-3)
    assert result.coefficients["price"] == pytest.approx(beta.value, abs=2e-3)
    assert result.lam == lam


def test_a_large_penalty_gives_difference_in_differences_and_its_standard_error():
    frame = panel(starts=[8] * 150, controls=150, noise=1)
    y = wide(frame, "outcome")
    changes = (y[:, 8:].mean(axis=1) - y[:, :8].mean(axis=1)).reshape(2, 150)
    result = panel_effect(frame, method="nuclear", lam=1e6)
    assert result.estimate == pytest.approx(changes[0].mean() - changes[1].mean(), abs=1e-4)
    assert result.inference == "resampling of units"
    assert result.se == pytest.approx(np.sqrt(changes.var(axis=1, ddof=1).sum() / 150), rel=0.3)


def test_sampled_folds_give_the_same_standard_error(monkeypatch):
    frame = panel(starts=[8] * 300, controls=300, noise=1)
    whole = panel_effect(frame, method="nuclear", lam=1e6)
    monkeypatch.setattr(folds, "MOST_TRAINING", 150)
    sampled = panel_effect(frame, method="nuclear", lam=1e6)
    assert sampled.estimate == whole.estimate
    assert sampled.se == pytest.approx(whole.se, rel=0.4)


def test_one_treated_unit_gets_the_interval_of_its_placebos():
    frame = panel(starts=[8], controls=20, noise=3)
    y = wide(frame, "outcome")
    changes = y[1:, 8:].mean(axis=1) - y[1:, :8].mean(axis=1)
    result = panel_effect(frame, method="nuclear", lam=1e6)
    assert result.inference == "placebos"
    assert "placebos" in str(result)
    assert result.se == pytest.approx(changes.std(ddof=1) * np.sqrt(1 + 1 / 20), rel=0.3)
    assert result.by_unit.loc[0, ["low", "high"]].tolist() == pytest.approx(
        [result.low, result.high]
    )


def test_intervals_cover_the_truth_about_as_often_as_they_say():
    results = [panel_effect(panel(seed=seed, controls=6), level=0.7) for seed in range(16)]
    assert 8 <= sum(x.low < EFFECT < x.high for x in results) <= 15
    units = np.vstack([x.by_unit[["low", "high"]] for x in results])
    assert 0.55 < np.mean((units[:, 0] < EFFECT) & (units[:, 1] > EFFECT)) < 0.9


def test_a_noisier_unit_gets_a_wider_interval():
    frame = panel(starts=(20, 20), controls=10, periods=24)
    frame.loc[frame.unit == 1, "outcome"] += 3 * np.random.default_rng(0).normal(size=24)
    calm, noisy = panel_effect(frame).by_unit.se
    assert noisy > 2 * calm


def test_treatment_that_follows_a_trend_is_not_taken_for_an_effect():
    rng = np.random.default_rng(0)
    slopes = np.sort(rng.normal(size=40))[::-1]
    treated = (np.arange(40)[:, None] < 8) & (np.arange(24) >= 18)
    y = np.outer(slopes, np.arange(24) / 4) + 0.4 * rng.normal(size=(40, 24)) + EFFECT * treated
    assert panel_effect(long(y, treated), method="nuclear", lam=1e6).estimate > 2 * EFFECT
    result = panel_effect(long(y, treated))
    assert result.estimate == pytest.approx(EFFECT, rel=0.1)
    assert result.low < EFFECT < result.high


def test_staggered_effects_are_found_by_period_and_by_unit():
    starts = np.array([7, 9, 11, 13])
    frame = panel(starts, controls=12, periods=16, noise=0.05)
    since = frame.time - frame.unit.map(dict(enumerate(starts)))
    frame["with_price"] += (frame.treatment * since).fillna(0)
    frame = frame.sample(frac=0.93, random_state=0)
    result = panel_effect(frame, outcome="with_price", covariates=["price"])
    assert result.coefficients == pytest.approx({"price": 1.5}, abs=0.03)
    after = result.by_period.query("period >= 0")
    assert after.estimate.to_numpy() == pytest.approx(EFFECT + after.period, abs=0.3)
    truth = (EFFECT + since)[frame.index[frame.treatment == 1]]
    assert result.by_unit.estimate.to_numpy() == pytest.approx(
        truth.groupby(frame.unit).mean(), abs=0.3
    )
    cells = result.counterfactual.query("treated")
    assert result.estimate == pytest.approx((cells.observed - cells.counterfactual).mean())
    assert (result.n_cells, result.n_units, result.n_controls) == (len(truth), 4, 12)


def test_treated_outcomes_do_not_shape_the_counterfactual():
    frame = panel(starts=(6, 9))
    before = panel_effect(frame)
    after = panel_effect(frame.assign(outcome=frame.outcome + 100 * frame.treatment))
    assert (after.estimate - 100, after.se) == pytest.approx((before.estimate, before.se))


@pytest.mark.parametrize("method", ["auto", "nuclear"])
def test_the_placebo_check_finds_anticipation(method):
    frame = panel(starts=(10, 10, 10), controls=10, periods=14)
    sound = panel_effect(frame, method=method)
    assert sound.placebo.passed
    assert "FAILED" not in str(sound)
    frame.loc[(frame.unit < 3) & (frame.time >= 7), "outcome"] += 3
    result = panel_effect(frame, method=method)
    assert result.placebo.passed is False
    assert result.placebo.estimate == pytest.approx(3, abs=0.5)
    assert 'FAILED: the last periods before treatment show an "effect"' in str(result)
    assert result.by_period.period.tolist() == list(range(-3, 4))


@pytest.mark.parametrize("method", ["auto", "nuclear"])
@pytest.mark.parametrize("spread", [0, 1])
def test_a_panel_without_noise_is_exact(method, spread):
    treated = (np.arange(6)[:, None] < 2) & (np.arange(8) >= 6)
    y = spread * (np.arange(6)[:, None] * 1.1 + np.sin(np.arange(8))) + EFFECT * treated
    result = panel_effect(long(y, treated), method=method)
    assert (result.low, result.high) == pytest.approx((EFFECT, EFFECT))
    assert result.placebo.passed


def test_two_units_and_two_periods_have_an_estimate_but_no_interval():
    result = panel_effect(long(np.array([[1.0, 7], [2, 3]]), np.array([[0, 1], [0, 0]])))
    assert (result.estimate, result.inference, result.placebo) == (pytest.approx(5), "none", None)
    assert "no interval" in str(result)
