"""New rows for a fit whose column factors stay frozen: one small ridge regression each."""

from dataclasses import dataclass, replace

import numpy as np

from .. import _core
from ..core.arrays import Floats, Indices, as_threads
from ..core.fit import Fit
from ..core.incomplete import Incomplete
from ..distributed.collective import gather

# Where the penalty leaves a direction free, λ is taken as this share of the largest singular value.
# A row with too few entries to fix its answer then gets the one of least nuclear norm.
_LEAST_SLOPE = 1e-12


@dataclass(frozen=True, eq=False, kw_only=True)
class FoldIn:
    """The problem that each row of a fit solves, given the columns.

    A row with k entries x_j of weight w_j takes the a and α that minimise

        Σ w_j (x_j - center_j - α - a · basis_j)² + ridge k^weighting |a|² + offset_ridge α²,

    and its row of `u` is `a @ mixing`. `offset_ridge` is None if the fit has no α.
    """

    basis: Floats
    mixing: Floats
    center: Floats
    ridge: float
    weighting: float
    offset_ridge: float | None

    @classmethod
    def of(cls, fit: Fit, X: Incomplete, soft: Fit | None = None) -> "FoldIn":
        """Prepare for `fit`, which was fitted to `X`.

        An unshrunk fit takes its directions from the `soft` fit that it was made from, so it needs
        that too. A row of `X` then gets the fit's own values, as closely as the fit converged.
        """
        source = soft if fit.method == "unshrunk" else fit
        if source is None:
            raise ValueError("an unshrunk fit needs the soft fit that it was made from")
        factors = balanced_coordinates(source, X)
        # a · basis_j = (u_i d) · v_j, so u_i = a factorsᵀ / d.
        mixing = factors.T / source.d
        if source is not fit:
            mixing = mixing @ X.sum_across(source.u.T @ fit.u)
        ridge = 1.0
        if source.row_penalty is not None:  # each row's is ridge * count**weighting
            counts = np.diff(X.indptr)
            seen = counts > 0
            totals = source.row_penalty[seen].sum(), (counts[seen] ** source.weighting).sum()
            penalty, powers = X.sum_across(totals)
            ridge = float(penalty / powers) if powers else 1.0
        center = np.full(source.shape[1], source.mean)
        return cls(
            basis=np.ascontiguousarray(source.v @ factors),
            mixing=np.ascontiguousarray(mixing),
            center=center if source.col_offsets is None else center + source.col_offsets,
            ridge=ridge,
            weighting=source.weighting,
            offset_ridge=None if source.row_offsets is None else source.offset_ridge,
        )

    def solve(self, rows: Incomplete, n_threads: int | None = None) -> tuple[Floats, Floats | None]:
        """Return `(u, row_offsets)` for new rows, in the units in which the fit was solved.

        They take the place of the fit's own in `mean + row_offsets + col_offsets + (u * d) @ v.T`.
        Each row's answer depends on that row alone. An empty row gets zeros.
        """
        factors, offsets = self._factors(rows, n_threads)
        return factors @ self.mixing, offsets

    def predict(
        self, fit: Fit, new: Incomplete, rows: Indices, cols: Indices, n_threads: int | None = None
    ) -> Floats:
        """Return the values at cells of the `new` rows, in the units in which `fit` was solved.

        No matrix product touches the rows, so their bits are the same alone or in a batch.
        """
        factors, offsets = self._factors(new, n_threads)
        loadings = fit.v @ (self.mixing * fit.d).T
        ones = np.ones(len(self.mixing))
        model = replace(fit, u=factors, d=ones, v=loadings, row_offsets=offsets, scaling=None)
        return model.predict(rows, cols, n_threads=n_threads)

    def _factors(self, rows: Incomplete, n_threads: int | None) -> tuple[Floats, Floats | None]:
        """Return each row's a and α."""
        factors, offsets = _core.fold_in(
            rows._observed,
            self.basis,
            self.center,
            self.ridge,
            self.weighting,
            self.offset_ridge,
            as_threads(n_threads),
        )
        return factors, None if self.offset_ridge is None else offsets


def balanced_coordinates(fit: Fit, X: Incomplete) -> Floats:
    """Return T such that, with the column factors `v @ T`, the penalty on a row is a unit ridge.

    With P S Qᵀ the SVD of D_r^½ Z D_c^½, the factors are D_c^-½ Q (S / p'(S))^½, where p' is the
    slope of the penalty on a singular value.
    """
    values, directions = fit.d, np.eye(fit.rank)
    if fit.row_penalty is not None and fit.col_penalty is not None and fit.rank:
        left = np.linalg.cholesky(X.sum_across((fit.u.T * fit.row_penalty) @ fit.u))
        right = np.linalg.cholesky((fit.v.T * fit.col_penalty) @ fit.v)
        _, values, rotation = np.linalg.svd((left.T * fit.d) @ right)
        directions = np.linalg.solve(right.T, rotation.T)
    slope = np.full(fit.rank, 0.0 if fit.method == "hard" else fit.lam)
    if fit.method == "concave" and fit.gamma:
        slope -= values / fit.gamma
    least = _LEAST_SLOPE * values.max(initial=0)
    # Unlike processors may disagree on the signs of singular vectors.
    return gather(X.comm, np.asarray(directions * np.sqrt(values / np.maximum(slope, least))))[0]
