"""The convex problem in dense NumPy, sharing nothing with the engine, and what a fit must satisfy.

f = ½ Σ w (x − mean − α_i − β_j − z)² + ½ ρ (‖α‖² + ‖β‖²) + λ ‖D_r^½ Z D_c^½‖_*

A background adds ½ Σ p_i q_j z² over all the cells.
"""

import warnings
from dataclasses import dataclass, replace
from functools import cached_property

import fastsoftimpute as fsi
import numpy as np
import scipy.linalg
import scipy.sparse as sp
from scipy.sparse.csgraph import connected_components
from scipy.sparse.linalg import splu

from .problems import triplets


def soft_threshold(matrix, lam):
    """Return the matrix with each singular value lowered by `lam`, and the values that remain."""
    u, d, vt = np.linalg.svd(matrix, full_matrices=False)
    d = d[d > lam] - lam
    return (u[:, : len(d)] * d) @ vt[: len(d)], d


def low_rank_part(fit):
    return (fit.u * fit.d) @ fit.v.T


def assert_orthonormal(*bases):
    for basis in bases:
        np.testing.assert_allclose(basis.T @ basis, np.eye(basis.shape[1]), rtol=0, atol=1e-9)


def assert_identical(first, second):
    for name in "u", "d", "v", "mean", "row_offsets", "col_offsets", "objective", "gap", "n_iter":
        np.testing.assert_array_equal(getattr(first, name), getattr(second, name), err_msg=name)


@dataclass(frozen=True, eq=False)
class Problem:
    """λ is given as a share of λ_max, so that it means the same on every table."""

    table: np.ndarray
    share: float
    weights: np.ndarray | None = None
    offsets: str | None = None
    offset_ridge: float = 5.0
    weighting: float = 0.0
    background: tuple[np.ndarray, np.ndarray] | None = None

    @cached_property
    def entries(self):
        """Rows, columns, values and weights. An entry of weight 0 is not one."""
        weights = np.ones(self.table.shape) if self.weights is None else self.weights
        rows, cols, values = triplets(np.where(weights > 0, self.table, np.nan))
        return rows, cols, values, weights[rows, cols]

    @cached_property
    def everywhere(self):
        """The background's weight on each cell."""
        return np.zeros(self.table.shape) if self.background is None else np.outer(*self.background)

    @cached_property
    def stretch(self):
        """D_r^½ Z D_c^½ = stretch ∘ Z. Where there are no entries Z is 0, and any factor serves."""
        sides = []
        for axis, index in enumerate(self.entries[:2]):
            counts = np.bincount(index, minlength=self.table.shape[axis])
            counts = counts + (counts > 0) * self.everywhere.sum(axis=1 - axis)
            mean = counts.sum() / np.count_nonzero(counts) if len(index) else 1
            sides.append(np.where(counts, counts / mean, 1) ** (self.weighting / 2))
        return np.outer(*sides)

    @cached_property
    def lambda_max(self):
        return np.linalg.norm(self._loss(np.zeros(self.table.shape))[1] / self.stretch, 2)

    @property
    def lam(self):
        """Where the offsets alone fit the data, λ_max is rounding error and no guide."""
        size = np.abs(self.entries[2]).max(initial=0) or 1
        return self.share * (self.lambda_max if self.lambda_max > 1e-10 * size else size)

    @cached_property
    def data(self):
        rows, cols, values = triplets(self.table)
        weights = None if self.weights is None else self.weights[rows, cols]
        return fsi.Incomplete.from_triplets(rows, cols, values, self.table.shape, weights)

    @property
    def options(self):
        names = "offsets", "offset_ridge", "weighting", *["background"] * bool(self.background)
        return {name: getattr(self, name) for name in names}

    def solve(self, **settings):
        return fsi.soft_impute(self.data, self.lam, **self.options, **settings)

    def solve_quietly(self, **settings):
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", fsi.ConvergenceWarning)
            return self.solve(**settings)

    @cached_property
    def _regression(self):
        """The design matrix of (offsets, mean), its ridges, and a normal-equation solver."""
        rows, cols, _, weights = self.entries
        groups = [(rows, self.table.shape[0])] * (self.offsets != "cols")
        groups += [(cols, self.table.shape[1])] * (self.offsets != "rows")
        # Eliminated in this order, the long side first and the mean last, the system stays sparse.
        groups = [*sorted(groups, key=lambda group: -group[1]), (0 * rows, 1)]
        design = sp.hstack([sp.identity(size, format="csr")[index] for index, size in groups])
        ridges = np.r_[np.full(design.shape[1] - 1, self.offset_ridge), 0]
        normal = (design.T @ sp.diags(weights) @ design + sp.diags(ridges)).tocsc()
        if self.offset_ridge:
            return design, ridges, splu(normal, "NATURAL", diag_pivot_thresh=0).solve
        return design, ridges, scipy.linalg.pinvh(normal.toarray(), rtol=1e-12).dot

    def _loss(self, z):
        """Return f's smooth part at the best offsets for `z`, and minus its gradient, G."""
        rows, cols, values, weights = self.entries
        errors, ridge_term = values - z[rows, cols], 0.0
        if self.offsets and len(rows):
            design, ridges, solve = self._regression
            theta = np.zeros(len(ridges))
            for _ in range(2):  # the second round mends the rounding of the first
                change = solve(design.T @ (weights * errors) - ridges * theta)
                theta, errors = theta + change, errors - design @ change
            ridge_term = ridges @ theta**2
        descent = -self.everywhere * z
        descent[rows, cols] += weights * errors
        return (weights @ errors**2 + np.sum(self.everywhere * z**2) + ridge_term) / 2, descent

    def bounds(self, z):
        """Return a lower and an upper bound on min f.

        With t = min(1, λ / σ₁(G / stretch)), tG is feasible for the dual, where its value is
        t⟨G, X⟩ − t² loss, and ⟨G, X⟩ = 2 loss + ⟨G, Z⟩.
        """
        loss, descent = self._loss(z)
        t = self.lam / max(self.lam, np.linalg.norm(descent / self.stretch, 2))
        lower = t * (2 * loss + np.vdot(descent, z)) - t * t * loss
        return lower, loss + self.lam * np.linalg.norm(self.stretch * z, "nuc")

    def descend(self, z):
        """Yield every tenth iterate of accelerated proximal gradient descent on Y = stretch ∘ Z."""
        rows, cols, _, weights = self.entries
        curvatures = self.everywhere.copy()
        curvatures[rows, cols] += weights
        step = 1 / (curvatures / self.stretch**2).max(initial=1e-6)
        y = ahead = self.stretch * z
        run = 0
        while True:
            yield y / self.stretch
            for _ in range(10):
                descent = self._loss(ahead / self.stretch)[1] / self.stretch
                new = soft_threshold(ahead + step * descent, step * self.lam)[0]
                run = 0 if np.vdot(ahead - new, new - y) > 0 else run + 1  # restart if uphill
                y, ahead = new, new + run / (run + 3) * (new - y)

    def rounding(self, objective):
        """How far float64 may move the objective: each fitted value is off by a few ulps of x."""
        _, _, values, weights = self.entries
        error = 1e-13 * np.sqrt(weights @ values**2)
        return 1e-10 * objective + error * (np.sqrt(2 * objective) + error)

    def check_certificate(self, fit, rounds=300):
        """Improve on the fit until its claim, min f ≥ objective (1 − gap), is proved or disproved.

        Returns whether it was proved; one that `rounds` could not disprove is let stand.
        """
        claim = fit.objective * (1 - fit.gap) - self.rounding(fit.objective)
        for _, z in zip(range(rounds), self.descend(low_rank_part(fit)), strict=False):
            lower, upper = self.bounds(z)
            assert upper >= claim, f"gap {fit.gap:.3g}, but excess {1 - upper / fit.objective:.3g}"
            if max(lower, 0) >= claim:
                return True
        return False

    def check(self, fit, tol=1e-3, rounds=300):
        """Assert all that a fit promises, converged or not. Returns as `check_certificate` does."""
        assert fit.shape == self.table.shape
        assert fit.offsets == self.offsets
        assert np.all(fit.d > 0)
        assert np.all(np.diff(fit.d) <= 0)
        assert_orthonormal(fit.u, fit.v)
        assert 0 <= fit.gap < np.inf
        assert fit.gap <= tol or not fit.converged

        rows, cols, values, weights = self.entries
        z, fitted = low_rank_part(fit), fit.to_dense()
        assert np.isfinite(fitted).all()
        squared_error = weights @ (values - fitted[rows, cols]) ** 2 + np.sum(
            self.everywhere * z**2
        )
        squares = sum(
            side @ side for side in (fit.row_offsets, fit.col_offsets) if side is not None
        )
        penalty = self.lam * np.linalg.norm(self.stretch * z, "nuc")
        objective = (squared_error + self.offset_ridge * squares) / 2 + penalty
        # The engine may measure in float32, where that error is small beside the gap it reports.
        margin = self.rounding(objective) + min(1e-6, fit.gap / 10) * objective
        assert abs(fit.objective - objective) <= margin
        assert abs(fit.squared_error - squared_error) <= 2 * margin

        m, n = self.table.shape
        links = sp.coo_matrix((np.ones(len(rows)), (rows, m + cols)), (m + n, m + n))
        labels = connected_components(links, directed=False)[1]
        between = z[labels[:m, None] != labels[m:]]
        assert np.abs(between).max(initial=0) <= 1e-12 * fit.d.max(initial=0)
        return self.check_certificate(replace(fit, objective=objective), rounds)
