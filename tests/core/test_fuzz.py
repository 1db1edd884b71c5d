"""Seeded awkward problems against the dense reference: no crash, no NaN, no false certificate.

The full run is `pytest tests/solvers/test_fuzz.py --fuzz 10000`; a test's id is its seed.
"""

from dataclasses import replace

import fastsoftimpute as fsi
import numpy as np
import pytest

from .hidden_directions import pick
from .problems import entry_weights, noisy_low_rank, with_offsets, with_spectrum
from .reference import Problem, low_rank_part


def draw_shape(rng):
    if rng.random() < 0.02:  # past the sizes at which the engine changes its methods
        return rng.integers(100, 300, 2)
    return [rng.integers(*pick(rng, (1, 4), (2, 10), (5, 20), (15, 45))) for _ in range(2)]


def draw_pattern(rng, m, n):
    i, j = np.indices((m, n))
    chance = rng.random((m, n))
    odds = np.outer(rng.lognormal(0, 1.5, m), rng.lognormal(0, 1.5, n))
    blocks = rng.integers(2, 6)
    patterns = {
        "full": chance < 1,
        "uniform": chance < rng.uniform(0.2, 0.95),
        "half": chance < 0.5,
        "scattered": chance < rng.uniform(0, 2) / max(m, n),
        "heavy-tailed": chance < odds / odds.mean(),
        "blocks": (i % blocks == j % blocks) & (chance < pick(rng, 0.7, 1)),
        "band": (i <= j) & (j <= i + rng.integers(0, 4)),
        "cross": (i == 0) | (j == 0),
        "staircase": i * n + j * m <= m * n,
    }
    return pick(rng, *patterns.values())


def draw_values(rng, m, n, seed):
    rank = rng.integers(1, min(m, n, 8) + 1)
    signal = noisy_low_rank(m, n, 1, rank, pick(rng, 0, 1e-6, 0.1, 1), seed)
    tables = {
        "low rank": signal,
        "offsets": with_offsets(signal, seed),
        "offsets alone": with_offsets(0 * signal, seed),
        "noise": rng.normal(size=(m, n)),
        "tied": with_spectrum(m, n, rng.integers(1, 3, min(m, n)), seed),
        "graded": with_spectrum(m, n, 10.0 ** -np.arange(rank), seed),
        "constant": np.full((m, n), pick(rng, 1.0, 1.0, -7.0, 0.0)),
        "binary": (signal > 0.5).astype(float),
        "stars": np.clip(np.round(3 + signal), 1, 5),
        "large mean": signal + pick(rng, 1e2, 1e6),
        "mixed units": signal * 10 ** rng.uniform(-3, 3, n),
        "outliers": np.where(rng.random((m, n)) < 0.02, 1e4, signal),
    }
    return pick(rng, *tables.values()) * pick(rng, 1, 1, 1, 1e-100, 1e-20, 1e20, 1e100)


def draw(seed):
    """Return a problem, the settings of its solve, and a kernel level."""
    rng = np.random.default_rng(seed)
    m, n = draw_shape(rng)
    table = np.where(draw_pattern(rng, m, n), draw_values(rng, m, n, seed), np.nan)
    weights = entry_weights(table, pick(rng, 0.3, 1.5), seed)
    problem = Problem(
        table,
        share=pick(rng, *10 ** rng.uniform(-2.5, 0, 7), 1 - 1e-6, 1, 1.5),
        weights=pick(rng, None, None, None, weights, np.round(weights), 100 * weights),
        offsets=pick(rng, None, None, None, "rows", "cols", "both", "both"),
        offset_ridge=pick(rng, 5.0, 5.0, 0.1, 0.0),
        weighting=pick(rng, 0.0, 0.0, 0.5, 1.0),
    )
    settings = {"tol": pick(rng, 1e-1, 1e-3, 1e-3, 1e-5, 1e-8), "seed": seed}
    if rng.random() < 0.3:  # its steps can be tiny, so it is not asked to arrive
        settings |= {"solver": "svd", "max_iter": 20 if m * n > 5000 else 200}
    settings |= pick(
        rng, *[{}] * 6, {"max_iter": pick(rng, 1, 2, 5)}, {"rank_max": pick(rng, 0, 1, 3)}
    )
    if rng.random() < 0.2:
        other = pick(rng, problem, Problem(np.roll(table, 1, axis=0), 1))
        other = replace(other, share=problem.share * pick(rng, 0.3, 1, 2))
        settings["warm_start"] = other.solve_quietly(max_iter=50)
    return problem, settings, pick(rng, *fsi.kernel_levels())


def check(seed, monkeypatch):
    problem, settings, level = draw(seed)
    monkeypatch.setenv("FASTSOFTIMPUTE_KERNELS", level)
    fit = problem.solve_quietly(**settings)
    rounds = 10 if fit.converged and problem.table.size >= 5000 else 300
    proved = problem.check(fit, settings["tol"], rounds)
    assert fit.rank <= settings.get("rank_max", fit.rank)
    if fit.converged:
        return
    assert proved, "the reference could not confirm the gap"
    rounding = problem.rounding(fit.objective)
    if fit.stop_reason == "precision":
        assert fit.gap * fit.objective <= 1e3 * rounding
    else:
        assert fit.stop_reason in settings, f"not converged, though nothing bounded it: {fit}"
    if not problem.offsets:  # which the reference refits, and so judges another point
        # A gap of 1 is always true. This one must be near what an exact σ₁ gives.
        exact = fit.objective - problem.bounds(low_rank_part(fit))[0]
        assert fit.gap * fit.objective <= 4 * exact + rounding + 1e-5 * fit.objective


def test_random_problem(fuzz_seed, monkeypatch):
    check(fuzz_seed, monkeypatch)


@pytest.mark.parametrize("seed", [4160, 6015, 8617])
def test_flat_valleys_are_crossed(seed, monkeypatch):
    """Patterns that are nearly trees, at tol=1e-8."""
    check(seed, monkeypatch)
