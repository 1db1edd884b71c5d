"""Rubin's rules: one estimate and interval from the analyses of several drawn tables."""

import sys
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special

from ..core.arrays import Floats, as_floats
from .summaries import as_level, text_table


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Pooled:
    """The pooled analysis. Each figure is a number, or one for each term.

    They are pandas Series if the analyses' terms had labels, and arrays otherwise.

    Attributes:
        estimate: The mean of the analyses' estimates.
        variance, se: Its total variance, within and between the draws, and the root of that.
        low, high: The interval, at `level`.
        p_value: Of the two-sided test that the term is 0.
        df: Barnard and Rubin's degrees of freedom.
        fraction_missing: The share of the information about the term that the gaps took away.
        m: The number of analyses.
    """

    estimate: Any
    variance: Any
    se: Any
    low: Any
    high: Any
    p_value: Any
    df: Any
    fraction_missing: Any
    level: float
    m: int

    def __repr__(self) -> str:
        names = "estimate", "se", "low", "high", "p_value", "df", "fraction_missing"
        columns: dict[str, Any] = {name: np.ravel(getattr(self, name)) for name in names}
        if np.ndim(self.estimate):
            columns = {"term": getattr(self.estimate, "index", range(len(self.estimate)))} | columns
        title = f"Pooled over {self.m} draws, with {100 * self.level:g}% intervals"
        return f"{title}\n{text_table(columns)}"


def pool(estimates: Any, variances: Any = None, df: Any = None, *, level: float = 0.95) -> Pooled:
    """Combine the analyses of the tables that `SoftImputer.sample` drew.

    Args:
        estimates: For each draw a number, or one for each term. Or, without `variances`, the fitted
            results: objects with `params` and `bse`, such as those of statsmodels. Terms that
            have labels, as in a pandas Series, are matched by label.
        variances: The squares of the estimates' standard errors.
        df: The residual degrees of freedom that the analysis would have without gaps. By default
            the results' `df_resid`, or else infinite.
        level: The coverage of the intervals.
    """
    level = as_level(level)
    estimates = _analyses(estimates, "estimates")
    m = len(estimates)
    if m < 2:
        raise ValueError(f"pool needs the analyses of at least 2 draws (m), but got {m}")
    if variances is None:
        estimates, variances, df = _unpacked(estimates, df)
    variances = _analyses(variances, "variances")
    terms = _labels(estimates[0])
    Q, U = _stacked(estimates, terms, "estimates"), _stacked(variances, terms, "variances")
    if Q.shape != U.shape:
        raise ValueError(f"the estimates have the shape {Q.shape}, but the variances {U.shape}")
    _refuse(~np.isfinite(Q), Q, terms, "an estimate must be finite")
    _refuse(~np.isfinite(U), U, terms, "a variance must be finite")
    _refuse(U < 0, U, terms, "a variance cannot be negative")
    complete_df = as_floats(np.inf if df is None else df, "df")
    if complete_df.shape not in ((), Q.shape[1:]) or not np.all(complete_df > 0):
        raise ValueError(f"df must be a number above 0, or one for each term, not {df!r}")

    figures = _rubin(Q, U, complete_df, level)
    if terms is not None:
        series = sys.modules["pandas"].Series
        figures = {name: series(x, index=terms, name=name) for name, x in figures.items()}
    elif Q.ndim == 1:
        figures = {name: float(x) for name, x in figures.items()}
    return Pooled(**figures, level=level, m=m)


def _rubin(Q: Floats, U: Floats, complete_df: Floats, level: float) -> dict[str, Any]:
    m = len(Q)
    estimate = Q.mean(axis=0)
    between = (1 + 1 / m) * (Q - Q[0]).var(axis=0, ddof=1)  # exactly 0 if the draws agree
    variance = U.mean(axis=0) + between
    se = np.sqrt(variance)
    with np.errstate(divide="ignore", invalid="ignore"):
        share = np.where(between > 0, between / variance, 0.0)
        # Barnard and Rubin (1999): 1/ν = λ²/(m − 1) + (ν₀ + 3) / (ν₀ (ν₀ + 1) (1 − λ)).
        small_sample = (1 + 2 / (complete_df + 1)) / complete_df
        df = 1 / (share**2 / (m - 1) + np.where(small_sample > 0, small_sample / (1 - share), 0))
        margin = se * special.stdtrit(df, (1 + level) / 2)
        p_value = 2 * special.stdtr(df, -np.abs(estimate / se))
    return {
        "estimate": estimate,
        "variance": variance,
        "se": se,
        "low": estimate - margin,
        "high": estimate + margin,
        "p_value": p_value,
        "df": df,
        "fraction_missing": share + (1 - share) * 2 / (df + 3),
    }


def _analyses(values: Any, name: str) -> list[Any]:
    """Return one item for each draw. A pandas frame has a row for each."""
    if hasattr(values, "iterrows"):
        return [row for _, row in values.iterrows()]
    if hasattr(values, "to_numpy"):
        values = values.to_numpy()
    if not isinstance(values, Iterable):
        raise ValueError(f"{name} must be a list, with an item for each of at least 2 draws (m)")
    return list(values)


def _unpacked(results: Sequence[Any], df: Any) -> tuple[list[Any], list[Any], Any]:
    """Return the estimates, variances and degrees of freedom of fitted results."""
    for result in results:
        if not (hasattr(result, "params") and hasattr(result, "bse")):
            raise ValueError(
                "pool needs variances beside the estimates, or else fitted results with params "
                f"and bse, which a {type(result).__name__} is not"
            )
    if df is None:
        df = min(getattr(result, "df_resid", np.inf) for result in results)

    def flat(values: Any) -> Any:  # a multinomial model has a column of terms for each outcome
        if np.ndim(values) < 2:
            return values
        return values.unstack() if hasattr(values, "unstack") else np.ravel(values, "F")

    return [flat(x.params) for x in results], [np.square(flat(x.bse)) for x in results], df


def _labels(values: Any) -> Any:
    return values.index if hasattr(values, "reindex") else None


def _stacked(analyses: list[Any], terms: Any, name: str) -> Floats:
    """Return draws by terms, in the order of `terms` wherever an analysis has labels."""
    rows = []
    for draw, values in enumerate(analyses, 1):
        labels = _labels(values)
        if terms is not None and labels is not None and not labels.equals(terms):
            if odd := list(terms.symmetric_difference(labels, sort=False)):
                raise ValueError(f"the {name} of draw {draw} differ from the first in terms {odd}")
            values = values.reindex(terms)
        rows.append(as_floats(values, name))
    shapes = sorted({row.shape for row in rows})
    if len(shapes) > 1 or len(shapes[0] if shapes else ()) > 1:
        raise ValueError(
            f"{name} must hold a number, or equally many, for each draw, not the shapes {shapes}"
        )
    return np.array(rows)


def _refuse(wrong: Any, values: Floats, terms: Any, rule: str) -> None:
    if wrong.any():
        draw, *term = np.argwhere(wrong)[0].tolist()
        which = f" for term {term[0] if terms is None else terms[term[0]]!r}" if term else ""
        raise ValueError(f"{rule}, but draw {draw + 1} has {values[wrong][0]:g}{which}")
