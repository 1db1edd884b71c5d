"""SoftImputer: fills the gaps in a table of numbers, as a scikit-learn transformer."""

import warnings
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace
from typing import Any, Literal

import numpy as np
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from ..core.arrays import Floats
from ..core.atomic import FilePath
from ..core.incomplete import Incomplete
from ..core.saving import storage
from ..core.scaling import Scaling
from ..core.solve import MAX_ITER, minimise, warn_unless_converged
from ..methods.fold_in import FoldIn
from ..methods.refine import refine
from ..path.table import Path
from ..selection.report import BaselineWarning, Report
from ..selection.settings import Method, as_seed, check_settings, storable_random_state
from .bounds import resolve_bounds
from .empty import stand_ins
from .frames import Table, read_table
from .search import Choice, choose_lam

# With fewer cells, not beating the means says little about the data: only the report mentions it.
_LEAST_CELLS_TO_WARN = 200
_SAVED = (
    "fit_",
    "path_",
    "report_",
    "heldout_",
    "bounds_",
    "center_",
    "scale_",
    "modelled_",
    "_fold_in",
    "_copies",
)


class SoftImputer(OneToOneFeatureMixin, TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """Fill the gaps in a table from a low-rank fit of its standardised columns.

    It takes NumPy arrays and pandas, polars or PyArrow tables, and returns the same kind, with
    the labels and the observed values as they were. NaN, None, `pd.NA` and nulls are gaps.

    Args:
        lam: The weight of the penalty on the standardised table. "auto" chooses it by the error on
            hidden cells.
        method: "soft"; "unshrunk", which refits the singular values; or "hard", least squares at
            the rank that `lam` gives.
        rank_max: A bound on the rank.
        bounds: The range of the fills. "auto" keeps to the limits that a column's values suggest:
            their sign, 1 or 100 for shares, the ends of a rating scale, a floor or a ceiling.
            None sets none. A pair `(low, high)`, each None, a number or one for each column, sets
            all. A dict `{column: (low, high)}` sets some, and leaves the rest to "auto".
        scale: Whether to divide each column by its standard deviation. False suits columns that
            share a unit, when errors count in that unit. They are centred either way.
        tol, max_iter: Those of `soft_impute`, for the final fit.
        n_threads: As in `soft_impute`. The result does not depend on it.
        random_state: Seeds the choice of hidden cells and the solver. None draws a fresh seed.
        progress: Whether to show a bar. By default it appears in a terminal after two seconds.

    Attributes:
        lam_, rank_: What was chosen.
        report_: The error on hidden cells beside that of column means. Print it.
        fit_: The `Fit` of the whole table. It predicts in the table's units, without bounds.
        path_: The search, as a `Path` whose `best` is `fit_`. None if there was none.
        heldout_: `(actual, predicted)` for a sample of hidden cells, standardised; or None.
        bounds_: A row of lower and a row of upper bounds.
        center_, scale_: Each column's mean, and what it was divided by.
        modelled_: False for the empty and the constant columns, which take no part in the fit.
        n_iter_: The iterations of the final fit, at least 1.
        columns_: The column names, of any type; None for an array.
    """

    def __init__(
        self,
        lam: float | Literal["auto"] = "auto",
        *,
        method: Method = "soft",
        rank_max: int | None = None,
        bounds: Literal["auto"] | Sequence[Any] | Mapping[Any, Any] | None = "auto",
        scale: bool = True,
        tol: float = 5e-3,
        max_iter: int = MAX_ITER,
        n_threads: int | None = None,
        random_state: Any = 0,
        progress: bool | None = None,
    ) -> None:
        self.lam = lam
        self.method = method
        self.rank_max = rank_max
        self.bounds = bounds
        self.scale = scale
        self.tol = tol
        self.max_iter = max_iter
        self.n_threads = n_threads
        self.random_state = random_state
        self.progress = progress

    def fit(
        self, X: Any, y: Any = None, *, feature_names: Sequence[Hashable] | None = None
    ) -> "SoftImputer":
        """Learn from the table `X`. `feature_names` names an array's columns; `y` is ignored."""
        self._fit(read_table(X), feature_names)
        return self

    def transform(self, X: Any) -> Any:
        """Return `X` with its gaps filled, each row from its own cells.

        A data frame's columns are matched by name, and come back in the order that was fitted.
        """
        check_is_fitted(self)
        table = read_table(X, self.columns_)
        if table.values.shape[1] != self.n_features_in_:
            raise ValueError(
                f"X has {table.values.shape[1]} features, but {type(self).__name__} is expecting "
                f"{self.n_features_in_} features as input"
            )
        return table.like(self._fill(table.values))

    def fit_transform(
        self, X: Any, y: Any = None, *, feature_names: Sequence[Hashable] | None = None
    ) -> Any:
        """Return what `fit(X).transform(X)` does."""
        table = read_table(X)
        training = self._fit(table, feature_names)
        return table.like(self._fill(table.values, training))

    def save(self, path: FilePath) -> None:
        """Write the fitted imputer to a file that `load` opens."""
        check_is_fitted(self)
        storage().save(self, path)

    def _fit(self, table: Table, feature_names: Sequence[Hashable] | None) -> Incomplete:
        """Fit, and return the standardised table. An error leaves an earlier fit as it was."""
        check_settings(self.lam, self.method, self.rank_max, self.n_threads)
        values, threads = table.values, self.n_threads
        columns = table.columns if feature_names is None else list(feature_names)
        if columns is not None and len(columns) != values.shape[1]:
            raise ValueError(f"X has {values.shape[1]} columns, but {len(columns)} feature_names")
        seed = as_seed(self.random_state)

        extremes = np.array([np.fmin.reduce(values), np.fmax.reduce(values)])
        bounds = resolve_bounds(self.bounds, values, extremes, columns)
        copies = stand_ins(values, np.isnan(extremes[0]), columns)
        modelled = extremes[0] < extremes[1]
        center, scale = _moments(values, extremes, bool(self.scale))
        standard = _standardise(values, center, scale, modelled)
        training = Incomplete(standard, n_threads=threads)
        training.scaling = Scaling(np.zeros(len(values)), center, np.ones(len(values)), scale)

        choice = None
        if self.lam == "auto":
            limits = (bounds - center) / scale
            options = self.method, self.rank_max, self.progress, seed, threads
            choice = choose_lam(standard, training, limits, *options)
        del standard
        solver: dict[str, Any] = {
            "tol": self.tol,
            "max_iter": self.max_iter,
            "seed": seed,
            "n_threads": threads,
        }
        if choice is None:  # with nothing to hide there is nothing to fit, and any λ will do
            lam = 1.0 if isinstance(self.lam, str) else self.lam
            soft = minimise(training, lam, rank_max=self.rank_max, **solver)
        else:
            start = choice.warm_start
            soft = minimise(
                training, choice.lam, rank_max=choice.rank_max, warm_start=start, **solver
            )
        fit = refine(training, soft, self.method, **solver)
        solved = fit if self.method == "hard" else soft
        if solved.stop_reason != "rank_max":  # a bound that was asked for is in the report
            warn_unless_converged(solved, self.tol, stacklevel=4)
        fold_in = FoldIn.of(fit, training, soft)

        self.fit_, self._fold_in, self._copies, self.bounds_ = fit, fold_in, copies, bounds
        self.center_, self.scale_, self.modelled_ = center, scale, modelled
        self.report_ = Report(
            lam=soft.lam,
            rank=fit.rank,
            gap=fit.gap,
            baseline="column means",
            units="standard deviations" if self.scale else "",
            rank_bounded=soft.stop_reason == "rank_max" and soft.rank == self.rank_max,
        )
        self._record(choice)
        self._describe(columns)
        if (
            self.report_.beats_baseline is False
            and np.isnan(values).any()
            and training.nnz >= _LEAST_CELLS_TO_WARN
        ):
            warnings.warn(str(self.report_), BaselineWarning, stacklevel=3)
        return training

    def _record(self, choice: Choice | None) -> None:
        self.path_: Path | None = None
        self.heldout_: tuple[Floats, Floats] | None = None
        if choice is not None:
            fits = tuple(self.fit_ if lam == choice.lam else None for lam in choice.path.lams)
            self.path_ = replace(choice.path, fits=fits)
            self.heldout_ = choice.actual, choice.predicted
            self.report_ = replace(
                self.report_,
                heldout_rmse=choice.rmse,
                baseline_rmse=choice.baseline_rmse,
                margin=choice.margin,
            )

    def _describe(self, columns: list[Hashable] | None) -> None:
        """Set the attributes that follow from the others."""
        self.lam_, self.rank_ = self.report_.lam, self.report_.rank
        self.n_iter_ = max(self.fit_.n_iter, 1)
        self.columns_, self.n_features_in_ = columns, len(self.center_)
        if columns is not None and all(isinstance(name, str) for name in columns):
            self.feature_names_in_ = np.array(columns, dtype=object)
        elif hasattr(self, "feature_names_in_"):
            del self.feature_names_in_

    def _fill(self, values: Floats, standard: Incomplete | None = None) -> Floats:
        """Fill a copy of `values`. `standard` is its standardised form, if that is at hand."""
        filled = values.copy()
        gaps = np.isnan(values)
        needy = gaps.any(axis=1)
        if not needy.any():
            return filled
        if standard is not None and needy.mean() > 0.5:
            needy = np.ones(len(values), bool)
        else:
            part = _standardise(values[needy], self.center_, self.scale_, self.modelled_)
            standard = Incomplete(part, n_threads=self.n_threads)
        rows, cols = np.nonzero(gaps[needy])
        fills = self._fold_in.predict(self.fit_, standard, rows, cols, self.n_threads)
        fills *= (self.scale_ * self.modelled_)[cols]
        fills += self.center_[cols]
        filled[gaps] = np.clip(fills, self.bounds_[0][cols], self.bounds_[1][cols], out=fills)
        targets, sources = self._copies
        copied = np.clip(filled[:, sources], *self.bounds_[:, targets])
        filled[:, targets] = np.where(gaps[:, targets], copied, values[:, targets])
        return filled

    def _to_state(self) -> dict[str, Any]:
        settings = self.get_params()
        settings["random_state"] = storable_random_state(self.random_state)
        settings["n_threads"] = None  # the machine that loads the model has its own
        return {
            "settings": settings,
            "output": getattr(self, "_sklearn_output_config", {}).get("transform"),
            "columns": self.columns_,
            **{name.strip("_"): getattr(self, name) for name in _SAVED},
        }

    @classmethod
    def _from_state(cls, state: dict[str, Any]) -> "SoftImputer":
        self = cls(**state["settings"])
        for name in _SAVED:
            setattr(self, name, state[name.strip("_")])
        self._describe(state["columns"])
        self.set_output(transform=state["output"])
        return self

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


def _standardise(values: Floats, center: Floats, scale: Floats, modelled: Any) -> Floats:
    """Return the table in standard units, with the columns that are not modelled as gaps."""
    standard = values - np.where(modelled, center, np.nan)
    standard /= scale
    return standard


def _moments(values: Floats, extremes: Floats, scaled: bool) -> tuple[Floats, Floats]:
    """Return the columns' means and standard deviations, with no square that could overflow."""
    least, span = np.nan_to_num([extremes[0], extremes[1] - extremes[0]])
    shares, seen = (values - least) / np.where(span > 0, span, 1), ~np.isnan(values)
    counts = np.maximum(np.count_nonzero(seen, axis=0), 1)
    mean = shares.sum(axis=0, where=seen) / counts
    spread = np.sqrt(np.square(shares - mean).sum(axis=0, where=seen) / counts)
    return least + span * mean, np.where((span > 0) & scaled, span * spread, 1)
