"""SoftImputer: fills the gaps in a table, as a scikit-learn transformer."""

from collections.abc import Hashable, Mapping, Sequence
from functools import partial
from typing import Any, Literal

import numpy as np
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
from sklearn.utils import check_array
from sklearn.utils.validation import check_is_fitted

from ..core.atomic import FilePath
from ..core.saving import storage
from ..core.solve import MAX_ITER
from ..selection.settings import Method, as_seed, storable_random_state
from . import draws, saved
from .frames import Table, read_table
from .model import TableModel
from .settings import TOL, Settings

_check = partial(check_array, dtype=None, ensure_all_finite=False, input_name="X")


class SoftImputer(OneToOneFeatureMixin, TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """Fill the gaps in a table of numbers, categories, text labels and booleans.

    It takes NumPy arrays and pandas, polars or PyArrow tables, and returns the same kind, with the
    labels, the types and the observed values as they were. NaN, None, `pd.NA` and nulls are gaps.
    Columns of names, ids and dates pass through.

    Args:
        lam: The weight of the nuclear-norm penalty on the standardised table. A number asks for
            that fit alone. "auto" chooses it by the error on hidden cells.
        method: "auto" blends the models that predict hidden cells best: the nuclear-norm fit,
            Gaussians, and trees that correct them. "soft" is the nuclear-norm fit alone; "unshrunk"
            refits its singular values; "hard" is least squares at the rank that `lam` gives.
        rank_max: A bound on the rank, which also asks for the nuclear-norm fit alone.
        bounds: The range of the fills. "auto" keeps to the limits for which a column's values are
            evidence: a floor or a ceiling, the ends of a rating scale, 0 for counts and amounts.
            None sets none. A pair `(low, high)`, each None, a number or one for each column, sets
            all. A dict `{column: (low, high)}` sets some, and leaves the rest to "auto".
        below: `{column: limit}` says that the column's gaps lie under a detection limit: a number,
            "min" for its least value, or one for each row, with NaN for an ordinary gap. One limit
            in place of the dict holds for every column of numbers that has gaps.
        fill_empty: The number for a column with too little to go on. None leaves it empty.
        add_indicator: Whether `transform` appends, for each column that had gaps in `fit`, one that
            is 1 where it has a gap.
        scale: Whether to divide each column by its standard deviation. False suits columns that
            share a unit, when errors count in that unit. They are centred either way.
        tol, max_iter: Those of `soft_impute`, for the final nuclear-norm fit.
        n_threads: As in `soft_impute`. The result does not depend on it.
        random_state: Seeds the hidden cells, the solver and the draws. None takes a fresh seed.
        progress: Whether to show a bar. By default it appears in a terminal after two seconds.

    Attributes:
        method_: The model with the largest share in the fills. `report_.weights` has them all.
        report_: The error on hidden cells beside that of means and modes, by column. Print it.
        lam_, rank_, fit_, path_: The nuclear-norm candidate, whatever its share: its λ, its rank,
            its `Fit`, which predicts without bounds, and its search, or None if there was none.
        heldout_: `(actual, predicted)` for a sample of hidden cells, standardised; or None.
        bounds_: A row of lower and a row of upper bounds.
        center_, scale_: The mean of each column of `fit_`, and what it was divided by.
        modelled_: False for the columns that take no part in the fit.
        n_iter_: The iterations of `fit_`, at least 1.
        columns_: The column names, of any type; None for an array.
    """

    def __init__(
        self,
        lam: float | Literal["auto"] = "auto",
        *,
        method: Method | Literal["auto"] = "auto",
        rank_max: int | None = None,
        bounds: Literal["auto"] | Sequence[Any] | Mapping[Any, Any] | None = "auto",
        below: float | Literal["min"] | Mapping[Any, Any] | None = None,
        fill_empty: float | None = None,
        add_indicator: bool = False,
        scale: bool = True,
        tol: float = TOL,
        max_iter: int = MAX_ITER,
        n_threads: int | None = None,
        random_state: Any = 0,
        progress: bool | None = None,
    ) -> None:
        self.lam = lam
        self.method = method
        self.rank_max = rank_max
        self.bounds = bounds
        self.below = below
        self.fill_empty = fill_empty
        self.add_indicator = add_indicator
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
        self._fit(X, feature_names)
        return self

    def transform(self, X: Any) -> Any:
        """Return `X` with its gaps filled, each row from its own cells.

        A data frame's columns are matched by name, and come back in the order that was fitted.
        """
        return self._fill(self._read(X))

    def fit_transform(
        self, X: Any, y: Any = None, *, feature_names: Sequence[Hashable] | None = None
    ) -> Any:
        """Return what `fit(X).transform(X)` does."""
        return self._fill(self._fit(X, feature_names))

    def sample(self, X: Any, m: int = 20, *, random_state: Any = None) -> list[Any]:
        """Return `m` complete copies of `X`, whose gaps are drawn and not predicted.

        Analyse each, and combine the results with `pool`. The seed is the imputer's own, unless
        `random_state` gives another.
        """
        table = self._read(X)
        seed = as_seed(self.random_state if random_state is None else random_state)
        return draws.sample(self._model, table, self._limits(table), m, seed, self.n_threads)

    def intervals(self, X: Any, level: float = 0.9) -> tuple[Any, Any]:
        """Return two tables, between which the share `level` of the missing numbers should lie.

        An observed cell is its own interval. Categories stay as they are: see `probabilities`.
        """
        table = self._read(X)
        return self._model.intervals(table, self._limits(table), level, self.n_threads)

    def probabilities(self, X: Any) -> dict[Hashable, Any]:
        """Return for each category a table with the rows of `X`, and a column for each label."""
        table = self._read(X)
        return self._model.probabilities(table, self._limits(table), self.n_threads)

    def get_feature_names_out(self, input_features: Any = None) -> Any:
        """Return the names of the columns that `transform` returns."""
        names = super().get_feature_names_out(input_features)
        marks = _indicator_names(names[self._model.with_gaps]) if self.add_indicator else []
        return np.array([*names, *marks], dtype=object)

    def save(self, path: FilePath) -> None:
        """Write the fitted imputer to a file that `load` opens."""
        check_is_fitted(self)
        storage().save(self, path)

    def _fit(self, X: Any, feature_names: Sequence[Hashable] | None) -> Table:
        """An error leaves an earlier fit as it was."""
        settings = Settings(**{k: x for k, x in self.get_params().items() if k != "add_indicator"})
        table = read_table(X, check=_check)
        if feature_names is not None:
            table.columns, count = list(feature_names), table.values.shape[1]
            if len(table.columns) != count:
                raise ValueError(f"X has {count} columns, but {len(table.columns)} feature_names")
        self._adopt(TableModel.of(table, settings, judge_numbers=feature_names is None))
        return table

    def _adopt(self, model: TableModel) -> "SoftImputer":
        """Set the attributes, all of which follow from the model."""
        self._model, encoding, report = model, model.encoding, model.report
        self.fit_, self.path_, self.heldout_ = model.fit, model.path, model.heldout
        self.report_, self.lam_, self.rank_ = report, report.lam, report.rank
        self.method_, self.n_iter_ = next(iter(report.weights)), max(model.fit.n_iter, 1)
        self.center_, self.scale_ = encoding.center, encoding.scale
        self.bounds_, self.modelled_ = encoding.bounds, encoding.modelled
        self.columns_, self.n_features_in_ = encoding.names, len(encoding.modelled)
        if encoding.names is not None and all(isinstance(name, str) for name in encoding.names):
            self.feature_names_in_ = np.array(encoding.names, dtype=object)
        elif hasattr(self, "feature_names_in_"):
            del self.feature_names_in_
        return self

    def _read(self, X: Any) -> Table:
        check_is_fitted(self)
        table = read_table(X, self.columns_, _check)
        if table.values.shape[1] != self.n_features_in_:
            raise ValueError(
                f"X has {table.values.shape[1]} features, but {type(self).__name__} is expecting "
                f"{self.n_features_in_} features as input"
            )
        table.columns = table.columns or self.columns_
        return table

    def _limits(self, table: Table) -> dict[int, Any]:
        return self._model.limits(table, self.below)

    def _fill(self, table: Table) -> Any:
        filled = self._model.fill(table, self._limits(table), self.n_threads)
        if not self.add_indicator:
            return filled
        marked = self._model.with_gaps
        names = _indicator_names([table.name(j) for j in marked.tolist()])
        return table.beside(filled, np.isnan(table.values[:, marked]).astype(np.float64), names)

    def _to_state(self) -> dict[str, Any]:
        settings = self.get_params()
        settings["random_state"] = storable_random_state(self.random_state)
        settings["n_threads"] = None  # the machine that loads the model has its own
        if isinstance(self.below, Mapping):  # a limit for each row is one table's own
            settings["below"] = {k: x for k, x in self.below.items() if not np.ndim(x)} or None
        output = getattr(self, "_sklearn_output_config", {}).get("transform")
        return {"settings": settings, "output": output, "model": saved.pack(self._model)}

    @classmethod
    def _from_state(cls, state: dict[str, Any]) -> "SoftImputer":
        self = cls(**state["settings"])._adopt(saved.unpack(state["model"]))
        self.set_output(transform=state["output"])
        return self

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


def _indicator_names(names: Any) -> list[str]:
    return [f"missingindicator_{name}" for name in names]
