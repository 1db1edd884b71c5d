"""An estimator's `method`, applied to a soft fit."""

from typing import Any

from ..core.fit import Fit
from ..core.incomplete import Incomplete
from ..core.solve import minimise
from ..selection.settings import Method
from .unshrinking import unshrink


def refine(X: Incomplete, soft: Fit, method: Method, **options: Any) -> Fit:
    """Return `soft` itself, unshrunk, or carried on to Hard-Impute at its rank. Never warns.

    `options` are `n_threads`, and for Hard-Impute `tol`, `max_iter` and `seed`.
    """
    if method == "soft":
        return soft
    unshrunk = unshrink(X, soft, n_threads=options.get("n_threads"))
    if method == "unshrunk":
        return unshrunk
    return minimise(
        X,
        0.0,
        penalty="hard",
        rank_max=unshrunk.rank,
        warm_start=unshrunk,
        offsets=soft.offsets,
        offset_ridge=soft.offset_ridge,
        **options,
    )
