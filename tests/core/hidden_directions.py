"""Seeded problems that tempt the certificate to miss a singular value of the residual.

Their short side is past 128, where σ₁ is no longer computed directly. Most start from an accurate
fit of data that have since gained a direction just above λ, or just below it.
"""

from dataclasses import dataclass, replace
from functools import cache

import fastsoftimpute as fsi
import numpy as np

from .problems import entry_weights, noisy_low_rank, with_offsets
from .reference import Problem


@dataclass(frozen=True)
class Case:
    problem: Problem
    settings: dict
    minimum: float | None  # where it is known exactly

    def assert_sound(self, fit):
        assert 0 <= fit.gap <= (self.settings["tol"] if fit.converged else 1 + 1e-6)
        if self.minimum is None:
            assert self.problem.check(fit, self.settings["tol"], rounds=30)
        else:
            excess = 1 - self.minimum / fit.objective
            assert excess <= fit.gap + 1e-12, f"gap {fit.gap:.3g}, but excess {excess:.3g}"


def pick(rng, *options):
    return options[rng.integers(len(options))]


@cache
def centred_basis(size, variant):
    """Orthonormal columns that each sum to zero, so that offsets and Z do not interact."""
    columns = np.random.default_rng([size, variant]).normal(size=(size, size))
    columns[:, 0] = 1
    return np.linalg.qr(columns)[0][:, 1:]


def draw_spectrum(rng, count):
    """Return singular values for λ = 1 before a change, and after it."""
    bulk = rng.uniform(0.8, 0.999) * rng.random(count) ** pick(rng, 0.5, 1, 4)
    ties = pick(rng, 0, 0, 3, 20)
    bulk[count - ties :] = pick(rng, 1, 1 - 1e-4, 0.99)
    rank = pick(rng, 0, 1, 5, 5, 12, 20)
    bulk[:rank] = pick(rng, 1.2, 1.01, 1 + 10 ** rng.uniform(-2, 1, rank))
    changed = bulk.copy()
    changed[rank : rank + pick(rng, 1, 1, 3)] = 1 + pick(rng, 1, 1, 1, -1) * 10 ** rng.uniform(
        -4, -1
    )
    return bulk, changed


def complete_case(rng, m, n, warm):
    """Without gaps the minimum is the thresholded SVD."""
    count = min(m, n) - 1
    u, v = (centred_basis(size, rng.integers(3))[:, rng.permutation(count)] for size in (m, n))
    before, values = draw_spectrum(rng, count)
    weight, offsets = pick(rng, 1, 1, 1e-3, 40), pick(rng, None, None, "rows", "both")
    table = (u * values) @ v.T + (rng.normal(size=(m, 1)) if offsets else 0)
    weights = None if weight == 1 else np.full((m, n), weight)  # without, the products are dense
    problem = Problem(table, 1 / values.max(), weights, offsets, offset_ridge=0.0)
    vars(problem)["lambda_max"] = weight * values.max()  # known, which spares an SVD
    start = None
    if warm:
        kept = np.flatnonzero(before > 1)
        kept = kept[np.argsort(-before[kept])]
        start = fsi.soft_impute(problem.data, 2 * problem.lambda_max, **problem.options)
        start = replace(start, u=u.take(kept, 1), d=before[kept] - 1, v=v.take(kept, 1))
    return problem, start, weight * np.where(values > 1, values - 0.5, values**2 / 2).sum()


def incomplete_case(rng, m, n, warm, seed):
    table = noisy_low_rank(m, n, pick(rng, 0.15, 0.5, 0.9), pick(rng, 1, 4), 1, seed)
    offsets = pick(rng, None, None, "cols", "both")
    background = (rng.random(m) / 10, rng.random(n)) if not offsets and rng.random() < 0.2 else None
    problem = Problem(
        with_offsets(table, seed) if offsets else table,
        share=rng.uniform(0.4, 0.8),
        weights=pick(rng, None, entry_weights(table, 0.3, seed)),
        offsets=offsets,
        weighting=pick(rng, 0.0, 0.0, 0.5),
        background=background,
    )
    if not warm:
        return problem, None, None
    start = problem.solve_quietly(tol=1e-6)
    # A new direction, orthogonal to the fit, of about the size that brings it into the answer.
    u, v = (rng.normal(size=len(basis)) for basis in (start.u, start.v))
    u, v = u - start.u @ (start.u.T @ u), v - start.v @ (start.v.T @ v)
    size = problem.lam * rng.uniform(0.5, 1.1) / np.mean(~np.isnan(table))
    added = size * np.outer(u / np.linalg.norm(u), v / np.linalg.norm(v))
    changed = replace(problem, table=problem.table + added)
    vars(changed)["lambda_max"] = problem.lambda_max  # keeps λ as it was
    return changed, start, None


def draw(seed):
    rng = np.random.default_rng([seed, 11])
    m, n = rng.permutation([pick(rng, 130, 140), pick(rng, 135, 150, 200)])
    warm = rng.random() < 0.7
    complete = rng.random() < 0.75
    problem, start, minimum = (
        complete_case(rng, m, n, warm) if complete else incomplete_case(rng, m, n, warm, seed)
    )
    settings = {"tol": pick(rng, 1e-2, 1e-3, 1e-4, 1e-5, 1e-5, 1e-7), "warm_start": start}
    settings |= pick(rng, *[{}] * 8, {"max_iter": pick(rng, 1, 3)}, {"rank_max": pick(rng, 1, 5)})
    if rng.random() < 0.1:  # its steps can be tiny, so it is not asked to arrive
        settings |= {"solver": "svd", "max_iter": 4}
    return Case(problem, settings | {"seed": seed}, minimum)
