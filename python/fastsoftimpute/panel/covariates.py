"""The covariates' coefficients, by generalised least squares under a model of the periods."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ..core.arrays import Floats
from .cells import Mask, two_way
from .design import Design
from .models import Model

MOST_STEPS = 25
COLLINEAR = 1e-7  # the least share of a covariate's size that the others must leave unexplained


@dataclass(frozen=True, eq=False)
class Coefficients:
    """The coefficients, and each unit's terms in the equations that they solve."""

    values: Floats
    scores: Floats
    curvatures: Floats

    def of(self, units: Mask) -> Floats:
        """Return the coefficients that these units alone would give, to first order."""
        scores = self.scores[units] - self.scores.mean(axis=0)
        return self.values + _solved(self.curvatures[units].sum(axis=0), scores.sum(axis=0))


def identified(design: Design) -> Mask:
    """Mark the covariates that vary beyond the units, the periods and the covariates before."""
    basis: list[Floats] = []
    kept = np.zeros(len(design.covariates), bool)
    for k, (table, within) in enumerate(zip(design.covariates, _within(design), strict=True)):
        rest = within[design.visible]
        for direction in basis:
            rest = rest - (rest @ direction) * direction
        kept[k] = np.linalg.norm(rest) > COLLINEAR * np.linalg.norm(table[design.visible])
        if kept[k]:
            basis.append(rest / np.linalg.norm(rest))
    return kept


def fit_coefficients(
    design: Design, fit: Callable[[Floats], Model], start: Floats | None, tol: float
) -> Coefficients:
    """Alternate between the model, which `fit` makes of adjusted outcomes, and the coefficients.

    It ends when a step moves the covariates' part by less than `tol` of the residuals. For the
    nuclear norm that is the joint minimum, since K⁻¹(y − mean) is then the residual over λ.
    """
    within = _within(design)
    count, units = len(within), len(design.units)
    if not count:
        return Coefficients(np.zeros(0), np.zeros((units, 0)), np.zeros((units, 0, 0)))
    X, y = within[:, design.visible], two_way(design.untreated)[1][design.visible]
    values = _solved(X @ X.T, X @ y) if start is None else start
    for _ in range(MOST_STEPS):
        adjusted = design.adjusted(values)
        model = fit(adjusted)
        # Filled with their conditional means, x and y give the xᵀK⁻¹y of their known cells.
        filled = np.array([model.extend(x) for x in (*within, adjusted - model.gaussian.mean)])
        filled -= filled.mean(axis=2, keepdims=True)
        filled -= filled.mean(axis=1, keepdims=True)
        weighted = filled[:count] @ np.linalg.inv(model.gaussian.covariance)
        products = np.einsum("ait,bit->iab", weighted, filled)
        scores, curvatures = products[:, :, count], products[:, :, :count]
        step = _solved(curvatures.sum(axis=0), scores.sum(axis=0))
        values = values + step
        if np.linalg.norm(step @ X) <= tol * np.linalg.norm(y - values @ X):
            break
    return Coefficients(values, scores, curvatures)


def _within(design: Design) -> Floats:
    """Return the covariates' untreated cells, less the means of units and periods."""
    tables = [two_way(np.where(design.visible, x, np.nan))[1] for x in design.covariates]
    return np.reshape(tables, design.covariates.shape)


def _solved(normal: Floats, right: Floats) -> Floats:
    """Solve normal equations, whatever the covariates' units, and even if a fold lacks one."""
    sizes = np.sqrt(np.maximum(np.diag(normal), np.finfo(float).tiny))
    inverse = np.linalg.pinv(normal / sizes[:, None] / sizes, hermitian=True)
    return np.asarray(inverse @ (right / sizes) / sizes)
